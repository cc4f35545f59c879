#include "launch/stdout_pipe.h"

#include <errno.h>
#include <unistd.h>

#define MOST_WRITES 256 /* in one call, so that the launcher still hears signals */

static bool has_held(const rf_stdout_pipe *p)
{
    return p->n_written < p->n_held;
}

static bool refill(rf_stdout_pipe *p)
{
    ssize_t count = p->pipe < 0 ? 0 : read(p->pipe, p->held, sizeof p->held);
    if (p->pipe >= 0 && (count == 0 || (count < 0 && errno != EAGAIN))) {
        close(p->pipe);
        p->pipe = -1;
    }
    p->n_held = (size_t)RF_MAX(count, 0);
    p->n_written = 0;
    return has_held(p);
}

bool rf_stdout_pipe_pump(rf_stdout_pipe *p)
{
    for (int writes = 0; writes < MOST_WRITES; writes++) {
        if (!has_held(p) && !refill(p))
            return false;
        if (p->error) {
            p->n_written = p->n_held;
            continue;
        }
        if (poll(&(struct pollfd){ STDOUT_FILENO, POLLOUT, 0 }, 1, 0) <= 0)
            break;
        ssize_t count = write(STDOUT_FILENO, p->held + p->n_written, p->n_held - p->n_written);
        if (count < 0 && errno != EAGAIN && errno != EINTR)
            p->error = errno;
        p->n_written += (size_t)RF_MAX(count, 0);
    }
    return true;
}

struct pollfd rf_stdout_pipe_awaits(const rf_stdout_pipe *p)
{
    return has_held(p) && !p->error ? (struct pollfd){ STDOUT_FILENO, POLLOUT, 0 }
                                    : (struct pollfd){ p->pipe, POLLIN, 0 };
}
