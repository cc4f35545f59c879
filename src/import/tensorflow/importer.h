/* What the files of an import share. Calls run one way: import.c drives lower.c and unsupported.c;
 * lower.c uses the other lowerings, pending_node.c, lift.c, branches.c and placement.c; and
 * request.c serves them all.
 */
#ifndef RF_IMPORT_TENSORFLOW_IMPORTER_H
#define RF_IMPORT_TENSORFLOW_IMPORTER_H

#include "import/tensorflow/import.h"
#include "import/tensorflow/translation.h"

typedef enum rf_import_state {
    RF_IMPORT_UNWANTED,
    RF_IMPORT_WANTED,
    RF_IMPORT_ADDED,
    RF_IMPORT_UNTAKEN, /* it is on the branch of a Switch that is not taken */
    RF_IMPORT_FAILED,  /* it, or something that it needs, cannot be added */
} rf_import_state;

/* What stands for one of the file's tensors. */
typedef struct rf_import_tensor {
    rf_edge edge;      /* has no node on a branch that is not taken */
    rf_node *variable; /* that the tensor is a ref or a handle of */
    bool is_handle;
    rf_node *gate;  /* of the branch that a ref or a handle has entered; its users wait for it */
    rf_node *alias; /* the read of a ref variable that it is, by way of Switches and Enters */
} rf_import_tensor;

typedef struct rf_branches rf_branches; /* see branches.h */
typedef struct rf_frame rf_frame;       /* of a TensorFlow 1 loop: see frames.c */

typedef struct rf_import_entry {
    rf_import_state state;
    bool is_replaced;    /* some output is among the import's inputs */
    bool is_second_name; /* of a variable that an earlier node has made */
    rf_node *node;       /* what stands for it as a control input */
    rf_import_tensor *out;
    size_t n_out;

    enum {
        RF_READS_NOTHING,
        RF_READS_VALUE, /* ReadVariableOp: the variable as it is at the node's turn */
        RF_READS_ALIAS, /* the Identity of a ref: the variable as it is at each reader's turn */
    } reads;

    rf_frame *frame; /* that it is in, or NULL */
    rf_frame *inner; /* that it enters or leaves */

    size_t leader;    /* on the way to the first of its colocation group, which leads itself */
    rf_device device; /* that it asks for; of a leader, that its group asks for */

    const rf_file_node *cause; /* of its failure: itself, or a node that it needs */
    rf_status status;          /* of a cause; RF_OK for any other node */
    const char *reason;
} rf_import_entry;

typedef struct rf_importer {
    rf_graph_file *file;
    rf_graph *g;
    const rf_import_request *request;
    rf_pool pool;
    rf_import_entry *of;            /* by the file's node */
    rf_file_edge *inputs, *outputs; /* the request's */
    rf_map shared_variables;        /* by container and shared name */
    size_t allowance;               /* see rf_graphdef_attr() */
    rf_branches *branches;
    rf_map last_writes;     /* by the name in the graph of a variable */
    rf_map *first_values;   /* likewise: a copy from before the first write by an If or a loop */
    size_t unordered_until; /* within an If that waits for no write: its first node; else 0 */
    int depth;              /* how many functions of an If or a While it is within */

    /* For loops and branches: add what the outputs need, and the wanted nodes of a frame. */
    rf_status (*add_outputs)(struct rf_importer *im);
    rf_status (*add_frame)(struct rf_importer *im, const rf_frame *frame);
} rf_importer;

/* ---- request.c ---- */

rf_status rf_importer_read_request(rf_importer *im);

/* The value that the request puts in the tensor's place, or for a node in a placeholder's. Has no
 * node if there is none. */
rf_edge rf_importer_replacement(const rf_importer *im, rf_file_edge edge);

/* Leaves the tensor without a node if its maker was not added. */
rf_status rf_importer_tensor(const rf_importer *im, rf_file_edge edge, rf_import_tensor *out);

/* ---- pending_node.c ---- */

/* Has a tensor that exists stand for the node, and for that one of its outputs. */
rf_status rf_importer_alias(rf_importer *im, const rf_file_node *node, size_t output,
                            rf_import_tensor tensor);

/* ---- frames.c ---- */

rf_status rf_importer_find_frames(rf_importer *im);

/* Of an Enter. */
static inline const char *rf_file_node_frame_name(const rf_file_node *node)
{
    const RfPb__AttrValue *name = rf_file_node_attr(node, "frame_name");
    return name && name->value_case == RF_PB__ATTR_VALUE__VALUE_S ? name->s : "";
}

/* ---- placement.c ---- */

rf_status rf_importer_find_groups(rf_importer *im);

/* Sets the spec's device and colocation. */
void rf_importer_place(rf_importer *im, const rf_file_node *node, rf_node_spec *spec);

/* ---- lower.c ---- */

/* Sets the entry's state to ADDED, UNTAKEN or, with the cause, FAILED. An error is the node's own.
 */
rf_status rf_importer_lower(rf_importer *im, const rf_file_node *node);

/* ---- unsupported.c ---- */

/* Lists them for the request, and fails if they stand in the way of an output. */
rf_status rf_importer_check_obstacles(rf_importer *im);

#endif
