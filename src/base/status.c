#include "base/status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local char message[RF_MESSAGE_SIZE];

/* Goes through a copy, because the arguments and `cause` may point into the message. */
RF_PRINTF(1, 0) static void set_message(const char *format, va_list args, const char *cause)
{
    char text[RF_MESSAGE_SIZE] = "";
    int length = format ? vsnprintf(text, sizeof text, format, args) : 0;
    if (cause && length >= 0 && (size_t)length < sizeof text)
        snprintf(text + length, sizeof text - (size_t)length, ": %s", cause);
    memcpy(message, text, sizeof message);
}

const char *rf_version(void)
{
    return RF_VERSION;
}

const char *rf_error_message(void)
{
    return message;
}

rf_status(rf_error)(rf_status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    set_message(format, args, NULL);
    va_end(args);
    return status;
}

rf_status(rf_error_wrap)(rf_status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    set_message(format, args, message);
    va_end(args);
    return status;
}

rf_status(rf_error_errno)(rf_status status, const char *format, ...)
{
    char buffer[128];
    const char *cause = strerror_r(errno, buffer, sizeof buffer);
    va_list args;
    va_start(args, format);
    set_message(format, args, cause);
    va_end(args);
    return status;
}

void rf_exit_on_error(rf_status status, const char *file, int line)
{
    if (status == RF_OK)
        return;
    fprintf(stderr, "%s:%d: %s\n", file ? file : "rankflow", line, message);
    fflush(NULL);
    _Exit(EXIT_FAILURE); /* exit handlers would pull libraries from under our running threads */
}

void rf_failure_keep(rf_failure *failure, rf_status status)
{
    if (status == RF_OK || failure->status != RF_OK)
        return;
    failure->status = status;
    memcpy(failure->message, message, sizeof message);
}

rf_status rf_failure_raise(const rf_failure *failure)
{
    if (failure->status == RF_OK)
        return RF_OK;
    return rf_error(failure->status, "%.*s", RF_MESSAGE_SIZE - 1, failure->message);
}

rf_status rf_options_read(const void *options, void *out, size_t size)
{
    memset(out, 0, size);
    if (!options)
        return RF_OK;
    size_t given = *(const size_t *)options;
    if (given < sizeof given)
        return rf_error(RF_ERR_ARGUMENT, "options have no struct_size; make them with RF_OPTIONS");
    if (given > size)
        return rf_error(RF_ERR_UNSUPPORTED, "options are from a later rankflow than %s",
                        RF_VERSION);
    memcpy(out, options, given);
    return RF_OK;
}
