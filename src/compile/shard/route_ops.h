/* The ops with which a plan takes ids to the shards that hold their rows, and the rows back. */
#ifndef RF_COMPILE_SHARD_ROUTE_OPS_H
#define RF_COMPILE_SHARD_ROUTE_OPS_H

#include "graph/graph.h"

/* How a variable is cut. Shard i has the rows from first_rows[i] on, `stride` apart. */
typedef struct rf_route_attrs {
    const char *table;
    int64_t rows, stride;
    rf_int_list first_rows;
    bool is_keyed; /* the ids are then keys, and `rows` counts their buckets */
} rf_route_attrs;

/* Both refuse an id outside the table, and count a shard's ids from its own first row. Keys go to
 * their buckets' shards as they are. */

/* (ids): for each shard, its distinct ids. One more output says where each of `ids` has gone. */
extern const rf_op_def rf_op_route;

/* (ids): for each shard, its ids. (ids, values): for each shard, the rows that go with those. */
extern const rf_op_def rf_op_deal;

/* (the last output of a route, each shard's rows): the row of each id. */
extern const rf_op_def rf_op_collect;

/* An UnsortedSegmentSum of what RfCollect would give. With one source, a place is a plain index. */
extern const rf_op_def rf_op_sum_rows;
enum {
    RF_SUM_ROWS_SEGMENTS,
    RF_SUM_ROWS_COUNT,
    RF_SUM_ROWS_PLACES,
    RF_SUM_ROWS_SOURCES
};

#endif
