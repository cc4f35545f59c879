/* A SavedModel as a graph file like any other.
 *
 * The serving signature's inputs and outputs become nodes of those names, and another signature's
 * become SIGNATURE/NAME. Each variable gets the name that its program gave it, and an initializer
 * that assigns its stored value. Of TensorFlow 2's graph, only what the signatures need is kept. */
#ifndef RF_IMPORT_TENSORFLOW_SAVED_MODEL_H
#define RF_IMPORT_TENSORFLOW_SAVED_MODEL_H

#include "base/file.h"
#include "import/tensorflow/files/bundle.h"
#include "import/tensorflow/files/file.h"

typedef struct rf_saved_model {
    bool is_traced; /* by TensorFlow 2, so each output waits for all of its signature's updates */

    /* Signs that its program would train it otherwise than it serves it. */
    const char *noise;  /* the name of something that draws random numbers, or NULL */
    const char **state; /* the float variables that layers keep besides their weights */
    size_t n_state;
    const char *penalty;    /* what shows that its program adds something to the loss, or NULL */
    const char *constraint; /* likewise, that it constrains a weight */
    bool has_configs;       /* of Keras 2's layers, so those two miss nothing */
    bool hides_frozen;      /* it has Keras 3's layers, but no list of the variables to train */
} rf_saved_model;

/* Whether the folder has a saved_model.pb or .pbtxt, and its path. */
bool rf_saved_model_find(const char *folder, rf_path *out);

/* Fills the file from the bytes of that. `folder` is NULL if they came from no file. */
rf_status rf_saved_model_read(rf_graph_file *file, const char *folder, const void *bytes,
                              size_t size);

#endif
