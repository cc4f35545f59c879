#include "kernels/gpu/sequence/recurrent.h"

#include "kernels/gpu/generic_math.h"

#define CELL RF_GPU_FUNCTION
#define SIGMOID(x) (1 / (1 + exp(-(x))))
#define TANH(x) tanh(x)
#define EACH_UNIT(j, first, end) for (size_t j = (first); (j) < (end); (j)++)

#define NAMED(name) name##_float
#define REAL float
#include "kernels/common/recurrent_cells.h"

#define NAMED(name) name##_double
#define REAL double
#include "kernels/common/recurrent_cells.h"

RF_GPU_KERNEL(rf_gpu_cell, rf_gpu_cell_params)
{
    const rf_recurrence *r = &p->recurrence;
    RF_EACH_ELEMENT (i, r->batch * r->units) {
        size_t example = i / r->units, unit = i % r->units;
        size_t place = rf_recurrence_place(r, example, p->step);
        if (r->dtype == RF_GPU_FLOAT32)
            update_units_float(r, &p->state, example, place, unit, unit + 1);
        else
            update_units_double(r, &p->state, example, place, unit, unit + 1);
    }
}
