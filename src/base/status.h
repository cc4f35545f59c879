/* Passing errors up, and across threads and ranks. */
#ifndef RF_BASE_STATUS_H
#define RF_BASE_STATUS_H

#include "rankflow/status.h"

#define RF_MESSAGE_SIZE 1024
#define RF_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define RF_MIN(a, b) ((a) < (b) ? (a) : (b))
#define RF_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Ways in which a run of the trainer's step can end. They never reach users, and their messages are
 * passed on as they are. 1000 is the executor's RF_ERR_ECHO. */
#define RF_ERR_LATE ((rf_status)1001)       /* enough other workers came first */
#define RF_ERR_NOT_FINITE ((rf_status)1002) /* the loss or a gradient */

/* Returns at once, so use it only while holding nothing. */
#define RF_TRY(call)                      \
    do {                                  \
        rf_status rf_try_status = (call); \
        if (rf_try_status != RF_OK)       \
            return rf_try_status;         \
    } while (0)

/* Refuses a NULL argument of a public function. */
#define RF_REQUIRE(pointer)                                                         \
    do {                                                                            \
        if (!(pointer))                                                             \
            return rf_error(RF_ERR_ARGUMENT, "%s: %s is NULL", __func__, #pointer); \
    } while (0)

/* Like rf_error(), with ": " and the text of errno at the end. */
rf_status rf_error_errno(rf_status status, const char *format, ...) RF_PRINTF(2, 3);

/* A status with its message, as plain bytes that can be kept or sent. */
typedef struct rf_failure {
    rf_status status;
    char message[RF_MESSAGE_SIZE];
} rf_failure;

/* Keeps `status` and this thread's message, unless it is RF_OK or a failure is already kept. */
void rf_failure_keep(rf_failure *failure, rf_status status);

/* Makes the kept message this thread's, and returns the kept status. */
rf_status rf_failure_raise(const rf_failure *failure);

/* Copies a caller's RF_OPTIONS struct, which may be NULL or from another release, into `out`. */
rf_status rf_options_read(const void *options, void *out, size_t size);

#ifdef __clang_analyzer__
/* The analyzer sees one file at a time, and must know that these return their first argument. */
#define rf_error(status, ...) (rf_error(status, __VA_ARGS__), (status))
#define rf_error_wrap(status, ...) (rf_error_wrap(status, __VA_ARGS__), (status))
#define rf_error_errno(status, ...) (rf_error_errno(status, __VA_ARGS__), (status))
#endif

#endif
