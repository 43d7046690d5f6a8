/* An FMU for the tests, of FMI 3 or, with -DFMI=2, of FMI 2. It refuses any call that FMI does not allow at that point.
 *
 * A tank fills as `level' = inflow - leak * level`, solved exactly. In FMI 3 it has two events: without a leak it tips
 * out when it is full to the `brim`, and it rings at the time `alarm`. From the time `onset` it shows its `fault`. */

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, DISCARD = 2, ERROR = 3 };
enum { INFLOW, LEVEL, LEAK, BRIM, ALARM, ONSET, FIXED_STEP, TIME, REALS, WEIGHTS = REALS };
enum { FAULT = 10, TIPS, RINGS, SIZE, OPEN, LABEL, RESOURCE };
enum { CRASHES = 1, HANGS, FAILS, ENDS, CHATTERS };
enum { INSTANTIATED = 1, CONFIGURING = 2, INITIALISING = 4, EVENT = 8, STEP = 16, TERMINATED = 32 };

typedef struct {
    int mode, fault, tips, rings;
    bool is_open, is_full, may_return_early;
    uint64_t size;
    double reals[REALS], weights[8];
    char label[64], resource[64];
} Tank;

#define REQUIRE(condition) \
    if (!(condition)) return printf("%s needs %s\n", __func__, #condition), ERROR
#define MOVE(from, to) \
    REQUIRE(tank->mode & (from)); \
    tank->mode = to; \
    return OK

static Tank *make(const char *token, const char *resources, const char *file) {
    if (strcmp(token, "{tank}")) return NULL;
    Tank *tank = malloc(sizeof *tank);
    *tank = (Tank){INSTANTIATED, .size = 2, .reals = {[BRIM] = INFINITY, [ALARM] = INFINITY}};
    char path[4096];
    snprintf(path, sizeof path, "%s%s", resources, file);
    FILE *resource = fopen(path, "r");
    if (!resource || !fgets(tank->resource, sizeof tank->resource, resource)) return NULL;
    fclose(resource);
    return tank;
}

/* It may stop short of the step's end, which `reals[TIME]` then shows. */
static int step(Tank *tank, double start, double length) {
    double *own = tank->reals;
    REQUIRE(tank->mode == STEP && length > 0 && fabs(start - own[TIME]) < 1e-9);
    REQUIRE(!own[FIXED_STEP] || length == own[FIXED_STEP]);
    if (tank->fault && start + length > own[ONSET]) {
        printf("process %d has a fault\n", tank->fault == HANGS ? getpid() : 0);
        if (tank->fault == CRASHES) abort();
        while (tank->fault == HANGS) pause();
        if (tank->fault == FAILS) return ERROR;
        length = own[ONSET] - start;
    }
    double to_brim = own[INFLOW] > 0 ? (own[BRIM] - own[LEVEL]) / own[INFLOW] : INFINITY;
    if ((tank->is_full = to_brim <= length)) length = to_brim;
    REQUIRE(tank->rings || start + length < own[ALARM] + 1e-9);
    double rate = own[INFLOW] - own[LEAK] * own[LEVEL];
    own[LEVEL] += rate * (own[LEAK] ? -expm1(-own[LEAK] * length) / own[LEAK] : length);
    own[TIME] = start + length;
    return OK;
}

static bool has_ended(Tank *tank) { return tank->fault == ENDS && tank->reals[TIME] >= tank->reals[ONSET]; }
static bool takes_discrete(Tank *tank) { return FMI == 2 || tank->mode != STEP; }

static int get_real(Tank *tank, uint32_t reference, double *values, size_t count) {
    REQUIRE(tank->mode != INSTANTIATED && count == (reference == WEIGHTS ? tank->size : 1));
    memcpy(values, reference == WEIGHTS ? tank->weights : &tank->reals[reference], count * sizeof *values);
    return OK;
}

static int set_real(Tank *tank, uint32_t reference, const double *values, size_t count) {
    REQUIRE(count == (reference == WEIGHTS ? tank->size : 1));
    REQUIRE(reference == INFLOW ? *values >= 0 : reference == LEAK ? takes_discrete(tank) : tank->mode == INSTANTIATED);
    memcpy(reference == WEIGHTS ? tank->weights : &tank->reals[reference], values, count * sizeof *values);
    return OK;
}

static int copy(void **to, const void *from) {
    if (!*to) *to = malloc(sizeof(Tank));
    memcpy(*to, from, sizeof(Tank));
    return OK;
}

#if FMI == 2
#define NAME(name) fmi2##name
#define STATE(verb, ending) fmi2##verb##FMUstate##ending
#define VALUES(type) Tank *tank, const uint32_t *reference, size_t count, type *values
#define REAL(verb) fmi2##verb##Real
#define INTEGER(verb) fmi2##verb##Integer
#define fmi2DeserializeFMUstate fmi2DeSerializeFMUstate
typedef int Boolean;

Tank *fmi2Instantiate(const char *name, int type, const char *guid, const char *uri, void *callbacks, int shows, int logs) {
    return type == 1 && !strncmp(uri, "file:///", 8) ? make(guid, uri + 7, "/note.txt") : NULL;
}

int fmi2SetupExperiment(Tank *tank, int has_tolerance, double tolerance, double start, int has_stop, double stop) {
    MOVE(INSTANTIATED, INSTANTIATED);
}

int fmi2EnterInitializationMode(Tank *tank) { MOVE(INSTANTIATED, INITIALISING); }
int fmi2ExitInitializationMode(Tank *tank) { MOVE(INITIALISING, STEP); }

int fmi2DoStep(Tank *tank, double start, double length, int is_final) {
    int status = step(tank, start, length);
    return has_ended(tank) ? DISCARD : status;
}

int fmi2GetBooleanStatus(Tank *tank, int sort, int *value) { return *value = has_ended(tank), sort == 3 ? OK : ERROR; }
int fmi2GetRealStatus(Tank *tank, int sort, double *value) { return *value = tank->reals[TIME], sort == 2 ? OK : ERROR; }
#else
#define NAME(name) fmi3##name
#define STATE(verb, ending) fmi3##verb##FMUState##ending
#define VALUES(type) Tank *tank, const uint32_t *reference, size_t references, type *values, size_t count
#define REAL(verb) fmi3##verb##Float64
#define INTEGER(verb) fmi3##verb##Int32
typedef bool Boolean;

Tank *fmi3InstantiateCoSimulation(const char *name, const char *token, const char *resources, bool shows, bool logs,
                                  bool uses_event_mode, bool may_return_early, const uint32_t *wanted, size_t count,
                                  void *environment, void *log, void *update) {
    Tank *tank = uses_event_mode ? make(token, resources, "note.txt") : NULL;
    if (tank) tank->may_return_early = may_return_early;
    return tank;
}

int fmi3EnterInitializationMode(Tank *tank, bool has_tolerance, double tolerance, double start, bool has_stop, double stop) {
    MOVE(INSTANTIATED, INITIALISING);
}

int fmi3EnterConfigurationMode(Tank *tank) { MOVE(INSTANTIATED, CONFIGURING); }
int fmi3ExitConfigurationMode(Tank *tank) { MOVE(CONFIGURING, INSTANTIATED); }
int fmi3ExitInitializationMode(Tank *tank) { MOVE(INITIALISING, EVENT); }
int fmi3EnterEventMode(Tank *tank) { MOVE(STEP, EVENT); }
int fmi3EnterStepMode(Tank *tank) { MOVE(EVENT, STEP); }

int fmi3DoStep(Tank *tank, double start, double length, bool is_final, bool *has_event, bool *ends, bool *is_early,
               double *reached) {
    int status = step(tank, start, length);
    *has_event = tank->is_full;
    *ends = has_ended(tank);
    *reached = tank->reals[TIME];
    *is_early = status == OK && *reached < start + length;
    REQUIRE(!*is_early || tank->may_return_early);
    return status;
}

/* Tipping out takes two updates. */
int fmi3UpdateDiscreteStates(Tank *tank, bool *is_unsettled, bool *ends, bool *nominals_changed, bool *states_changed,
                             bool *has_next, double *next) {
    REQUIRE(tank->mode == EVENT);
    *is_unsettled = tank->is_full && tank->reals[LEVEL] > 0;
    if (*is_unsettled) tank->reals[LEVEL] = 0;
    else if (tank->is_full) tank->tips++, tank->is_full = false;
    if (tank->reals[TIME] >= tank->reals[ALARM] - 1e-9) tank->rings = 1;
    *next = tank->reals[ALARM];
    *has_next = !tank->rings && isfinite(*next);
    *ends = *nominals_changed = *states_changed = false;
    return OK;
}

int fmi3SetUInt64(VALUES(const uint64_t)) {
    REQUIRE(tank->mode == CONFIGURING && *values <= 8);
    return tank->size = *values, OK;
}
#endif

int NAME(Terminate)(Tank *tank) { MOVE(STEP | EVENT, TERMINATED); }
void NAME(FreeInstance)(Tank *tank) { printf("freed in mode %d\n", tank->mode), free(tank); }
int REAL(Get)(VALUES(double)) { return get_real(tank, *reference, values, count); }
int REAL(Set)(VALUES(const double)) { return set_real(tank, *reference, values, count); }
int INTEGER(Get)(VALUES(int32_t)) { return *values = *reference == TIPS ? tank->tips : tank->rings, OK; }
int INTEGER(Set)(VALUES(const int32_t)) { return tank->fault = *values, OK; }
int NAME(GetBoolean)(VALUES(Boolean)) { return *values = tank->is_open, OK; }
int NAME(GetString)(VALUES(const char *)) { return *values = *reference == LABEL ? tank->label : tank->resource, OK; }
int NAME(SetString)(VALUES(const char *const)) { return snprintf(tank->label, sizeof tank->label, "%s", *values), OK; }

int NAME(SetBoolean)(VALUES(const Boolean)) {
    REQUIRE(takes_discrete(tank));
    return tank->is_open = *values, OK;
}

int STATE(Get, )(Tank *tank, void **state) { return copy(state, tank); }
int STATE(Set, )(void *tank, void *state) { return copy(&tank, state); }
int STATE(Serialized, Size)(Tank *tank, void *state, size_t *size) { return *size = sizeof(Tank), OK; }
int STATE(Serialize, )(Tank *tank, void *state, void *bytes, size_t size) { return copy(&bytes, state); }

int STATE(Deserialize, )(Tank *tank, const void *bytes, size_t size, void **state) {
    REQUIRE(size == sizeof(Tank));
    return copy(state, bytes);
}
