#include "data/formats/netcdf.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "kernels/cpu/elementwise/cast.h"

typedef struct {
    rf_hdf5 *file;
    const char *name;
    rf_tensor stored;
    rf_element_type in_file;
    rf_dtype precision; /* the stored dtype, or a half that is read as float32 */
    rf_pool pool;
} variable;

static double unwrapped(const rf_packing *packing, double number)
{
    return number < 0 ? number + packing->wrap : number;
}

static bool is_missing(const rf_packing *packing, double number)
{
    for (size_t i = 0; i < packing->n_missing; i++)
        if (unwrapped(packing, number) == unwrapped(packing, packing->missing[i]))
            return true;
    return unwrapped(packing, number) < packing->least ||
           unwrapped(packing, number) > packing->most;
}

void rf_packing_apply(const rf_packing *packing, const rf_tensor *values)
{
    for (size_t i = 0, count = packing->dtype ? rf_tensor_count(values) : 0; i < count; i++) {
        double value = rf_tensor_at(values, (int64_t)i);
        if (is_missing(packing, value))
            value = NAN;
        value = unwrapped(packing, value) * packing->scale + packing->offset;
        if (values->dtype == RF_FLOAT32)
            ((float *)values->data)[i] = (float)value;
        else
            ((double *)values->data)[i] = value;
    }
}

/* An attribute that is absent has no elements. */
static rf_status read_numbers(variable *v, const char *key, size_t most, rf_tensor *out)
{
    bool exists = false;
    *out = (rf_tensor){ RF_FLOAT32, RF_SHAPE(0), NULL };
    RF_TRY(rf_hdf5_has_attribute(v->file, v->name, key, &exists));
    if (exists)
        RF_TRY(rf_hdf5_read_attribute(v->file, v->name, key, &v->pool, out));
    if (rf_tensor_count(out) > most || !rf_dtype_in(out->dtype, RF_REALS))
        return rf_error(RF_ERR_FORMAT, "the %s of \"%s\" is %s %s, which cannot be applied", key,
                        v->name, rf_dtype_name(out->dtype), rf_shape_text(out->shape).text);
    return RF_OK;
}

/* An attribute may be more precise than the numbers that it is compared with. */
static double as_stored(const variable *v, double number)
{
    if (v->stored.dtype != RF_FLOAT32)
        return number;
    rf_element rounded = rf_element_of(v->precision, number);
    return rf_tensor_at(&(rf_tensor){ v->precision, RF_SCALAR, &rounded }, 0);
}

/* Or less precise: a float32 of 1e20 stands for the float64 that is written with the same digits.
 */
static double as_written(const variable *v, double number, rf_dtype dtype)
{
    if (dtype != RF_FLOAT32 || v->stored.dtype != RF_FLOAT64)
        return number;
    char digits[32];
    snprintf(digits, sizeof digits, "%.7g", number);
    const double written = strtod(digits, NULL);
    return (float)written == (float)number ? written : number;
}

static void add_missing(const variable *v, double number, rf_packing *out)
{
    if (!isnan(number))
        out->missing[out->n_missing++] = as_stored(v, number);
}

static void add_all_missing(const variable *v, const rf_tensor *numbers, rf_packing *out)
{
    for (size_t i = 0; i < rf_tensor_count(numbers); i++) {
        const double number = rf_tensor_at(numbers, (int64_t)i);
        const double written = as_written(v, number, numbers->dtype);
        add_missing(v, number, out);
        if (written != number)
            add_missing(v, written, out);
    }
}

/* What netCDF puts where nothing was written. Bytes have no such value. For 64 bits it is one step
 * further from the type's end, which a double does not show. */
static void add_default_fill(const variable *v, rf_packing *out)
{
    const int bits = 8 * (int)v->in_file.size;
    if (v->in_file.kind == 'f')
        add_missing(v, 0x1.Ep122, out);
    else if (bits > 8)
        add_missing(v, v->in_file.kind == 'u' ? ldexp(1, bits) - 1 : 1 - ldexp(1, bits - 1), out);
}

static rf_status read_missing(variable *v, rf_packing *out)
{
    rf_tensor fill, others;
    bool is_netcdf = false;
    RF_TRY(read_numbers(v, "_FillValue", 1, &fill));
    RF_TRY(read_numbers(v, "missing_value", RF_MAX_MISSING_VALUES - 1, &others));
    RF_TRY(rf_hdf5_has_attribute(v->file, "/", "_NCProperties", &is_netcdf));
    if (!rf_tensor_count(&fill) && is_netcdf)
        add_default_fill(v, out);
    add_all_missing(v, &fill, out);
    add_all_missing(v, &others, out);
    return RF_OK;
}

static rf_status read_wrap(variable *v, double *out)
{
    bool exists = false;
    const char *text = "";
    RF_TRY(rf_hdf5_has_attribute(v->file, v->name, "_Unsigned", &exists));
    if (exists)
        RF_TRY(rf_hdf5_read_text_attribute(v->file, v->name, "_Unsigned", &v->pool, &text));
    if (strcasecmp(text, "true") == 0 && rf_dtype_in(v->stored.dtype, RF_INTEGERS))
        *out = ldexp(1, 8 * (int)rf_dtype_size(v->stored.dtype));
    return RF_OK;
}

/* The conventions give the limits as stored numbers. Some files give packed integers a limit in
 * floats, which is then an unpacked value. */
static void add_limit(const variable *v, double limit, rf_dtype dtype, bool is_upper,
                      rf_packing *out)
{
    bool is_packed =
        rf_dtype_in(v->stored.dtype, RF_INTEGERS) && (out->scale != 1 || out->offset != 0);
    if (is_packed && rf_dtype_in(dtype, RF_FLOATS)) {
        is_upper ^= out->scale < 0;
        limit = (is_upper ? ceil : floor)((limit - out->offset) / out->scale);
    } else {
        limit = (is_upper ? fmax : fmin)(limit, as_written(v, limit, dtype));
        limit = unwrapped(out, as_stored(v, limit));
    }
    *(is_upper ? &out->most : &out->least) = limit;
}

static rf_status read_valid_range(variable *v, rf_packing *out)
{
    rf_tensor least, most, both;
    RF_TRY(read_numbers(v, "valid_min", 1, &least));
    RF_TRY(read_numbers(v, "valid_max", 1, &most));
    RF_TRY(read_numbers(v, "valid_range", 2, &both));
    out->least = -INFINITY;
    out->most = INFINITY;
    if (rf_tensor_count(&least))
        add_limit(v, rf_tensor_at(&least, 0), least.dtype, false, out);
    if (rf_tensor_count(&most))
        add_limit(v, rf_tensor_at(&most, 0), most.dtype, true, out);
    for (int i = 0; rf_tensor_count(&both) == 2 && i < 2; i++)
        add_limit(v, rf_tensor_at(&both, i), both.dtype, i == 1, out);
    return RF_OK;
}

static rf_status find_gap(variable *v, const rf_packing *packing, bool *found)
{
    int64_t rows = rf_shape_rows(v->stored.shape);
    int64_t most = RF_MIN(rf_hdf5_rows_per_piece(&v->stored), rows);
    rf_tensor piece = v->stored;
    piece.data = rf_pool_alloc(&v->pool, (size_t)most, rf_tensor_row_bytes(&piece));
    if (!piece.data)
        return RF_ERR_MEMORY;
    for (int64_t first = 0; first < rows && !*found; first += most) {
        piece.shape = rf_shape_with_rows(piece.shape, RF_MIN(most, rows - first));
        RF_TRY(rf_hdf5_read_rows(v->file, v->name, first, &piece));
        for (size_t i = 0, count = rf_tensor_count(&piece); i < count; i++)
            *found |= is_missing(packing, rf_tensor_at(&piece, (int64_t)i));
    }
    return RF_OK;
}

static rf_status read_packing(variable *v, rf_packing *out)
{
    rf_tensor own, scale, offset;
    RF_TRY(rf_hdf5_describe_own(v->file, v->name, &own));
    bool is_swapped_half = own.dtype == RF_FLOAT32 && v->in_file.size == 2;
    v->precision = is_swapped_half ? RF_FLOAT16 : own.dtype;
    RF_TRY(read_numbers(v, "scale_factor", 1, &scale));
    RF_TRY(read_numbers(v, "add_offset", 1, &offset));
    RF_TRY(read_wrap(v, &out->wrap));
    RF_TRY(read_missing(v, out));
    out->scale = rf_tensor_count(&scale) ? rf_tensor_at(&scale, 0) : 1;
    out->offset = rf_tensor_count(&offset) ? rf_tensor_at(&offset, 0) : 0;
    RF_TRY(read_valid_range(v, out));

    bool may_have_gaps = out->n_missing || isfinite(out->least) || isfinite(out->most);
    bool changes = out->scale != 1 || out->offset != 0 || out->wrap != 0;
    if (may_have_gaps && rf_dtype_in(v->stored.dtype, RF_FLOATS))
        changes = true;
    else if (may_have_gaps && !changes)
        RF_TRY(find_gap(v, out, &changes));
    bool is_narrow = (v->stored.dtype == RF_FLOAT32 || rf_dtype_size(v->stored.dtype) <= 2) &&
                     scale.dtype == RF_FLOAT32 && offset.dtype == RF_FLOAT32;
    if (changes)
        out->dtype = is_narrow ? RF_FLOAT32 : RF_FLOAT64;
    return RF_OK;
}

rf_status rf_netcdf_read_packing(rf_hdf5 *file, const char *name, rf_tensor stored,
                                 rf_element_type in_file, rf_packing *out)
{
    *out = (rf_packing){ 0 };
    variable v = { file, name, stored, .in_file = in_file };
    rf_status status = rf_dtype_in(stored.dtype, RF_REALS) ? read_packing(&v, out) : RF_OK;
    rf_pool_release(&v.pool);
    return status;
}
