/* Sequences, [batch, length, width], and the masks that say which of their places are padding.
 *
 * A mask starts at an embedding whose ids have padding, and travels in rf_layer_output. What a
 * padded place holds is arbitrary, so a layer that mixes places must leave those out, and sets its
 * output's mask itself. Layers that work place by place (RF_AXES_KEPT and RF_AXES_PROJECTED) need
 * do nothing: they inherit their inputs' mask. Any other layer drops it. */
#ifndef RF_TRAIN_MODEL_LAYERS_SEQUENCE_H
#define RF_TRAIN_MODEL_LAYERS_SEQUENCE_H

#include "train/model/layers/layer.h"

/* The shape of an input that must be a sequence. Its length may be unknown. */
rf_status rf_layer_sequence_shape(const rf_layer *layer, size_t index, rf_shape *out);

/* Gives `out` the places that are real in all of the layer's inputs. */
void rf_layer_inherit_mask(const rf_layer *layer, rf_layer_output *out);

/* The mask, or one that is true everywhere. */
rf_value rf_mask_or_all(rf_graph *g, const rf_layer_output *x);

/* x->value, with `fill` at the padded places. */
rf_value rf_fill_padding(rf_graph *g, const rf_layer_output *x, double fill);

/* The real places of x moved to the start of each example, with zeros after them. `x` has a mask.
 */
rf_layer_output rf_pack_sequence(rf_graph *g, const rf_layer_output *x);

/* The way back: the n-th real place of `mask` gets place n of `packed`, which is as long. */
rf_value rf_unpack_sequence(rf_graph *g, rf_value packed, rf_value mask);

/* int32 [batch, 1]. */
rf_value rf_count_real_places(rf_graph *g, rf_value mask);

/* The layer global_avg_pool1d, which global_avg_pool also is for a sequence. */
rf_layer_builder rf_build_sequence_mean;

#endif
