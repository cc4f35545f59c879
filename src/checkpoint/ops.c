#include "checkpoint/ops.h"

#include <inttypes.h>
#include <string.h>

#include "checkpoint/checkpoint.h"
#include "compile/plan_ops.h"

/* The inputs are the shards, then the path. */
typedef struct {
    const char *datasets; /* one per shard, each followed by a space */
    rf_int_list first_rows, strides;
    int64_t number;
    bool require_finite;
} shard_attrs;

static const rf_attr_def shard_attr_defs[] = {
    RF_REQUIRED(shard_attrs, datasets, STRING),
    RF_REQUIRED(shard_attrs, first_rows, INTS),
    RF_REQUIRED(shard_attrs, strides, INTS),
    RF_DEFAULT(shard_attrs, number, INT, 0),
    RF_DEFAULT(shard_attrs, require_finite, BOOL, false),
    { 0 },
};

static rf_status infer(const rf_infer_args *args)
{
    const shard_attrs *attrs = args->attrs;
    size_t n_shards = args->n_in - 1, n_datasets = 0;
    for (const char *c = attrs->datasets; *c; c++)
        n_datasets += *c == ' ';
    if (n_datasets != n_shards || attrs->first_rows.count != n_shards ||
        attrs->strides.count != n_shards)
        return rf_error(RF_ERR_ARGUMENT,
                        "%zu shards have %zu datasets, %zu first rows and %zu strides", n_shards,
                        n_datasets, attrs->first_rows.count, attrs->strides.count);
    if (!rf_shape_equal(args->in[n_shards].shape, RF_PATH_SHAPE))
        return rf_error(RF_ERR_SHAPE, "the path has shape %s, expected %s",
                        rf_shape_text(args->in[n_shards].shape).text,
                        rf_shape_text(RF_PATH_SHAPE).text);
    if (args->n_out)
        args->out[0] = (rf_tensor){ RF_INT64, RF_SHAPE(2), NULL };
    return RF_OK;
}

static rf_status path_of(const rf_kernel_args *args, rf_path *out)
{
    const char *bytes = args->in[args->n_in - 1].data;
    return rf_path_format(out, "%.*s", (int)sizeof(rf_path), bytes);
}

typedef struct {
    const char *dataset, *name;
    rf_strided_rows place;
    const rf_tensor *rows;
} shard;

static rf_status for_each_shard(const rf_kernel_args *args, void *context,
                                rf_status (*visit)(void *context, const shard *s))
{
    const shard_attrs *attrs = args->attrs;
    char *datasets = rf_strdup(attrs->datasets), *rest = datasets;
    rf_status status = datasets ? RF_OK : RF_ERR_MEMORY;
    for (size_t i = 0; status == RF_OK && i < attrs->first_rows.count; i++) {
        const char *dataset = strsep(&rest, " "), *slash = strchr(dataset, '/');
        rf_strided_rows place = { attrs->first_rows.at[i], rf_shape_rows(args->in[i].shape),
                                  attrs->strides.at[i] };
        status =
            visit(context, &(shard){ dataset, slash ? slash + 1 : dataset, place, &args->in[i] });
    }
    free(datasets);
    return status;
}

/* ---- RfSave ---- */

static rf_status check_finite(void *unused, const shard *s)
{
    (void)unused;
    int64_t index = rf_tensor_find_non_finite(s->rows);
    if (index < 0)
        return RF_OK;
    int64_t row_length = rf_shape_count(rf_shape_with_rows(s->rows->shape, 1));
    return rf_error(RF_ERR_NUMERIC, "variable \"%s\" holds a NaN or an infinity, in row %" PRId64,
                    s->name, s->place.first + index / row_length * s->place.stride);
}

static rf_status write_shard(void *file, const shard *s)
{
    return rf_stored_slice_write(file, s->dataset, s->place, s->rows);
}

rf_status rf_draft_check_visible(const char *folder)
{
    if (rf_path_is_folder(folder))
        return RF_OK;
    return rf_error(RF_ERR_IO, "this rank cannot see %s; is it on a shared file system?", folder);
}

static rf_status save(const rf_kernel_args *args)
{
    const shard_attrs *attrs = args->attrs;
    if (attrs->require_finite)
        RF_TRY(for_each_shard(args, NULL, check_finite));
    rf_path path;
    RF_TRY(path_of(args, &path));
    RF_TRY(rf_draft_check_visible(path.text));
    RF_TRY(rf_path_format(&path, "%s/" RF_SHARD_FILE, path.text, (size_t)attrs->number));
    rf_hdf5 *file;
    RF_TRY(rf_hdf5_create(path.text, &file));
    RF_TRY(rf_hdf5_close(file, for_each_shard(args, file, write_shard)));
    return rf_digest_file(path.text, args->out[0].data);
}

static const rf_op_def op_save = {
    .name = "RfSave",
    .inputs = { { "shards", NULL, RF_ANY_DTYPE, RF_INPUT_LIST },
                { "folder", NULL, RF_ONLY(RF_UINT8), 0 } },
    .n_outputs = 1,
    .attrs = shard_attr_defs,
    .attrs_size = sizeof(shard_attrs),
    .flags = RF_OP_BLOCKING,
    .infer = infer,
    .compute = save,
};
RF_REGISTER_OP(op_save)

/* ---- RfRestore ---- */

/* The client has compared the shapes, but this rank may be seeing another file. */
static rf_status verify_shard(void *checkpoint, const shard *s)
{
    const rf_stored_tensor *tensor;
    RF_TRY(rf_checkpoint_find(checkpoint, s->name, &tensor));
    if (s->place.first < 0 || s->place.stride < 1 ||
        rf_strided_rows_end(s->place) > rf_shape_rows(tensor->whole.shape))
        return rf_error(RF_ERR_SHAPE, "variable \"%s\" is stored as %s, with too few rows", s->name,
                        rf_shape_text(tensor->whole.shape).text);
    return rf_checkpoint_verify_rows(checkpoint, tensor, s->place);
}

static rf_status read_shard(void *checkpoint, const shard *s)
{
    const rf_stored_tensor *tensor;
    RF_TRY(rf_checkpoint_find(checkpoint, s->name, &tensor));
    return rf_checkpoint_read_strided(checkpoint, tensor, s->place, s->rows);
}

static rf_status restore(const rf_kernel_args *args)
{
    rf_path path;
    rf_checkpoint *checkpoint;
    RF_TRY(path_of(args, &path));
    RF_TRY(rf_checkpoint_open(path.text, &checkpoint));
    rf_status status = for_each_shard(args, checkpoint, verify_shard);
    if (status == RF_OK)
        status = for_each_shard(args, checkpoint, read_shard);
    rf_checkpoint_destroy(checkpoint);
    return status;
}

static const rf_op_def op_restore = {
    .name = "RfRestore",
    .inputs = { { "shards", NULL, RF_ANY_DTYPE, RF_INPUT_LIST | RF_INPUT_REF },
                { "path", NULL, RF_ONLY(RF_UINT8), 0 } },
    .attrs = shard_attr_defs,
    .attrs_size = sizeof(shard_attrs),
    .flags = RF_OP_BLOCKING | RF_OP_INITIALIZES,
    .infer = infer,
    .compute = restore,
};
RF_REGISTER_OP(op_restore)

/* ---- Builders ---- */

const char *rf_join_datasets(rf_pool *pool, const char *const *datasets, size_t count)
{
    size_t length = 0;
    for (size_t i = 0; i < count; i++)
        length += strlen(datasets[i]) + 1;
    char *joined = rf_pool_alloc(pool, length + 1, 1), *end = joined;
    for (size_t i = 0; joined && i < count; i++)
        end += sprintf(end, "%s ", datasets[i]);
    return joined;
}

static rf_value add_node(rf_graph *g, const rf_op_def *def, const rf_shard_list *list,
                         rf_value path, size_t number, bool require_finite)
{
    const char *datasets = rf_join_datasets(&g->pool, list->datasets, list->count);
    rf_value *in = rf_pool_alloc(&g->pool, list->count + 1, sizeof *in);
    if (!datasets || !in)
        return rf_graph_fail(g, RF_ERR_MEMORY);
    memcpy(in, list->shards, list->count * sizeof *in);
    in[list->count] = path;
    return rf_graph_add(g, def, NULL, in, list->count + 1,
                        RF_ATTRS(RF_ATTR_STRING("datasets", datasets),
                                 RF_ATTR_INTS("first_rows", list->first_rows, list->count),
                                 RF_ATTR_INTS("strides", list->strides, list->count),
                                 RF_ATTR_INT("number", (int64_t)number),
                                 RF_ATTR_BOOL("require_finite", require_finite)));
}

rf_value rf_save_shards(rf_graph *g, const rf_shard_list *list, rf_value folder, size_t number,
                        bool require_finite)
{
    return add_node(g, &op_save, list, folder, number, require_finite);
}

rf_value rf_restore_shards(rf_graph *g, const rf_shard_list *list, rf_value path)
{
    return add_node(g, &op_restore, list, path, 0, false);
}
