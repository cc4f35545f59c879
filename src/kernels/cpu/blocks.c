#include "kernels/cpu/blocks.h"

#include "base/threads.h"

typedef struct {
    size_t count, block;
    rf_block_body *body;
    const void *context;
} block_job;

static void run_block(const void *context, size_t item)
{
    const block_job *job = context;
    size_t first = item * job->block;
    job->body(job->context, first, RF_MIN(job->block, job->count - first));
}

void rf_for_blocks(int threads, size_t count, size_t block, rf_block_body *body,
                   const void *context)
{
    if (count > block)
        rf_parallel_for(threads, (count + block - 1) / block, run_block,
                        &(block_job){ count, block, body, context });
    else if (count)
        body(context, 0, count);
}
