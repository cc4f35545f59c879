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

static bool holds(const relay *r, const char *text)
{
    return memmem(r->held, r->n_held, text, strlen(text)) != NULL;
}

/* In an orderly end, rank 0's last message may come after the verdict of a rank on another host. */
static bool is_worth_showing(const relay *r)
{
    if (r->verdict)
        return r->verdict != EXIT_FAULT && holds(r, "rankflow: ");
    return !holds(r, ": Forwarding signal ");
}

static void pass_on(relay *r)
{
    if (is_worth_showing(r))
        fwrite(r->held, 1, r->n_held, stderr);
    r->n_held = 0;
}

static void take(relay *r, char byte)
{
    if (r->left_of_sign == 1) {
        r->left_of_sign = 0;
    } else if (r->left_of_sign == 2) {
        r->left_of_sign = 1;
        r->has_started |= byte == STARTED;
        r->verdict = r->verdict ? r->verdict : (unsigned char)byte;
    } else if (byte == RECORD_SEPARATOR) {
        r->left_of_sign = 2;
        pass_on(r);
    } else if (byte) { /* Open MPI 5 ends its own messages with a NUL */
        r->held[r->n_held++] = byte;
        if (byte == '\n' || r->n_held == sizeof r->held)
            pass_on(r);
    }
}

void rf_stderr_pipe_pump(relay *r)
{
    while (r->pipe >= 0) {
        char bytes[4096];
        ssize_t count = read(r->pipe, bytes, sizeof bytes);
        if (count < 0 && errno == EAGAIN)
            break;
        if (count <= 0) {
            close(r->pipe);
            r->pipe = -1;
        }
        for (ssize_t i = 0; i < count; i++)
            take(r, bytes[i]);
    }
    pass_on(r); /* the progress bar ends no line */
}
