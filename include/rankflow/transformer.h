/* Builders for transformers. They work on float32 and float64, have gradients, and fail as other
 * builders do. A mask is bool [batch, length], and is false at padding; RF_NONE if there is none.
 * What a padded place holds must be finite, and changes no result at a real one. */
#ifndef RANKFLOW_TRANSFORMER_H
#define RANKFLOW_TRANSFORMER_H

#include "rankflow/variables.h"

/* ---- Activations and norms ---- */

/* x times the chance that a unit normal is below x; GPT-2's approximation of that; and
 * x * sigmoid(x). */
RF_API rf_value rf_gelu(rf_graph *g, rf_value x);
RF_API rf_value rf_gelu_tanh(rf_graph *g, rf_value x);
RF_API rf_value rf_silu(rf_graph *g, rf_value x);

/* x > 0 ? x : x * slope. */
RF_API rf_value rf_leaky_relu(rf_graph *g, rf_value x, double slope);

/* x / sqrt(mean(x^2) + epsilon) * scale, along the last of two or more axes. */
RF_API rf_value rf_rms_norm(rf_graph *g, rf_value x, rf_value scale, double epsilon);

/* ---- Heads: [batch, length, heads, depth] ---- */

typedef struct rf_attention_options {
    size_t struct_size;
    rf_value mask; /* of the keys */
    rf_value
        position;   /* an integer scalar: where the first query stands among the keys; default 0 */
    rf_value seed;  /* for dropout, as rf_dropout() takes it */
    double scale;   /* default: 1 / sqrt(depth) */
    double dropout; /* of the softmax's results */
    bool causal;    /* a query sees no key after its own position */
} rf_attention_options;

/* softmax(scale * q k^T) v for each head, in memory that grows linearly with the length. The depth
 * of v may differ. A query that sees no key gives zeros. With `causal`, keys and values after the
 * last query's position are never read, so they may be the unused end of a cache. */
RF_API rf_value rf_attention(rf_graph *g, rf_value q, rf_value k, rf_value v,
                             const rf_attention_options *options);

/* Rotary position embedding: turns elements j and j + depth / 2 by the angle
 * place * base^(-2j / depth). Real places count from `position`, an integer scalar or RF_NONE. */
RF_API rf_value rf_rotary(rf_graph *g, rf_value x, rf_value mask, rf_value position, double base);

/* ---- Layers ---- */

typedef struct rf_sequence {
    rf_value value; /* [batch, length, width], with a known width */
    rf_value mask;
} rf_sequence;

#define RF_NO_SEQUENCE ((rf_sequence){ { 0, 0, 0 }, { 0, 0, 0 } })

/* Adds row i of `table` [max_length, width] to the i-th real place of each example. */
RF_API rf_value rf_position_embedding(rf_graph *g, rf_sequence x, rf_value table);

typedef rf_value rf_activation(rf_graph *g, rf_value x);

/* `name` is such as "query/kernel", and ends in kernel, bias, gamma or beta. */
typedef rf_value rf_variable_source(void *context, const char *name, rf_shape shape);

/* Is given the keys, and then the values, of the new places. Returns those of all places. */
typedef rf_value rf_attention_cache(void *context, rf_value heads);

typedef struct rf_transformer_options {
    size_t struct_size;
    int64_t num_heads; /* default 1 */
    int64_t key_dim;   /* default: the width over the heads */
    double dropout;    /* of attention's weights, and of a block's branches */
    rf_value seed;     /* for that, as rf_dropout() takes it */
    /* Default: rf_get_variable(), with Glorot's uniform kernels, gammas of 1, and zeros. */
    rf_variable_source *variable;
    void *context;
    bool causal, rotary;
    bool no_bias; /* nor any beta */

    /* For a block. */
    bool rms_norm;
    int64_t mlp_dim;           /* default: 4 times the width */
    double epsilon;            /* default 1e-5 */
    rf_activation *activation; /* default rf_gelu */

    /* For decoding causal self-attention, with no mask. */
    rf_value position;         /* of the first place, as for rf_attention() */
    rf_attention_cache *cache; /* gets `context` */
} rf_transformer_options;

/* Projects each input to heads, attends, and projects the result to the width of the queries.
 * With `causal`, the queries must have the very mask that the keys have, or neither any. */
RF_API rf_value rf_multi_head_attention(rf_graph *g, rf_sequence queries, rf_sequence keys,
                                        rf_sequence values, const rf_transformer_options *options);

/* x += attention(norm(x)), and then x += mlp(norm(x)). Between the two, x attends to all of
 * `memory` likewise, unless that is RF_NO_SEQUENCE. */
RF_API rf_value rf_transformer_block(rf_graph *g, rf_sequence x, rf_sequence memory,
                                     const rf_transformer_options *options);

#endif
