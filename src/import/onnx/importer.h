/* What the files of an import share. import.c drives lower.c and control.c, and values.c serves
 * them all.
 *
 * Exporters compute shapes from the input's, so little is known of them while the batch size is
 * not. For training, each node is therefore first lowered in two trial graphs, of different batch
 * sizes. What is the same in both, a length or a whole value, is then known in the real one. */
#ifndef RF_IMPORT_ONNX_IMPORTER_H
#define RF_IMPORT_ONNX_IMPORTER_H

#include "import/onnx/call.h"
#include "rankflow/graph_file.h"

enum {
    RF_SMALL_TRIAL,
    RF_LARGE_TRIAL,
    RF_REAL_GRAPH,
    RF_ONNX_TARGETS
};

extern const int64_t rf_trial_batch_sizes[];

typedef struct {
    rf_graph *g;
    rf_map operands; /* by the file's names */
    rf_updates updates;
} rf_onnx_target;

typedef struct rf_onnx_importer {
    rf_onnx_model *model;
    rf_import_purpose purpose;
    rf_onnx_target targets[RF_ONNX_TARGETS];
    size_t first; /* of the targets that are used */
    rf_map given, wanted;
    rf_map inner;       /* the names of the graphs within nodes that are now being added */
    size_t nodes_added; /* with those of unrolled loops */
    rf_pool pool, node_pool;
    /* rf_onnx_add_nodes(), by which control.c comes back to lower.c for an inner graph. */
    rf_status (*add_nodes)(struct rf_onnx_importer *im, const RfOx__Graph *graph);
} rf_onnx_importer;

/* ---- values.c ---- */

/* These two replace an earlier meaning of the name, as each turn of a loop does. */
rf_status rf_onnx_define(rf_onnx_importer *im, rf_onnx_target *t, const char *name,
                         rf_operand operand);
rf_status rf_onnx_define_plain(rf_onnx_importer *im, rf_onnx_target *t, const char *name,
                               rf_value value);

rf_status rf_onnx_add_stored(rf_onnx_importer *im, const char *text, const rf_onnx_name *name);
rf_status rf_onnx_add_given(rf_onnx_importer *im, const rf_import_input *input);
rf_status rf_onnx_describe_input(const RfOx__ValueInfo *input, rf_tensor *out);

/* Adds the input or the initializer of that name, unless the name has a value already. */
rf_status rf_onnx_provide(rf_onnx_importer *im, const char *text);

/* The rest take a name that has a value. `which` is a target. */
rf_operand *rf_onnx_operand_of(const rf_onnx_importer *im, size_t which, const char *name);

/* NULL unless its elements are known. */
const rf_tensor *rf_onnx_value_of(const rf_onnx_importer *im, size_t which, const char *name);

rf_shape rf_onnx_shape_for_any_batch(const rf_onnx_importer *im, const char *name);
void rf_onnx_learn_from_trials(const rf_onnx_importer *im, const char *name, rf_operand *real);

/* ---- lower.c ---- */

/* Adds those that are wanted. */
rf_status rf_onnx_add_nodes(rf_onnx_importer *im, const RfOx__Graph *graph);

/* ---- control.c ---- */

rf_status rf_onnx_add_if(rf_onnx_importer *im, const RfOx__Node *node);
rf_status rf_onnx_add_loop(rf_onnx_importer *im, const RfOx__Node *node); /* a Loop or a Scan */

#endif
