/* Whether MPI's own settings keep it off the RDMA adapter. */
#ifndef RF_TOOLS_DOCTOR_MPI_SETTINGS_H
#define RF_TOOLS_DOCTOR_MPI_SETTINGS_H

#include "base/text.h"

/* Local, with MPI started and no cluster open. The settings by which MPI would use TCP between
 * hosts although they have `device`; empty if there are none that we know. */
rf_short_text rf_mpi_tcp_cause(const char *device);

#endif
