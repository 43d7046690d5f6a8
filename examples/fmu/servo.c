/* A co-simulation FMU of FMI 2: a motor that turns an arm. Its speed follows the voltage with a lag,
 *
 *     angle' = speed,    speed' = (gain * voltage - speed) / lag.
 *
 * The voltage is constant during a step, so each step takes the exact solution. */

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, ERROR = 3 };
/* The value references of `modelDescription.xml`. */
enum { VOLTAGE, ANGLE, SPEED, GAIN, LAG, VARIABLES };

typedef double Servo[VARIABLES];
static const Servo START = {[GAIN] = 20, [LAG] = 0.25};

int fmi2DoStep(Servo servo, double time, double step, int is_final) {
    double final_speed = servo[GAIN] * servo[VOLTAGE];
    double change = (final_speed - servo[SPEED]) * -expm1(-step / servo[LAG]);
    servo[ANGLE] += final_speed * step - change * servo[LAG];
    servo[SPEED] += change;
    return OK;
}

int fmi2GetReal(Servo servo, const unsigned *references, size_t count, double *values) {
    for (size_t i = 0; i < count; i++) {
        if (references[i] >= VARIABLES) return ERROR;
        values[i] = servo[references[i]];
    }
    return OK;
}

int fmi2SetReal(Servo servo, const unsigned *references, size_t count, const double *values) {
    for (size_t i = 0; i < count; i++) {
        if (references[i] >= VARIABLES) return ERROR;
        servo[references[i]] = values[i];
    }
    return OK;
}

/* An instance, a state and a serialised state are all just the variables. */
static int copy(void **to, const void *from) {
    if (!*to) *to = malloc(sizeof(Servo));
    if (!*to) return ERROR;
    memcpy(*to, from, sizeof(Servo));
    return OK;
}

void *fmi2Instantiate(const char *name, int type, const char *guid, const char *resources, const void *callbacks,
                      int is_visible, int logs) {
    void *servo = NULL;
    copy(&servo, START);
    return servo;
}

void fmi2FreeInstance(void *servo) { free(servo); }
int fmi2Reset(void *servo) { return copy(&servo, START); }
int fmi2GetFMUstate(void *servo, void **state) { return copy(state, servo); }
int fmi2SetFMUstate(void *servo, void *state) { return copy(&servo, state); }
int fmi2SerializeFMUstate(void *servo, void *state, void *bytes, size_t size) { return copy(&bytes, state); }

int fmi2DeSerializeFMUstate(void *servo, const char *bytes, size_t size, void **state) {
    return size == sizeof(Servo) ? copy(state, bytes) : ERROR;
}

int fmi2SerializedFMUstateSize(void *servo, void *state, size_t *size) {
    *size = sizeof(Servo);
    return OK;
}

int fmi2FreeFMUstate(void *servo, void **state) {
    free(*state);
    *state = NULL;
    return OK;
}

const char *fmi2GetVersion(void) { return "2.0"; }
const char *fmi2GetTypesPlatform(void) { return "default"; }
int fmi2SetupExperiment(void *servo, int has_tolerance, double tolerance, double start, int has_stop, double stop) {
    return OK;
}

int fmi2SetDebugLogging(void *servo, int logs, size_t count, const char *const *categories) { return OK; }
int fmi2EnterInitializationMode(void *servo) { return OK; }
int fmi2ExitInitializationMode(void *servo) { return OK; }
int fmi2Terminate(void *servo) { return OK; }

/* FMI asks for every function, even those for variables and abilities that this FMU does not declare. */
#define REFUSE(name) int fmi2##name(void *servo, ...) { return ERROR; }
REFUSE(GetInteger) REFUSE(GetBoolean) REFUSE(GetString) REFUSE(SetInteger) REFUSE(SetBoolean) REFUSE(SetString)
REFUSE(GetDirectionalDerivative) REFUSE(SetRealInputDerivatives) REFUSE(GetRealOutputDerivatives) REFUSE(CancelStep)
REFUSE(GetStatus) REFUSE(GetRealStatus) REFUSE(GetIntegerStatus) REFUSE(GetBooleanStatus) REFUSE(GetStringStatus)
