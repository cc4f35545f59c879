#include "transport/mpi/launcher.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/status.h"

typedef struct {
    const char *rank, *size; /* the variables; NULL where there is none */
    bool is_for_mpi;         /* or else it starts any kind of program, and one task is no job */
    const char *unless;      /* a variable that marks task 0 as an interactive shell */
} convention;

/* MPI's own launchers come first. One may run inside a batch system, whose variables then count its
 * daemons. */
static const convention conventions[] = {
    { "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", true, NULL },
    { "PMIX_RANK", NULL, true, NULL },
    { "PMI_RANK", "PMI_SIZE", true, NULL },
    { "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", true, NULL }, /* MVAPICH's mpirun_rsh */
    { "PMI_ID", NULL, true, NULL },                               /* Hydra with -pmi-port */
    { "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", false, "SLURM_PTY_PORT" },
    { "FLUX_TASK_RANK", "FLUX_JOB_SIZE", false, NULL },
    { "JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", false, NULL }, /* LSF's jsrun */
    { "PALS_RANKID", NULL, false, NULL },                        /* Cray's mpiexec */
    { "ALPS_APP_PE", NULL, false, NULL },                        /* Cray's aprun */
};

static const char *value_of(const char *variable)
{
    return variable ? getenv(variable) : NULL;
}

static int number_in(const char *variable)
{
    const char *text = value_of(variable);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

rf_launcher rf_launcher_find(void)
{
    rf_launcher found = { 0 };
    for (const convention *c = conventions; c < conventions + RF_LENGTH(conventions); c++) {
        int rank = number_in(c->rank), size = number_in(c->size);
        bool applies = c->is_for_mpi ? value_of(c->rank) || value_of(c->size)
                                     : rank > 0 || (size > 1 && !value_of(c->unless));
        if (!applies)
            continue;
        if (!found.is_present) {
            found = (rf_launcher){ true, rank, size, "" };
            snprintf(found.variables, sizeof found.variables, "%s%s%s", c->rank,
                     c->size ? " and " : "", c->size ? c->size : "");
        } else if (!found.size) { /* PMIx leaves that to the launcher that serves it */
            found.size = size;
        }
    }
    return found;
}

bool rf_launcher_started_us(void)
{
    const rf_launcher launcher = rf_launcher_find();
    int initialized = 0, finalized = 0, size = 1;
    MPI_Initialized(&initialized);
    MPI_Finalized(&finalized);
    if (initialized && !finalized)
        MPI_Comm_size(MPI_COMM_WORLD, &size);
    return initialized ? size > 1 || launcher.size > 0 : launcher.is_present;
}
