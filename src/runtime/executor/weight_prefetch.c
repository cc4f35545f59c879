#include "runtime/executor/weight_prefetch.h"

#include "compile/passes/weight_prefetch.h"

struct rf_mirror {
    rf_bound_instruction *send;
    const rf_bound_instruction *reader; /* of the shard: the Send, or the RfNarrow before it */
    uint64_t refreshes, expected_writes;
    rf_mirror *next;
};

rf_status rf_mirrors_bind(rf_executor *e)
{
    for (rf_bound_instruction *step = e->steps; step < e->steps + e->n_steps; step++) {
        const rf_node *node = step->instruction.node;
        if (step->instruction.kind != RF_START || !rf_send_fills_mirror(node))
            continue;
        const rf_node *sent = node->in[0].node, *shard = rf_shard_behind(sent);
        const rf_mirror mirror = {
            .send = step,
            .reader = sent == shard ? step : e->makers[sent->id],
            .refreshes = (uint64_t)shard->marks.refreshes,
            .expected_writes = UINT64_MAX,
            .next = e->mirrors,
        };
        e->mirrors = rf_pool_copy(&e->program.pool, &mirror, 1, sizeof mirror);
        if (!e->mirrors)
            return RF_ERR_MEMORY;
    }
    return RF_OK;
}

void rf_mirrors_check(rf_executor *e, bool last_run_succeeded)
{
    for (rf_mirror *m = e->mirrors; m; m = m->next) {
        uint64_t writes = atomic_load(&m->reader->shards[0]->writes);
        bool is_current = last_run_succeeded && writes == m->expected_writes;
        m->expected_writes = writes + m->refreshes;
        const rf_tensor *all = &m->send->args.in[0];
        m->send->cut_to = is_current ? rf_dtype_size(all->dtype) : 0;
        if (m->reader != m->send)
            m->reader->args.out[0].shape = is_current ? RF_SCALAR : all->shape;
    }
}
