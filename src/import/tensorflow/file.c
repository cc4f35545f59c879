/* Telling TensorFlow's formats apart, and parsing the two that we read. */
#include "import/tensorflow/file.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

#include "base/file.h"
#include "graph/graphdef.h"
#include "import/tensorflow/functions.h"

/* An empty message takes two bytes in a file and a hundred once it is parsed, so parsing may take
 * only this much memory. */
#define PARSED_BYTES_PER_BYTE 8
#define PARSED_BYTES_BESIDES ((size_t)1 << 30)

#define HEAD_SIZE 64
#define SAVED_MODEL_START "\x08\x01\x12" /* version 1, and a MetaGraphDef */

static bool starts_with(const char *head, size_t size, const char *prefix)
{
    return size >= strlen(prefix) && memcmp(head, prefix, strlen(prefix)) == 0;
}

static bool is_text_format(const char *head, size_t size)
{
    static const char *const starts[] = {
        "node",      "versions",           "library", "meta_info_def",
        "graph_def", "saved_model_schema", "# proto",
    };
    size_t blank = 0;
    while (blank < size && isspace((unsigned char)head[blank]))
        blank++;
    for (size_t i = 0; i < RF_MIN(size, HEAD_SIZE); i++)
        if (iscntrl((unsigned char)head[i]) && !isspace((unsigned char)head[i]))
            return false;
    for (size_t i = 0; i < RF_LENGTH(starts); i++)
        if (starts_with(head + blank, size - blank, starts[i]))
            return true;
    return false;
}

static bool is_saved_model_folder(const char *path)
{
    rf_path inside;
    return rf_path_format(&inside, "%s/saved_model.pb", path) == RF_OK &&
           rf_path_exists(inside.text);
}

bool rf_graph_file_recognize(const char *path)
{
    if (rf_path_is_folder(path))
        return is_saved_model_folder(path);
    char head[HEAD_SIZE];
    FILE *stream = fopen(path, "rb");
    if (!stream)
        return false;
    size_t size = fread(head, 1, sizeof head, stream);
    fclose(stream);
    return starts_with(head, size, "\x0a") || starts_with(head, size, "\x12") || /* fields 1, 2 */
           starts_with(head, size, SAVED_MODEL_START) || is_text_format(head, size);
}

static rf_status refuse_saved_model(void)
{
    return rf_error(RF_ERR_FORMAT,
                    "it is a SavedModel; freeze it into a GraphDef with TensorFlow:\n"
                    "  from tensorflow.python.framework.convert_to_constants import "
                    "convert_variables_to_constants_v2 as freeze\n"
                    "  model = tf.saved_model.load(FOLDER)\n"
                    "  graph = freeze(model.signatures[\"serving_default\"]).graph\n"
                    "  tf.io.write_graph(graph, \".\", \"graph.pb\", as_text=False)");
}

static rf_status refuse_text_format(void)
{
    return rf_error(RF_ERR_FORMAT,
                    "it is in protobuf's text format; convert it to binary with TensorFlow:\n"
                    "  from google.protobuf import text_format\n"
                    "  graph = text_format.Parse(open(FILE).read(), tf.compat.v1.GraphDef())\n"
                    "  tf.io.write_graph(graph, \".\", \"graph.pb\", as_text=False)");
}

/* ---- Parsing ---- */

static void *allocate(void *context, size_t size)
{
    rf_graph_file *file = context;
    size_t cost = size + _Alignof(max_align_t);
    file->allowance -= RF_MIN(cost, file->allowance);
    if (!file->allowance)
        return NULL;
    void *memory = rf_pool_alloc(&file->pool, size, 1);
    file->is_out_of_memory |= !memory;
    return memory;
}

void *rf_graph_file_alloc(rf_graph_file *file, size_t count, size_t size)
{
    void *memory = allocate(file->root, count * size);
    if (!file->root->allowance)
        rf_error(RF_ERR_MEMORY, "it has more parts than any graph of its size");
    return memory;
}

char *rf_graph_file_format(rf_graph_file *file, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = rf_graph_file_alloc(file, size, 1);
    va_start(arguments, format);
    if (text)
        vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

static void keep_in_pool(void *context, void *memory)
{
    (void)context, (void)memory;
}

static void *unpack(rf_graph_file *file, const ProtobufCMessageDescriptor *type, const void *bytes,
                    size_t size)
{
    ProtobufCAllocator allocator = { allocate, keep_in_pool, file };
    return protobuf_c_message_unpack(type, &allocator, size, bytes);
}

/* A MetaGraphDef may parse as a GraphDef of one node, which has a list of ops for its op. */
static bool has_nodes(const RfPb__GraphDef *graph)
{
    return graph && graph->n_node &&
           (graph->n_node > 1 || (graph->node[0]->op && isgraph((uint8_t)graph->node[0]->op[0])));
}

static rf_status parse(rf_graph_file *file, const void *bytes, size_t size)
{
    if (!size)
        return rf_error(RF_ERR_FORMAT, "it is empty");
    if (size > RF_GRAPHDEF_MAX_BYTES)
        return rf_error(RF_ERR_FORMAT, "it takes %s, but a GraphDef holds under 2 GiB",
                        rf_bytes_text(size).text);
    if (starts_with(bytes, size, SAVED_MODEL_START))
        return refuse_saved_model();
    if (is_text_format(bytes, size))
        return refuse_text_format();

    file->root = file;
    file->allowance = PARSED_BYTES_PER_BYTE * size + PARSED_BYTES_BESIDES;
    file->graph = unpack(file, &rf_pb__graph_def__descriptor, bytes, size);
    if (file->allowance && !has_nodes(file->graph)) {
        rf_pool_release(&file->pool);
        file->meta = unpack(file, &rf_pb__meta_graph_def__descriptor, bytes, size);
        file->graph = file->meta ? file->meta->graph_def : NULL;
    }
    if (file->is_out_of_memory)
        return RF_ERR_MEMORY;
    if (!file->allowance)
        return rf_error(RF_ERR_FORMAT, "it has more parts than any graph of its size");
    if (!has_nodes(file->graph))
        return rf_error(RF_ERR_FORMAT, "it is truncated, or is no binary GraphDef or MetaGraphDef "
                                       "with nodes in it");
    RF_TRY(rf_graph_file_inline_calls(file));
    RF_TRY(rf_graph_file_link(file));
    return rf_graph_file_sort(file);
}

rf_status rf_graph_file_parse(const void *bytes, size_t size, rf_graph_file **out)
{
    rf_graph_file *file = rf_alloc(1, sizeof *file);
    rf_status status = file ? parse(file, bytes, size) : RF_ERR_MEMORY;
    if (status == RF_OK)
        *out = file;
    else
        rf_graph_file_destroy(file);
    return status;
}

rf_status rf_graph_file_open(const char *path, rf_graph_file **out)
{
    if (is_saved_model_folder(path))
        return rf_error_wrap(refuse_saved_model(), "%s", path);
    char *bytes;
    size_t size;
    RF_TRY(rf_file_read(path, RF_GRAPHDEF_MAX_BYTES, &bytes, &size));
    rf_status status = rf_graph_file_parse(bytes, size, out);
    free(bytes);
    return status == RF_OK ? RF_OK : rf_error_wrap(status, "%s", path);
}

static void destroy_body(void *body)
{
    rf_graph_file_destroy(body);
}

void rf_graph_file_destroy(rf_graph_file *file)
{
    if (!file)
        return;
    rf_map_release(&file->bodies, destroy_body);
    rf_map_release(&file->functions, NULL);
    rf_map_release(&file->aliases, NULL);
    rf_map_release(&file->by_name, NULL);
    rf_pool_release(&file->pool);
    free(file);
}

/* ---- Collections ---- */

bool rf_graph_file_has_collections(const rf_graph_file *file)
{
    return file->meta && file->meta->n_collection_def;
}

static rf_status name_variables(rf_graph_file *file, const RfPb__BytesList *list,
                                const char *const **out)
{
    const char **names = rf_pool_alloc(&file->pool, list->n_value, sizeof *names);
    if (!names)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < list->n_value; i++) {
        const RfPb__VariableDef *variable =
            unpack(file, &rf_pb__variable_def__descriptor, list->value[i].data, list->value[i].len);
        if (file->is_out_of_memory)
            return RF_ERR_MEMORY;
        if (!variable || !variable->variable_name)
            return rf_error(RF_ERR_FORMAT, "entry %zu is not a variable", i);
        names[i] = variable->variable_name;
    }
    *out = names;
    return RF_OK;
}

rf_status rf_graph_file_collection(rf_graph_file *file, const char *key, const char *const **names,
                                   size_t *count)
{
    const RfPb__Collection *found = NULL;
    for (size_t i = 0; file->meta && i < file->meta->n_collection_def; i++) {
        const RfPb__CollectionEntry *entry = file->meta->collection_def[i];
        if (entry->key && strcmp(entry->key, key) == 0)
            found = entry->value;
    }
    *names = NULL;
    *count = 0;
    if (found && found->node_list) {
        *names = (const char *const *)found->node_list->value;
        *count = found->node_list->n_value;
    } else if (found && found->bytes_list) {
        rf_status status = name_variables(file, found->bytes_list, names);
        if (status != RF_OK)
            return rf_error_wrap(status, "the collection %s", key);
        *count = found->bytes_list->n_value;
    }
    return RF_OK;
}
