#include "tools/netbench/allreduce.h"

#include "base/clock.h"
#include "rankflow/ops.h"
#include "rankflow/session.h"
#include "transport/mpi/calls.h"
#include "transport/mpi/guard.h"

#define MIN_SUMS 3
#define LEAST_PART_BYTES 16384 /* below that, further messages cost more than they spread */
#define COPIES 4               /* of the vector on a rank: ours, and at most three in the plan */

typedef struct {
    const rf_carrier *carrier;
    size_t count; /* of elements */
    float *terms;
    size_t n_parts;
    rf_tensor *sums; /* by part */
    RF_VECTOR(double) samples;
    double *seconds; /* by rank: what the batch took it */
    rf_pool pool;

    /* Ours. */
    rf_graph *graph;
    rf_session *session;
    rf_feed *feeds;
    rf_value *fetches;

    float *received; /* from MPI_Allreduce */
} reducer;

/* ---- The numbers. They are whole and small, so any order of adding gives the same sum. ---- */

typedef enum {
    WARM_UP,
    TIMED /* with other numbers, so that a stale sum does not pass */
} phase;

static size_t weight_of(int rank)
{
    return 1 + (size_t)rank % 61;
}

/* Element i of the sum over so many ranks, whose weights add up to `weight`. */
static float element(size_t i, phase p, size_t ranks, size_t weight)
{
    return (float)(ranks * ((i + p) % 251) + weight * (1 + i / 251 % 7));
}

static void fill(const reducer *r, phase p)
{
    for (size_t i = 0; i < r->count; i++)
        r->terms[i] = element(i, p, 1, weight_of(r->carrier->rank));
}

static rf_status check(const reducer *r, phase p)
{
    size_t weight = 0, i = 0;
    for (int rank = 0; rank < r->carrier->size; rank++)
        weight += weight_of(rank);
    for (const rf_tensor *part = r->sums; part < r->sums + r->n_parts; part++) {
        const float *got = part->data, *end = got + rf_tensor_count(part);
        for (; got < end; got++, i++) {
            float expected = element(i, p, (size_t)r->carrier->size, weight);
            if (*got != expected)
                return rf_error(RF_ERR_NETWORK,
                                "a sum of %zu bytes is wrong on rank %d: element %zu is %.9g, and "
                                "should be %.9g",
                                r->count * sizeof *got, r->carrier->rank, i, (double)*got,
                                (double)expected);
        }
    }
    return RF_OK;
}

/* ---- Setting up ---- */

static rf_status open_session(reducer *r)
{
    r->feeds = rf_pool_alloc(&r->pool, r->n_parts, sizeof *r->feeds);
    r->fetches = rf_pool_alloc(&r->pool, r->n_parts, sizeof *r->fetches);
    RF_TRY(r->feeds && r->fetches ? rf_graph_create(&r->graph) : RF_ERR_MEMORY);
    rf_graph *g = r->graph;
    for (size_t part = 0; part < r->n_parts; part++) {
        size_t first = part * r->count / r->n_parts, end = (part + 1) * r->count / r->n_parts;
        rf_shape shape = RF_SHAPE((int64_t)(end - first));
        r->feeds[part] = (rf_feed){ rf_placeholder(g, NULL, RF_FLOAT32, shape),
                                    rf_tensor_view(RF_FLOAT32, shape, r->terms + first) };
        char server[48];
        snprintf(server, sizeof server, "/job:ps/task:%zu", part);
        RF_WITH (rf_scope_device(g, server)) {
            r->fetches[part] = rf_replica_sum(g, r->feeds[part].value);
        }
    }
    const rf_session_options options = { sizeof options, r->carrier->cluster, .device = "cpu" };
    return rf_session_create(g, &options, &r->session);
}

static rf_status open_reducer(reducer *r)
{
    const rf_carrier *c = r->carrier;
    size_t bytes = r->count * sizeof(float);
    RF_TRY(rf_carrier_check_room(c, COPIES * bytes));
    r->n_parts = c->engine ? RF_MIN(RF_MAX(bytes / LEAST_PART_BYTES, 1), (size_t)c->size) : 1;
    r->terms = rf_alloc_buffer(bytes);
    r->sums = rf_pool_alloc(&r->pool, r->n_parts, sizeof *r->sums);
    r->seconds = rf_pool_alloc(&r->pool, (size_t)c->size, sizeof *r->seconds);
    if (!r->terms || !r->sums || !r->seconds)
        return RF_ERR_MEMORY;
    if (c->engine)
        return open_session(r);
    r->received = rf_alloc_buffer(bytes);
    r->sums[0] = rf_tensor_view(RF_FLOAT32, RF_SHAPE((int64_t)r->count), r->received);
    return r->received ? RF_OK : RF_ERR_MEMORY;
}

static void close_reducer(reducer *r)
{
    rf_session_destroy(r->session);
    rf_graph_destroy(r->graph);
    free(r->received);
    free(r->terms);
    free(r->samples.at);
    rf_pool_release(&r->pool);
}

/* ---- Measuring ---- */

static rf_status sum(const reducer *r, rf_mpi_guard *guard)
{
    if (r->session)
        return rf_session_run(r->session, r->feeds, r->n_parts, r->fetches, r->n_parts, r->sums);
    atomic_store_explicit(&guard->has_progress, true, memory_order_relaxed);
    return RF_MPI(
        MPI_Allreduce(r->terms, r->received, (int)r->count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD));
}

/* Ranks start together, and learn the time of the slowest. So all run the same batches. */
static rf_status run_batch(reducer *r, size_t count, rf_mpi_guard *guard, double *seconds)
{
    const rf_carrier *c = r->carrier;
    if (!rf_reserve(&r->samples.at, &r->samples.capacity, r->samples.count + count, sizeof(double)))
        return RF_ERR_MEMORY;
    RF_TRY(rf_carrier_gather(c, r->seconds, sizeof *r->seconds));
    double began = rf_now(), before = began;
    for (size_t i = 0; i < count; i++) {
        RF_TRY(sum(r, guard));
        double now = rf_now();
        r->samples.at[r->samples.count++] = now - before;
        before = now;
    }
    r->seconds[c->rank] = before - began;
    RF_TRY(rf_carrier_gather(c, r->seconds, sizeof *r->seconds));
    *seconds += rf_quantile(r->seconds, (size_t)c->size, 1);
    return RF_OK;
}

static rf_status measure(reducer *r, rf_effort effort, rf_mpi_guard *guard,
                         rf_allreduce_result *out)
{
    rf_batches batches = { effort, .least = MIN_SUMS };
    fill(r, WARM_UP);
    RF_TRY(run_batch(r, MIN_SUMS, guard, &(double){ 0 }));
    RF_TRY(check(r, WARM_UP));
    fill(r, TIMED);
    r->samples.count = 0;
    for (size_t count; (count = rf_batches_next(&batches)); batches.done += count)
        RF_TRY(run_batch(r, count, guard, &batches.seconds));
    RF_TRY(check(r, TIMED));
    RF_TRY(rf_carrier_gather(r->carrier, r->seconds, sizeof *r->seconds)); /* all have passed */
    *out = (rf_allreduce_result){ rf_latency_of(r->samples.at, r->samples.count),
                                  batches.seconds / (double)batches.done };
    return rf_carrier_share(r->carrier, 0, out, sizeof *out);
}

rf_status rf_allreduce_measure(const rf_carrier *carrier, size_t bytes, rf_effort effort,
                               rf_allreduce_result *out)
{
    static reducer r; /* static, because transfers keep its buffers after a failure */
    r = (reducer){ carrier, .count = bytes / sizeof(float) };
    RF_TRY(open_reducer(&r));
    rf_mpi_guard guard; /* ours has heartbeats */
    if (!carrier->engine)
        RF_TRY(rf_mpi_guard_begin(&guard, "finish MPI_Allreduce", carrier->timeout));
    rf_status status = measure(&r, effort, &guard, out);
    if (!carrier->engine)
        rf_mpi_guard_end(&guard);
    if (status == RF_OK)
        close_reducer(&r);
    return status;
}
