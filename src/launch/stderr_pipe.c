#include "launch/stderr_pipe.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "launch/exit_status.h"

/* Starts a sign. Our messages escape control characters, so no user's text can pass for one. */
#define RECORD_SEPARATOR '\x1e'
#define STARTED 0 /* any other second byte is a verdict */

static void send_sign(int value)
{
    const char sign[] = { RECORD_SEPARATOR, (char)value, '\n' };
    (void)!write(STDERR_FILENO, sign, sizeof sign);
}

void rf_stderr_pipe_send_started(void)
{
    send_sign(STARTED);
}

void rf_stderr_pipe_send_verdict(int exit_status)
{
    send_sign(exit_status);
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

static void take(rf_stderr_pipe *p, char byte)
{
    if (p->left_of_sign == 1) {
        p->left_of_sign = 0;
    } else if (p->left_of_sign == 2) {
        p->left_of_sign = 1;
        p->has_started |= byte == STARTED;
        p->verdict = p->verdict ? p->verdict : (unsigned char)byte;
    } else if (byte == RECORD_SEPARATOR) {
        p->left_of_sign = 2;
        pass_on(p);
    } else if (byte) { /* Open MPI 5 ends its own messages with a NUL */
        p->held[p->n_held++] = byte;
        if (byte == '\n' || p->n_held == sizeof p->held)
            pass_on(p);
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
    pass_on(p); /* the progress bar ends no line */
}
