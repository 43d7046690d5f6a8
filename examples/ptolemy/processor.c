/* One processor, for a composite under Ptolemy II's MetroIISystemCDirector. It runs one job at a time, to its end.
 *
 * Its argument is a file with a line `Task1.PID, 0.002` for each task: a name, and the seconds that a job takes.
 * A mapping ties a firing to the events `Task1.PID.Begin` and `Task1.PID.End`.
 *
 * The messages are Protocol Buffers, and so simple that they are written and read here without a library. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PROPOSED = 1, NOTIFIED = 3, MOST_TASKS = 64, LONGEST_NAME = 100, NO_TIME = -1 };
/* A field's number times 8, plus 2 if the field has a length. */
enum { EVENT = 10, NAME = 10, TYPE = 32, STATUS = 40, TIME = 50, VALUE = 8 };

static unsigned char message[1 << 16], *end;
static struct Task {
    char name[LONGEST_NAME];
    double seconds;
    int has_job;
} tasks[MOST_TASKS];
static int task_count;
/* In picoseconds. */
static int64_t now;

static void put_number(uint64_t number) {
    for (; number > 127; number >>= 7) *end++ = number | 128;
    *end++ = number;
}

static uint64_t get_number(unsigned char **at) {
    uint64_t number = 0;
    for (int shift = 0;; shift += 7) {
        number |= (uint64_t)(**at & 127) << shift;
        if (*(*at)++ < 128) return number;
    }
}

/* A name is short enough for every length to fit in one byte. */
static void propose(const char *task, const char *suffix, int64_t time) {
    *end++ = EVENT;
    unsigned char *length = end++;
    *end++ = NAME;
    *end = sprintf((char *)end + 1, "%s%s", task, suffix);
    end += *end + 1;
    *end++ = TYPE, *end++ = 0, *end++ = STATUS, *end++ = PROPOSED;
    if (time != NO_TIME) {
        *end++ = TIME;
        unsigned char *time_length = end++;
        *end++ = VALUE;
        put_number(time);
        *time_length = end - time_length - 1;
    }
    *length = end - length - 1;
}

static FILE *open_pipe(const char *name, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("METRO_TEMP"), name);
    FILE *pipe = fopen(path, mode);
    if (!pipe) perror(path), exit(1);
    return pipe;
}

/* Reads one event of the answer. If it was notified, that tells the time. */
static void read_event(unsigned char *at, unsigned char *limit) {
    char name[LONGEST_NAME + 8] = "";
    uint64_t status = 0, time = now;
    while (at < limit) {
        int field = *at++;
        uint64_t number = get_number(&at);
        unsigned char *inner = at + 1;
        if (field == STATUS) status = number;
        if (field == NAME) snprintf(name, sizeof name, "%.*s", (int)number, at);
        if (field == TIME) time = get_number(&inner);
        if (field == NAME || field == TIME) at += number;
    }
    if (status != NOTIFIED) return;
    if (!strcmp(name, "stop")) exit(0);
    now = time;
    char *suffix = strrchr(name, '.');
    *suffix++ = 0;
    for (struct Task *task = tasks; task < tasks + task_count; task++)
        if (!strcmp(name, task->name)) task->has_job = !strcmp(suffix, "Begin");
}

/* Sends the proposed events, and waits for the answer. */
static void exchange(void) {
    FILE *pipe = open_pipe("m2event_metro_buffer", "w");
    fwrite(message, 1, end - message, pipe);
    fclose(pipe);
    pipe = open_pipe("m2event_ptolemy_buffer", "r");
    end = message + fread(message, 1, sizeof message, pipe);
    fclose(pipe);
    for (unsigned char *at = message; at < end;) {
        at++;
        uint64_t length = get_number(&at);
        read_event(at, at + length);
        at += length;
    }
    end = message;
}

/* The idle event is never due. It is notified whenever time passes, and so keeps this program's clock in step. */
static void exchange_or_idle(void) {
    propose("processor", ".Idle", INT64_MAX);
    exchange();
}

static void serve(struct Task *task) {
    for (int64_t done = now + (int64_t)(task->seconds * 1e12 + 0.5); now < done; exchange())
        propose("processor", ".Busy", done);
    for (; task->has_job; exchange_or_idle()) propose(task->name, ".End", NO_TIME);
}

int main(int count, char **arguments) {
    FILE *costs = count > 1 ? fopen(arguments[1], "r") : NULL;
    for (struct Task *task = tasks; costs && task_count < MOST_TASKS; task++, task_count++)
        if (fscanf(costs, " %99[^,], %lf", task->name, &task->seconds) != 2) break;
    if (!task_count) return fputs("give a file with lines such as `Task1.PID, 0.002`\n", stderr), 2;

    for (end = message;;) {
        for (int task = 0; task < task_count; task++) propose(tasks[task].name, ".Begin", NO_TIME);
        exchange_or_idle();
        /* Several jobs may have begun at once. They take their turns. */
        for (int task = 0; task < task_count; task++)
            if (tasks[task].has_job) serve(&tasks[task]);
    }
}
