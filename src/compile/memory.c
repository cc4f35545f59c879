/* Lays out the arena: walks the instructions, and gives each buffer the tightest gap that is free
 * when it becomes live. */
#include <string.h>

#include "compile/program.h"

#define MOST_GAPS_TRIED 1024 /* which keeps planning about linear in the size of the graph */

typedef struct {
    size_t offset, bytes;
} gap;

typedef struct {
    gap *gaps; /* by offset, never adjacent */
    size_t n_gaps, end;
} arena;

static size_t take(arena *a, size_t bytes)
{
    gap *best = NULL;
    for (gap *g = a->gaps; g < a->gaps + RF_MIN(a->n_gaps, MOST_GAPS_TRIED); g++)
        if (g->bytes >= bytes && (!best || g->bytes < best->bytes))
            best = g;
    if (!best) {
        gap *last = a->n_gaps ? &a->gaps[a->n_gaps - 1] : NULL;
        bool extends = last && last->offset + last->bytes == a->end;
        size_t offset = extends ? last->offset : a->end;
        a->n_gaps -= extends;
        a->end = RF_MAX(a->end, offset + bytes);
        return offset;
    }
    size_t offset = best->offset;
    *best = (gap){ offset + bytes, best->bytes - bytes };
    if (!best->bytes)
        memmove(best, best + 1, (size_t)(a->gaps + --a->n_gaps - best) * sizeof *best);
    return offset;
}

static void give_back(arena *a, gap freed)
{
    size_t first = 0;
    for (size_t limit = a->n_gaps; first < limit;) { /* the first that reaches `freed` */
        size_t middle = (first + limit) / 2;
        if (a->gaps[middle].offset + a->gaps[middle].bytes < freed.offset)
            first = middle + 1;
        else
            limit = middle;
    }
    size_t end = first;
    for (; end < a->n_gaps && a->gaps[end].offset <= freed.offset + freed.bytes; end++)
        freed =
            (gap){ RF_MIN(freed.offset, a->gaps[end].offset), freed.bytes + a->gaps[end].bytes };
    memmove(&a->gaps[first + 1], &a->gaps[end], (a->n_gaps - end) * sizeof(gap));
    a->gaps[first] = freed;
    a->n_gaps = a->n_gaps + 1 - (end - first);
}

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

rf_status rf_program_plan_memory(rf_program *program)
{
    size_t count = program->arena_buffers.count;
    if (!count)
        return RF_OK;
    rf_buffer **born = program->arena_buffers.at;
    rf_buffer **dying = rf_pool_copy(&program->pool, born, count, sizeof(rf_buffer *));
    arena a = { .gaps = rf_pool_alloc(&program->pool, count + 1, sizeof(gap)) };
    if (!dying || !a.gaps)
        return RF_ERR_MEMORY;
    qsort(born, count, sizeof(rf_buffer *), by_first);
    qsort(dying, count, sizeof(rf_buffer *), by_last);

    size_t dead = 0;
    for (size_t i = 0; i < count; i++) {
        for (; dead < count && dying[dead]->last < born[i]->first; dead++)
            if (dying[dead]->bytes)
                give_back(&a, (gap){ dying[dead]->offset, rf_align(dying[dead]->bytes) });
        if (born[i]->bytes)
            born[i]->offset = take(&a, rf_align(born[i]->bytes));
    }
    program->arena_bytes = a.end;
    return RF_OK;
}
