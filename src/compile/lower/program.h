/* One task's graph as a straight list of instructions, with a place in memory for every tensor. */
#ifndef RF_COMPILE_LOWER_PROGRAM_H
#define RF_COMPILE_LOWER_PROGRAM_H

#include "compile/plan_ops.h"

typedef enum rf_instruction_kind {
    RF_COMPUTE, /* runs the node */
    RF_START,   /* starts the node's Send or Recv */
    RF_AWAIT,   /* waits until that is complete */
} rf_instruction_kind;

typedef struct rf_instruction {
    rf_instruction_kind kind;
    const rf_node *node;
    const rf_node *fused; /* a JOINT input of an update, made block by block as the update goes */
} rf_instruction;

typedef struct rf_buffer {
    const rf_node *owner; /* a constant or a shard; NULL in the arena */
    size_t bytes, offset;
    size_t first, last; /* the instructions between which it is live */
    bool is_sent;
    char *pages; /* of its own, which an executor may give it in place of its part of the arena */
} rf_buffer;

typedef struct rf_location {
    rf_buffer *buffer; /* NULL for an output that nothing needs */
    size_t offset;
} rf_location;

typedef struct rf_program {
    const rf_graph *graph;
    RF_VECTOR(rf_instruction) instructions;
    rf_location **locations; /* by node id and output */
    RF_VECTOR(rf_buffer *) arena_buffers;
    size_t arena_bytes;
    /* The buffers that are sent lie from here on, since a transport may want them in memory of its
     * own kind, which has no huge pages. */
    size_t outbox_offset;
    rf_pool pool;
} rf_program;

/* Borrows `graph`. */
rf_status rf_program_create(const rf_graph *graph, rf_program *out);
void rf_program_release(rf_program *program);

static inline rf_location rf_program_locate(const rf_program *program, rf_edge edge)
{
    return program->locations[edge.node->id][edge.index];
}

/* The tensor that a Send or a Recv moves; no elements for a control edge. */
rf_tensor rf_transfer_tensor(const rf_node *transfer);

/* Gives each arena buffer an offset, so that none overlaps another while both are live. */
rf_status rf_program_plan_memory(rf_program *program);

#endif
