/* The body of the targets for IDX, .npy and .npz. */
#ifndef RF_TESTS_FUZZ_ARRAYS_H
#define RF_TESTS_FUZZ_ARRAYS_H

#include "data/array.h"
#include "data/source.h"
#include "fuzz.h"

/* Inputs of other formats stay out of the corpus, so each target spends its time on its own. */
static inline int read_array(const uint8_t *data, size_t size, rf_file_format format)
{
    const char *path = file_of(data, size);
    rf_file_format found = format;
    if (accepted(rf_file_format_of(path, &found)) && found != format)
        return -1;
    rf_array *array = NULL;
    if (!accepted(rf_array_open((rf_names){ &path, 1 }, "x", &array)))
        return 0;
    uint32_t checksum;
    FUZZ_REQUIRE(rf_array_checksum(array, &checksum) == RF_OK);
    rf_array_destroy(array);
    return 0;
}

#endif
