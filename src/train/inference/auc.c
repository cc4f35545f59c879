#include "train/inference/auc.h"

#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "data/formats/open_file.h"
#include "kernels/cpu/reduce/ranking.h"

#define RUN_LENGTH ((size_t)1 << 20)
#define SENT_AT_ONCE ((size_t)1 << 15)
#define NOT_A_NUMBER UINT64_MAX
#define POSITIVE (UINT32_C(1) << 31)

/* ---- Collecting ---- */

void rf_auc_scores_release(rf_auc_scores *scores)
{
    if (scores->has_file)
        close(scores->file.fd);
    free(scores->keys.at);
}

/* From the top: the score, a bit for the class, and the weight without its sign. */
static uint64_t key_of(float score, float weight)
{
    uint32_t bits, weight_bits;
    memcpy(&weight_bits, &weight, sizeof weight_bits);
    score += 0.0F; /* makes -0 into 0 */
    memcpy(&bits, &score, sizeof bits);
    bits = bits >> 31 ? ~bits : bits | 1U << 31;
    return isnan(score) ? NOT_A_NUMBER : (uint64_t)bits << 32 | (weight_bits ^ POSITIVE);
}

static float weight_of(uint64_t key)
{
    uint32_t bits = (uint32_t)key & ~POSITIVE;
    float weight;
    memcpy(&weight, &bits, sizeof weight);
    return weight;
}

static rf_status sort(rf_auc_scores *scores)
{
    uint64_t *spare = rf_alloc_buffer(scores->keys.count * sizeof *spare);
    if (!spare)
        return RF_ERR_MEMORY;
    rf_sort_keys(scores->keys.at, scores->keys.count, spare);
    free(spare);
    return RF_OK;
}

/* The file only saves memory, so a full folder does not end a run. */
static rf_status spill(rf_auc_scores *scores)
{
    RF_TRY(sort(scores));
    scores->has_file = scores->has_file || rf_scratch_create(&scores->file) == RF_OK;
    scores->stays_in_memory =
        !scores->has_file ||
        rf_scratch_append(&scores->file, scores->keys.at, RUN_LENGTH * sizeof(uint64_t)) != RF_OK;
    if (!scores->stays_in_memory) {
        scores->spilled += RUN_LENGTH;
        scores->keys.count = 0;
    }
    return RF_OK;
}

static rf_status add_key(rf_auc_scores *scores, uint64_t key)
{
    if (scores->keys.count == RUN_LENGTH && !scores->stays_in_memory)
        RF_TRY(spill(scores));
    return RF_PUSH(scores->keys, key) ? RF_OK : RF_ERR_MEMORY;
}

rf_status rf_auc_scores_add(rf_auc_scores *scores, const rf_tensor *ranked)
{
    const float *row = ranked->data;
    for (const float *end = row + rf_tensor_count(ranked); row < end; row += 2)
        RF_TRY(add_key(scores, key_of(row[0], row[1])));
    return RF_OK;
}

/* ---- Bringing them to worker 0 ---- */

/* A run's length is a multiple of what is sent at once, so they are all in one place. */
static rf_status read_keys(const rf_auc_scores *scores, size_t first, size_t count, uint64_t *out)
{
    if (first >= scores->spilled) {
        memcpy(out, scores->keys.at + (first - scores->spilled), count * sizeof *out);
        return RF_OK;
    }
    const rf_open_file file = { .path = "the file of scores", .fd = scores->file.fd };
    return rf_open_file_read(&file, (int64_t)(first * sizeof *out), out, count * sizeof *out);
}

/* Each round carries the next keys of the workers in a row, so there are few for few scores. */
static rf_status gather(rf_auc_scores *scores, rf_collectives *team, size_t *counts, uint64_t *keys)
{
    const size_t workers = (size_t)team->workers;
    counts[team->worker] = team->worker ? scores->spilled + scores->keys.count : 0;
    RF_TRY(rf_collectives_gather(team, counts, workers * sizeof *counts));
    for (size_t worker = 1, first = 0; worker < workers;) {
        size_t used = 0;
        memset(keys, 0, SENT_AT_ONCE * sizeof *keys);
        while (worker < workers &&
               used + RF_MIN(counts[worker] - first, SENT_AT_ONCE) <= SENT_AT_ONCE) {
            const size_t count = RF_MIN(counts[worker] - first, SENT_AT_ONCE);
            if (count && worker == (size_t)team->worker)
                RF_TRY(read_keys(scores, first, count, keys + used));
            used += count;
            first = first + count < counts[worker] ? first + count : 0;
            worker += !first;
        }
        RF_TRY(rf_collectives_gather(team, keys, used * sizeof *keys));
        for (size_t i = 0; !team->worker && i < used; i++)
            RF_TRY(add_key(scores, keys[i]));
    }
    return RF_OK;
}

/* ---- Merging the runs ---- */

typedef struct {
    const uint64_t *at, *end;
} run;

/* Restores a heap, whose first run has the least key, below `place`. */
static void sift_down(run *heap, size_t count, size_t place)
{
    const run moved = heap[place];
    for (size_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && *heap[child + 1].at < *heap[child].at;
        if (*heap[child].at >= *moved.at)
            break;
        heap[place] = heap[child];
    }
    heap[place] = moved;
}

/* Among equal scores the negatives come first, and a tie counts as half a win. */
static double area_under_roc(run *heap, size_t count)
{
    for (size_t place = count; place-- > 0;)
        sift_down(heap, count, place);
    long double half_wins = 0, negatives = 0, positives = 0,
                below = 0; /* counts are exact up to 2^64 */
    uint64_t score = 0;
    while (count) {
        const uint64_t key = *heap->at++;
        if (key == NOT_A_NUMBER)
            return NAN;
        below = key >> 32 == score ? below : negatives;
        score = key >> 32;
        *(key & POSITIVE ? &positives : &negatives) += weight_of(key);
        half_wins += key & POSITIVE ? weight_of(key) * (below + negatives) : 0;
        if (heap->at == heap->end)
            *heap = heap[--count];
        sift_down(heap, count, 0);
    }
    return negatives > 0 && positives > 0 ? (double)(half_wins / 2 / negatives / positives)
                                          : (double)NAN;
}

static rf_status merge(rf_auc_scores *scores, double *out)
{
    RF_TRY(sort(scores));
    const size_t bytes = scores->spilled * sizeof(uint64_t);
    uint64_t *spilled = bytes ? mmap(NULL, bytes, PROT_READ, MAP_SHARED, scores->file.fd, 0) : NULL;
    if (spilled == MAP_FAILED)
        return rf_error_errno(RF_ERR_MEMORY, "cannot map the file of scores");
    size_t count = spilled ? scores->spilled / RUN_LENGTH : 0;
    run *runs = rf_alloc(count + 1, sizeof *runs);
    for (size_t i = 0; runs && i < count; i++)
        runs[i] = (run){ spilled + i * RUN_LENGTH, spilled + (i + 1) * RUN_LENGTH };
    if (runs && scores->keys.count)
        runs[count++] = (run){ scores->keys.at, scores->keys.at + scores->keys.count };
    if (runs)
        *out = area_under_roc(runs, count);
    if (bytes)
        munmap(spilled, bytes);
    free(runs);
    return runs ? RF_OK : RF_ERR_MEMORY;
}

rf_status rf_auc_scores_finish(rf_auc_scores *scores, rf_collectives *team, double *out)
{
    if (!team || team->workers == 1)
        return merge(scores, out);
    size_t *counts = rf_alloc((size_t)team->workers, sizeof *counts);
    uint64_t *keys = rf_alloc(SENT_AT_ONCE, sizeof *keys);
    rf_status status = counts && keys ? gather(scores, team, counts, keys) : RF_ERR_MEMORY;
    free(counts);
    free(keys);
    RF_TRY(status);
    if (!team->worker)
        RF_TRY(merge(scores, out));
    return rf_collectives_broadcast(team, out, sizeof *out);
}
