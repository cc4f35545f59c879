#include "checkpoint/chain.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "checkpoint/segment.h"

#define MOST_SAVES 32 /* in one chain */

void rf_segment_chain_release(rf_segment_chain *chain)
{
    free(chain->segments.at);
}

void rf_segment_chain_drop(rf_segment_chain *chain)
{
    chain->baseline = 0;
    chain->segments.count = 0;
}

int64_t rf_new_baseline(int rank)
{
    static atomic_int_fast64_t taken;
    return (int64_t)rank << 40 | (atomic_fetch_add(&taken, 1) + 1);
}

bool rf_segment_chain_is_worth_keeping(const rf_segment_chain *chain, size_t n_tasks)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < chain->segments.count; i++)
        bytes += chain->segments.at[i].bytes;
    return chain->baseline && bytes / 2 <= chain->live_bytes &&
           chain->segments.count < MOST_SAVES * n_tasks;
}

bool rf_segment_chain_link(const rf_segment_chain *chain, const char *draft)
{
    for (size_t i = 0; i < chain->segments.count; i++) {
        rf_path from, to;
        struct stat info;
        if (rf_path_format(&from, "%s/" RF_SEGMENT_FILE, chain->folder.text, i) != RF_OK ||
            rf_path_format(&to, "%s/" RF_SEGMENT_FILE, draft, i) != RF_OK ||
            link(from.text, to.text) != 0 || lstat(to.text, &info) != 0 || !S_ISREG(info.st_mode) ||
            info.st_size != chain->segments.at[i].bytes)
            return false;
    }
    return true;
}

static const rf_stored_tensor *find_alike(const rf_contents *contents, const rf_stored_tensor *own)
{
    for (size_t i = 0; i < contents->n_tensors; i++) {
        const rf_stored_tensor *stored = &contents->tensors[i];
        if (stored->in_segments && stored->table.is_bfloat16 == own->table.is_bfloat16 &&
            strcmp(stored->dataset, own->dataset) == 0)
            return stored;
    }
    return NULL;
}

rf_status rf_segment_chain_adopt(rf_segment_chain *chain, const rf_contents *contents,
                                 const char *folder, const rf_stored_tensor *tensors, size_t count)
{
    rf_segment_chain_drop(chain);
    size_t unmatched = 0;
    for (size_t i = 0; i < contents->n_tensors; i++)
        unmatched += contents->tensors[i].in_segments;
    chain->live_bytes = 0;
    for (const rf_stored_tensor *own = tensors; own < tensors + count; own++) {
        if (!own->in_segments)
            continue;
        const rf_stored_tensor *stored = find_alike(contents, own);
        if (!stored)
            return RF_OK;
        unmatched--;
        chain->live_bytes += rf_segment_bytes(stored);
    }
    for (size_t i = 0; !unmatched && i < contents->n_segments; i++)
        if (!RF_PUSH(chain->segments, contents->segments[i]))
            return RF_ERR_MEMORY;
    return rf_path_format(&chain->folder, "%s", folder);
}
