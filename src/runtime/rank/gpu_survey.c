#include "runtime/rank/gpu_survey.h"

#include <string.h>

#include "base/memory.h"

rf_status rf_gpu_survey_make(const rf_gpu_backend *backend, rf_gpu_survey *out)
{
    int count = 0;
    *out = (rf_gpu_survey){ 0 };
    RF_TRY(backend->count(&count));
    for (; out->count < RF_MIN(count, RF_MOST_GPUS); out->count++)
        RF_TRY(backend->inspect(out->count, &out->at[out->count]));
    return RF_OK;
}

int rf_gpu_survey_find(const rf_gpu_survey *survey, const rf_gpu_info *card)
{
    for (int i = 0; i < survey->count; i++)
        if (strcmp(survey->at[i].id, card->id) == 0)
            return i;
    return -1;
}

void rf_gpu_survey_take(rf_gpu_survey *const *workers, size_t count)
{
    for (size_t turn = 0; turn < count; turn++) {
        rf_gpu_survey *own = workers[turn];
        int users[RF_MOST_GPUS] = { 0 };
        for (size_t before = 0; before < turn; before++) {
            int index = rf_gpu_survey_find(own, rf_gpu_survey_taken(workers[before]));
            if (index >= 0)
                users[index]++;
        }
        own->taken = 0;
        for (int i = 1; i < own->count; i++)
            own->taken = users[i] < users[own->taken] ? i : own->taken;
    }
}
