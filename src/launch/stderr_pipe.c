#include "launch/stderr_pipe.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "launch/exit_status.h"

/* Starts a sign. Our messages escape control characters, so no user's text can pass for one. */
#define RECORD_SEPARATOR '\x1e'

/* The next byte. A number and a word follow, which some leave empty. */
enum {
    ARRIVAL = 'A',
    STARTED = 'S',
    HEARTBEAT = 'H',
    FINISHED = 'F',
    VERDICT = 'V'
};

static void send_sign(int kind, int number, const char *word)
{
    char sign[160];
    int length =
        snprintf(sign, sizeof sign, "%c%c%d %.127s\n", RECORD_SEPARATOR, kind, number, word);
    (void)!write(STDERR_FILENO, sign, (size_t)length);
}

void rf_stderr_pipe_send_arrival(int rank, const char *host)
{
    send_sign(ARRIVAL, rank, host);
}

void rf_stderr_pipe_send_started(void)
{
    send_sign(STARTED, 0, "");
}

void rf_stderr_pipe_send_heartbeat(void)
{
    send_sign(HEARTBEAT, 0, "");
}

void rf_stderr_pipe_send_finished(void)
{
    send_sign(FINISHED, 0, "");
}

void rf_stderr_pipe_send_verdict(int exit_status)
{
    send_sign(VERDICT, exit_status, "");
}

static bool holds(const rf_stderr_pipe *p, const char *text)
{
    return memmem(p->held, p->n_held, text, strlen(text)) != NULL;
}

/* In an orderly end, rank 0's last message may come after the verdict of a rank on another host. */
static bool is_worth_showing(const rf_stderr_pipe *p)
{
    if (p->verdict)
        return p->verdict != EXIT_FAULT && holds(p, "rankflow: ");
    return !holds(p, ": Forwarding signal ");
}

static void pass_on(rf_stderr_pipe *p)
{
    if (is_worth_showing(p))
        fwrite(p->held, 1, p->n_held, stderr);
    p->n_held = 0;
}

/* What is held ends with its newline. */
static void read_sign(rf_stderr_pipe *p)
{
    p->held[p->n_held - 1] = '\0';
    char kind = p->held[0], *rest = NULL;
    long number = strtol(p->held + (kind != '\0'), &rest, 10);
    if (kind == ARRIVAL)
        rf_arrivals_add(&p->arrivals, number, rest + strspn(rest, " "));
    if (kind == VERDICT && !p->verdict)
        p->verdict = (int)number;
    p->has_started |= kind == STARTED;
    p->has_finished |= kind == FINISHED;
    p->silent_for = 0;
    p->holds_sign = false;
    p->n_held = 0;
}

static void take(rf_stderr_pipe *p, char byte)
{
    if (byte == RECORD_SEPARATOR) {
        if (p->holds_sign || p->held[0] == '[') /* the tag that mpirun may put before each line */
            p->n_held = 0;
        pass_on(p);
        p->holds_sign = true;
    } else if (byte) { /* Open MPI 5 ends its own messages with a NUL */
        p->held[p->n_held++] = byte;
        if (byte == '\n' || p->n_held == sizeof p->held)
            (p->holds_sign ? read_sign : pass_on)(p);
    }
}

void rf_stderr_pipe_pump(rf_stderr_pipe *p)
{
    while (p->pipe >= 0) {
        char bytes[4096];
        ssize_t count = read(p->pipe, bytes, sizeof bytes);
        if (count < 0 && errno == EAGAIN)
            break;
        if (count <= 0) {
            close(p->pipe);
            p->pipe = -1;
        }
        for (ssize_t i = 0; i < count; i++)
            take(p, bytes[i]);
    }
    if (!p->holds_sign)
        pass_on(p); /* the progress bar ends no line */
}
