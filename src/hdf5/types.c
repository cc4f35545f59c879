/* Between our dtypes and shapes, and HDF5's types and spaces. */
#include "hdf5/calls.h"

static hid_t bool_type(void)
{
    hid_t type = rf_hdf5_hold(H5Tenum_create(H5T_NATIVE_INT8));
    H5Tenum_insert(type, "FALSE", &(int8_t){ 0 });
    H5Tenum_insert(type, "TRUE", &(int8_t){ 1 });
    return type;
}

static hid_t complex_type(hid_t part)
{
    size_t size = H5Tget_size(part);
    hid_t type = rf_hdf5_hold(H5Tcreate(H5T_COMPOUND, 2 * size));
    H5Tinsert(type, "r", 0, part);
    H5Tinsert(type, "i", size, part);
    return type;
}

/* NumPy's float16 is this type to h5py, which reads the other as float32. */
static hid_t half_type(size_t exponent_bits)
{
    size_t fraction_bits = 15 - exponent_bits;
    hid_t type = rf_hdf5_hold(H5Tcopy(H5T_NATIVE_FLOAT));
    H5Tset_fields(type, 15, fraction_bits, exponent_bits, 0, fraction_bits);
    H5Tset_precision(type, 16);
    H5Tset_size(type, 2);
    H5Tset_ebias(type, ((size_t)1 << (exponent_bits - 1)) - 1);
    return type;
}

hid_t rf_hdf5_type(rf_dtype dtype)
{
    switch (dtype) {
    case RF_FLOAT32:
        return H5T_NATIVE_FLOAT;
    case RF_FLOAT64:
        return H5T_NATIVE_DOUBLE;
    case RF_BFLOAT16:
        return half_type(8);
    case RF_FLOAT16:
        return half_type(5);
    case RF_INT8:
        return H5T_NATIVE_INT8;
    case RF_INT16:
        return H5T_NATIVE_INT16;
    case RF_INT32:
        return H5T_NATIVE_INT32;
    case RF_INT64:
        return H5T_NATIVE_INT64;
    case RF_UINT8:
        return H5T_NATIVE_UINT8;
    case RF_BOOL:
        return bool_type();
    case RF_COMPLEX64:
        return complex_type(H5T_NATIVE_FLOAT);
    case RF_COMPLEX128:
        return complex_type(H5T_NATIVE_DOUBLE);
    default:
        return -1;
    }
}

static hid_t new_space(rf_shape shape, hsize_t dims[RF_MAX_RANK])
{
    for (int i = 0; i < shape.rank; i++)
        dims[i] = (hsize_t)shape.dims[i];
    return rf_hdf5_hold(shape.rank ? H5Screate_simple(shape.rank, dims, NULL)
                                   : H5Screate(H5S_SCALAR));
}

hid_t rf_hdf5_space(rf_shape shape)
{
    return new_space(shape, (hsize_t[RF_MAX_RANK]){ 0 });
}

hid_t rf_hdf5_select(rf_shape shape, rf_strided_rows rows)
{
    hsize_t block[RF_MAX_RANK] = { 0 };
    hid_t space = new_space(shape, block);
    if (!shape.rank)
        return space;
    hsize_t start[RF_MAX_RANK] = { (hsize_t)rows.first }, stride[RF_MAX_RANK], count[RF_MAX_RANK];
    for (int i = 0; i < shape.rank; i++)
        stride[i] = count[i] = 1;
    stride[0] = (hsize_t)rows.stride;
    count[0] = rows.stride == 1 ? 1 : (hsize_t)rows.count;
    block[0] = rows.stride == 1 ? (hsize_t)rows.count : 1;
    H5Sselect_hyperslab(space, H5S_SELECT_SET, start, stride, count, block);
    return space;
}

/* ---- From a file. RF_NO_DTYPE stands for a type that none of ours holds. ---- */

static rf_dtype integer_dtype(hid_t type)
{
    size_t size = H5Tget_size(type);
    if (size > sizeof(int64_t))
        return RF_NO_DTYPE;
    if (H5Tget_sign(type) == H5T_SGN_NONE)
        return size == 1 ? RF_UINT8 : size < 4 ? RF_INT32 : RF_INT64;
    return size == 1 ? RF_INT8 : size == 2 ? RF_INT16 : size <= 4 ? RF_INT32 : RF_INT64;
}

static rf_dtype float_dtype(hid_t type)
{
    size_t size = H5Tget_size(type);
    if (H5Tget_class(type) != H5T_FLOAT || size > sizeof(double))
        return RF_NO_DTYPE;
    return size <= sizeof(float) ? RF_FLOAT32 : RF_FLOAT64;
}

static rf_dtype complex_of(rf_dtype part)
{
    return part == RF_NO_DTYPE ? RF_NO_DTYPE : part == RF_FLOAT32 ? RF_COMPLEX64 : RF_COMPLEX128;
}

static rf_dtype complex_dtype(hid_t type)
{
    if (H5Tget_nmembers(type) != 2 || H5Tget_member_index(type, "r") != 0 ||
        H5Tget_member_index(type, "i") != 1)
        return RF_NO_DTYPE;
    rf_dtype real = float_dtype(rf_hdf5_hold(H5Tget_member_type(type, 0)));
    rf_dtype imaginary = float_dtype(rf_hdf5_hold(H5Tget_member_type(type, 1)));
    return real == imaginary ? complex_of(real) : RF_NO_DTYPE;
}

static rf_status dtype_of(hid_t type, rf_dtype *out)
{
    const char *kind = "values that are not numbers";
    *out = RF_NO_DTYPE;
    switch (H5Tget_class(type)) {
    case H5T_INTEGER:
        *out = integer_dtype(type);
        kind = "integers of over 64 bits";
        break;
    case H5T_FLOAT:
        *out = float_dtype(type);
        kind = "floats of over 64 bits";
        break;
    case H5T_ENUM:
        *out = H5Tequal(type, bool_type()) > 0 ? RF_BOOL : RF_NO_DTYPE;
        kind = "an enumeration other than bool";
        break;
    case H5T_COMPOUND:
        *out = complex_dtype(type);
        kind = "records other than complex64 or complex128";
        break;
#if H5_VERSION_GE(2, 0, 0)
    case H5T_COMPLEX: /* We read it, but write records, which every version can read. */
        *out = complex_of(float_dtype(rf_hdf5_hold(H5Tget_super(type))));
        kind = "complex numbers of over 128 bits";
        break;
#endif
    case H5T_STRING:
        kind = "text";
        break;
    default:
        break;
    }
    if (*out != RF_NO_DTYPE)
        return RF_OK;
    if (type >= 0)
        rf_hdf5_forgive(); /* of asking for members that it lacks */
    return rf_error(RF_ERR_TYPE, "it holds %s, for which there is no dtype", kind);
}

rf_status rf_hdf5_shape_of(hid_t space, rf_shape *out)
{
    *out = (rf_shape){ .rank = H5Sget_simple_extent_ndims(space) };
    if (out->rank < 0 || H5Sget_simple_extent_type(space) == H5S_NULL)
        return rf_error(RF_ERR_FORMAT, "it has no shape");
    if (out->rank <= RF_MAX_RANK) {
        hsize_t dims[RF_MAX_RANK] = { 0 };
        H5Sget_simple_extent_dims(space, dims, NULL);
        for (int i = 0; i < out->rank; i++)
            out->dims[i] = (int64_t)RF_MIN(dims[i], INT64_MAX);
    }
    return rf_shape_check(*out) == RF_OK ? RF_OK : RF_ERR_FORMAT;
}

rf_status rf_hdf5_tensor_of(hid_t type, hid_t space, rf_tensor *out)
{
    rf_tensor tensor = { 0 };
    RF_TRY(rf_hdf5_shape_of(space, &tensor.shape));
    RF_TRY(dtype_of(type, &tensor.dtype));
    *out = tensor;
    return RF_OK;
}
