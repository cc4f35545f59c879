/* What the blocking of a product (sgemm.c, sgemm_skip_zeros.c) asks of an instruction set
 * (sgemm_x86.c). */
#ifndef RF_KERNELS_CPU_GEMM_SGEMM_KERNEL_H
#define RF_KERNELS_CPU_GEMM_SGEMM_KERNEL_H

#include <stdint.h>

#include "kernels/cpu/gemm/sgemm.h"

#define RF_STRIP_ROWS 8 /* at most */
#define RF_MOST_DEPTH 1024

/* The size of the fewest equal parts of at most `most`, in whole multiples. */
static inline size_t rf_even_part(size_t length, size_t most, size_t multiple)
{
    size_t parts = (length + most - 1) / most, part = (length + parts - 1) / parts;
    return (part + multiple - 1) / multiple * multiple;
}

typedef struct rf_submatrix {
    rf_matrix at;
    size_t rows, columns;
} rf_submatrix;

/* Memory to ask for while the arithmetic goes on: `rows` runs of `bytes`, `stride` apart. */
typedef struct rf_lookahead {
    const char *row;
    size_t rows, bytes, stride;
    size_t asked; /* of this row */
} rf_lookahead;

static inline rf_lookahead rf_lookahead_of(rf_submatrix b)
{
    bool by_rows = b.at.across == 1;
    return (rf_lookahead){
        .row = (const char *)b.at.data,
        .rows = by_rows ? b.rows : b.columns,
        .bytes = (by_rows ? b.columns : b.rows) * sizeof(float),
        .stride = (by_rows ? b.at.down : b.at.across) * sizeof(float),
    };
}

/* c [rows, columns] = a [rows, depth] x panel. The panel is a block of b as one slice
 * [depth, width] after another, the last padded with zeros to whole vectors. */
typedef struct rf_strip {
    size_t rows, columns, depth;
    rf_matrix a, c;
    rf_matrix b; /* if it has data, whole and half slices are read here, and packed on the way */
    float *panel;
    bool adds; /* to what c holds */
} rf_strip;

/* Bit p is set if a row's element p is no zero. */
typedef uint64_t rf_terms;
#define RF_TERMS 64

/* Goes on with a run of c [rows, columns] = a [rows, depth] x slice [depth, span], a row at a time.
 * The rows of a and c are contiguous. */
typedef struct rf_sparse_tiles {
    size_t rows, columns, depth;
    rf_matrix a, c;
    rf_matrix b; /* if it has data, the slice has yet to be copied from here */
    const rf_terms *terms;
    float *slice;
    float *sums;       /* [rows, span]: the run so far */
    bool begins, ends; /* the run */
    bool adds;         /* the run, as it ends, to what c holds */
} rf_sparse_tiles;

struct rf_sgemm_kernel {
    const char *name;
    size_t rows, width; /* of the tile of c that its registers hold */
    void (*multiply)(const rf_strip *strip, rf_lookahead *ahead);
    /* The same from strip->b in place, row after row. The columns are a multiple of `width`, the
     * rows of b and c are contiguous, and `panel` is room for the sums, [rows, columns]. */
    void (*multiply_in_place)(const rf_strip *strip);
    /* to[p * width + j] = from[j * stride + p], for 8 values of j, and p below a multiple of 4. */
    void (*transpose)(float *to, size_t width, const float *from, size_t stride, size_t depth);

    size_t span;         /* of a sparse tile */
    double most_density; /* the share of a's elements, up to which skipping the others is faster */
    void (*find_terms)(rf_terms *terms, const rf_submatrix *a);
    void (*multiply_sparse)(const rf_sparse_tiles *tiles, rf_lookahead ahead);
};

/* Packs b as slices of `width` columns, a multiple of 8. Whole slices whose rows are contiguous are
 * left to the kernel. */
void rf_sgemm_pack(const rf_sgemm_kernel *kernel, float *panel, size_t width,
                   const rf_submatrix *b);

/* Judges by a sample of a. */
bool rf_sgemm_is_sparse(const rf_sgemm_kernel *kernel, const rf_sgemm *product);
void rf_sgemm_run_sparse(const rf_sgemm_kernel *kernel, const rf_sgemm *product, size_t depth);

/* The kernels that this CPU can run, widest first; NULL past the last. */
const rf_sgemm_kernel *rf_sgemm_kernel_at(size_t index);

#endif
