#include "tools/doctor/gpus.h"

#include <string.h>

#include "base/memory.h"

static void note_failure(rf_machine_gpus *gpus, rf_status status)
{
    if (status != RF_OK)
        snprintf(gpus->failure, sizeof gpus->failure, "%s", rf_error_message());
}

void rf_machine_survey_gpus(rf_machine *m, const char *device)
{
    rf_machine_gpus *gpus = &m->gpus;
    snprintf(gpus->device, sizeof gpus->device, "%s", strcmp(device, "cpu") ? device : "cuda");
    const rf_gpu_backend *backend;
    rf_status status = rf_gpu_backend_find(gpus->device, &backend);
    if (status == RF_OK) {
        gpus->software = backend->describe();
        status = rf_gpu_survey_make(backend, &gpus->seen);
    }
    note_failure(gpus, status);
}

rf_status rf_machines_take_gpus(rf_machines *machines, int workers)
{
    rf_gpu_survey **mates = rf_alloc((size_t)workers, sizeof *mates);
    if (!mates)
        return RF_ERR_MEMORY;
    for (int first = 0; first < workers; first++) {
        size_t count = 0;
        for (rf_machine *m = &machines->at[first]; m < machines->at + workers; m++) {
            if (m->first_on_host != first || m->gpus.failure[0])
                continue;
            m->gpus.takes_one = true;
            mates[count++] = &m->gpus.seen;
        }
        rf_gpu_survey_take(mates, count);
    }
    free(mates);
    return RF_OK;
}

void rf_machine_try_gpu(rf_machine *m)
{
    if (!m->gpus.takes_one)
        return;
    const rf_gpu_backend *backend;
    rf_gpu *gpu;
    rf_status status = rf_gpu_backend_find(m->gpus.device, &backend);
    if (status == RF_OK)
        status = backend->open(m->gpus.seen.taken, &gpu);
    if (status == RF_OK)
        backend->close(gpu);
    note_failure(&m->gpus, status);
}

bool rf_machine_reaches_gpu(const rf_machine *worker, const rf_machine *other)
{
    const rf_gpu_survey *seen = &worker->gpus.seen;
    int index = rf_gpu_survey_find(seen, rf_gpu_survey_taken(&other->gpus.seen));
    return index == seen->taken || (index >= 0 && rf_gpu_survey_taken(seen)->peers >> index & 1);
}
