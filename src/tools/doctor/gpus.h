/* What the doctor finds out about the ranks' GPUs. */
#ifndef RF_TOOLS_DOCTOR_GPUS_H
#define RF_TOOLS_DOCTOR_GPUS_H

#include "tools/doctor/machine.h"

/* Local. Looks for the cards of `device` or, if that is "cpu", for CUDA's. */
void rf_machine_survey_gpus(rf_machine *machine, const char *device);

/* Gives each of the first `workers` ranks the card that it would take in a job. */
rf_status rf_machines_take_gpus(rf_machines *machines, int workers);

/* Local. Opens that card, as a job would, and notes it if that fails. */
void rf_machine_try_gpu(rf_machine *machine);

/* Whether the worker's card reaches that of another on its host without the host's memory. */
bool rf_machine_reaches_gpu(const rf_machine *worker, const rf_machine *other);

#endif
