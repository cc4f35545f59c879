#include "compile/place.h"

#include <string.h>

#define MIN_SHARD_BYTES 4096 /* below this, a message costs more than the balance gains */

/* The node whose device counts. */
static const rf_node *leader_of(const rf_node *node)
{
    for (size_t i = 0; i < node->n_in; i++) {
        if (rf_node_input_flags(node, i) & RF_INPUT_REF) {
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

/* Pours the rows into the emptiest servers, so that they end up level. Returns the number of cuts.
 */
static size_t spread(const rf_tensor *variable, load *servers, size_t n_servers, rf_cut *cuts)
{
    int64_t rows = rf_shape_rows(variable->shape);
    size_t bytes = rf_tensor_bytes(variable), row_bytes = rf_tensor_row_bytes(variable);
    size_t most = RF_MIN(n_servers, RF_MIN(bytes / MIN_SHARD_BYTES, (size_t)rows));
    qsort(servers, n_servers, sizeof *servers, by_bytes);

    size_t used = 1, total = bytes + servers[0].bytes;
    while (used < most && servers[used].bytes < total / used)
        total += servers[used++].bytes;

    size_t count = 0, poured = 0;
    int64_t first = 0;
    for (size_t i = 0; i < used; i++) {
        poured += total / used - servers[i].bytes;
        int64_t end = i + 1 == used ? rows : (int64_t)((poured + row_bytes / 2) / row_bytes);
        if (end > first || used == 1)
            cuts[count++] = (rf_cut){ servers[i].task, { first, end - first } };
        first = end;
    }
    return count;
}

/* Leaves `cuts` empty if the device does not exist. `servers` is scratch, filled from `loads`. */
static size_t cut_variable(const rf_layout *layout, const rf_node *node, const size_t *loads,
                           load *servers, rf_cut *cuts)
{
    const rf_target *target = layout->target;
    const rf_node *leader = leader_of(node);
    rf_rows all = { 0, rf_shape_rows(node->out[0].shape) };
    rf_cuts led = layout->cuts[leader->id];
    if (led.count && rf_shape_rows(leader->out[0].shape) == all.count) {
        memcpy(cuts, led.at, led.count * sizeof *cuts);
        return led.count;
    }

    int task = 0;
    if (resolve(target, &leader->device, &task) != RF_OK && !target->soft_placement)
        return 0;
    if (leader != node || node->device.task >= 0 || task < target->roles.workers) {
        cuts[0] = (rf_cut){ led.count ? led.at[0].task : task, all };
        return 1;
    }
    int n_servers = rf_roles_ps_tasks(target->roles);
    for (int i = 0; i < n_servers; i++)
        servers[i] = (load){ loads[task + i], task + i };
    return spread(&node->out[0], servers, (size_t)n_servers, cuts);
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
    if (once && !*joint && leader_of(node)->device.task >= 0)
        return rf_error(RF_ERR_UNSUPPORTED,
                        "variable \"%s\" is updated synchronously, so it must be on /job:ps, or "
                        "have no task to be copied on every worker",
                        node->in[0].node->name);
    return RF_OK;
}
