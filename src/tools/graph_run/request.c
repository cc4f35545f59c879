#include "tools/graph_run/request.h"

#include <math.h>
#include <string.h>

#include "data/source.h"
#include "import/tensorflow/import.h"
#include "kernels/cpu/elementwise/cast.h"

/* ---- Feeds ---- */

/* Data files give float16 as float32, and NumPy has no bfloat16. */
static rf_status round_feed(rf_pool *pool, const char *path, rf_dtype half, rf_tensor *given)
{
    rf_tensor rounded = { half, given->shape, NULL };
    rounded.data = rf_pool_alloc(pool, rf_tensor_bytes(&rounded), 1);
    if (!rounded.data)
        return RF_ERR_MEMORY;
    rf_cast_tensor(given, &rounded);
    for (int64_t i = 0, count = rf_shape_count(given->shape); i < count; i++)
        if (isinf(rf_tensor_at(&rounded, i)) && !isinf(rf_tensor_at(given, i)))
            return rf_error(RF_ERR_TYPE, "%s holds %g, which is beyond the range of %s", path,
                            rf_tensor_at(given, i), rf_dtype_name(half));
    *given = rounded;
    return RF_OK;
}

static rf_status fit_feed(rf_pool *pool, rf_graph_file *file, const char *name, const char *path,
                          rf_tensor *given)
{
    rf_tensor wanted;
    rf_status status = rf_graph_file_describe(file, name, &wanted);
    if (status != RF_OK) /* a feed may well stand for something that we cannot compute */
        return status == RF_ERR_NOT_FOUND ? status : RF_OK;
    if (given->dtype == RF_FLOAT32 && rf_dtype_in(wanted.dtype, RF_HALVES))
        RF_TRY(round_feed(pool, path, wanted.dtype, given));
    if (given->dtype != wanted.dtype)
        return rf_error(RF_ERR_TYPE, "\"%s\" has the dtype %s, but %s holds %s", name,
                        rf_dtype_name(wanted.dtype), path, rf_dtype_name(given->dtype));
    if (!rf_shape_merge(wanted.shape, given->shape, NULL))
        return rf_error(RF_ERR_SHAPE, "\"%s\" has the shape %s, but %s has %s", name,
                        rf_shape_text(wanted.shape).text, path, rf_shape_text(given->shape).text);
    return RF_OK;
}

/* A flag such as is_training is the same in every step. As a constant, it can decide a tf.cond. */
static rf_status add_feed(rf_graph_run *r, rf_graph_file *file, const char *word,
                          rf_import_input *out)
{
    const char *path = strchr(word, '=') + 1;
    const char *node = rf_pool_format(&r->pool, "%.*s", (int)strcspn(word, ":="), word);
    out->name = rf_pool_format(&r->pool, "%.*s", (int)strcspn(word, "="), word);
    if (!node || !out->name)
        return RF_ERR_MEMORY;
    rf_tensor tensor;
    RF_TRY(rf_source_read_whole(path, node, &r->pool, &tensor));
    RF_TRY(fit_feed(&r->pool, file, out->name, path, &tensor));
    if (tensor.dtype == RF_BOOL && !tensor.shape.rank) {
        RF_WITH (rf_scope_name(r->graph, "feed"))
            out->value = rf_constant(r->graph, tensor);
    } else {
        const char *name = rf_name_check(node) == RF_OK ? node : NULL;
        out->value = rf_placeholder(r->graph, name, tensor.dtype, tensor.shape);
        r->feeds[r->n_feeds++] = (rf_feed){ out->value, tensor };
    }
    return rf_graph_status(r->graph);
}

/* ---- Nodes to run, and tensors to fetch ---- */

/* Sets `fetch_names`, and gives each as a tensor's name in `outputs`. */
static rf_status name_fetches(rf_graph_run *r, rf_names words, const char **outputs)
{
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.at[i], *colon = strchr(word, ':');
        size_t length = colon && strcmp(colon, ":0") == 0 ? (size_t)(colon - word) : strlen(word);
        const char *name = rf_pool_format(&r->pool, "%.*s", (int)length, word);
        const char *tensor = colon ? word : rf_pool_format(&r->pool, "%s:0", word);
        if (!name || !tensor)
            return RF_ERR_MEMORY;
        size_t at = 0;
        while (at < r->fetches.count && strcmp(r->fetch_names[at], name) != 0)
            at++;
        r->fetch_names[at] = name;
        outputs[at] = tensor;
        r->fetches.count += at == r->fetches.count;
    }
    return RF_OK;
}

/* One line each, since there may be more than a message holds. */
static rf_status report_obstacles(rf_status status, rf_obstacles obstacles)
{
    for (size_t i = 0; i < obstacles.count; i++) {
        char line[2 * RF_MESSAGE_SIZE];
        rf_obstacle_format(&obstacles.at[i], line, sizeof line);
        rf_report("%s", line);
    }
    return rf_error(status, "the run needs the nodes above, so nothing was run");
}

static rf_status import(const rf_run_request *request, rf_graph_file *file, rf_graph_run *r)
{
    rf_names feeds = request->feeds, fetches = request->fetches;
    rf_names inits = request->inits, targets = request->targets;
    size_t n_nodes = inits.count + targets.count;
    rf_import_input *inputs = rf_pool_alloc(&r->pool, feeds.count, sizeof *inputs);
    const char **outputs = rf_pool_alloc(&r->pool, n_nodes + fetches.count, sizeof *outputs);
    rf_value *values = rf_pool_alloc(&r->pool, n_nodes + fetches.count, sizeof *values);
    r->feeds = rf_pool_alloc(&r->pool, feeds.count, sizeof *r->feeds);
    r->fetch_names = rf_pool_alloc(&r->pool, fetches.count, sizeof *r->fetch_names);
    if (!inputs || !outputs || !values || !r->feeds || !r->fetch_names)
        return RF_ERR_MEMORY;
    r->inits = (rf_run_values){ values, inits.count };
    r->targets = (rf_run_values){ values + inits.count, targets.count };
    r->fetches = (rf_run_values){ values + n_nodes, 0 };

    for (size_t i = 0; i < feeds.count; i++) {
        rf_status status = add_feed(r, file, feeds.at[i], &inputs[i]);
        if (status != RF_OK)
            return rf_error_wrap(status, "--feed");
    }
    for (size_t i = 0; i < n_nodes; i++)
        outputs[i] = i < inits.count ? inits.at[i] : targets.at[i - inits.count];
    RF_TRY(name_fetches(r, fetches, outputs + n_nodes));

    rf_obstacles obstacles = { 0 };
    rf_import_request wanted = {
        .options = { .inputs = inputs,
                     .n_inputs = feeds.count,
                     .outputs = outputs,
                     .n_outputs = n_nodes + r->fetches.count },
        .keeps_defaults = true,
        .obstacles = &obstacles,
    };
    rf_status status = rf_graph_file_import(file, r->graph, &wanted, values);
    if (status != RF_OK)
        return rf_error_wrap(obstacles.count ? report_obstacles(status, obstacles) : status, "%s",
                             request->path);
    for (size_t i = 0; i < n_nodes; i++)
        values[i] = rf_value_node(values[i]);
    return RF_OK;
}

rf_status rf_graph_run_load(const rf_run_request *request, rf_graph_run *r)
{
    *r = (rf_graph_run){ 0 };
    RF_TRY(rf_graph_create(&r->graph));
    rf_graph_file *file;
    RF_TRY(rf_graph_file_open(request->path, &file));
    rf_status status = import(request, file, r);
    rf_graph_file_destroy(file);
    return status;
}

void rf_graph_run_release(rf_graph_run *r)
{
    rf_graph_destroy(r->graph);
    rf_pool_release(&r->pool);
}
