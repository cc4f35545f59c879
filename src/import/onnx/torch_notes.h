/* torch.export notes on each node the call that it was made for, as in
 *
 *     %y : [num_users=1] = call_function[target=torch.ops.aten.mul.Tensor](args = (%x, 2), ...
 *
 * and the stack trace of that call. They show parts of training that ONNX's ops leave out. */
#ifndef RF_IMPORT_ONNX_TORCH_NOTES_H
#define RF_IMPORT_ONNX_TORCH_NOTES_H

#include "import/onnx/model.h"

/* Whether the node was made for that op, as in "aten.detach.default". */
bool rf_onnx_node_stands_for(const RfOx__Node *node, const char *torch_op);

/* torch.export writes such a batch norm with a training_mode of 0. */
bool rf_onnx_node_was_training_batch_norm(const RfOx__Node *node);

/* The text from an argument of the call on, or "" if it has no such argument. Only for arguments
 * that no list comes before. */
const char *rf_torch_argument(const RfOx__Node *node, int index);

/* Whether the call stood in a block such as no_grad() or autocast(). The file does not say which.
 */
bool rf_torch_was_in_block(const RfOx__Node *node);

/* Refuses a model whose notes show a part of training that its nodes lack. `remedy` ends the
 * message. */
rf_status rf_torch_check_notes(const rf_onnx_model *model, const char *remedy);

#endif
