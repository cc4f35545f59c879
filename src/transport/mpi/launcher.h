/* What the environment says of the launcher that started this process, before MPI has started. */
#ifndef RF_TRANSPORT_MPI_LAUNCHER_H
#define RF_TRANSPORT_MPI_LAUNCHER_H

#include <stdbool.h>

typedef struct rf_launcher {
    bool is_present;    /* so the process must join MPI, rather than run alone */
    int rank, size;     /* 0 where it does not say */
    char variables[64]; /* that gave those two, for messages */
} rf_launcher;

rf_launcher rf_launcher_find(void);

/* Whether a launcher started this process, also after MPI has started. A process that initialises
 * MPI by itself is then given a rank's variables too. */
bool rf_launcher_started_us(void);

#endif
