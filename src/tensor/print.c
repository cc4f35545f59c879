#include <inttypes.h>

#include "tensor/tensor.h"

#define EDGE 3     /* elements shown at each end of a long axis */
#define LONGEST 10 /* axis that is shown whole */

void rf_tensor_write_element(const rf_tensor *tensor, size_t index, FILE *stream)
{
    double real = rf_tensor_at(tensor, (int64_t)index);
    if (tensor->dtype == RF_BOOL)
        fputs(real != 0 ? "true" : "false", stream);
    else if (rf_dtype_in(tensor->dtype, RF_INTEGERS))
        fprintf(stream, "%" PRId64, rf_tensor_int(tensor, index));
    else if (tensor->dtype == RF_COMPLEX64)
        fprintf(stream, "%.7g%+.7gi", real, ((const float *)tensor->data)[2 * index + 1]);
    else if (tensor->dtype == RF_COMPLEX128)
        fprintf(stream, "%.15g%+.15gi", real, ((const double *)tensor->data)[2 * index + 1]);
    else
        fprintf(stream, "%.*g", tensor->dtype == RF_FLOAT64 ? 15 : 7, real);
}

/* `outer` is the row-major index over the axes before `axis`. */
static void write_axis(const rf_tensor *tensor, int axis, size_t outer, FILE *stream)
{
    if (axis == tensor->shape.rank) {
        rf_tensor_write_element(tensor, outer, stream);
        return;
    }
    size_t length = (size_t)tensor->shape.dims[axis];
    fputc('[', stream);
    for (size_t i = 0; i < length; i++) {
        fputs(i ? ", " : "", stream);
        if (length > LONGEST && i == EDGE) {
            fputs("..., ", stream);
            i = length - EDGE;
        }
        write_axis(tensor, axis + 1, outer * length + i, stream);
    }
    fputc(']', stream);
}

void rf_tensor_print(const rf_tensor *tensor, FILE *stream)
{
    if (!stream)
        return;
    if (tensor && rf_tensor_check(tensor) == RF_OK)
        write_axis(tensor, 0, 0, stream);
    else
        fputs("(no tensor)", stream);
    fputc('\n', stream);
}
