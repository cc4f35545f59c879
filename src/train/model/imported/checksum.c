#include "train/model/imported/checksum.h"

#include <string.h>
#include <zlib.h>

static uLong add_text(uLong sum, const char *text)
{
    return crc32_z(sum, (const Bytef *)text, strlen(text) + 1);
}

static uLong add_bytes(uLong sum, const void *data, size_t size)
{
    return size ? crc32_z(sum, data, size) : sum;
}

static uLong checksum_of_graph(rf_graph *g);

static uLong checksum_of_attr(uLong node, const rf_attr *attr)
{
    uLong sum = add_text(node, attr->name);
    switch (attr->kind) {
    case RF_KIND_INT:
        return add_bytes(sum, &attr->as.integer, sizeof attr->as.integer);
    case RF_KIND_FLOAT:
        return add_bytes(sum, &attr->as.real, sizeof attr->as.real);
    case RF_KIND_BOOL:
        return add_bytes(sum, &attr->as.flag, sizeof attr->as.flag);
    case RF_KIND_TYPE:
        return add_text(sum, rf_dtype_name(attr->as.dtype));
    case RF_KIND_STRING:
        return add_text(sum, attr->as.string);
    case RF_KIND_SHAPE:
        return add_text(sum, rf_shape_text(attr->as.shape).text);
    case RF_KIND_TENSOR:
        sum = add_text(sum, rf_shape_text(attr->as.tensor.shape).text);
        return add_bytes(sum, attr->as.tensor.data, rf_tensor_bytes(&attr->as.tensor));
    case RF_KIND_FUNCTIONS:
        for (size_t i = 0; i < attr->as.functions.count; i++) {
            uint32_t own = (uint32_t)checksum_of_graph(attr->as.functions.at[i]);
            sum = add_bytes(sum, &own, sizeof own);
        }
        return sum;
    default:
        return add_bytes(sum, attr->as.ints.at, attr->as.ints.count * sizeof(int64_t));
    }
}

static uLong checksum_of_graph(rf_graph *g)
{
    uLong total = 0;
    for (size_t id = 0; id < g->nodes.count; id++) {
        const rf_node *node = g->nodes.at[id];
        uLong sum = add_text(add_text(0, node->name), node->def->name);
        for (size_t i = 0; i < node->n_in; i++)
            sum = add_text(sum, rf_edge_name(node->in[i]));
        for (size_t i = 0; i < node->after.count; i++)
            total += add_text(sum, node->after.at[i]->name);
        for (const rf_attr *attr = node->attrs; attr->name; attr++)
            total += attr->name[0] == '_' ? 0 : checksum_of_attr(sum, attr);
        total += sum;
    }
    size_t count = 0;
    const rf_value *trainable = rf_collection_get(g, RF_TRAINABLE_VARIABLES, &count);
    for (size_t i = 0; i < count; i++)
        total += add_text(0, rf_value_name(trainable[i]));
    return total;
}

uint32_t rf_checksum_add_path(uint32_t sum, const rf_graph_path *path)
{
    return 3 * sum + (uint32_t)checksum_of_graph(path->graph);
}

rf_status rf_checksum_of_first_release(const rf_config *config, const rf_dataset *data,
                                       uint32_t *out)
{
    rf_graph_file *file;
    RF_TRY(rf_graph_file_open(rf_setting_get(config->graph, "graph")->text, &file));
    rf_status status = RF_OK;
    *out = 0;
    for (int is_training = 0; is_training < 2 && status == RF_OK; is_training++) {
        rf_graph_path path;
        status = rf_graph_path_import_with_merges(file, config, data, is_training, &path);
        if (status == RF_OK)
            *out = rf_checksum_add_path(*out, &path);
        rf_graph_path_release(&path);
    }
    rf_graph_file_destroy(file);
    return status;
}
