/* What a job exits with, apart from EXIT_SUCCESS and EXIT_FAILURE. */
#ifndef RF_LAUNCH_EXIT_STATUS_H
#define RF_LAUNCH_EXIT_STATUS_H

enum {
    EXIT_BAD_INPUT = 2, /* bad usage, config or input */

    /* Between ranks and launcher only: a rank or a link was lost, so another try may succeed. It
     * is EX_UNAVAILABLE. Users see 1. */
    EXIT_FAULT = 69,

    EXIT_STOPPED = 75, /* saved and stopped early; EX_TEMPFAIL, on which a batch script requeues */
};

#endif
