/* Adding a file's nodes to a graph, with more control than rankflow/graph_file.h gives. */
#ifndef RF_IMPORT_TENSORFLOW_IMPORT_H
#define RF_IMPORT_TENSORFLOW_IMPORT_H

#include "import/purpose.h"
#include "import/tensorflow/files/file.h"
#include "rankflow/graph_file.h"

/* A collection: the initializers that give variables the values with which they were saved. */
#define RF_STORED_VALUES "stored_values"

/* Nodes that cannot be added, all of one op and for one reason. The file owns the texts. */
typedef struct rf_obstacle {
    const char *op, *node; /* the first of them */
    size_t count;
    rf_status status;
    const char *reason; /* NULL if we lack the op */
} rf_obstacle;

typedef struct rf_obstacles {
    rf_obstacle *at;
    size_t count;
} rf_obstacles;

typedef struct rf_import_request {
    rf_import_options options;
    rf_import_purpose purpose;
    /* A PlaceholderWithDefault that is not among the inputs will never be fed, so its value may
     * decide a Switch. */
    bool keeps_defaults;
    /* Leaves each tf.cond as the gates and merges that 0.1.0 made of it. Such a graph cannot run,
     * but has the checksum by which that release's checkpoints know their model. */
    bool keeps_merges;
    /* Optional. Gets what stands in the way of the outputs or, with none, of any node. An error's
     * message has room for only so many. */
    rf_obstacles *obstacles;
} rf_import_request;

/* As rf_graph_import(). */
rf_status rf_graph_file_import(rf_graph_file *file, rf_graph *g, const rf_import_request *request,
                               rf_value *outputs);

/* The dtype and the shape of the tensor "x:0" or "x", with no data. Errors: as for an import. */
rf_status rf_graph_file_describe(rf_graph_file *file, const char *name, rf_tensor *out);

/* Whether an import must be given that input as a constant, such as the axes of a reduction. */
bool rf_graph_file_needs_value(rf_graph_file *file, const char *name);

/* One line, such as: Erf (node "gelu/Erf" and 11 more): the op is not supported */
void rf_obstacle_format(const rf_obstacle *obstacle, char *text, size_t size);

#endif
