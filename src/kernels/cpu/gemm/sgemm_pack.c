/* Packs a block of a matrix into a panel, for the dense and the sparse product. */
#include <string.h>

#include "base/memory.h"
#include "kernels/cpu/gemm/sgemm_kernel.h"

/* Whatever the fast ways have left: the slice at `left`, from row `top` on. */
static void pack_rest(float *panel, size_t width, const rf_submatrix *b, size_t left, size_t top)
{
    size_t columns = RF_MIN(width, b->columns - left);
    float *slice = panel + left * b->rows;
    if (columns < width)
        memset(slice + top * width, 0, (b->rows - top) * width * sizeof(float));
    for (size_t p = top; p < b->rows; p++)
        for (size_t j = 0; j < columns; j++)
            slice[p * width + j] = *rf_matrix_from(b->at, p, left + j).data;
}

void rf_sgemm_pack(const rf_sgemm_kernel *kernel, float *panel, size_t width, const rf_submatrix *b)
{
    size_t whole = b->columns / width * width, top = b->rows / 4 * 4;
    for (size_t left = 0; b->at.across != 1 && left < whole; left += width) {
        for (size_t j = 0; j < width; j += 8)
            kernel->transpose(panel + left * b->rows + j, width,
                              rf_matrix_from(b->at, 0, left + j).data, b->at.across, top);
        pack_rest(panel, width, b, left, top);
    }
    if (whole < b->columns)
        pack_rest(panel, width, b, whole, 0);
}
