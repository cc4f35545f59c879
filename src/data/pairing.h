/* Inputs from different files are paired row by row, which is right only if their files are in
 * step.
 */
#ifndef RF_DATA_PAIRING_H
#define RF_DATA_PAIRING_H

#include "data/names.h"

/* One input's files in one split. */
typedef struct rf_file_list {
    const char *input, *summary; /* for messages */
    rf_names patterns, files;
    const int64_t *lengths; /* the examples in each file */
} rf_file_list;

/* Errors: RF_ERR_SHAPE if they differ in length, in all or file by file, or if sorting has put
 * one's numbered files in another order than the other's. */
rf_status rf_check_pairing(rf_file_list a, rf_file_list b);

#endif
