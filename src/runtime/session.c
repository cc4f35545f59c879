#include "runtime/session.h"

#include <string.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/threads.h"
#include "ops/variable.h"

/* As in TensorFlow, a run reserves this many 128-bit samples for each random element. */
#define SAMPLES_PER_ELEMENT 256

static pthread_mutex_t live_lock = PTHREAD_MUTEX_INITIALIZER;
static rf_session *live;
static uint64_t last_id;

/* An id rather than a pointer, since another thread may destroy the session. */
static _Thread_local uint64_t default_id;

/* ---- Lifetime ---- */

static rf_status create(rf_graph *g, rf_engine *engine, const rf_session_options *options,
                        rf_session **out)
{
    rf_session *s = rf_alloc(1, sizeof *s);
    if (!s)
        return RF_ERR_MEMORY;
    *s = (rf_session){ .graph = g, .engine = engine, .options = *options };
    s->options.threads = options->threads ? options->threads : engine->threads;
    s->target = (rf_target){ engine->roles, engine->rank, options->soft_placement,
                             options->log_placement, options->check_numerics };
    rf_graph_retain(g);
    rf_engine_retain(engine);

    pthread_mutex_lock(&live_lock);
    s->id = ++last_id;
    s->next = live;
    live = s;
    pthread_mutex_unlock(&live_lock);
    *out = s;
    return RF_OK;
}

rf_status rf_session_create(rf_graph *g, const rf_session_options *given, rf_session **out)
{
    RF_REQUIRE(out);
    g = rf_graph_resolve(g);
    if (!g)
        return RF_ERR_ARGUMENT;
    rf_session_options options;
    RF_TRY(rf_options_read(given, &options, sizeof options));
    RF_TRY(rf_threads_check(options.threads));
    if (!(options.timeout >= 0))
        return rf_error(RF_ERR_ARGUMENT, "the timeout is %g s", options.timeout);
    if (!rf_cluster_is_worker(options.cluster))
        return rf_error(RF_ERR_STATE,
                        "rank %d is a server, which needs no session: rf_cluster_close() serves",
                        rf_cluster_rank(options.cluster));
    if (options.cluster)
        return create(g, rf_cluster_engine(options.cluster), &options, out);

    rf_engine *engine;
    RF_TRY(rf_engine_open(&(rf_network_config){ .alone = true }, options.threads, &engine));
    rf_status status = create(g, engine, &options, out);
    rf_engine_release(engine);
    return status;
}

rf_status rf_session_create_sibling(rf_session *s, rf_graph *g, rf_session **out)
{
    return create(g, s->engine, &(rf_session_options){ .threads = 1 }, out);
}

void rf_session_destroy(rf_session *s)
{
    if (!s)
        return;
    pthread_mutex_lock(&live_lock);
    rf_session **link = &live;
    while (*link != s)
        link = &(*link)->next;
    *link = s->next;
    pthread_mutex_unlock(&live_lock);

    while (s->plans)
        rf_session_drop_plan(&s->plans);
    rf_engine_release(s->engine);
    rf_graph_release(s->graph);
    free(s->randoms.at);
    free(s->feeds.at);
    free(s->fetches.at);
    free(s->taken.at);
    free(s->taken_bytes.at);
    free(s);
}

static rf_session *default_session(void)
{
    pthread_mutex_lock(&live_lock);
    rf_session *s = live;
    while (s && s->id != default_id)
        s = s->next;
    pthread_mutex_unlock(&live_lock);
    return s;
}

rf_session *rf_session_set_default(rf_session *s)
{
    rf_session *previous = default_session();
    default_id = s ? s->id : 0;
    return previous;
}

rf_session *rf_session_resolve(rf_session *s)
{
    s = s ? s : default_session();
    if (!s)
        (void)rf_error(RF_ERR_ARGUMENT,
                       "the session is NULL, and this thread has no default session");
    return s;
}

bool rf_session_allows_threads(const rf_session *s)
{
    return s->engine->has_service || rf_roles_ranks(s->engine->roles) == 1;
}

rf_graph *rf_session_graph(const rf_session *s)
{
    return s->graph;
}

/* ---- Running ---- */

static rf_status check_usable(const rf_session *s)
{
    if (s->graph->destroyed)
        return rf_error(RF_ERR_STATE, "the session's graph was destroyed");
    if (!s->engine->network)
        return rf_error(RF_ERR_STATE, "the session's cluster is closed");
    RF_TRY(rf_network_status(s->engine->network));
    return rf_graph_status(s->graph);
}

static rf_status read_request(rf_session *s, const rf_feed *feeds, size_t n_feeds,
                              const rf_value *fetches, size_t n_fetches)
{
    if ((n_feeds && !feeds) || (n_fetches && !fetches))
        return rf_error(RF_ERR_ARGUMENT, "the list of feeds or of fetches is NULL");
    s->feeds.count = s->fetches.count = 0;
    rf_edge edge;
    for (size_t i = 0; i < n_feeds; i++) {
        rf_status status = rf_graph_edge(s->graph, feeds[i].value, false, &edge);
        if (status != RF_OK)
            return rf_error_wrap(status, "feed %zu", i);
        RF_TRY(rf_edge_check_tensor(edge, &feeds[i].tensor, "its feed"));
        if (!RF_PUSH(s->feeds, (rf_plan_feed){ edge, feeds[i].tensor, false }))
            return RF_ERR_MEMORY;
    }
    for (size_t i = 0; i < n_fetches; i++) {
        rf_status status = rf_graph_edge(s->graph, fetches[i], true, &edge);
        if (status != RF_OK)
            return rf_error_wrap(status, "fetch %zu", i);
        if (!RF_PUSH(s->fetches, edge))
            return RF_ERR_MEMORY;
    }
    return RF_OK;
}

/* The client keeps the state of random nodes, so their kernels are pure wherever they run. */
static rf_status draw_random_state(rf_session *s, rf_random_use use, void *input)
{
    while (s->randoms.count <= (size_t)use.node->id)
        if (!RF_PUSH(s->randoms, (rf_random_state){ 0 }))
            return RF_ERR_MEMORY;
    rf_random_state *state = &s->randoms.at[use.node->id];
    int64_t *words = state->words;
    if (!state->seeded) {
        words[0] = rf_attrs_int(use.node->attrs, "seed", 0);
        words[1] = rf_attrs_int(use.node->attrs, "seed2", 0);
        if (!words[0] && !words[1] && getentropy(words, 2 * sizeof *words) != 0)
            return rf_error_errno(RF_ERR_IO, "cannot get a random seed");
        state->seeded = true;
    }
    if (input)
        memcpy(input, words, sizeof state->words);
    words[2] = (int64_t)((uint64_t)words[2] + use.count * SAMPLES_PER_ELEMENT);
    return RF_OK;
}

static rf_status run(rf_session *s, double deadline, rf_tensor *results)
{
    rf_cached_plan *p;
    RF_TRY(rf_engine_settle(s->engine, deadline));
    RF_TRY(rf_session_find_plan(s, deadline, &p));
    for (size_t i = 0; i < s->feeds.count; i++) {
        const rf_tensor *feed = &s->feeds.at[i].tensor;
        if (p->inputs[i] && feed->data)
            memcpy(p->inputs[i], feed->data, rf_tensor_bytes(feed));
    }
    for (size_t i = 0; i < p->plan.randoms.count; i++)
        RF_TRY(draw_random_state(s, p->plan.randoms.at[i], p->inputs[s->feeds.count + i]));

    rf_status status = rf_dispatch_run(p->dispatch, deadline);
    const rf_executor *executor = rf_dispatch_executor(p->dispatch);
    for (size_t i = 0; status == RF_OK && results && i < s->fetches.count; i++)
        results[i] = p->fetched[i] ? rf_executor_tensor(executor, p->fetched[i]) : (rf_tensor){ 0 };
    if (rf_dispatch_is_stuck(p->dispatch))
        rf_session_drop_plan(&s->plans);
    return status;
}

rf_status rf_session_run(rf_session *s, const rf_feed *feeds, size_t n_feeds,
                         const rf_value *fetches, size_t n_fetches, rf_tensor *results)
{
    s = rf_session_resolve(s);
    if (!s)
        return RF_ERR_ARGUMENT;
    RF_TRY(check_usable(s));
    RF_TRY(read_request(s, feeds, n_feeds, fetches, n_fetches));
    double timeout = s->options.timeout;
    rf_status status = run(s, timeout > 0 ? rf_now() + timeout : RF_NEVER, results);
    if (status == RF_ERR_TIMEOUT)
        return rf_error_wrap(status, "the run took longer than its timeout of %g s", timeout);
    return status;
}

rf_status rf_session_prepare(rf_session *s, const rf_feed *feeds, size_t n_feeds,
                             const rf_value *fetches, size_t n_fetches)
{
    rf_cached_plan *p;
    RF_TRY(check_usable(s));
    RF_TRY(read_request(s, feeds, n_feeds, fetches, n_fetches));
    return rf_session_find_plan(s, RF_NEVER, &p);
}

rf_status rf_session_eval(rf_session *s, rf_value value, rf_tensor *out)
{
    return rf_session_run(s, RF_NO_FEEDS, &value, 1, out);
}

rf_status rf_session_assign(rf_session *s, rf_value variable, rf_tensor tensor)
{
    s = rf_session_resolve(s);
    if (!s)
        return RF_ERR_ARGUMENT;
    RF_TRY(check_usable(s));
    rf_graph *g = s->graph;
    rf_edge edge;
    RF_TRY(rf_graph_edge(g, variable, false, &edge));
    rf_node *node = edge.node;
    if (!rf_node_is(node, RF_OP_VARIABLE))
        return rf_error(RF_ERR_ARGUMENT, "\"%s\" is not a variable", node->name);
    RF_TRY(rf_edge_check_tensor(edge, &tensor, "its new value"));

    if (!rf_value_is_valid(node->setter)) {
        RF_WITH (rf_scope_apart(g, rf_pool_format(&g->pool, "%s/", node->name), NULL)) {
            rf_value value = rf_placeholder(g, "new_value", tensor.dtype, tensor.shape);
            node->setter = rf_assign(g, variable, value);
        }
        RF_TRY(rf_graph_status(g));
    }
    rf_value value = rf_edge_value(g, g->nodes.at[node->setter.node]->in[1]);
    return rf_session_run(s, RF_FEEDS({ value, tensor }), RF_LIST(rf_value_node(node->setter)),
                          NULL);
}
