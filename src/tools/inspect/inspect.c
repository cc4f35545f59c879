#include "tools/inspect/inspect.h"

#include <inttypes.h>
#include <string.h>

#include "checkpoint/checkpoint.h"
#include "checkpoint/model.h"
#include "import/tensorflow/files/file.h"
#include "tensor/json.h"
#include "tools/inspect/column.h"
#include "tools/inspect/graph.h"

static const char *kind_of(const rf_contents *contents)
{
    return contents->shards ? "checkpoint" : contents->version ? "model" : "weights";
}

static const char *group_of(const rf_stored_tensor *tensor)
{
    return tensor->is_optimizer_state ? RF_OPTIMIZER_GROUP : RF_VARIABLES_GROUP;
}

static const char *dtype_of(const rf_stored_tensor *tensor)
{
    return tensor->table.is_bfloat16 ? "bfloat16" : rf_dtype_name(tensor->whole.dtype);
}

static size_t bytes_of(const rf_stored_tensor *tensor)
{
    return rf_tensor_bytes(&tensor->whole) / (tensor->table.is_bfloat16 ? 2 : 1);
}

/* ---- For people ---- */

static void print_tensors(FILE *stream, const rf_contents *contents, bool optimizer_state,
                          const char *title)
{
    size_t name_width = 0, shape_width = 0, count = 0, bytes = 0;
    const rf_stored_tensor *end = contents->tensors + contents->n_tensors;
    for (const rf_stored_tensor *tensor = contents->tensors; tensor < end; tensor++) {
        name_width = RF_MAX(name_width, strlen(tensor->name));
        shape_width = RF_MAX(shape_width, strlen(rf_shape_text(tensor->whole.shape).text));
        if (tensor->is_optimizer_state == optimizer_state) {
            count++;
            bytes += bytes_of(tensor);
        }
    }
    if (count)
        fprintf(stream, "\n%s: %zu, %s\n", title, count, rf_bytes_text(bytes).text);
    for (const rf_stored_tensor *tensor = contents->tensors; tensor < end; tensor++) {
        if (tensor->is_optimizer_state != optimizer_state)
            continue;
        rf_print_column(stream, tensor->name, name_width);
        fprintf(stream, "  %-10s", dtype_of(tensor));
        rf_print_column(stream, rf_shape_text(tensor->whole.shape).text, shape_width);
        fprintf(stream, "  %10s", rf_bytes_text(bytes_of(tensor)).text);
        if (tensor->n_slices > 1)
            fprintf(stream, "  in %zu shards", tensor->n_slices);
        if (tensor->table.is_keyed)
            fputs("  by key", stream);
        fputc('\n', stream);
    }
}

static void print_notes(FILE *stream, const rf_contents *contents)
{
    size_t width = 0;
    for (size_t i = 0; i < contents->n_notes; i++)
        width = RF_MAX(width, strlen(contents->notes[i].key));
    if (contents->n_notes)
        fprintf(stream, "\nTexts and numbers: %zu\n", contents->n_notes);
    for (size_t i = 0; i < contents->n_notes; i++) {
        const rf_note *note = &contents->notes[i];
        rf_print_column(stream, note->key, width);
        if (note->text)
            fprintf(stream, "  text, %s\n", rf_bytes_text(strlen(note->text)).text);
        else
            fprintf(stream, "  %" PRId64 "\n", note->number);
    }
}

static void print_files(FILE *stream, const char *title, const rf_digest *digests, size_t count,
                        bool are_shards)
{
    if (count)
        fprintf(stream, "\n%s: %zu\n", title, count);
    for (size_t i = 0; i < count; i++) {
        fprintf(stream, are_shards ? "  " RF_SHARD_FILE : "  " RF_SEGMENT_FILE, i);
        fprintf(stream, "  %10s  crc32 %08" PRIx64 "\n",
                rf_bytes_text((size_t)digests[i].bytes).text, digests[i].crc32);
    }
}

static void print_text(FILE *stream, const char *path, const rf_checkpoint *checkpoint, bool intact)
{
    const rf_contents *contents = &checkpoint->contents;
    rf_write_plain_text(stream, path);
    if (contents->version)
        fprintf(stream,
                "\n  %s of step %" PRId64 ", format version %" PRId64 ", graph of %" PRId64
                " nodes\n",
                kind_of(contents), contents->step, contents->version, contents->graph_nodes);
    else
        fputs("\n  weights alone, with no step or graph\n", stream);
    print_tensors(stream, contents, false, "Variables");
    print_tensors(stream, contents, true, "Optimizer state");
    print_notes(stream, contents);
    print_files(stream, "Shards", contents->shards, contents->n_shards, true);
    print_files(stream, "Segments", contents->segments, contents->n_segments, false);
    bool has_checksums = contents->version || checkpoint->tensorflow;
    fprintf(stream, "\nChecksums: %s\n", !has_checksums ? "none" : intact ? "ok" : "FAILED");
}

/* ---- For programs ---- */

static json_t *tensor_json(const rf_stored_tensor *tensor)
{
    json_t *shards = json_array();
    for (size_t i = 0; i < tensor->n_slices; i++)
        rf_json_append(&shards, json_integer(tensor->slices[i].shard));
    json_t *out =
        json_pack("{so ss}", "name", rf_json_text(tensor->name), "group", group_of(tensor));
    rf_json_set_type(&out, tensor->whole.dtype, tensor->whole.shape);
    rf_json_set(&out, "bytes", rf_json_size(bytes_of(tensor)));
    if (tensor->table.is_bfloat16)
        rf_json_set(&out, "dtype", rf_json_text(dtype_of(tensor)));
    if (tensor->table.is_keyed)
        rf_json_set(&out, "keyed", json_true());
    rf_json_set(&out, "shards", shards);
    return out;
}

static json_t *files_json(const rf_digest *digests, size_t count, bool are_shards)
{
    json_t *files = json_array();
    for (size_t i = 0; i < count; i++)
        rf_json_append(&files,
                       json_pack("{so so so}", "file",
                                 json_sprintf(are_shards ? RF_SHARD_FILE : RF_SEGMENT_FILE, i),
                                 "bytes", json_integer(digests[i].bytes), "crc32",
                                 json_integer(digests[i].crc32)));
    return files;
}

static void set_contents(json_t **out, const rf_contents *contents)
{
    json_t *tensors = json_array(), *texts = json_object(), *ints = json_object();
    for (size_t i = 0; i < contents->n_tensors; i++)
        rf_json_append(&tensors, tensor_json(&contents->tensors[i]));
    for (size_t i = 0; i < contents->n_notes; i++) {
        const rf_note *note = &contents->notes[i];
        if (note->text)
            rf_json_set(&texts, note->key, rf_json_text(note->text));
        else
            rf_json_set(&ints, note->key, json_integer(note->number));
    }

    rf_json_set(out, "kind", rf_json_text(kind_of(contents)));
    if (contents->version) {
        rf_json_set(out, "format_version", json_integer(contents->version));
        rf_json_set(out, "global_step", json_integer(contents->step));
        rf_json_set(out, "graph_nodes", json_integer(contents->graph_nodes));
    }
    rf_json_set(out, "tensors", tensors);
    rf_json_set(out, "shards", files_json(contents->shards, contents->n_shards, true));
    if (contents->n_segments)
        rf_json_set(out, "segments", files_json(contents->segments, contents->n_segments, false));
    rf_json_set(out, RF_TEXTS_GROUP, texts);
    rf_json_set(out, RF_INTS_GROUP, ints);
}

/* `checkpoint` is NULL if it is too damaged to open. */
static rf_status print_json(FILE *stream, const char *path, const rf_checkpoint *checkpoint,
                            const rf_failure *damage)
{
    json_t *out =
        json_pack("{so sb}", "path", rf_json_text(path), "intact", damage->status == RF_OK);
    if (damage->status != RF_OK)
        rf_json_set(&out, "error", rf_json_text(damage->message));
    if (checkpoint)
        set_contents(&out, &checkpoint->contents);
    return rf_json_print(stream, out, RF_JSON_INDENTED);
}

rf_status rf_inspect(const char *path, bool json, FILE *stream, rf_failure *damage)
{
    if (rf_graph_file_recognize(path))
        return rf_inspect_graph(path, json, stream);
    rf_found found;
    RF_TRY(rf_model_resolve(path, &found));
    rf_checkpoint *checkpoint = NULL;
    rf_status status = rf_checkpoint_load(found.path.text, &checkpoint);
    rf_pin_release(&found.pin); /* the checkpoint has its own */
    if (status != RF_OK && status != RF_ERR_FORMAT)
        return status;

    rf_failure_keep(damage, checkpoint ? rf_checkpoint_verify(checkpoint) : status);
    if (json)
        rf_failure_keep(damage, print_json(stream, found.path.text, checkpoint, damage));
    else if (checkpoint)
        print_text(stream, found.path.text, checkpoint, damage->status == RF_OK);
    rf_checkpoint_destroy(checkpoint);
    return RF_OK;
}
