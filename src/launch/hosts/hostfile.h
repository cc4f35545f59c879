/* A hostfile, as far as the launcher must understand it. Placing the ranks is left to mpirun. */
#ifndef RF_LAUNCH_HOSTS_HOSTFILE_H
#define RF_LAUNCH_HOSTS_HOSTFILE_H

#include "base/memory.h"
#include "base/text.h"

typedef struct rf_host {
    const char *name;
    const char *lines; /* that list it, as they were written */
    long slots;
    long slots_before; /* on the lines above its first */

    /* From its latest probe. */
    bool is_lost;
    char own_name[128]; /* as its ranks give it, where `name` may be an address */
} rf_host;

typedef struct rf_hostfile_line {
    size_t host;
    long slots;
} rf_hostfile_line;

/* Empty when zeroed. */
typedef struct rf_hostfile {
    RF_VECTOR(rf_host) hosts;
    RF_VECTOR(rf_hostfile_line) lines;
    long slots;
    bool is_from_windows; /* by its line ends or byte order mark, which mpirun would refuse */
    rf_pool pool;
} rf_hostfile;

/* A line is "HOST slots=N" or "HOST:N", and without a number it counts as one slot. A host that is
 * listed again gets further slots. Release it even after a failure. */
rf_status rf_hostfile_read(const char *path, rf_hostfile *out);
void rf_hostfile_release(rf_hostfile *file);

/* Fills the lines' slots in order, or shares the ranks out by slots if they are too many. Gives the
 * number of hosts that they take, and for each rank the first of its host. */
rf_status rf_hostfile_place(const char *path, int ranks, size_t *hosts, int *first_ranks);

/* A hostfile in memory, so that not even a killed launcher leaves it behind. Closed when zeroed. */
typedef struct rf_hostfile_copy {
    FILE *file;
    char path[48]; /* for other processes too */
} rf_hostfile_copy;

rf_status rf_hostfile_copy_write(const rf_host *hosts, size_t count, rf_hostfile_copy *out);
void rf_hostfile_copy_close(rf_hostfile_copy *copy);

#endif
