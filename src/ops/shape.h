/* Shapes, axes and indices: what the shape rules, kernels and builders of array ops share. */
#ifndef RF_OPS_SHAPE_H
#define RF_OPS_SHAPE_H

#include "graph/graph.h"
#include "rankflow/ops.h"

/* ---- For shape rules ---- */

/* Gives the shape that `vector` spells, unchecked, or as much of it as is known: its length. */
rf_status rf_shape_read(const rf_tensor *vector, const char *name, rf_shape *out);

/* The same, for sizes that must not be negative. */
rf_status rf_shape_read_sizes(const rf_tensor *vector, const char *name, rf_shape *out);

/* `rank` unknown dimensions. The rank is valid, or unknown too. */
rf_shape rf_shape_of_rank(int rank);

/* `shape`, with `removed` axes from `axis` on replaced by those of `inserted`. */
rf_status rf_shape_splice(rf_shape shape, int axis, int removed, rf_shape inserted, rf_shape *out);

/* The product of the known dimensions in [first, end). */
size_t rf_shape_product(rf_shape shape, int first, int end);

/* Refuses an axis outside [-rank, rank), and counts a negative one from the end. */
rf_status rf_axis_resolve(int64_t axis, int rank, int *out);

/* ---- For kernels ---- */

/* Refuses the first element outside [0, bound). `noun` is such as "index" or "label". */
rf_status rf_indices_check(const rf_tensor *indices, int64_t bound, const char *noun);

/* Sets an element of an int32 or int64 tensor, unless it does not fit. */
rf_status rf_index_store(const rf_tensor *tensor, size_t index, int64_t value);

/* ---- For builders ---- */

/* Refuses a count out of range, and so RF_ALL_AXES too. */
rf_status rf_ints_check(rf_ints ints, const char *name);

/* int64 constants, from a user's arguments. */
rf_value rf_shape_constant(rf_graph *g, rf_shape shape);
rf_value rf_ints_constant(rf_graph *g, rf_ints ints, const char *name);

/* The dimensions of x, in the dtype of the integer tensor `like`. */
rf_value rf_shape_like(rf_graph *g, rf_value x, rf_value like);

/* An int64 scalar, which is a constant if the rank is known. */
rf_value rf_rank_of(rf_graph *g, rf_value x);

/* x, known to have `shape` too. Adds a node only if that tells something new. */
rf_value rf_ensure_shape(rf_graph *g, rf_value x, rf_shape shape);

#endif
