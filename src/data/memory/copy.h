/* The file that rf_data_write() makes. Mapped, it is columns in memory again. */
#ifndef RF_DATA_MEMORY_COPY_H
#define RF_DATA_MEMORY_COPY_H

#include "data/formats/stream.h"
#include "rankflow/data.h"

/* Empty when zeroed. */
typedef struct rf_data_copy {
    rf_data data;
    void *mapping;
    size_t size;
} rf_data_copy;

bool rf_data_copy_recognize(const rf_stream *stream);

/* Leaves the copy empty if the file is of another kind. Close it even after a failure. */
rf_status rf_data_copy_open(const char *path, rf_data_copy *copy);
void rf_data_copy_close(rf_data_copy *copy);

#endif
