/* Where in a table something is, for messages. */
#ifndef RF_DATA_PLACE_H
#define RF_DATA_PLACE_H

#include "base/status.h"

/* In place of a column's index, in formats that only name their columns. */
#define RF_PLACE_LINE 0       /* of text */
#define RF_PLACE_ROW SIZE_MAX /* of a binary file, so that `line` counts rows */

/* Lines and columns count from 1. */
typedef struct rf_place {
    const char *path;
    size_t line, column;
} rf_place;

/* Puts "FILE:LINE: column N ("NAME"): " before this thread's message. `name` may be NULL. */
rf_status rf_place_locate(rf_status status, rf_place place, const char *name);

#ifdef __clang_analyzer__
#define rf_place_locate(status, ...) (rf_place_locate(status, __VA_ARGS__), (status))
#endif

#endif
