#include "kernels/gpu/sequence/attention.h"

#define TILE RF_ATTENTION_TILE
#define SIDE 16           /* the threads form a square */
#define OWN (TILE / SIDE) /* and each has so many rows and columns of a product, SIDE apart */
#define SLICE 16          /* of the operands' depth, which is in shared memory at a time */
#define PARTS (RF_BLOCK_THREADS / TILE) /* threads that share a row's maximum and sum */

/* The odd widths spread a column over the banks of shared memory. */
typedef struct {
    float at[TILE][TILE + 1];
} tile;

typedef struct {
    float a[TILE][SLICE + 1], b[TILE][SLICE + 1];
} slices;

/* Up to TILE rows of one head. */
typedef struct {
    float *data;
    size_t stride;
    int count, depth;
} rows;

/* The queries and keys that a block is working on. */
typedef struct {
    const rf_attention_call *a;
    size_t head; /* counts through the batch */
    size_t query, key;
} place;

RF_GPU_FUNCTION rows rows_of(const place *at, const void *data, size_t length, size_t first,
                             size_t depth)
{
    size_t heads = at->a->heads, left = length - first;
    size_t start = ((at->head / heads * length + first) * heads + at->head % heads) * depth;
    rows x = { (float *)data + start, heads * depth, left < TILE ? (int)left : TILE, (int)depth };
    return x;
}

RF_GPU_FUNCTION rows by_query(const place *at, const void *data, size_t depth)
{
    return rows_of(at, data, at->a->queries, at->query, depth);
}

/* Keys beyond the reach of the tile's last query are left out, since a cache may hold anything. */
RF_GPU_FUNCTION rows by_key(const place *at, const void *data, size_t depth)
{
    size_t end = at->query + TILE < at->a->queries ? at->query + TILE : at->a->queries;
    size_t reach = rf_attention_reach(at->a, end - 1), left = reach > at->key ? reach - at->key : 0;
    rows x = rows_of(at, data, at->a->keys, at->key, depth);
    x.count = left < TILE ? (int)left : TILE;
    return x;
}

RF_GPU_FUNCTION bool sees(const place *at, int i, int j)
{
    const rf_attention_call *a = at->a;
    size_t query = at->query + (size_t)i, key = at->key + (size_t)j;
    return query < a->queries && key < rf_attention_reach(a, query) &&
           (!a->mask || a->mask[at->head / a->heads * a->keys + key]);
}

RF_GPU_FUNCTION float element_or_zero(rows x, int i, int column)
{
    return i < x.count && column < x.depth ? x.data[(size_t)i * x.stride + (size_t)column] : 0;
}

/* ---- Products ---- */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): u is declared */
#define EACH_OWN(u) RF_UNROLL(4) for (int u = 0; u < OWN; u++)

/* out = a b^T. */
RF_GPU_FUNCTION void multiply_rows(const rf_gpu_block *block, tile *out, slices *s, rows a, rows b)
{
    (void)block;
    for (int left = 0; left == 0 || left < a.depth; left += SLICE) {
        RF_EACH_THREAD (t)
            for (int i = t / SLICE; i < TILE; i += RF_BLOCK_THREADS / SLICE) {
                s->a[i][t % SLICE] = element_or_zero(a, i, left + t % SLICE);
                s->b[i][t % SLICE] = element_or_zero(b, i, left + t % SLICE);
            }
        RF_EACH_THREAD (t) {
            int i = t / SIDE, j = t % SIDE;
            float sums[OWN][OWN];
            EACH_OWN(u) EACH_OWN(v) sums[u][v] = left ? out->at[i + u * SIDE][j + v * SIDE] : 0;
            RF_UNROLL(16)
            for (int d = 0; d < SLICE; d++)
                EACH_OWN(u)
            EACH_OWN(v) sums[u][v] = fmaf(s->a[i + u * SIDE][d], s->b[j + v * SIDE][d], sums[u][v]);
            EACH_OWN(u) EACH_OWN(v) out->at[i + u * SIDE][j + v * SIDE] = sums[u][v];
        }
    }
}

/* out = out * kept + weights x, with a factor in `kept` for each row, or 1 for NULL. */
RF_GPU_FUNCTION void add_weighted(const rf_gpu_block *block, rows out, const float *kept,
                                  const tile *weights, bool transposed, rows x)
{
    (void)block;
    RF_EACH_THREAD (t)
        for (int i = t / SIDE, column = t % SIDE; column < out.depth; column += TILE) {
            float sums[OWN][OWN] = { { 0 } };
            RF_UNROLL(4)
            for (int j = 0; j < x.count; j++) {
                float terms[OWN];
                EACH_OWN(v) terms[v] = element_or_zero(x, j, column + v * SIDE);
                EACH_OWN(u)
                {
                    float weight =
                        transposed ? weights->at[j][i + u * SIDE] : weights->at[i + u * SIDE][j];
                    EACH_OWN(v) sums[u][v] = fmaf(weight, terms[v], sums[u][v]);
                }
            }
            EACH_OWN(u) EACH_OWN(v)
            {
                int row = i + u * SIDE, at = column + v * SIDE;
                if (row >= out.count || at >= out.depth)
                    continue;
                float *sum = &out.data[(size_t)row * out.stride + (size_t)at];
                *sum = fmaf(*sum, kept ? kept[row] : 1, sums[u][v]);
            }
        }
}

/* Multiplies each row by its factor, or for NULL sets it to zero. */
RF_GPU_FUNCTION void scale_rows(const rf_gpu_block *block, rows x, const float *factors)
{
    (void)block;
    RF_EACH_THREAD (t)
        for (int i = t / SIDE; i < x.count; i += SIDE)
            for (int column = t % SIDE; column < x.depth; column += SIDE) {
                float *value = &x.data[(size_t)i * x.stride + (size_t)column];
                *value = factors ? *value * factors[i] : 0;
            }
}

/* ---- Rows of scores. Thread t has every PARTS-th score of row t % TILE. ---- */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): j is declared */
#define EACH_SCORE(j, t) for (int j = (t) / TILE; j < TILE; j += PARTS)

RF_GPU_FUNCTION rf_attention_noise noise_of(const place *at, int i)
{
    rf_attention_noise none = { { 0, 0 }, 0 };
    return at->a->dropout > 0 ? rf_attention_noise_of(at->a, at->head, at->query + (size_t)i)
                              : none;
}

/* What dropout multiplies by. */
RF_GPU_FUNCTION float gain_of(const place *at, rf_attention_noise noise, int j)
{
    if (!noise.threshold)
        return 1;
    return rf_attention_keeps(noise, (uint32_t)at->key + (uint32_t)j)
               ? 1 / (1 - (float)at->a->dropout)
               : 0;
}

/* The block's own tile. The last come first, since causal ones have the most to do. */
RF_GPU_FUNCTION place place_of_queries(const rf_gpu_attention_params *p, const rf_gpu_block *block)
{
    place at = { &p->a, block->index / p->tiles, (p->tiles - 1 - block->index % p->tiles) * TILE,
                 0 };
    return at;
}

/* The softmax is found as the keys go by: when a row's maximum rises, what it has gathered so far
 * is scaled down to match. */
RF_GPU_KERNEL(rf_gpu_attention, rf_gpu_attention_params)
{
    RF_SHARED tile scores;
    RF_SHARED slices staged;
    RF_SHARED float maxima[TILE], sums[TILE], kept[TILE], partial[PARTS][TILE];
    const rf_attention_call *a = &p->a;
    place at = place_of_queries(p, block);
    const rows q = by_query(&at, a->q, a->depth), y = by_query(&at, a->y, a->value_depth);
    RF_EACH_THREAD (t)
        if (t < TILE) {
            maxima[t] = -INFINITY;
            sums[t] = 0;
        }
    scale_rows(block, y, NULL);

    for (; by_key(&at, a->k, a->depth).count; at.key += TILE) {
        multiply_rows(block, &scores, &staged, q, by_key(&at, a->k, a->depth));
        RF_EACH_THREAD (t) {
            int i = t % TILE;
            float max = maxima[i];
            EACH_SCORE(j, t)
            {
                scores.at[i][j] = sees(&at, i, j) ? scores.at[i][j] * (float)a->scale : -INFINITY;
                max = fmaxf(max, scores.at[i][j]);
            }
            partial[t / TILE][i] = max;
        }
        RF_EACH_THREAD (t)
            if (t < TILE) {
                float max = partial[0][t];
                for (int part = 1; part < PARTS; part++)
                    max = fmaxf(max, partial[part][t]);
                kept[t] = max == -INFINITY ? 1 : expf(maxima[t] - max);
                maxima[t] = max;
            }
        RF_EACH_THREAD (t) {
            int i = t % TILE;
            rf_attention_noise noise = noise_of(&at, i);
            float max = maxima[i] == -INFINITY ? 0 : maxima[i], sum = 0;
            EACH_SCORE(j, t)
            {
                float weight = expf(scores.at[i][j] - max);
                sum += weight;
                scores.at[i][j] = weight * gain_of(&at, noise, j);
            }
            partial[t / TILE][i] = sum;
        }
        RF_EACH_THREAD (t)
            if (t < TILE) {
                sums[t] *= kept[t];
                for (int part = 0; part < PARTS; part++)
                    sums[t] += partial[part][t];
            }
        add_weighted(block, y, kept, &scores, false, by_key(&at, a->v, a->value_depth));
    }

    RF_EACH_THREAD (t)
        if (t < y.count) {
            kept[t] = sums[t] == 0 ? 0 : 1 / sums[t];
            ((float *)a->log_sums)[at.head * a->queries + at.query + (size_t)t] =
                sums[t] == 0 ? 0 : maxima[t] + logf(sums[t]);
        }
    scale_rows(block, y, kept);
}

typedef struct {
    tile weights, slopes; /* dropout(P) and dS */
    slices staged;
} backward_tiles;

RF_GPU_FUNCTION void find_slopes(const rf_gpu_block *block, backward_tiles *s, const place *at,
                                 const float *means)
{
    const rf_attention_call *a = at->a;
    multiply_rows(block, &s->weights, &s->staged, by_query(at, a->q, a->depth),
                  by_key(at, a->k, a->depth));
    multiply_rows(block, &s->slopes, &s->staged, by_query(at, a->dy, a->value_depth),
                  by_key(at, a->v, a->value_depth));
    RF_EACH_THREAD (t) {
        int i = t % TILE;
        size_t row = at->head * a->queries + at->query + (size_t)i;
        rf_attention_noise noise = noise_of(at, i);
        EACH_SCORE(j, t)
        {
            float weight = 0, slope = 0, scale = (float)a->scale, gain = gain_of(at, noise, j);
            if (sees(at, i, j)) {
                weight = expf(s->weights.at[i][j] * scale - ((const float *)a->log_sums)[row]);
                slope = weight * (s->slopes.at[i][j] * gain - means[row]) * scale;
            }
            s->weights.at[i][j] = weight * gain;
            s->slopes.at[i][j] = slope;
        }
    }
}

RF_GPU_KERNEL(rf_gpu_attention_dq, rf_gpu_attention_params)
{
    RF_SHARED backward_tiles s;
    const rf_attention_call *a = &p->a;
    place at = place_of_queries(p, block);
    const rows y = by_query(&at, a->y, a->value_depth), dy = by_query(&at, a->dy, a->value_depth);
    const rows dq = by_query(&at, a->dq, a->depth);
    RF_EACH_THREAD (t)
        if (t < y.count) {
            float mean = 0;
            for (int column = 0; column < y.depth; column++)
                mean += element_or_zero(dy, t, column) * element_or_zero(y, t, column);
            p->means[at.head * a->queries + at.query + (size_t)t] = mean;
        }
    scale_rows(block, dq, NULL);
    for (; by_key(&at, a->k, a->depth).count; at.key += TILE) {
        find_slopes(block, &s, &at, p->means);
        add_weighted(block, dq, NULL, &s.slopes, false, by_key(&at, a->k, a->depth));
    }
}

RF_GPU_KERNEL(rf_gpu_attention_dk_dv, rf_gpu_attention_params)
{
    RF_SHARED backward_tiles s;
    const rf_attention_call *a = &p->a;
    place at = { a, block->index / p->tiles, 0, block->index % p->tiles * TILE };
    const rows dk = rows_of(&at, a->dk, a->keys, at.key, a->depth);
    const rows dv = rows_of(&at, a->dv, a->keys, at.key, a->value_depth);
    scale_rows(block, dk, NULL);
    scale_rows(block, dv, NULL);
    for (; at.query < a->queries; at.query += TILE) {
        if (!by_key(&at, a->k, a->depth).count)
            continue;
        find_slopes(block, &s, &at, p->means);
        add_weighted(block, dk, NULL, &s.slopes, true, by_query(&at, a->q, a->depth));
        add_weighted(block, dv, NULL, &s.weights, true, by_query(&at, a->dy, a->value_depth));
    }
}

RF_GPU_KERNEL(rf_gpu_rotary, rf_gpu_rotary_params)
{
    RF_GPU_FOR_FLOATS(
        p->dtype, RF_EACH_ELEMENT (i, p->pairs) {
            size_t row = i / p->half, j = i - row * p->half, at = row * 2 * p->half + j;
            size_t angle = row / p->heads % p->places * p->half + j;
            const element *x = (const element *)p->x + at;
            element cosine = ((const element *)p->cosines)[angle];
            element sine = ((const element *)p->sines)[angle];
            ((element *)p->y)[at] = x[0] * cosine - x[p->half] * sine;
            ((element *)p->y)[at + p->half] = x[p->half] * cosine + x[0] * sine;
        });
}
