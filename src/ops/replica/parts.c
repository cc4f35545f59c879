#include "ops/replica/parts.h"

#include <string.h>

#include "rankflow/ops.h"

static rf_status infer(const rf_infer_args *args)
{
    const rf_parts_attrs *attrs = args->attrs;
    if (attrs->size < 1 || attrs->count < 1 || attrs->count > INT32_MAX)
        return rf_error(RF_ERR_ARGUMENT, "the size or the number of the parts is out of range");
    const rf_tensor *last = &args->in[args->n_in - 1];
    if (attrs->has_counter &&
        (args->n_in == 1 || last->dtype != RF_INT64 || !rf_shape_equal(last->shape, RF_SHAPE(2))))
        return rf_error(RF_ERR_ARGUMENT, "expected examples, and then an int64 [2] to count in");
    return RF_OK;
}

const rf_op_def rf_op_parts = {
    .name = "RfParts",
    .label = "parts",
    .inputs = { { "feeds", NULL, RF_ANY_DTYPE, RF_INPUT_LIST } },
    .attrs = (const rf_attr_def[]){ RF_REQUIRED(rf_parts_attrs, size, INT),
                                    RF_REQUIRED(rf_parts_attrs, count, INT),
                                    RF_REQUIRED(rf_parts_attrs, has_counter, BOOL),
                                    { 0 } },
    .attrs_size = sizeof(rf_parts_attrs),
    .flags = RF_OP_STATEFUL,
    .infer = infer,
};
RF_REGISTER_OP(rf_op_parts)

rf_value rf_in_parts(rf_graph *g, rf_parts_attrs parts, const rf_value *examples, size_t count,
                     rf_value counter)
{
    rf_value *in = rf_pool_alloc(&g->pool, count + 1, sizeof *in);
    if (!in)
        return rf_graph_fail(g, RF_ERR_MEMORY);
    memcpy(in, examples, count * sizeof *in);
    in[count] = counter;
    bool has_counter = rf_value_is_valid(counter);
    return rf_graph_add(g, &rf_op_parts, NULL, in, count + has_counter,
                        RF_ATTRS(RF_ATTR_INT("size", parts.size), RF_ATTR_INT("count", parts.count),
                                 RF_ATTR_BOOL("has_counter", has_counter)));
}

rf_part_run rf_parts_of_worker(int64_t parts, int64_t worker, int64_t workers)
{
    if (parts <= workers)
        return (rf_part_run){ worker, 1, worker == workers - 1 };
    int64_t shortest = parts / workers, longer = parts % workers;
    return (rf_part_run){ worker * shortest + RF_MIN(worker, longer), shortest + (worker < longer),
                          worker == workers - 1 };
}

/* A subtree starts at a multiple of its width. The last of all may lack parts at its end. */
int64_t rf_part_run_take_subtree(rf_part_run *run)
{
    int64_t width = 1;
    while (width < run->count && run->first % (2 * width) == 0 &&
           (2 * width <= run->count || run->is_last))
        width *= 2;
    int64_t count = RF_MIN(width, run->count);
    run->first += count;
    run->count -= count;
    return count;
}

size_t rf_part_run_count_subtrees(rf_part_run run)
{
    size_t count = 0;
    for (; run.count; count++)
        rf_part_run_take_subtree(&run);
    return count;
}

int64_t rf_part_run_find_subtree(rf_part_run run, int64_t part)
{
    int64_t first = run.first;
    for (; run.count && run.first <= part; rf_part_run_take_subtree(&run))
        first = run.first;
    return first;
}
