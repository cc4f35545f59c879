/* The GPUs that a process sees, and which of them each worker of a host takes.
 *
 * A batch system may show each rank other cards under the same numbers, so ranks compare ids. */
#ifndef RF_RUNTIME_RANK_GPU_SURVEY_H
#define RF_RUNTIME_RANK_GPU_SURVEY_H

#include "device/gpu.h"
#include "graph/device.h"

/* Plain bytes. */
typedef struct rf_gpu_survey {
    int count;
    int taken; /* see rf_gpu_survey_take() */
    rf_gpu_info at[RF_MOST_GPUS];
} rf_gpu_survey;

/* Opens none of them. Errors: as the back end's `count`. */
rf_status rf_gpu_survey_make(const rf_gpu_backend *backend, rf_gpu_survey *out);

/* The index of that card, or -1 if the survey lacks it. */
int rf_gpu_survey_find(const rf_gpu_survey *survey, const rf_gpu_info *card);

/* Has the workers of one host choose in turn. Each takes the first of its cards that the fewest
 * have taken before it. */
void rf_gpu_survey_take(rf_gpu_survey *const *workers, size_t count);

static inline const rf_gpu_info *rf_gpu_survey_taken(const rf_gpu_survey *survey)
{
    return &survey->at[survey->taken];
}

#endif
