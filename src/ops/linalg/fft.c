/* Fourier transforms over the last one, two or three axes. */
#include "kernels/cpu/fft/fft.h"

#include "ops/shape.h"
#include "rankflow/linalg.h"

#define MOST_AXES 3

typedef struct {
    int axes;
    bool inverse;
} fft_kind;

/* The output's dtype, in the ops between real and complex. */
typedef union {
    rf_dtype Tcomplex, Treal;
} fft_attrs;

/* The input's shape, with the lengths of a real signal in its last axes. */
static rf_status signal_shape(const fft_kind *kind, const rf_tensor *in, size_t n_in, rf_shape *out)
{
    *out = in[0].shape;
    if (out->rank == RF_UNKNOWN)
        return RF_OK;
    if (out->rank < kind->axes)
        return rf_error(RF_ERR_SHAPE, "input has shape %s, expected at least %d axes",
                        rf_shape_text(*out).text, kind->axes);
    for (int i = 0; i < kind->axes; i++) {
        int64_t *length = &out->dims[out->rank - kind->axes + i];
        if (n_in > 1)
            *length = in[1].data ? rf_tensor_int(&in[1], (size_t)i) : RF_UNKNOWN;
        if (n_in > 1 && in[1].data && *length < 0)
            return rf_error(RF_ERR_SHAPE, "fft_length has the negative length %lld",
                            (long long)*length);
        if (*length > RF_FFT_MAX_LENGTH)
            return rf_error(RF_ERR_UNSUPPORTED, "a transform's length is at most %d, not %lld",
                            RF_FFT_MAX_LENGTH, (long long)*length);
    }
    return rf_shape_check(*out);
}

static rf_status infer_complex(const rf_infer_args *args)
{
    args->out[0].dtype = args->in[0].dtype;
    return signal_shape(args->def->context, args->in, 1, &args->out[0].shape);
}

static rf_status infer_real(const rf_infer_args *args)
{
    const fft_kind *kind = args->def->context;
    rf_tensor *y = &args->out[0];
    rf_dtypes allowed = kind->inverse ? RF_FLOATS : RF_COMPLEXES;
    y->dtype = ((const fft_attrs *)args->attrs)->Treal;
    if (!rf_dtype_in(y->dtype, allowed))
        return rf_error(RF_ERR_TYPE, "%s is %s, expected %s", kind->inverse ? "Treal" : "Tcomplex",
                        rf_dtype_name(y->dtype), rf_dtypes_text(allowed).text);
    RF_TRY(rf_check_input_shape(RF_SHAPE(kind->axes), args, 1));
    RF_TRY(signal_shape(kind, args->in, 2, &y->shape));
    if (!kind->inverse && y->shape.rank != RF_UNKNOWN && y->shape.dims[y->shape.rank - 1] > 0)
        y->shape.dims[y->shape.rank - 1] = y->shape.dims[y->shape.rank - 1] / 2 + 1;
    return RF_OK;
}

/* Its shape is the output's, which is not yet right for a transform of a real signal. */
static rf_fft_problem problem_of(const rf_kernel_args *args)
{
    const fft_kind *kind = args->def->context;
    return (rf_fft_problem){ args->in[0], args->out[0],  args->out[0].shape,
                             kind->axes,  kind->inverse, args->threads };
}

/* It sees only shapes, and a real signal of either of two lengths gives the same spectrum's. */
static size_t scratch_bytes(const rf_kernel_args *args)
{
    rf_fft_problem fft = problem_of(args);
    int64_t *length = &fft.shape.dims[fft.shape.rank - 1];
    if (!rf_dtype_in(fft.x.dtype, RF_FLOATS) || !*length)
        return rf_fft_scratch(&fft);
    *length = 2 * *length - 1;
    size_t if_odd = rf_fft_scratch(&fft);
    --*length;
    return RF_MAX(if_odd, rf_fft_scratch(&fft));
}

static rf_status compute(const rf_kernel_args *args)
{
    rf_fft_problem fft = problem_of(args);
    RF_TRY(signal_shape(args->def->context, args->in, args->n_in, &fft.shape));
    rf_fft_run(&fft, args->scratch);
    return RF_OK;
}

/* ---- Definitions ---- */

static const rf_attr_def to_complex[] = { RF_DEFAULT(fft_attrs, Tcomplex, TYPE, RF_COMPLEX64),
                                          { 0 } };
static const rf_attr_def to_real[] = { RF_DEFAULT(fft_attrs, Treal, TYPE, RF_FLOAT32), { 0 } };

#define TRANSFORM(op, axes, inverse, attr_defs, shape_rule, ...) \
    static const rf_op_def op_##op = {                           \
        .name = #op,                                             \
        .inputs = { __VA_ARGS__ },                               \
        .n_outputs = 1,                                          \
        .attrs = (attr_defs),                                    \
        .attrs_size = sizeof(fft_attrs),                         \
        .context = &(const fft_kind){ (axes), (inverse) },       \
        .infer = (shape_rule),                                   \
        .scratch_bytes = scratch_bytes,                          \
        .compute = compute,                                      \
    };                                                           \
    RF_REGISTER_OP(op_##op)

/* clang-format off */
#define COMPLEX_INPUT { "input", "Tcomplex", RF_COMPLEXES, 0 }
#define REAL_INPUT    { "input", "Treal", RF_FLOATS, 0 }
#define LENGTHS       { "fft_length", NULL, RF_ONLY(RF_INT32), RF_INPUT_CONST }

#define TRANSFORMS(suffix, axes)                                                    \
    TRANSFORM(FFT##suffix, axes, false, NULL, infer_complex, COMPLEX_INPUT)         \
    TRANSFORM(IFFT##suffix, axes, true, NULL, infer_complex, COMPLEX_INPUT)         \
    TRANSFORM(RFFT##suffix, axes, false, to_complex, infer_real, REAL_INPUT, LENGTHS) \
    TRANSFORM(IRFFT##suffix, axes, true, to_real, infer_real, COMPLEX_INPUT, LENGTHS)

TRANSFORMS(, 1)
TRANSFORMS(2D, 2)
TRANSFORMS(3D, 3)
/* clang-format on */

/* ---- Builders ---- */

static rf_value add(rf_graph *g, const rf_op_def *const *by_axes, int axes, const rf_value *in,
                    size_t n_in, const rf_attr *attrs)
{
    if (axes < 1 || axes > MOST_AXES)
        return rf_graph_fail(
            g, rf_error(RF_ERR_ARGUMENT, "a transform has 1 to %d axes, not %d", MOST_AXES, axes));
    return rf_graph_add(g, by_axes[axes - 1], NULL, in, n_in, attrs);
}

#define BY_AXES(op) ((const rf_op_def *const[]){ &op_##op, &op_##op##2D, &op_##op##3D })

rf_value rf_fft(rf_graph *g, rf_value x, int axes)
{
    return add(g, BY_AXES(FFT), axes, &x, 1, NULL);
}

rf_value rf_ifft(rf_graph *g, rf_value x, int axes)
{
    return add(g, BY_AXES(IFFT), axes, &x, 1, NULL);
}

static rf_value lengths_constant(rf_graph *g, rf_ints lengths)
{
    for (int i = 0; i < RF_MIN(lengths.count, RF_MAX_RANK); i++)
        if (lengths.at[i] < 0 || lengths.at[i] > RF_FFT_MAX_LENGTH)
            return rf_graph_fail(g, rf_error(RF_ERR_ARGUMENT, "%lld is not a transform's length",
                                             (long long)lengths.at[i]));
    return rf_cast(g, rf_ints_constant(g, lengths, "lengths"), RF_INT32);
}

rf_value rf_rfft(rf_graph *g, rf_value x, rf_ints lengths)
{
    rf_dtype dtype = rf_value_dtype(x) == RF_FLOAT64 ? RF_COMPLEX128 : RF_COMPLEX64;
    return add(g, BY_AXES(RFFT), lengths.count, RF_LIST(x, lengths_constant(g, lengths)),
               RF_ATTRS(RF_ATTR_TYPE("Tcomplex", dtype)));
}

rf_value rf_irfft(rf_graph *g, rf_value x, rf_ints lengths)
{
    rf_dtype dtype = rf_value_dtype(x) == RF_COMPLEX128 ? RF_FLOAT64 : RF_FLOAT32;
    return add(g, BY_AXES(IRFFT), lengths.count, RF_LIST(x, lengths_constant(g, lengths)),
               RF_ATTRS(RF_ATTR_TYPE("Treal", dtype)));
}
