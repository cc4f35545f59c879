/* A new list of NodeDefs for a file that is being rewritten. All is in the root's memory. */
#ifndef RF_IMPORT_TENSORFLOW_DEF_LIST_H
#define RF_IMPORT_TENSORFLOW_DEF_LIST_H

#include "import/tensorflow/files/file.h"

/* Set `file`, and zero the rest. */
typedef struct rf_def_list {
    rf_graph_file *file;
    RF_VECTOR(RfPb__NodeDef *) nodes;
    rf_map names; /* that are taken */
} rf_def_list;

/* "scope/name", with a suffix if that is taken. NULL without memory. */
char *rf_def_list_take_name(rf_def_list *list, const char *scope, const char *name);

/* With room for so many inputs and attributes. NULL without memory, and for a NULL name. */
RfPb__NodeDef *rf_def_list_new(rf_def_list *list, char *name, const char *op, size_t inputs,
                               size_t attrs);

/* A NULL input is a lack of memory. */
rf_status rf_node_def_add_input(RfPb__NodeDef *node, char *input);
rf_status rf_def_list_add_attr(rf_def_list *list, RfPb__NodeDef *node, const char *key,
                               RfPb__AttrValue value);

rf_status rf_def_list_append(rf_def_list *list, RfPb__NodeDef *node);

/* Releases the list and, unless `status` is a failure, gives the file a graph of its nodes. */
rf_status rf_def_list_finish(rf_def_list *list, rf_status status);

#endif
