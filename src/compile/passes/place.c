#include "compile/passes/place.h"

#include <string.h>

#define MIN_SHARD_BYTES 4096 /* below this, a message costs more than the balance gains */

/* An update that arrives from another task is applied in pieces of this size, so that applying
 * overlaps receiving, and each piece is still in the cache. Up to twice that size, it has enough
 * rows for the product that makes it to run well. */
#define PIECE_BYTES ((size_t)512 << 10)
#define PIECE_ROWS 64

/* A step ends with the last piece's whole time on a link, so on slow ones a shard has up to this
 * many. The least fills two of the parts that TCP channels send, and has rows enough for
 * shard_product.c. */
#define SLOW_LINK_PIECES 16
#define LEAST_PIECE_BYTES 130000
#define LEAST_PIECE_ROWS 32

/* A table has pieces wherever it is, so that initialising it takes little memory beside it. But it
 * has few, since each adds nodes to a plan. */
#define MOST_TABLE_PIECES 64

/* The node whose device counts. */
static const rf_node *leader_of(const rf_node *node)
{
    for (size_t i = 0; i < node->n_in; i++) {
        if (rf_node_input_flags(node, i) & RF_INPUT_REF || rf_node_is(node, RF_OP_PROBES)) {
            node = node->in[i].node;
            break;
        }
    }
    while (node->colocate)
        node = node->colocate;
    return node;
}

static int ps_task(rf_roles roles, int index)
{
    return rf_roles_ranks(roles) == 1 ? 0 : roles.workers + index; /* one rank needs no transfers */
}

/* Sets *task even on failure, to where soft placement puts the node. */
static rf_status resolve(const rf_target *target, const rf_device *device, int *task)
{
    rf_roles roles = target->roles;
    bool is_ps = rf_device_in_job(device, RF_JOB_PS);
    int count = is_ps ? rf_roles_ps_tasks(roles) : roles.workers;
    if (is_ps)
        *task = ps_task(roles, RF_MAX(device->task, 0) % count);
    else
        *task = device->task < 0 ? target->client : device->task % count;

    if (device->job[0] && !is_ps && !rf_device_in_job(device, RF_JOB_WORKER) &&
        !rf_device_in_job(device, "localhost"))
        return rf_error(RF_ERR_NOT_FOUND, "the jobs are \"worker\" and \"ps\"");
    if (device->task >= count)
        return rf_error(RF_ERR_NOT_FOUND, "the job \"%s\" has %d task%s",
                        is_ps ? RF_JOB_PS : RF_JOB_WORKER, count, count == 1 ? "" : "s");
    if (device->replica > 0)
        return rf_error(RF_ERR_NOT_FOUND, "there is only replica 0");
    if ((device->type[0] && strcmp(device->type, "CPU") != 0) || device->index > 0)
        return rf_error(RF_ERR_NOT_FOUND, "each task has only CPU:0");
    return RF_OK;
}

/* ---- Cutting variables ---- */

typedef struct {
    size_t bytes;
    int task;
} load;

static int by_bytes(const void *left, const void *right)
{
    const load *a = left, *b = right;
    return a->bytes != b->bytes ? (a->bytes > b->bytes) - (a->bytes < b->bytes) : a->task - b->task;
}

/* How many servers it is worth cutting the variable for. */
static size_t most_cuts(const rf_tensor *variable, size_t n_servers)
{
    size_t most =
        RF_MIN(rf_tensor_bytes(variable) / MIN_SHARD_BYTES, (size_t)rf_shape_rows(variable->shape));
    return RF_MAX(RF_MIN(most, n_servers), 1);
}

/* Deals out a table's rows in turn, since its lowest ids tend to be the hottest. */
static size_t deal(const rf_tensor *table, const load *servers, size_t n_servers, rf_cut *cuts)
{
    int64_t rows = rf_shape_rows(table->shape), count = (int64_t)most_cuts(table, n_servers);
    for (int64_t i = 0; i < count; i++)
        cuts[i] = (rf_cut){ .task = servers[i].task,
                            .rows = { i, (rows - i + count - 1) / count, count } };
    return (size_t)count;
}

/* Pours the rows into the emptiest servers, so that they end up level. Returns the number of cuts.
 */
static size_t spread(const rf_tensor *variable, const load *servers, size_t n_servers, rf_cut *cuts)
{
    int64_t rows = rf_shape_rows(variable->shape);
    size_t bytes = rf_tensor_bytes(variable), row_bytes = rf_tensor_row_bytes(variable);
    size_t most = most_cuts(variable, n_servers);

    size_t used = 1, total = bytes + servers[0].bytes;
    while (used < most && servers[used].bytes < total / used)
        total += servers[used++].bytes;

    size_t count = 0, poured = 0;
    int64_t first = 0;
    for (size_t i = 0; i < used; i++) {
        poured += total / used - servers[i].bytes;
        int64_t end = i + 1 == used ? rows : (int64_t)((poured + row_bytes / 2) / row_bytes);
        if (end > first || used == 1)
            cuts[count++] = (rf_cut){ .task = servers[i].task, .rows = { first, end - first, 1 } };
        first = end;
    }
    return count;
}

static size_t set_pieces(const rf_target *target, const rf_node *variable, rf_cut *cuts,
                         size_t count)
{
    for (rf_cut *cut = cuts; cut < cuts + count; cut++) {
        size_t rows = (size_t)RF_MAX(cut->rows.count, 1);
        size_t row_bytes = rf_tensor_row_bytes(&variable->out[0]), bytes = rows * row_bytes;
        size_t most = RF_MIN(RF_MAX(PIECE_BYTES, PIECE_ROWS * row_bytes), 2 * PIECE_BYTES);
        size_t pieces = (bytes + most - 1) / most;
        size_t finest =
            RF_MIN((bytes + LEAST_PIECE_BYTES - 1) / LEAST_PIECE_BYTES, rows / LEAST_PIECE_ROWS);
        if (target->has_slow_links)
            pieces = RF_MAX(pieces, RF_MIN(finest, SLOW_LINK_PIECES));
        if (rf_node_is_table(variable))
            pieces = RF_MIN(pieces, MOST_TABLE_PIECES);
        else if (cut->task == target->client)
            pieces = 1;
        cut->piece_rows = (int64_t)((rows - 1) / RF_MAX(pieces, 1) + 1);
    }
    return count;
}

/* Leaves `cuts` empty if the device does not exist. `servers` is scratch, filled from `loads`. */
static size_t cut_variable(const rf_layout *layout, const rf_node *node, const size_t *loads,
                           load *servers, rf_cut *cuts)
{
    const rf_target *target = layout->target;
    const rf_node *leader = leader_of(node);
    rf_strided_rows all = { 0, rf_shape_rows(node->out[0].shape), 1 };
    rf_cuts led = layout->cuts[leader->id];
    if (led.count && rf_shape_rows(leader->out[0].shape) == all.count) {
        memcpy(cuts, led.at, led.count * sizeof *cuts);
        return led.count;
    }

    int task = 0;
    if (resolve(target, &leader->device, &task) != RF_OK && !target->soft_placement)
        return 0;
    if (leader != node || node->device.task >= 0 || task < target->roles.workers) {
        cuts[0] = (rf_cut){ .task = led.count ? led.at[0].task : task, .rows = all };
        return set_pieces(target, node, cuts, 1);
    }
    int n_servers = rf_roles_ps_tasks(target->roles);
    for (int i = 0; i < n_servers; i++)
        servers[i] = (load){ loads[task + i], task + i };
    qsort(servers, (size_t)n_servers, sizeof *servers, by_bytes);
    size_t count =
        (rf_node_is_table(node) ? deal : spread)(&node->out[0], servers, (size_t)n_servers, cuts);
    return set_pieces(target, node, cuts, count);
}

rf_status rf_layout_create(const rf_graph *g, const rf_target *target, rf_pool *pool,
                           rf_layout *out)
{
    size_t n_tasks = (size_t)rf_roles_tasks(target->roles);
    rf_layout layout = { target, rf_pool_alloc(pool, g->nodes.count, sizeof(rf_cuts)) };
    size_t *loads = rf_pool_alloc(pool, n_tasks, sizeof *loads);
    load *servers = rf_pool_alloc(pool, n_tasks, sizeof *servers);
    rf_cut *cuts = rf_pool_alloc(pool, n_tasks, sizeof *cuts);
    if (!layout.cuts || !loads || !servers || !cuts)
        return RF_ERR_MEMORY;

    for (size_t n = 0; n < g->nodes.count; n++) {
        const rf_node *node = g->nodes.at[n];
        if (!rf_node_is(node, RF_OP_VARIABLE))
            continue;
        size_t count = cut_variable(&layout, node, loads, servers, cuts);
        for (size_t i = 0; i < count; i++)
            loads[cuts[i].task] += (size_t)cuts[i].rows.count * rf_tensor_row_bytes(&node->out[0]);
        layout.cuts[n] = (rf_cuts){ rf_pool_copy(pool, cuts, count, sizeof *cuts), count };
        if (!layout.cuts[n].at)
            return RF_ERR_MEMORY;
    }
    *out = layout;
    return RF_OK;
}

/* ---- Placing nodes ---- */

static void log_placement(const rf_layout *layout, const rf_node *node, int task)
{
    rf_device device = rf_task_device(layout->target->roles, task);
    size_t shards = layout->cuts[leader_of(node)->id].count;
    if (shards > 1 && (rf_node_is(node, RF_OP_VARIABLE) || rf_op_def_writes(node->def)))
        rf_report("%s (%s): /job:ps, in %zu shards", node->name, node->def->name, shards);
    else
        rf_report("%s (%s): %s/device:CPU:0", node->name, node->def->name,
                  rf_device_text(&device).text);
}

rf_status rf_place(const rf_layout *layout, const rf_node *node, int *task)
{
    const rf_target *target = layout->target;
    const rf_node *leader = leader_of(node);
    rf_short_text asked = rf_device_text(&leader->device);
    rf_status status = resolve(target, &leader->device, task);
    if (status != RF_OK && !target->soft_placement)
        return rf_error(status,
                        "node \"%s\" asks for %s, but %s; with soft placement it would be moved",
                        leader->name, asked.text, rf_error_message());

    rf_cuts cuts = layout->cuts[(rf_node_is(node, RF_OP_VARIABLE) ? node : leader)->id];
    if (cuts.count)
        *task = (int)cuts.at[0].task;
    /* Workers can meet only at a task that they all mean. */
    if (rf_node_is(node, RF_OP_JOINT) && target->roles.workers > 1 && *task < target->roles.workers)
        *task = ps_task(target->roles, 0);

    if (status != RF_OK) {
        rf_device device = rf_task_device(target->roles, *task);
        rf_report("moved %s from %s to %s/device:CPU:0: %s", node->name, asked.text,
                  rf_device_text(&device).text, rf_error_message());
    }
    if (target->log_placement)
        log_placement(layout, node, *task);
    return RF_OK;
}

rf_status rf_place_is_joint(const rf_layout *layout, const rf_node *node, int task, bool *joint)
{
    int workers = layout->target->roles.workers;
    bool once = rf_attrs_int(node->attrs, RF_ONCE_ATTR, 0);
    *joint = once && (task >= workers || workers == 1);
    if (once && !*joint && rf_op_def_takes_ids(node->def))
        return rf_error(RF_ERR_UNSUPPORTED,
                        "table \"%s\" is updated synchronously, so it must be on /job:ps",
                        node->in[0].node->name);
    if (once && !*joint && leader_of(node)->device.task >= 0)
        return rf_error(RF_ERR_UNSUPPORTED,
                        "variable \"%s\" is updated synchronously, so it must be on /job:ps, or "
                        "have no task to be copied on every worker",
                        node->in[0].node->name);
    return RF_OK;
}
