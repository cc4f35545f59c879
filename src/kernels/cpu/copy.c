#include "kernels/cpu/copy.h"

#include <string.h>

#define BLOCK 32        /* a square of this side stays in the L1 cache while it is transposed */
#define FILL_BYTES 4096 /* and so does a pattern this long, while it is repeated */

typedef struct {
    ptrdiff_t length, to, from; /* the strides are in bytes */
} axis;

rf_strided rf_strided_of(const rf_tensor *tensor)
{
    rf_strided view = { .data = tensor->data };
    ptrdiff_t stride = (ptrdiff_t)rf_dtype_size(tensor->dtype);
    for (int i = tensor->shape.rank - 1; i >= 0; i--) {
        view.strides[i] = stride;
        stride *= tensor->shape.dims[i];
    }
    return view;
}

rf_strided rf_strided_broadcast(const rf_tensor *tensor, int rank)
{
    rf_strided stored = rf_strided_of(tensor), view = { .data = tensor->data };
    for (int i = 0; i < tensor->shape.rank; i++)
        if (tensor->shape.dims[i] != 1)
            view.strides[rank - tensor->shape.rank + i] = stored.strides[i];
    return view;
}

/* Inlined, so that a constant `size` turns the memcpy into one move. */
static inline __attribute__((always_inline)) void copy_blocks(char *to, const char *from, axis rows,
                                                              axis columns, size_t size)
{
    for (ptrdiff_t top = 0; top < rows.length; top += BLOCK)
        for (ptrdiff_t left = 0; left < columns.length; left += BLOCK)
            for (ptrdiff_t i = top; i < RF_MIN(top + BLOCK, rows.length); i++)
                for (ptrdiff_t j = left; j < RF_MIN(left + BLOCK, columns.length); j++)
                    memcpy(to + i * rows.to + j * columns.to,
                           from + i * rows.from + j * columns.from, size);
}

static void copy_plane(char *to, const char *from, axis rows, axis columns, size_t size)
{
    if (size == 1)
        copy_blocks(to, from, rows, columns, 1);
    else if (size == 2)
        copy_blocks(to, from, rows, columns, 2);
    else if (size == 4)
        copy_blocks(to, from, rows, columns, 4);
    else if (size == 8)
        copy_blocks(to, from, rows, columns, 8);
    else
        copy_blocks(to, from, rows, columns, size);
}

/* The axes are listed innermost first. */
static void copy_axes(char *to, const char *from, const axis *axes, int count, size_t size)
{
    if (count <= 2) {
        copy_plane(to, from, axes[1], axes[0], size);
        return;
    }
    axis outer = axes[count - 1];
    for (ptrdiff_t i = 0; i < outer.length; i++)
        copy_axes(to + i * outer.to, from + i * outer.from, axes, count - 1, size);
}

void rf_copy_strided(const rf_strided *to, const rf_strided *from, rf_shape shape, size_t size)
{
    if (!rf_shape_count(shape) || !size)
        return;

    /* Axes that are contiguous on both sides just make the elements larger. */
    axis axes[RF_MAX_RANK] = { { .length = 1 }, { .length = 1 } };
    int count = 0;
    for (int i = shape.rank - 1; i >= 0; i--) {
        axis next = { shape.dims[i], to->strides[i], from->strides[i] };
        if (next.to == (ptrdiff_t)size && next.from == next.to && !count)
            size *= (size_t)next.length;
        else if (next.length > 1)
            axes[count++] = next;
    }
    /* The plane gets the axis along which the source is contiguous, so whole lines are used. */
    for (int i = 2; i < count; i++) {
        if (axes[i].from == (ptrdiff_t)size) {
            axis contiguous = axes[i];
            axes[i] = axes[1];
            axes[1] = contiguous;
        }
    }
    copy_axes(to->data, from->data, axes, count, size);
}

void rf_copy_rows(void *to, size_t to_stride, const void *from, size_t from_stride, size_t rows,
                  size_t bytes)
{
    rf_copy_strided(&(rf_strided){ to, { (ptrdiff_t)to_stride } },
                    &(rf_strided){ (char *)from, { (ptrdiff_t)from_stride } },
                    RF_SHAPE((int64_t)rows), bytes);
}

void rf_fill_tensor(const rf_tensor *tensor, const void *element)
{
    size_t bytes = rf_tensor_bytes(tensor), size = rf_dtype_size(tensor->dtype);
    char *data = tensor->data;
    if (!bytes)
        return;
    if (!element) {
        memset(data, 0, bytes);
        return;
    }
    memcpy(data, element, size);
    for (size_t done = size, run = size; done < bytes; run = RF_MIN(done, FILL_BYTES)) {
        memcpy(data + done, data, RF_MIN(run, bytes - done));
        done += run;
    }
}
