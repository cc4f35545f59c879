#include "runtime/executor/feed_prefetch.h"

#include <string.h>

static bool reads(const rf_kernel_args *args, const rf_tensor *feed)
{
    for (size_t i = 0; i < args->n_in; i++)
        if ((uintptr_t)args->in[i].data - (uintptr_t)feed->data < rf_tensor_bytes(feed))
            return true;
    return false;
}

/* A feed has its bytes to itself for the whole run, so its address tells who reads it. The upload
 * must come before the host first waits for a GPU, which is when the spare is filled again. */
static const rf_bound_instruction *find_only_upload(const rf_executor *e, const rf_tensor *feed)
{
    const rf_bound_instruction *upload = NULL;
    bool has_waited = false;
    for (const rf_bound_instruction *bound = e->instructions;
         bound < e->instructions + e->n_instructions; bound++) {
        const rf_node *node = bound->instruction.node;
        has_waited |= bound->instruction.kind == RF_AWAIT && rf_node_leaves_gpu(node);
        if (!reads(&bound->args, feed) && !reads(&bound->fused_args, feed))
            continue;
        if (upload || has_waited || node->def != &rf_op_upload || node->varies ||
            rf_tensor_bytes(&bound->args.in[0]) != rf_tensor_bytes(feed))
            return NULL;
        upload = bound;
    }
    return upload;
}

rf_status rf_feed_prefetch_create(const rf_executor *e, const rf_tensor *feed, rf_feed_prefetch *p)
{
    static const char what[] = "the next step's input";
    const rf_bound_instruction *upload = feed->data ? find_only_upload(e, feed) : NULL;
    *p = (rf_feed_prefetch){ .bytes = rf_tensor_bytes(feed) };
    if (!upload)
        return RF_OK;
    p->card = upload->gpu->card;
    RF_TRY(rf_card_allocate(p->card, RF_GPU_PRIVATE, p->bytes, what, (void **)&p->spare));
    for (size_t i = 0; i < RF_LENGTH(p->pinned); i++)
        RF_TRY(rf_card_allocate(p->card, RF_GPU_PINNED, p->bytes, what, (void **)&p->pinned[i]));
    p->upload = upload->gpu;
    return RF_OK;
}

void rf_feed_prefetch_release(rf_feed_prefetch *p)
{
    if (!p->card)
        return;
    rf_card_finish(p->card);
    rf_card_free(p->card, RF_GPU_PRIVATE, p->spare);
    for (size_t i = 0; i < RF_LENGTH(p->pinned); i++)
        rf_card_free(p->card, RF_GPU_PINNED, p->pinned[i]);
    *p = (rf_feed_prefetch){ 0 };
}

/* The upload stream keeps this after the copy that reads the spare now, and before the next. */
rf_status rf_feed_prefetch_start(rf_feed_prefetch *p, const void *data)
{
    p->turn = !p->turn;
    memcpy(p->pinned[p->turn], data, p->bytes);
    return rf_gpu_work_transfer(p->upload, RF_STREAM_UPLOAD, p->spare, p->pinned[p->turn],
                                p->bytes);
}

void rf_feed_prefetch_use(const rf_feed_prefetch *p, bool is_used)
{
    if (p->upload)
        p->upload->prefetched = is_used ? p->spare : NULL;
}
