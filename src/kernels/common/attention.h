/* What the CPU's and the GPUs' kernels for attention agree on. For each example and head:
 *
 *     P = softmax(scale * Q K^T), over the keys that a query sees
 *     Y = dropout(P) V
 *
 * Neither keeps P. The gradient makes it again from each query's log_sum, the logarithm of its
 * softmax's divisor, as in FlashAttention (Dao, Fu, Ermon, Rudra and Re, 2022):
 *
 *     dV = dropout(P)^T dY
 *     dS = scale * P * (dropout(dY V^T) - sum(dY * Y))
 *     dQ = dS K, dK = dS^T Q */
#ifndef RF_KERNELS_COMMON_ATTENTION_H
#define RF_KERNELS_COMMON_ATTENTION_H

#include "kernels/common/philox.h"

/* A gradient has the shape of its tensor. A query that sees no key gives zeros. */
typedef struct rf_attention_call {
    size_t batch, heads, queries, keys, depth, value_depth;
    bool causal;
    double scale, dropout;
    const void *q;           /* [batch, queries, heads, depth] */
    const void *k;           /* [batch, keys, heads, depth] */
    const void *v;           /* [batch, keys, heads, value_depth] */
    const bool *mask;        /* [batch, keys], or NULL if all keys are real */
    const int64_t *position; /* of the first query among the keys */
    const int64_t *seed;     /* [2] */
    void *y;                 /* [batch, queries, heads, value_depth] */
    void *log_sums;          /* [batch, heads, queries] */
    const void *dy;
    void *dq, *dk, *dv;
} rf_attention_call;

/* How many keys, from the first on, a query may see if they are real. */
RF_GPU_FUNCTION size_t rf_attention_reach(const rf_attention_call *a, size_t query)
{
    int64_t position = *a->position, keys = (int64_t)a->keys;
    if (!a->causal || position >= keys)
        return a->keys;
    int64_t reach = position + (int64_t)query + 1;
    return (size_t)(reach < 0 ? 0 : reach > keys ? keys : reach);
}

/* A query's dropout. It follows from the seed and the indices alone, so padding changes none. */
typedef struct rf_attention_noise {
    uint32_t salt[2], threshold;
} rf_attention_noise;

/* `head` counts through the batch. */
RF_GPU_FUNCTION rf_attention_noise rf_attention_noise_of(const rf_attention_call *a, size_t head,
                                                         size_t query)
{
    uint64_t seed = (uint64_t)a->seed[0], seed2 = (uint64_t)a->seed[1];
    uint32_t bits[4];
    rf_philox_scramble(&seed, &seed2);
    rf_philox_at((uint64_t)head << 32 | query, seed2, seed, bits);
    rf_attention_noise noise = { { bits[0], bits[1] }, (uint32_t)(a->dropout * 4294967296.0) };
    return noise;
}

/* Philox for each score would cost more than the score. So it salts each query, and the keys go
 * through the finalizer of MurmurHash3. */
RF_GPU_FUNCTION bool rf_attention_keeps(rf_attention_noise noise, uint32_t key)
{
    uint32_t bits = noise.salt[0] + key * 0x9E3779B9U;
    bits = (bits ^ bits >> 16) * 0x85EBCA6BU + noise.salt[1];
    bits = (bits ^ bits >> 13) * 0xC2B2AE35U;
    return (bits ^ bits >> 16) >= noise.threshold;
}

#endif
