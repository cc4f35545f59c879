#include "runtime/executor/weight_prefetch.h"

#include "compile/passes/weight_prefetch.h"

struct rf_prefetched_shard {
    rf_bound_instruction *send;
    const rf_bound_instruction *reader; /* of the shard: the Send, or the RfNarrow before it */
    uint64_t refreshes, expected_writes;
    rf_prefetched_shard *next;
};

rf_status rf_weight_prefetch_bind(rf_executor *e)
{
    for (rf_bound_instruction *bound = e->instructions; bound < e->instructions + e->n_instructions;
         bound++) {
        const rf_node *node = bound->instruction.node;
        if (bound->instruction.kind != RF_START || !rf_send_is_prefetched(node))
            continue;
        const rf_node *sent = node->in[0].node, *shard = rf_shard_behind(sent);
        const rf_prefetched_shard entry = {
            .send = bound,
            .reader = sent == shard ? bound : e->makers[sent->id],
            .refreshes = (uint64_t)shard->marks.refreshes,
            .expected_writes = UINT64_MAX,
            .next = e->prefetched,
        };
        e->prefetched = rf_pool_copy(&e->program.pool, &entry, 1, sizeof entry);
        if (!e->prefetched)
            return RF_ERR_MEMORY;
    }
    return RF_OK;
}

void rf_weight_prefetch_check(rf_executor *e, bool last_run_succeeded)
{
    for (rf_prefetched_shard *p = e->prefetched; p; p = p->next) {
        uint64_t writes = atomic_load(&p->reader->shards[0]->writes);
        bool is_current = last_run_succeeded && writes == p->expected_writes;
        p->expected_writes = writes + p->refreshes;
        const rf_tensor *all = &p->send->args.in[0];
        p->send->cut_to = is_current ? rf_dtype_size(all->dtype) : 0;
        if (p->reader != p->send)
            p->reader->args.out[0].shape = is_current ? RF_SCALAR : all->shape;
    }
}
