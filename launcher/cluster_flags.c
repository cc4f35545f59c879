/* The flags of every command that involves ranks. */
#include "command.h"

const flag cluster_flags[] = {
    { "--workers", "N", "ranks that compute gradients", .key = "cluster.workers" },
    { "--ps", "N|colocated", "ranks that hold variables, or a share on each worker",
      .key = "cluster.ps" },
    { "--transport", "auto|mpi", "how tensors travel", .key = "cluster.transport" },
    { "--threads", "N", "threads per rank (default: its share of the cores)",
      .key = "cluster.threads" },
    { "--timeout", "SECONDS", "how long a rank may be silent (default: 60)",
      .key = "cluster.timeout" },
    { "--hostfile", "FILE", .summary = "the hosts, in mpirun's format" },
    { 0 },
};
