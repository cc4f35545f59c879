/* Refusing bad input with one message, whether or not mpirun started this process. */
#include "base/text.h"
#include "command.h"
#include "transport/mpi/startup.h"

int refuse(void)
{
    rf_failure failure = { 0 };
    rf_failure_keep(&failure, RF_ERR_ARGUMENT);
    int rank = 0, size = 1;
    bool started = rf_mpi_launched() && rf_mpi_start(&rank, &size) == RF_OK;
    if (started)
        (void)rf_mpi_agree(rf_failure_raise(&failure));
    if (rank == 0)
        rf_report("%s", failure.message);
    if (started)
        rf_mpi_finish();
    return EXIT_BAD_INPUT;
}
