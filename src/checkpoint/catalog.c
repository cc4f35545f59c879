#include "checkpoint/catalog.h"

#include <string.h>

#include "graph/table.h"

/* HDF5 cannot have a dataset where a group must be: "a" rules out "a/b". */
static rf_status claim(rf_catalog *catalog, const char *group, const char *name,
                       const char **dataset)
{
    RF_TRY(rf_name_check(name));
    rf_pool *pool = &catalog->pool;
    char *path = rf_pool_format(pool, "%s/%s", group, name);
    if (!path)
        return RF_ERR_MEMORY;
    size_t length = strlen(path), name_at = length - strlen(name);
    for (size_t end = name_at; end <= length; end++) {
        if (end < length && path[end] != '/')
            continue;
        const char *key = rf_pool_format(pool, "%.*s", (int)end, path);
        if (!key)
            return RF_ERR_MEMORY;
        const char *other = rf_map_get(&catalog->claims, key);
        if (!other)
            RF_TRY(rf_map_put(&catalog->claims, key, path));
        else if (end == length || strcmp(other, key) == 0)
            return rf_error(RF_ERR_EXISTS,
                            "\"%s\" and \"%s\" cannot both be saved, since HDF5 would need one "
                            "name for a dataset and a group; save one under another name",
                            other + name_at, name);
    }
    *dataset = path;
    return RF_OK;
}

static bool is_optimizer_state(rf_graph *g, rf_value variable)
{
    size_t count;
    const rf_value *state = rf_collection_get(g, RF_OPTIMIZER_STATE, &count);
    for (size_t i = 0; i < count; i++)
        if (state[i].node == variable.node)
            return true;
    return false;
}

static rf_status note_once(rf_map *seen, const char *what, const char *name)
{
    if (rf_map_get(seen, name))
        return rf_error(RF_ERR_EXISTS, "the saver was given the %s \"%s\" twice", what, name);
    return rf_map_put(seen, name, seen);
}

/* seen[0] has the variables so far, and seen[1] their names in the files. */
static rf_status describe_variable(rf_catalog *catalog, rf_graph *g,
                                   const rf_saver_options *options, size_t index, rf_map seen[2])
{
    rf_value variable = options->variables[index];
    rf_edge edge;
    RF_TRY(rf_graph_edge(g, variable, false, &edge));
    if (!rf_node_is(edge.node, RF_OP_VARIABLE))
        return rf_error(RF_ERR_ARGUMENT, "\"%s\" is not a variable", edge.node->name);
    const char *name = options->names ? options->names[index] : edge.node->name;
    RF_TRY(rf_name_check(name));
    RF_TRY(note_once(&seen[0], "variable", edge.node->name));
    RF_TRY(note_once(&seen[1], "name", name));

    rf_stored_tensor *tensor = &catalog->tensors[index];
    tensor->is_optimizer_state = is_optimizer_state(g, variable);
    tensor->whole = (rf_tensor){ rf_edge_tensor(edge)->dtype, rf_edge_tensor(edge)->shape, NULL };
    rf_table_traits traits = rf_node_table_traits(edge.node);
    tensor->table.is_keyed = traits.form.is_keyed;
    tensor->table.is_bfloat16 = traits.form.is_bfloat16;
    const char *group = tensor->is_optimizer_state ? RF_OPTIMIZER_GROUP : RF_VARIABLES_GROUP;
    RF_TRY(claim(catalog, group, name, &tensor->dataset));
    tensor->name = tensor->dataset + strlen(group) + 1;
    return RF_OK;
}

rf_status rf_catalog_add_variables(rf_catalog *catalog, rf_graph *g, rf_saver_options *options)
{
    if (!options->variables && (options->names || options->n_variables))
        return rf_error(RF_ERR_ARGUMENT, "the saver's names and n_variables need its variables");
    if (!options->variables)
        options->variables = rf_collection_get(g, RF_GLOBAL_VARIABLES, &options->n_variables);
    if (!options->n_variables)
        return rf_error(RF_ERR_ARGUMENT, "the saver has no variables; create it after them");

    catalog->n_tensors = options->n_variables;
    catalog->tensors = rf_pool_alloc(&catalog->pool, catalog->n_tensors, sizeof *catalog->tensors);
    rf_status status = catalog->tensors ? RF_OK : RF_ERR_MEMORY;
    rf_map seen[2] = { 0 };
    for (size_t i = 0; status == RF_OK && i < catalog->n_tensors; i++)
        status = describe_variable(catalog, g, options, i, seen);
    rf_map_release(&seen[0], NULL);
    rf_map_release(&seen[1], NULL);
    return status;
}

rf_status rf_catalog_set_note(rf_catalog *catalog, rf_note note)
{
    for (size_t i = 0; i < catalog->notes.count; i++) {
        rf_note *old = &catalog->notes.at[i];
        if (!old->text == !note.text && strcmp(old->key, note.key) == 0) {
            free((char *)old->text);
            *old = (rf_note){ old->key, note.text, note.number };
            return RF_OK;
        }
    }
    const char *group = note.text ? RF_TEXTS_GROUP : RF_INTS_GROUP, *dataset = NULL;
    RF_TRY(claim(catalog, group, note.key, &dataset));
    note.key = dataset + strlen(group) + 1;
    return RF_PUSH(catalog->notes, note) ? RF_OK : RF_ERR_MEMORY;
}

void rf_catalog_release(rf_catalog *catalog)
{
    for (size_t i = 0; i < catalog->notes.count; i++)
        free((char *)catalog->notes.at[i].text);
    free(catalog->notes.at);
    rf_map_release(&catalog->claims, NULL);
    rf_pool_release(&catalog->pool);
}
