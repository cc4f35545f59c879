/* Freeing a batch size that the file fixes.
 *
 * Such a file has the size built into constant shapes. A tensor that depends on the batch is, in
 * memory, [outer, batch, inner], and one of its axes holds the middle part. A Reshape keeps that
 * order, so `outer` tells which axis of its result holds it. Examples stay apart as long as no op
 * works along that axis, which rf_rule_working_axis() sees to. */
#ifndef RF_IMPORT_ONNX_BATCH_H
#define RF_IMPORT_ONNX_BATCH_H

#include "import/onnx/call.h"

/* The axis of that input which holds a freed batch, or -1. */
int rf_batch_axis(const rf_rule_call *c, size_t input);

/* Changes the shape that input 0 gets at the file's batch size into one for any. Gives false, and
 * leaves it, where nothing is to be freed or no single axis can hold the batch. */
bool rf_batch_free_reshape(rf_rule_call *c, rf_shape *to);

/* Of a constant shape to broadcast input 0 to: leaves the batch's axis as long as it is. */
void rf_batch_free_expansion(const rf_rule_call *c, rf_shape *to);

/* Where x has the file's batch size on axis `back`, counted from the last, and is the same for each
 * example, gives one example of it, which broadcasts. Otherwise gives x. */
rf_value rf_batch_narrow(rf_rule_call *c, rf_value x, int back);

/* An input of an op that broadcasts, narrowed where another input has the batch. */
rf_value rf_batch_operand(rf_rule_call *c, size_t input);

/* x, narrowed and then repeated for as many examples as `like` has on `axis`; or x as it is. */
rf_value rf_batch_repeat_like(rf_rule_call *c, rf_value x, rf_value like, int axis);

#endif
