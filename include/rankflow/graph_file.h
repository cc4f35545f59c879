/* Graphs in TensorFlow's formats: GraphDef and, for reading, MetaGraphDef and SavedModel. Only the
 * last holds values, which its variables' initializers assign. docs/tensorflow.md has the rules and
 * the limits. An ONNX model is read too, with its weights as constants: see docs/onnx.md. */
#ifndef RANKFLOW_GRAPH_FILE_H
#define RANKFLOW_GRAPH_FILE_H

#include "rankflow/graph.h"

/* A value of the graph that stands in for the file's tensor `name`: "x:0", or just "x". */
typedef struct rf_import_input {
    const char *name;
    rf_value value;
} rf_import_input;

typedef struct rf_import_options {
    size_t struct_size;
    const rf_import_input *inputs;
    size_t n_inputs;
    /* Tensors ("y:0") and nodes ("train"). Only what these need is added, with the initial values
     * of its variables. With none, every node is added that can be, and rf_graph_find() says why
     * the others were not. */
    const char *const *outputs;
    size_t n_outputs;
    bool ignore_devices; /* the open device scopes alone place the nodes */
} rf_import_options;

/* Adds a file's nodes to `g`, within the open name and device scopes. A name that is taken gets a
 * suffix. Variables join the global ones, and the trainable ones if the MetaGraphDef says so or, in
 * a GraphDef, if they are floats.
 *
 * Ownership: outputs[i] gets the value of options->outputs[i]. `outputs` may be NULL.
 * Errors:    RF_ERR_IO; RF_ERR_FORMAT for a damaged file or one of another kind; RF_ERR_NOT_FOUND
 *            for a name that it lacks; RF_ERR_UNSUPPORTED, RF_ERR_TYPE or RF_ERR_SHAPE if the
 *            outputs need nodes that cannot be added, which the message lists. The graph does not
 *            fail, and may keep some of the nodes. */
RF_API RF_MUST_CHECK rf_status rf_graph_load(rf_graph *g, const char *path,
                                             const rf_import_options *options, rf_value *outputs);

/* The same from memory. */
RF_API RF_MUST_CHECK rf_status rf_graph_import(rf_graph *g, const void *bytes, size_t size,
                                               const rf_import_options *options, rf_value *outputs);

/* Writes a GraphDef, which replaces `path` atomically. TensorFlow can load it unless it has one of
 * our own ops, whose names start with Rf, or a custom one.
 *
 * Errors: the graph's status; RF_ERR_IO; RF_ERR_UNSUPPORTED if it would take 2 GiB or more. */
RF_API RF_MUST_CHECK rf_status rf_graph_save(rf_graph *g, const char *path);

#endif
