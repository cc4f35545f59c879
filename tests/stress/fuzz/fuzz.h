/* What the libFuzzer targets share. Each must refuse an input with a message, or read all of it. */
#ifndef RF_TESTS_FUZZ_H
#define RF_TESTS_FUZZ_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/status.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define FUZZ_REQUIRE(condition)                                                                \
    do {                                                                                       \
        if (!(condition)) {                                                                    \
            fprintf(stderr, "not %s; the last message: %s\n", #condition, rf_error_message()); \
            abort();                                                                           \
        }                                                                                      \
    } while (0)

/* Whether it is RF_OK. A refusal must say why. */
static inline bool accepted(rf_status status)
{
    FUZZ_REQUIRE(status == RF_OK || *rf_error_message());
    return status == RF_OK;
}

/* The path of a file in memory that holds just these bytes, until the next call. */
static inline const char *file_of(const uint8_t *data, size_t size)
{
    static int fd = -1;
    static char path[32];
    if (fd < 0) {
        fd = memfd_create("input", 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    }
    FUZZ_REQUIRE(ftruncate(fd, 0) == 0 && pwrite(fd, data, size, 0) == (ssize_t)size);
    return path;
}

#endif
