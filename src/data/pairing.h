/* Inputs from different files are paired row by row, which is right only if their files are in
 * step. */
#ifndef RF_DATA_PAIRING_H
#define RF_DATA_PAIRING_H

#include "base/memory.h"
#include "data/names.h"
#include "data/place.h"

typedef struct rf_empty_row {
    int64_t examples; /* that come before it, in all the files */
    rf_place place;
} rf_empty_row;

/* Those that were skipped in a list of tables. When zeroed, there are none. Free `inner.at`. */
typedef struct rf_empty_rows {
    RF_VECTOR(rf_empty_row) inner; /* each has an example below it in its file */
    bool any_at_end;
} rf_empty_rows;

/* One input's files in one split. */
typedef struct rf_file_list {
    const char *input, *summary; /* for messages */
    rf_names patterns, files;
    const int64_t *lengths; /* the examples in each file */
    const rf_empty_rows *skipped;
} rf_file_list;

/* Errors: RF_ERR_SHAPE if they differ in length, in all or file by file, if sorting has put
 * one's numbered files in another order than the other's, or if skipping may have shifted rows. */
rf_status rf_check_pairing(rf_file_list a, rf_file_list b);

#endif
