#include "kernels/gpu/image/upsample.h"

RF_GPU_KERNEL(rf_gpu_upsample, rf_upsampling)
{
    size_t places = p->length * p->factor;
    RF_EACH_ELEMENT (i, p->outer * places * p->inner) {
        size_t line = i / p->inner, start = line / places * p->length * p->inner + i % p->inner;
        rf_upsample_source s = rf_upsample_source_of(p, line % places);
        RF_GPU_FOR_FLOATS(p->dtype, {
            const element *x = (const element *)p->in + start;
            element y = x[s.own * p->inner];
            if (s.neighbour != s.own)
                y = (element)(1 - s.share) * y + (element)s.share * x[s.neighbour * p->inner];
            ((element *)p->out)[i] = y;
        });
    }
}

RF_GPU_KERNEL(rf_gpu_upsample_adjoint, rf_upsampling)
{
    if (!p->length || !p->inner)
        return;
    RF_EACH_ELEMENT (i, p->outer * p->length * p->inner) {
        size_t line = i / p->inner, index = line % p->length, first, end;
        size_t start = (line - index) * p->factor * p->inner + i % p->inner;
        rf_upsample_reach(p, index, &first, &end);
        RF_GPU_FOR_FLOATS(p->dtype, {
            const element *x = (const element *)p->in + start;
            element sum = (element)rf_upsample_weight(p, first, index) * x[first * p->inner];
            for (size_t place = first + 1; place < end; place++)
                sum += (element)rf_upsample_weight(p, place, index) * x[place * p->inner];
            ((element *)p->out)[i] = sum;
        });
    }
}
