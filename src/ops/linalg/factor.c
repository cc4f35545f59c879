/* The ops that factor or solve with each matrix of a batch. */
#include "kernels/cpu/linalg/batch.h"
#include "ops/linalg/gradients.h"
#include "ops/math/elementwise.h"
#include "ops/shape.h"
#include "rankflow/custom_op.h"
#include "rankflow/linalg.h"

typedef struct {
    rf_linalg_routine *routine;
    int first_rank; /* of output 0, without the batch */
} factor_kind;

/* ---- Shapes ---- */

typedef struct {
    rf_shape batch;
    int64_t rows, columns;
} matrices;

static rf_status check_size(int64_t rows, int64_t columns)
{
    if (RF_MAX(rows, columns) > RF_LINALG_MAX_ELEMENTS ||
        (rows > 0 && rows * columns > RF_LINALG_MAX_ELEMENTS))
        return rf_error(RF_ERR_UNSUPPORTED, "a matrix of %s has more than 2^28 elements",
                        rf_shape_text(RF_SHAPE(rows, columns)).text);
    return RF_OK;
}

static rf_status read_matrices(const rf_infer_args *args, size_t index, matrices *out)
{
    rf_shape shape = args->in[index].shape;
    *out = (matrices){ RF_ANY_SHAPE, RF_UNKNOWN, RF_UNKNOWN };
    if (shape.rank == RF_UNKNOWN)
        return RF_OK;
    if (shape.rank < 2)
        return rf_error(RF_ERR_SHAPE, "%s has shape %s, expected a matrix",
                        args->def->inputs[index].name, rf_shape_text(shape).text);
    shape.rank -= 2;
    *out = (matrices){ shape, shape.dims[shape.rank], shape.dims[shape.rank + 1] };
    return check_size(out->rows, out->columns);
}

static rf_status read_square(const rf_infer_args *args, matrices *out)
{
    RF_TRY(read_matrices(args, 0, out));
    rf_shape side;
    if (!rf_shape_merge(RF_SHAPE(out->rows), RF_SHAPE(out->columns), &side))
        return rf_error(RF_ERR_SHAPE, "%s has shape %s, expected a square matrix",
                        args->def->inputs[0].name, rf_shape_text(args->in[0].shape).text);
    out->rows = out->columns = side.dims[0];
    return RF_OK;
}

static rf_status set_output(const rf_infer_args *args, size_t index, rf_shape batch, rf_shape each)
{
    if (each.rank == 2)
        RF_TRY(check_size(each.dims[0], each.dims[1]));
    args->out[index].dtype = args->in[0].dtype;
    return rf_shape_splice(batch, batch.rank, 0, each, &args->out[index].shape);
}

/* As in TensorFlow, vectors that are not wanted are empty. */
static rf_status set_vectors(const rf_infer_args *args, size_t index, rf_shape batch, rf_shape each)
{
    bool wanted = ((const rf_factor_attrs *)args->attrs)->compute_v;
    return set_output(args, index, wanted ? batch : RF_SCALAR, wanted ? each : RF_SHAPE(0));
}

static rf_status infer_square(const rf_infer_args *args)
{
    matrices a;
    RF_TRY(read_square(args, &a));
    return set_output(args, 0, a.batch, RF_SHAPE(a.rows, a.rows));
}

static rf_status infer_scalars(const rf_infer_args *args)
{
    matrices a;
    RF_TRY(read_square(args, &a));
    for (size_t i = 0; i < args->n_out; i++)
        RF_TRY(set_output(args, i, a.batch, RF_SCALAR));
    return RF_OK;
}

static rf_status infer_solve(const rf_infer_args *args)
{
    matrices a, b;
    rf_shape rows, batch;
    RF_TRY(read_square(args, &a));
    RF_TRY(read_matrices(args, 1, &b));
    if (!rf_shape_merge(RF_SHAPE(a.rows), RF_SHAPE(b.rows), &rows))
        return rf_error(RF_ERR_SHAPE, "matrix has shape %s, but rhs has %s, with other rows",
                        rf_shape_text(args->in[0].shape).text,
                        rf_shape_text(args->in[1].shape).text);
    RF_TRY(rf_shape_broadcast(a.batch, b.batch, &batch));
    return set_output(args, 0, batch, RF_SHAPE(rows.dims[0], b.columns));
}

static int64_t shorter_side(matrices a)
{
    return RF_MIN(a.rows, a.columns); /* unknown if either is, since that is negative */
}

static rf_status infer_qr(const rf_infer_args *args)
{
    matrices a;
    RF_TRY(read_matrices(args, 0, &a));
    int64_t inner =
        ((const rf_factor_attrs *)args->attrs)->full_matrices ? a.rows : shorter_side(a);
    RF_TRY(set_output(args, 0, a.batch, RF_SHAPE(a.rows, inner)));
    return set_output(args, 1, a.batch, RF_SHAPE(inner, a.columns));
}

static rf_status infer_svd(const rf_infer_args *args)
{
    matrices a;
    RF_TRY(read_matrices(args, 0, &a));
    bool full = ((const rf_factor_attrs *)args->attrs)->full_matrices;
    int64_t k = shorter_side(a);
    RF_TRY(set_output(args, 0, a.batch, RF_SHAPE(k)));
    RF_TRY(set_vectors(args, 1, a.batch, RF_SHAPE(a.rows, full ? a.rows : k)));
    return set_vectors(args, 2, a.batch, RF_SHAPE(a.columns, full ? a.columns : k));
}

static rf_status infer_eigh(const rf_infer_args *args)
{
    matrices a;
    RF_TRY(read_square(args, &a));
    RF_TRY(set_output(args, 0, a.batch, RF_SHAPE(a.rows)));
    return set_vectors(args, 1, a.batch, RF_SHAPE(a.rows, a.rows));
}

/* ---- The kernel ---- */

static rf_linalg_batch batch_of(const rf_kernel_args *args)
{
    const factor_kind *kind = args->def->context;
    const rf_factor_attrs *attrs = args->attrs;
    rf_linalg_batch batch = {
        .routine = kind->routine,
        .all = { .a = args->in[0],
                 .adjoint = attrs->adjoint,
                 .lower = attrs->lower,
                 .vectors = attrs->compute_v },
        .axes = args->out[0].shape,
        .threads = args->threads,
    };
    batch.axes.rank -= kind->first_rank;
    if (args->n_in > 1)
        batch.all.b = args->in[1];
    bool only_values = kind->first_rank == 1 && !attrs->compute_v;
    for (size_t i = 0; i < (only_values ? 1 : args->n_out); i++)
        batch.all.out[i] = args->out[i];
    return batch;
}

static size_t scratch_bytes(const rf_kernel_args *args)
{
    rf_linalg_batch batch = batch_of(args);
    return rf_linalg_batch_scratch(&batch);
}

static rf_status compute(const rf_kernel_args *args)
{
    rf_linalg_batch batch = batch_of(args);
    return rf_linalg_batch_run(&batch, args->scratch);
}

/* ---- Definitions ---- */

#define FLAG(name, fallback) RF_DEFAULT(rf_factor_attrs, name, BOOL, fallback)

static const rf_attr_def adjoint_attrs[] = { FLAG(adjoint, false), { 0 } };
static const rf_attr_def triangular_attrs[] = { FLAG(lower, true), FLAG(adjoint, false), { 0 } };
static const rf_attr_def qr_attrs[] = { FLAG(full_matrices, false), { 0 } };
static const rf_attr_def svd_attrs[] = { FLAG(compute_uv, true),
                                         FLAG(full_matrices, false),
                                         { 0 } };
static const rf_attr_def eigh_attrs[] = { FLAG(compute_v, true), { 0 } };

/* clang-format off */
#define ONE_MATRIX { { "input", "T", RF_INEXACT, 0 } }
#define SYSTEM     { { "matrix", "T", RF_INEXACT, 0 }, { "rhs", "T", RF_INEXACT, 0 } }
/* clang-format on */

#define FACTOR(function, op_name, operands, outputs, rank, attr_defs, shape_rule) \
    static const rf_op_def op_##function = {                                      \
        .name = (op_name),                                                        \
        .symbol = #function,                                                      \
        .inputs = operands, /* NOLINT(bugprone-macro-parentheses) */              \
        .n_outputs = (outputs),                                                   \
        .attrs = (attr_defs),                                                     \
        .attrs_size = sizeof(rf_factor_attrs),                                    \
        .context = &(const factor_kind){ rf_linalg_##function, (rank) },          \
        .infer = (shape_rule),                                                    \
        .scratch_bytes = scratch_bytes,                                           \
        .compute = compute,                                                       \
        .gradient = rf_##function##_gradient,                                     \
    };                                                                            \
    RF_REGISTER_OP(op_##function)

FACTOR(cholesky, "Cholesky", ONE_MATRIX, 1, 2, NULL, infer_square)
FACTOR(solve, "MatrixSolve", SYSTEM, 1, 2, adjoint_attrs, infer_solve)
FACTOR(triangular_solve, "MatrixTriangularSolve", SYSTEM, 1, 2, triangular_attrs, infer_solve)
FACTOR(inverse, "MatrixInverse", ONE_MATRIX, 1, 2, adjoint_attrs, infer_square)
FACTOR(determinant, "MatrixDeterminant", ONE_MATRIX, 1, 0, NULL, infer_scalars)
FACTOR(log_determinant, "LogMatrixDeterminant", ONE_MATRIX, 2, 0, NULL, infer_scalars)
FACTOR(qr, "Qr", ONE_MATRIX, 2, 2, qr_attrs, infer_qr)
FACTOR(svd, "Svd", ONE_MATRIX, 3, 1, svd_attrs, infer_svd)
FACTOR(eigh, "SelfAdjointEigV2", ONE_MATRIX, 2, 1, eigh_attrs, infer_eigh)

/* ---- Builders ---- */

static void give_output(rf_value first, int index, rf_value *out)
{
    if (out)
        *out = rf_value_output(first, index);
}

rf_value rf_cholesky(rf_graph *g, rf_value a)
{
    return rf_graph_add(g, &op_cholesky, NULL, &a, 1, NULL);
}

rf_value rf_solve(rf_graph *g, rf_value a, rf_value b, bool adjoint)
{
    return rf_graph_add(g, &op_solve, NULL, RF_LIST(a, b),
                        RF_ATTRS(RF_ATTR_BOOL("adjoint", adjoint)));
}

rf_value rf_triangular_solve(rf_graph *g, rf_value a, rf_value b, bool lower, bool adjoint)
{
    return rf_graph_add(g, &op_triangular_solve, NULL, RF_LIST(a, b),
                        RF_ATTRS(RF_ATTR_BOOL("lower", lower), RF_ATTR_BOOL("adjoint", adjoint)));
}

rf_value rf_inverse(rf_graph *g, rf_value a)
{
    return rf_graph_add(g, &op_inverse, NULL, &a, 1, NULL);
}

rf_value rf_determinant(rf_graph *g, rf_value a)
{
    return rf_graph_add(g, &op_determinant, NULL, &a, 1, NULL);
}

rf_value rf_log_determinant(rf_graph *g, rf_value a, rf_value *sign)
{
    rf_value first = rf_graph_add(g, &op_log_determinant, NULL, &a, 1, NULL);
    give_output(first, 0, sign);
    return rf_value_output(first, 1);
}

rf_value rf_qr(rf_graph *g, rf_value a, rf_value *q)
{
    rf_value first = rf_graph_add(g, &op_qr, NULL, &a, 1, NULL);
    give_output(first, 0, q);
    return rf_value_output(first, 1);
}

rf_value rf_svd(rf_graph *g, rf_value a, rf_value *u, rf_value *v)
{
    rf_value s =
        rf_graph_add(g, &op_svd, NULL, &a, 1, RF_ATTRS(RF_ATTR_BOOL("compute_uv", u || v)));
    give_output(s, 1, u);
    give_output(s, 2, v);
    return s;
}

rf_value rf_eigh(rf_graph *g, rf_value a, rf_value *vectors)
{
    rf_value e = rf_graph_add(g, &op_eigh, NULL, &a, 1,
                              RF_ATTRS(RF_ATTR_BOOL("compute_v", vectors != NULL)));
    give_output(e, 1, vectors);
    return e;
}
