/* A GraphDef's library of functions.
 *
 * A call is inlined before the file is linked. Node "n" of the function that "call" calls becomes
 * "call/n", each result becomes an Identity that "call:0", "call:1" and so on are aliases of, and
 * "call" itself becomes a NoOp after them all. The function of an If or a While is not inlined: it
 * is imported from a file of its own. */
#ifndef RF_IMPORT_TENSORFLOW_FUNCTIONS_H
#define RF_IMPORT_TENSORFLOW_FUNCTIONS_H

#include "import/tensorflow/files/file.h"

#define RF_MAX_CALL_DEPTH 100

/* A value in a root's `functions`. */
typedef struct rf_library_entry {
    const RfPb__FunctionDef *def;
    char *gradient;           /* the function that stands for its gradient, or NULL */
    bool is_searched, writes; /* a variable, itself or through another function: see order.c */
} rf_library_entry;

/* Reads the library of file->graph, and replaces that graph by one with no calls. */
rf_status rf_graph_file_inline_calls(rf_graph_file *file);

/* The function that an attribute of one of the file's nodes names, as a file with `arguments`,
 * `results` and `effects`. The root owns it, and makes it once. A body may name its own function
 * again, so whoever imports bodies within bodies must stop at RF_MAX_CALL_DEPTH. */
rf_status rf_graph_file_function(rf_graph_file *file, const RfPb__FunctionRef *function,
                                 rf_graph_file **body);

#endif
