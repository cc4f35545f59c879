#include "kernels/gpu/faults.h"

RF_GPU_KERNEL(rf_gpu_pass_fault, rf_gpu_faults)
{
    RF_EACH_THREAD (t) {
        if (t || !*p->raised)
            continue;
        rf_gpu_faults own = block->faults;
        if (p->report->site != p->site)
            own.site = RF_GPU_SITE_ELSEWHERE;
        rf_gpu_raise(&own, p->report->fault);
    }
}
