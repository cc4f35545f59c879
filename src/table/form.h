/* What kind of table a variable is, and the rules that a key table grows by. */
#ifndef RF_TABLE_FORM_H
#define RF_TABLE_FORM_H

#include "base/status.h"
#include "kernels/cpu/index/id_map.h"

#define RF_MOST_BUCKETS 1024
#define RF_LEAST_BUCKET_ROWS 1024 /* smaller buckets would fill up too unevenly */

/* Zeroed for a fixed table of plain rows. All members are 64 bits wide, so that it can be an
 * attribute. */
typedef struct rf_table_form {
    int64_t is_keyed, is_bfloat16;
    int64_t admit_after, evict_after, max_rows; /* 0 for none */
    int64_t seed;                               /* of new rows, and of rounding */
    int64_t distribution;                       /* an rf_distribution */
    double scale, shift;                        /* a new row is shift + scale * random */
} rf_table_form;

/* Its rows are no tensor in memory, so only the ops that are made for tables can reach them. */
static inline bool rf_table_is_opaque(const rf_table_form *form)
{
    return form->is_keyed || form->is_bfloat16;
}

/* Apart from their first values, as for any variable that two graphs share. */
static inline bool rf_table_forms_equal(const rf_table_form *a, const rf_table_form *b)
{
    return a->is_keyed == b->is_keyed && a->is_bfloat16 == b->is_bfloat16 &&
           a->admit_after == b->admit_after && a->evict_after == b->evict_after &&
           a->max_rows == b->max_rows;
}

/* Servers are dealt a key table's buckets as they are a fixed table's rows. Each bucket evicts by
 * itself, so the number depends on nothing but the table. */
static inline int64_t rf_table_buckets(int64_t max_rows)
{
    return max_rows ? RF_MIN(RF_MAX(max_rows / RF_LEAST_BUCKET_ROWS, 1), RF_MOST_BUCKETS)
                    : RF_MOST_BUCKETS;
}

static inline int64_t rf_key_bucket(int64_t key, int64_t buckets)
{
    return (uint32_t)rf_id_hash(key) % (uint32_t)buckets;
}

static inline size_t rf_key_shard(int64_t key, int64_t buckets, int64_t shards)
{
    return (uint32_t)rf_key_bucket(key, buckets) % (uint32_t)shards;
}

/* How many keys may be waiting for admission. */
static inline int64_t rf_table_most_waiting(const rf_table_form *form)
{
    if (form->admit_after <= 1)
        return 0;
    return form->max_rows ? RF_MAX(4 * form->max_rows, 1 << 20) : 1 << 24;
}

#endif
