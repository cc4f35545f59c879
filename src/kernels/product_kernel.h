/* What the blocking of a product (product.c) asks of an instruction set (product_x86.c). */
#ifndef RF_KERNELS_PRODUCT_KERNEL_H
#define RF_KERNELS_PRODUCT_KERNEL_H

#include "kernels/product.h"

#define RF_STRIP_ROWS 8 /* at most */

/* Memory to ask for while the arithmetic goes on: `rows` runs of `bytes`, `stride` apart. */
typedef struct rf_lookahead {
    const char *row;
    size_t rows, bytes, stride;
    size_t asked; /* of this row */
} rf_lookahead;

/* c [rows, columns] = a [rows, depth] x panel. The panel is a block of b as one slice
 * [depth, width] after another, the last padded with zeros. */
typedef struct rf_strip {
    size_t rows, columns, depth;
    rf_matrix a, c;
    rf_matrix b; /* if it has data, whole slices are read from here, and packed on the way */
    float *panel;
    bool adds; /* to what c holds */
} rf_strip;

struct rf_product_kernel {
    const char *name;
    size_t rows, width; /* of the tile of c that its registers hold */
    void (*multiply)(const rf_strip *strip, rf_lookahead *ahead);
    /* to[p * width + j] = from[j * stride + p], for 8 values of j, and p below a multiple of 4. */
    void (*transpose)(float *to, size_t width, const float *from, size_t stride, size_t depth);
};

/* The kernels that this CPU can run, widest first; NULL past the last. */
const rf_product_kernel *rf_product_kernel_at(size_t index);

#endif
