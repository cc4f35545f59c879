/* tf.custom_gradient leaves an IdentityN with the name of a gradient. A SavedModel also holds that
 * gradient as a function, and says which tensors of the forward pass the function captured. */
#ifndef RF_IMPORT_TENSORFLOW_SAVED_GRADIENTS_H
#define RF_IMPORT_TENSORFLOW_SAVED_GRADIENTS_H

#include "import/tensorflow/files/def_list.h"
#include "import/tensorflow/files/saved_model.pb-c.h"

/* Attributes of such a node, as those of rf_op_custom_gradient. */
#define RF_GRADIENT_FUNCTION_ATTR "_rf_gradient"
#define RF_GRADIENT_CAPTURED_ATTR "_rf_gradient_captured"
#define RF_GRADIENT_TARGETS_ATTR "_rf_gradient_targets"

/* Gives each such node in the library those attributes, and the captured tensors as further inputs.
 * One whose gradient captured anything but tensors of its own function is left as it is. */
rf_status rf_saved_gradients_attach(rf_graph_file *file, const RfPb__SavedGraph *saved);

#endif
