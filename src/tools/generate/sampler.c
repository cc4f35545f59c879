#include "tools/generate/sampler.h"

#include <math.h>

#include "kernels/cpu/random/philox.h"

typedef struct rf_candidate {
    int64_t id;
    double logit;
} candidate;

static int likeliest_first(const void *a, const void *b)
{
    const candidate *x = a, *y = b;
    if (x->logit != y->logit)
        return x->logit > y->logit ? -1 : 1;
    return (x->id > y->id) - (x->id < y->id);
}

static double log_sum_exp(const float *logits, int64_t count)
{
    double peak = -INFINITY, sum = 0;
    for (int64_t i = 0; i < count; i++)
        peak = fmax(peak, logits[i]);
    for (int64_t i = 0; i < count; i++)
        sum += exp(logits[i] - peak);
    return peak + log(sum);
}

/* The largest of the logits plus Gumbel noise is a draw from their softmax. */
static double gumbel_noise(const rf_sampler *s, int64_t id)
{
    uint32_t bits[4];
    rf_philox_at((uint64_t)id, s->draws, s->seed, bits);
    const double uniform = ((double)((uint64_t)bits[0] << 20 | bits[1] >> 12) + 0.5) * 0x1p-52;
    return -log(-log(uniform));
}

rf_status rf_sampler_draw(rf_sampler *s, const float *logits, rf_sample *out)
{
    const double normalizer = log_sum_exp(logits, s->n_ids);
    if (!isfinite(normalizer))
        return rf_error(RF_ERR_NUMERIC, "the model's scores are not finite");
    s->candidates.count = 0;
    for (int64_t id = s->first_id; id < s->n_ids; id++)
        if (!RF_PUSH(s->candidates, (candidate){ id, logits[id] }))
            return RF_ERR_MEMORY;
    if (s->top_k && s->top_k < s->candidates.count) {
        qsort(s->candidates.at, s->candidates.count, sizeof(candidate), likeliest_first);
        s->candidates.count = s->top_k;
    }
    double best = -INFINITY;
    out->id = s->first_id;
    for (const candidate *c = s->candidates.at; c < s->candidates.at + s->candidates.count; c++) {
        const double score = c->logit + s->temperature * gumbel_noise(s, c->id);
        if (score > best) {
            best = score;
            out->id = c->id;
        }
    }
    out->log_probability = logits[out->id] - normalizer;
    s->draws++;
    return RF_OK;
}
