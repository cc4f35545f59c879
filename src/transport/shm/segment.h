/* Memory that one rank makes alone, and that others on its host can map. It has no name in any
 * file system, so nothing is left behind however the ranks end. */
#ifndef RF_TRANSPORT_SHM_SEGMENT_H
#define RF_TRANSPORT_SHM_SEGMENT_H

#include "base/status.h"

/* Plain bytes, to send to other ranks. All zero names nothing. */
typedef struct rf_shm_segment_name {
    int pid, file;
    uint64_t nonce;
    size_t bytes;
} rf_shm_segment_name;

/* Zeroed memory, or NULL where it cannot be shared. Others can map it until it is withdrawn. */
void *rf_shm_segment_create(size_t bytes, rf_shm_segment_name *name);
void rf_shm_segment_withdraw(const rf_shm_segment_name *name);

/* NULL if this process cannot reach it, as from another container. */
void *rf_shm_segment_map(const rf_shm_segment_name *name);
void rf_shm_segment_unmap(void *data, size_t bytes); /* NULL is harmless */

/* The same as files, for memory that grows. A new one is empty. Both give -1 on failure. */
int rf_shm_segment_create_file(rf_shm_segment_name *name);
int rf_shm_segment_open_file(const rf_shm_segment_name *name);

#endif
