/* The segments of a saver's latest checkpoint, which its next one shares and adds to. Empty when
 * zeroed. */
#ifndef RF_CHECKPOINT_CHAIN_H
#define RF_CHECKPOINT_CHAIN_H

#include "base/file.h"
#include "checkpoint/format.h"

typedef struct rf_segment_chain {
    int64_t baseline; /* what the tables know that checkpoint by; 0 if there is none */
    rf_path folder;
    RF_VECTOR(rf_digest) segments;
    int64_t live_bytes; /* the sum of its tensors' rf_segment_bytes() */
} rf_segment_chain;

void rf_segment_chain_release(rf_segment_chain *chain);

/* Leaves it empty, so that the next save writes all rows. */
void rf_segment_chain_drop(rf_segment_chain *chain);

/* A number that no other save or restore of the job has. */
int64_t rf_new_baseline(int rank);

/* Whether the next save should add to it: not once dead rows outweigh the live, or it is so long
 * that reading it would be slow. A save adds `n_tasks` segments. */
bool rf_segment_chain_is_worth_keeping(const rf_segment_chain *chain, size_t n_tasks);

/* Gives the folder `draft` hard links to the segments. Fails where the file system has no links, or
 * a segment is gone or has another size. */
bool rf_segment_chain_link(const rf_segment_chain *chain, const char *draft);

/* Takes on the segments of the checkpoint in `folder`, if they hold just those of `tensors` that a
 * saver keeps in segments, in the same form. Otherwise leaves it empty. */
rf_status rf_segment_chain_adopt(rf_segment_chain *chain, const rf_contents *contents,
                                 const char *folder, const rf_stored_tensor *tensors, size_t count);

#endif
