/* A buffer's life is counted in instructions. That suffices on the host, where an instruction is
 * finished when the next starts, and on the compute stream, which keeps the same order. It suffices
 * for a download too, which the host awaits.
 *
 * An upload is different. It runs beside kernels that were queued long before, and the host never
 * awaits it. All that the host knows comes from the downloads, exports and fences that it has
 * awaited: whatever was queued before one of those is finished. So
 *
 *   - an upload's target is live from the start of the latest one that the host has awaited;
 *   - its source is live until the host has awaited one that was started after it. */
#include "compile/lower/program.h"

static rf_status allow_for(rf_program *program, int gpu)
{
    const rf_instruction *all = program->instructions.at;
    size_t count = program->instructions.count;
    size_t *started = rf_pool_alloc(&program->pool, program->graph->nodes.count, sizeof *started);
    if (!started)
        return RF_ERR_MEMORY;
    size_t finished = 0; /* the GPU has finished all instructions before this one */
    for (size_t i = 0; i < count; i++) {
        const rf_node *node = all[i].node;
        if (all[i].kind == RF_COMPUTE || rf_node_gpu(node) != gpu)
            continue;
        if (all[i].kind == RF_START) {
            started[node->id] = i;
            rf_buffer *target = program->locations[node->id][0].buffer;
            if (rf_node_enters_gpu(node))
                target->first = RF_MIN(target->first, finished);
            continue;
        }
        for (; rf_node_leaves_gpu(node) && finished < started[node->id]; finished++) {
            const rf_node *done = all[finished].node;
            if (done->def != &rf_op_upload || rf_node_gpu(done) != gpu)
                continue;
            rf_buffer *source = rf_program_locate(program, done->in[0]).buffer;
            source->last = RF_MAX(source->last, i);
        }
    }
    return RF_OK;
}

rf_status rf_program_allow_for_streams(rf_program *program)
{
    bool is_done[RF_MOST_GPUS] = { false };
    for (size_t i = 0; i < program->instructions.count; i++) {
        const rf_node *node = program->instructions.at[i].node;
        if (!rf_node_enters_gpu(node) || is_done[rf_node_gpu(node)])
            continue;
        is_done[rf_node_gpu(node)] = true;
        RF_TRY(allow_for(program, rf_node_gpu(node)));
    }
    return RF_OK;
}
