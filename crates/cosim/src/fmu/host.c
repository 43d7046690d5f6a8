/* Loads an FMU's library, and makes the calls that tryst sends. It is a program of its own, so that the FMU cannot bring
 * tryst down, and so that a static build of tryst can run FMUs too.
 *
 * Standard input is a socket. Each message on it is a 64-bit length and that many bytes, in this machine's byte order.
 * tryst sends a batch of calls, and gets one message with an answer for each. `host.rs` is the other side, and has all
 * that is known about when to call what. */

#include <dlfcn.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The statuses of FMI, and the two sorts of status that FMI 2 is asked for after a discarded step. */
enum { OK = 0, WARNING = 1, DISCARD = 2, ERROR = 3 };
enum { LAST_SUCCESSFUL_TIME = 2, TERMINATED = 3 };

/* It is followed by `size` bytes, which are padded to a multiple of 8. */
struct call {
    char shape;
    char function[47];
    uint32_t reference;
    uint32_t count;
    uint64_t size;
};

static void *library;
static void *instance;
static void *kept_state;
static bool is_fmi3;
static char *reply;
static size_t reply_size;

static void *checked(void *memory) {
    if (!memory) {
        fputs("out of memory\n", stderr);
        exit(1);
    }
    return memory;
}

/* Makes room in the reply, filled with zeros and padded to a multiple of 8. It moves at the next call. */
static void *extend_reply(size_t size) {
    size_t start = reply_size;
    reply_size += (size + 7) / 8 * 8;
    reply = checked(realloc(reply, reply_size + 8));
    return memset(reply + start, 0, reply_size - start);
}

static void answer(const void *bytes, size_t size) {
    void *room = extend_reply(size);
    if (size) memcpy(room, bytes, size);
}

static void log_fmi2(void *environment, const char *name, int status, const char *category, const char *format, ...) {
    (void)environment, (void)name, (void)status, (void)category;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
}

static void log_fmi3(void *environment, int status, const char *category, const char *message) {
    (void)environment, (void)status, (void)category;
    fprintf(stderr, "%s\n", message);
}

/* The data are three strings: the instance's name, the model's token and where the resources are. */
static int instantiate(void *function, const struct call *call, const char *name) {
    static const struct {
        void (*log)(void *, const char *, int, const char *, const char *, ...);
        void *(*allocate)(size_t, size_t);
        void (*release)(void *);
        void *step_finished, *environment;
    } callbacks = {log_fmi2, calloc, free, NULL, NULL};
    const char *token = name + strlen(name) + 1;
    const char *resources = token + strlen(token) + 1;
    if (is_fmi3) {
        bool uses_event_mode = call->count & 1, allows_early_return = call->count & 2;
        void *(*make)(const char *, const char *, const char *, bool, bool, bool, bool, const uint32_t *, size_t, void *,
                      void (*)(void *, int, const char *, const char *), void *) = function;
        instance =
            make(name, token, resources, false, false, uses_event_mode, allows_early_return, NULL, 0, NULL, log_fmi3, NULL);
    } else {
        const int co_simulation = 1;
        void *(*make)(const char *, int, const char *, const char *, const void *, int, int) = function;
        instance = make(name, co_simulation, token, resources, &callbacks, 0, 0);
    }
    return instance ? OK : ERROR;
}

/* Starts at time 0, with no tolerance and no stop time. */
static int begin(void *function) {
    if (is_fmi3) return ((int (*)(void *, bool, double, double, bool, double))function)(instance, false, 0, 0, false, 0);
    return ((int (*)(void *, int, double, double, int, double))function)(instance, 0, 0, 0, 0, 0);
}

/* Gets or sets one variable. */
static int transfer(void *function, const struct call *call, void *values) {
    if (!is_fmi3) return ((int (*)(void *, const uint32_t *, size_t, void *))function)(instance, &call->reference, 1, values);
    int (*act)(void *, const uint32_t *, size_t, void *, size_t) = function;
    return act(instance, &call->reference, 1, values, call->count);
}

/* Gets or sets a string or a binary variable. Each value travels as its length and its bytes, padded with at least one
 * zero to a multiple of 8. */
static int transfer_texts(void *function, const struct call *call, const char *given) {
    const char **texts = checked(calloc(call->count + 1, sizeof *texts));
    size_t *lengths = checked(calloc(call->count + 1, sizeof *lengths));
    bool is_binary = strstr(call->function, "Binary");
    for (uint32_t i = 0; given && i < call->count; i++) {
        lengths[i] = *(const uint64_t *)given;
        texts[i] = given + 8;
        given += 8 + (lengths[i] + 8) / 8 * 8;
    }
    int (*on_binary)(void *, const uint32_t *, size_t, size_t *, const char **, size_t) = function;
    int status = is_binary ? on_binary(instance, &call->reference, 1, lengths, texts, call->count)
                           : transfer(function, call, texts);
    for (uint32_t i = 0; !given && status <= WARNING && i < call->count; i++) {
        uint64_t length = !texts[i] ? 0 : is_binary ? lengths[i] : strlen(texts[i]);
        answer(&length, sizeof length);
        void *room = extend_reply(length + 1);
        if (length) memcpy(room, texts[i], length);
    }
    free(texts);
    free(lengths);
    return status;
}

/* Answers whether an event needs handling, whether the FMU has ended, whether it has returned early, and if so when. */
static int step(void *function, const double *start_and_length) {
    double start = start_and_length[0], length = start_and_length[1], reached = start + length;
    bool has_event = false, has_ended = false, is_early = false;
    int status;
    if (is_fmi3) {
        int (*act)(void *, double, double, bool, bool *, bool *, bool *, double *) = function;
        status = act(instance, start, length, true, &has_event, &has_ended, &is_early, &reached);
    } else {
        status = ((int (*)(void *, double, double, int))function)(instance, start, length, 1);
        int (*ask)(void *, int, void *) = dlsym(library, "fmi2GetBooleanStatus");
        int (*ask_real)(void *, int, void *) = dlsym(library, "fmi2GetRealStatus");
        int is_terminated = 0;
        if (status == DISCARD && ask && ask(instance, TERMINATED, &is_terminated) == OK && is_terminated) {
            has_ended = true;
            is_early = ask_real && ask_real(instance, LAST_SUCCESSFUL_TIME, &reached) == OK;
        }
    }
    answer((double[]){has_event, has_ended, is_early, reached}, 4 * sizeof(double));
    return status == DISCARD && has_ended ? OK : status;
}

/* Answers whether another update is needed, whether the FMU has ended, whether it knows its next event, and if so when. */
static int update(void *function) {
    bool is_unsettled = false, has_ended = false, nominals_changed, states_changed, has_next = false;
    double next = 0;
    int (*act)(void *, bool *, bool *, bool *, bool *, bool *, double *) = function;
    int status = act(instance, &is_unsettled, &has_ended, &nominals_changed, &states_changed, &has_next, &next);
    answer((double[]){is_unsettled, has_ended, has_next, next}, 4 * sizeof(double));
    return status;
}

static int perform(const struct call *call, char *data) {
    void *function = dlsym(library, call->function);
    if (!function) {
        fprintf(stderr, "the library lacks %s\n", call->function);
        return ERROR;
    }
    is_fmi3 = call->function[3] == '3';
    switch (call->shape) {
    case 'i': return instantiate(function, call, data);
    case 'b': return begin(function);
    case 'p': return ((int (*)(void *))function)(instance);
    case 'f': return ((void (*)(void *))function)(instance), OK;
    case 's': return transfer(function, call, data);
    case 'g': return transfer(function, call, extend_reply(8 * (size_t)call->count));
    case 'S': return transfer_texts(function, call, data);
    case 'G': return transfer_texts(function, call, NULL);
    case 'd': return step(function, (const double *)data);
    case 'u': return update(function);
    case 'k': return ((int (*)(void *, void **))function)(instance, &kept_state);
    case 'r': return ((int (*)(void *, void *))function)(instance, kept_state);
    case 'z': return ((int (*)(void *, void *, size_t *))function)(instance, kept_state, extend_reply(8));
    case 'w':
        return ((int (*)(void *, void *, char *, size_t))function)(instance, kept_state, extend_reply(call->count), call->count);
    case 'l': return ((int (*)(void *, const char *, size_t, void **))function)(instance, data, call->count, &kept_state);
    default: return ERROR;
    }
}

int main(int count, char **arguments) {
    /* What the FMU prints must not be lost in a buffer when it crashes. */
    setvbuf(stdout, NULL, _IONBF, 0);
    library = count == 2 ? dlopen(arguments[1], RTLD_LAZY | RTLD_LOCAL) : NULL;
    if (!library) {
        fprintf(stderr, "%s\n", count == 2 ? dlerror() : "only tryst starts this program");
        return 1;
    }
    FILE *input = checked(fdopen(dup(0), "rb"));
    uint64_t size;
    while (fread(&size, sizeof size, 1, input) == 1) {
        char *batch = checked(malloc(size + 1));
        if (fread(batch, 1, size, input) != size) return 1;
        reply_size = 0;
        extend_reply(8);
        /* Each answer is its status and its size, and then its bytes. After a failure no more calls are made. */
        for (char *next = batch; next < batch + size;) {
            const struct call *call = (const struct call *)next;
            size_t start = reply_size;
            extend_reply(16);
            uint64_t status = perform(call, next + sizeof *call);
            memcpy(reply + start, (uint64_t[]){status, reply_size - start - 16}, 16);
            if (status > WARNING) break;
            next += sizeof *call + call->size;
        }
        *(uint64_t *)reply = reply_size - 8;
        for (size_t sent = 0; sent < reply_size;) {
            ssize_t written = write(0, reply + sent, reply_size - sent);
            if (written <= 0) return 1;
            sent += written;
        }
        free(batch);
    }
    return 0;
}
