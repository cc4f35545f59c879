/* A host's processors and NUMA nodes, from hwloc, and where on them its ranks go.
 *
 * The ranks of one role divide all the processors that they may use into equal parts, or none is
 * bound. Every job thus loads every part alike, and jobs that know nothing of each other cannot
 * crowd onto some cores while others idle. */
#ifndef RF_TRANSPORT_TOPOLOGY_H
#define RF_TRANSPORT_TOPOLOGY_H

#include "transport/peers.h"

typedef struct hwloc_topology rf_topology;

rf_status rf_topology_open(rf_topology **out);
void rf_topology_close(rf_topology *topology); /* NULL is harmless */

/* Whether the rank's host has others of its role, and nobody has given them different cores. */
bool rf_shares_cores_with_its_role(const rf_peers *peers, int rank);

typedef enum rf_grain {
    RF_BY_NUMA_NODE, /* parts are whole nodes, which ranks may share */
    RF_BY_CORE,      /* a part for each rank, or else as above */
} rf_grain;

/* The cores for a rank of this host that computes on `threads` threads: a part of those that it has
 * now, or all of them. */
cpu_set_t rf_topology_place(rf_topology *topology, const rf_peers *peers, int rank, rf_grain grain,
                            int threads);

/* The cores that the kernel says are closest to a device, or none if it does not say. The path
 * is absolute. */
cpu_set_t rf_cores_near_device(const char *sysfs_folder);

/* 0 if some of the cores are near the device, or nothing is known of it. Otherwise it grows from
 * another node of the same socket to another socket. */
int rf_topology_distance(rf_topology *topology, const cpu_set_t *cores, const cpu_set_t *near);

/* Moves all of the process's threads, unless some thread's cores are not `from`. */
bool rf_topology_bind_threads(rf_topology *topology, const cpu_set_t *from, const cpu_set_t *to);

/* Moves the threads whose cores are still `from`, and leaves those that the program has bound. */
void rf_unbind_threads(const cpu_set_t *from, const cpu_set_t *to);

/* Has the calling thread prefer the memory of these cores, if they lie on one node of several and
 * the thread has no policy yet. A full node spills over to the others. */
bool rf_topology_bind_memory(rf_topology *topology, const cpu_set_t *cores);
void rf_topology_unbind_memory(rf_topology *topology);

#endif
