/* Ops that hand workers each other's tensors, bit for bit. */
#include <string.h>

#include "graph/graph.h"
#include "rankflow/ops.h"

typedef union {
    int64_t workers, root;
} exchange_attrs;

static int64_t number_of(const void *attrs)
{
    return ((const exchange_attrs *)attrs)->workers;
}

/* A test value is computed with no session, and then this worker's x stands for everyone's. */
static void copy_from(const rf_kernel_args *args, size_t worker, size_t place)
{
    const rf_tensor *x = args->workers[args->calls ? worker : 0];
    size_t bytes = rf_tensor_bytes(x);
    if (bytes)
        memcpy((char *)args->out[0].data + place * bytes, x->data, bytes);
}

static rf_status check_agreement(const rf_kernel_args *args)
{
    for (size_t w = 1; w < args->n_workers; w++)
        if (number_of(args->calls[w]->attrs) != number_of(args->attrs))
            return rf_error(RF_ERR_ARGUMENT, "%s is %lld on worker 0, but %lld on worker %zu",
                            args->def->attrs[0].fallback.name, (long long)number_of(args->attrs),
                            (long long)number_of(args->calls[w]->attrs), w);
    return RF_OK;
}

/* ---- All-gather ---- */

static rf_status infer_all_gather(const rf_infer_args *args)
{
    int64_t workers = number_of(args->attrs);
    rf_shape shape = args->in[0].shape.rank ? args->in[0].shape : RF_SHAPE(1);
    if (workers < 1 || workers > INT32_MAX)
        return rf_error(RF_ERR_ARGUMENT, "%lld is not a number of workers", (long long)workers);
    if (shape.rank != RF_UNKNOWN && shape.dims[0] != RF_UNKNOWN &&
        __builtin_mul_overflow(shape.dims[0], workers, &shape.dims[0]))
        return rf_error(RF_ERR_SHAPE, "the result has too many rows");
    args->out[0] = (rf_tensor){ args->in[0].dtype, shape, NULL };
    return RF_OK;
}

static rf_status all_gather(const rf_kernel_args *args)
{
    size_t workers = (size_t)number_of(args->attrs);
    RF_TRY(check_agreement(args));
    if (args->calls && workers != args->n_workers)
        return rf_error(RF_ERR_ARGUMENT, "it was built for %zu workers, but there are %zu", workers,
                        args->n_workers);
    for (size_t w = 0; w < workers; w++)
        copy_from(args, w, w);
    return RF_OK;
}

static const rf_op_def op_all_gather = {
    .name = "RfReplicaAllGather",
    .label = "replica_all_gather",
    .symbol = "replica_all_gather",
    .inputs = { { "x", "T", RF_ANY_DTYPE, 0 } },
    .n_outputs = 1,
    .attrs = (const rf_attr_def[]){ RF_REQUIRED(exchange_attrs, workers, INT), { 0 } },
    .attrs_size = sizeof(exchange_attrs),
    .flags = RF_OP_JOINT,
    .infer = infer_all_gather,
    .compute = all_gather,
};
RF_REGISTER_OP(op_all_gather)

rf_value rf_replica_all_gather(rf_graph *g, rf_value x, int workers)
{
    return rf_graph_add(g, &op_all_gather, NULL, &x, 1, RF_ATTRS(RF_ATTR_INT("workers", workers)));
}

/* ---- Broadcast ---- */

static rf_status infer_broadcast(const rf_infer_args *args)
{
    if (number_of(args->attrs) < 0)
        return rf_error(RF_ERR_ARGUMENT, "the root is %lld, which is no worker",
                        (long long)number_of(args->attrs));
    return rf_infer_like_input(args);
}

static rf_status broadcast(const rf_kernel_args *args)
{
    size_t root = (size_t)number_of(args->attrs);
    RF_TRY(check_agreement(args));
    if (args->calls && root >= args->n_workers)
        return rf_error(RF_ERR_ARGUMENT, "the root is worker %zu, but the last is %zu", root,
                        args->n_workers - 1);
    copy_from(args, root, 0);
    return RF_OK;
}

static const rf_op_def op_broadcast = {
    .name = "RfReplicaBroadcast",
    .label = "replica_broadcast",
    .symbol = "replica_broadcast",
    .inputs = { { "x", "T", RF_ANY_DTYPE, 0 } },
    .n_outputs = 1,
    .attrs = (const rf_attr_def[]){ RF_REQUIRED(exchange_attrs, root, INT), { 0 } },
    .attrs_size = sizeof(exchange_attrs),
    .flags = RF_OP_JOINT,
    .infer = infer_broadcast,
    .compute = broadcast,
};
RF_REGISTER_OP(op_broadcast)

rf_value rf_replica_broadcast(rf_graph *g, rf_value x, int root)
{
    return rf_graph_add(g, &op_broadcast, NULL, &x, 1, RF_ATTRS(RF_ATTR_INT("root", root)));
}
