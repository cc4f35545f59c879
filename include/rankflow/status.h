/* Statuses, error messages, and the conventions that every other header shares. */
#ifndef RANKFLOW_STATUS_H
#define RANKFLOW_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RF_VERSION "0.1.0"

#ifdef __cplusplus
#define RF_API extern "C" __attribute__((visibility("default")))
#else
#define RF_API __attribute__((visibility("default")))
#endif
#define RF_MUST_CHECK __attribute__((warn_unused_result))
#define RF_PRINTF(string, first) __attribute__((format(printf, string, first)))

/* Options are structs that start with their own size, so later releases can add members. A zero
 * member takes its default, and a NULL pointer takes them all:
 *
 *     rf_cluster_open(RF_OPTIONS(rf_cluster_options, .servers = 2), &cluster)
 *
 * In C++, name the members in the struct's order. The result lasts for the call it is written in.
 */
#ifdef __cplusplus
template <typename T> const T *rf_address_of_(const T &value)
{
    return &value;
}
#define RF_OPTIONS(type, ...) rf_address_of_(type{ .struct_size = sizeof(type), __VA_ARGS__ })
#else
#define RF_OPTIONS(type, ...) (&(const type){ .struct_size = sizeof(type), __VA_ARGS__ })
#endif

/* For the macros that make lists: an array that lasts for the call it is written in, and its
 * length. */
#ifdef __cplusplus
template <typename T, size_t N> const T *rf_array_of_(const T (&array)[N])
{
    return array;
}
template <typename T, size_t N> char (&rf_sized_as_(const T (&array)[N]))[N];
#define RF_ARRAY_OF(type, ...) rf_array_of_<type>({ __VA_ARGS__ })
#define RF_COUNT_OF(type, ...) sizeof(rf_sized_as_<type>({ __VA_ARGS__ }))
#else
#define RF_ARRAY_OF(type, ...) ((const type[]){ __VA_ARGS__ })
#define RF_COUNT_OF(type, ...) (sizeof((type[]){ __VA_ARGS__ }) / sizeof(type))
#endif

typedef enum rf_status {
    RF_OK = 0,
    RF_ERR_ARGUMENT = 1,    /* a NULL, an invalid handle, a value out of range */
    RF_ERR_TYPE = 2,        /* dtypes do not fit */
    RF_ERR_SHAPE = 3,       /* shapes do not fit */
    RF_ERR_NOT_FOUND = 4,   /* no such name, file or task */
    RF_ERR_EXISTS = 5,      /* the name is taken */
    RF_ERR_STATE = 6,       /* not now: an uninitialised variable, a closed cluster */
    RF_ERR_UNSUPPORTED = 7, /* valid, but not implemented by this build */
    RF_ERR_NUMERIC = 8,     /* a NaN that was checked for, an integer division by zero */
    RF_ERR_END = 9,         /* the input is used up */
    RF_ERR_MEMORY = 10,
    RF_ERR_IO = 11,
    RF_ERR_FORMAT = 12,  /* a file is damaged, or not of the expected kind */
    RF_ERR_NETWORK = 13, /* a transport failed, or a rank fell silent */
    RF_ERR_TIMEOUT = 14,
    RF_ERR_ABORTED = 15, /* another worker failed or left, and reports the cause itself */
} rf_status;

/* The version of the library that is running, which may be later than RF_VERSION. */
RF_API const char *rf_version(void);

/* The message of this thread's latest failure. Valid until its next failure. */
RF_API const char *rf_error_message(void);

/* Starts this thread's message and returns `status`. For custom ops and callbacks. */
RF_API rf_status rf_error(rf_status status, const char *format, ...) RF_PRINTF(2, 3);

/* Puts "CONTEXT: " before this thread's message and returns `status`. */
RF_API rf_status rf_error_wrap(rf_status status, const char *format, ...) RF_PRINTF(2, 3);

/* For programs that would rather stop than handle errors: if `call` fails, prints where and why,
 * and exits with status 1, on which mpirun ends the other ranks. */
#define RF_CHECK(call) rf_exit_on_error((call), __FILE__, __LINE__)
RF_API void rf_exit_on_error(rf_status status, const char *file, int line);

#endif
