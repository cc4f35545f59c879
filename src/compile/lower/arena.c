/* Lays out the arena: walks the instructions, and gives each buffer the tightest gap that is free
 * when it becomes live. */
#include "base/range_allocator.h"
#include "compile/lower/program.h"

static int by_first(const void *left, const void *right)
{
    const rf_buffer *a = *(rf_buffer *const *)left, *b = *(rf_buffer *const *)right;
    return (a->first > b->first) - (a->first < b->first);
}

static int by_last(const void *left, const void *right)
{
    const rf_buffer *a = *(rf_buffer *const *)left, *b = *(rf_buffer *const *)right;
    return (a->last > b->last) - (a->last < b->last);
}

/* Lays out the buffers that are sent, or the others, after what the arena has so far. */
static void lay_out(rf_program *program, rf_buffer *const *dying, bool sent, rf_free_range *room)
{
    rf_buffer *const *born = program->arena_buffers.at;
    size_t count = program->arena_buffers.count;
    rf_range_allocator gaps = { room, .end = program->arena_bytes };
    for (size_t i = 0, dead = 0; i < count; i++) {
        for (; dead < count && dying[dead]->last < born[i]->first; dead++)
            if (dying[dead]->bytes && dying[dead]->is_sent == sent)
                rf_range_give_back(
                    &gaps, (rf_free_range){ dying[dead]->offset, rf_align(dying[dead]->bytes) });
        if (born[i]->bytes && born[i]->is_sent == sent)
            born[i]->offset = rf_range_take(&gaps, rf_align(born[i]->bytes));
    }
    program->arena_bytes = gaps.end;
}

rf_status rf_program_plan_memory(rf_program *program)
{
    size_t count = program->arena_buffers.count;
    if (!count)
        return RF_OK;
    rf_buffer **born = program->arena_buffers.at;
    rf_buffer **dying = rf_pool_copy(&program->pool, born, count, sizeof(rf_buffer *));
    rf_free_range *room = rf_pool_alloc(&program->pool, count + 1, sizeof *room);
    if (!dying || !room)
        return RF_ERR_MEMORY;
    qsort(born, count, sizeof(rf_buffer *), by_first);
    qsort(dying, count, sizeof(rf_buffer *), by_last);
    lay_out(program, dying, false, room);
    program->outbox_offset = program->arena_bytes;
    lay_out(program, dying, true, room);
    return RF_OK;
}
