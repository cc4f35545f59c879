/* Input queues: your threads push examples, and runs of the graph drain them.
 *
 * Ranks:   local. A queue lives on the worker whose session drains it.
 * Threads: any number at once. */
#ifndef RANKFLOW_QUEUE_H
#define RANKFLOW_QUEUE_H

#include "rankflow/graph.h"

typedef struct rf_queue rf_queue;

/* One part of an example, such as its image or its label. The shape is fully known. */
typedef struct rf_queue_component {
    rf_dtype dtype;
    rf_shape shape;
} rf_queue_component;

typedef struct rf_queue_options {
    size_t struct_size;
    size_t capacity;          /* in examples; 1024 by default */
    bool shuffle;             /* draw at random, not first in, first out */
    size_t min_after_dequeue; /* examples held back until the queue is closed, for better mixing */
    int64_t seed;             /* of the shuffling */
} rf_queue_options;

RF_API RF_MUST_CHECK rf_status rf_queue_create(const rf_queue_component *components, size_t count,
                                               const rf_queue_options *options, rf_queue **out);

/* Closes the queue and gives up the caller's share of it; graphs that drain it keep theirs. No
 * other thread may be using the handle. NULL is harmless. */
RF_API void rf_queue_destroy(rf_queue *queue);

/* Copies one example, a tensor per component. Waits while the queue is full.
 *
 * Errors: RF_ERR_END if the queue is closed; RF_ERR_TYPE; RF_ERR_SHAPE. */
RF_API RF_MUST_CHECK rf_status rf_queue_push(rf_queue *queue, const rf_tensor *example,
                                             size_t count);

/* Ends the input. Runs drain what is left, and then fail with RF_ERR_END. */
RF_API void rf_queue_close(rf_queue *queue);

/* A builder: sets one value per component. Each run that needs any of them takes `batch` examples,
 * stacked on a new first axis; the last batch may be short. A `batch` of 0 takes one example and
 * adds no axis. A run that then fails has still taken its batch. Returns the graph's status. */
RF_API rf_status rf_dequeue(rf_graph *g, rf_queue *queue, size_t batch, rf_value *values,
                            size_t count);

#endif
