/* Segments: the files that hold tables' rows by key. Each has one task's changes since the save
 * before, and never changes, so later checkpoints share it. docs/checkpoints.md has the format. */
#ifndef RF_CHECKPOINT_SEGMENT_H
#define RF_CHECKPOINT_SEGMENT_H

#include "checkpoint/format.h"
#include "table/delta.h"

#define RF_SEGMENT_FILE "segment-%zu.h5"
#define RF_SIGHTINGS_GROUP "sightings" /* within a key table's */

/* Writes the group `dataset`, with the delta's rows of `column`, which is its table or follows it.
 * With `require_finite`, a NaN or an infinity fails it. */
rf_status rf_segment_write(rf_hdf5 *file, const char *dataset, const rf_table *column,
                           const rf_table_delta *delta, bool require_finite);

/* What the tensor would take in segments with no dead rows. */
int64_t rf_segment_bytes(const rf_stored_tensor *tensor);

/* Some consecutive rows of a tensor, in the order of their keys. */
typedef struct rf_keyed_rows {
    rf_tensor rows;
    int64_t *keys, *last_seen; /* one for each; either may be NULL */
} rf_keyed_rows;

/* Room in `pool` for a few MiB of rows like those of `whole`. */
rf_status rf_keyed_piece(const rf_tensor *whole, rf_pool *pool, rf_keyed_rows *out);

/* Merges a checkpoint's segments into one tensor's rows, with a few hundred KiB for each. */
typedef struct rf_segment_reader rf_segment_reader;

/* Borrows `folder`. */
rf_status rf_segment_reader_open(const char *folder, size_t n_segments,
                                 const rf_stored_tensor *tensor, rf_segment_reader **out);
void rf_segment_reader_destroy(rf_segment_reader *reader);

/* Whether it is for that tensor, and has not passed its row `first`. NULL is not. */
bool rf_segment_reader_reaches(const rf_segment_reader *reader, const rf_stored_tensor *tensor,
                               int64_t first);

/* Fills `out`, which has the tensor's dtype, from the row `first` on. After a failure the reader is
 * of no more use. */
rf_status rf_segment_reader_read(rf_segment_reader *reader, int64_t first,
                                 const rf_keyed_rows *out);

#endif
