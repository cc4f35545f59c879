#include "train/state/output_path.h"

#include <fts.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "import/onnx/model.h"
#include "import/tensorflow/files/bundle.h"
#include "import/tensorflow/files/saved_model.h"
#include "import/tensorflow/import.h"
#include "train/state/run_files.h"
#include "train/state/trained_model.h"

typedef struct {
    const char *flag, *path;
    rf_path resolved;
    struct stat file;
    const char *run;
    rf_pool pool;
} output;

static rf_status refuse(const output *o, const char *title, const char *source)
{
    return rf_error(RF_ERR_ARGUMENT, "%s %s would replace %s (%s); name another file", o->flag,
                    o->path, title, source);
}

/* ---- Runs ---- */

static bool is_run_file(const char *name)
{
    const rf_run_file *file = rf_run_files;
    while (file->name && strcmp(file->name, name) != 0)
        file++;
    return file->name != NULL;
}

/* Finds the run in which a resolved path has, or lies under, one of a run's own names. */
static bool find_run(const output *o, const char *resolved, rf_path *run)
{
    if (rf_path_format(run, "%s", resolved) != RF_OK)
        return false;
    for (char *slash; (slash = strrchr(run->text, '/')) && slash != run->text;) {
        *slash = '\0';
        if (is_run_file(slash + 1) &&
            ((o->run && rf_path_is_same(run->text, o->run)) || rf_folder_is_run(run->text)))
            return true;
    }
    return false;
}

/* Whether the output is `path`, or any file under it. */
static bool is_within(const output *o, const char *path)
{
    FTS *walk = fts_open((char *[]){ (char *)path, NULL }, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    bool found = false;
    for (const FTSENT *entry; walk && !found && (entry = fts_read(walk));)
        found = entry->fts_info == FTS_F && entry->fts_statp->st_dev == o->file.st_dev &&
                entry->fts_statp->st_ino == o->file.st_ino;
    if (walk)
        fts_close(walk);
    return found;
}

/* By the files themselves, which a hard link or a linked folder gives other names. */
static rf_status check_run(const output *o, const char *run)
{
    for (const rf_run_file *file = rf_run_files; file->name; file++) {
        rf_path path;
        RF_TRY(rf_path_format(&path, "%s/%s", run, file->name));
        if (is_within(o, path.text))
            return refuse(o, file->has_weights ? "the model" : "a file of the run", path.text);
    }
    return RF_OK;
}

/* ---- Inputs ---- */

/* An input that belongs to a run brings all of that run along. */
static rf_status check_file(const output *o, const char *path, const char *title)
{
    rf_path resolved, run;
    if (!realpath(path, resolved.text))
        return RF_OK;
    if (rf_folder_is_run(resolved.text))
        return check_run(o, resolved.text);
    if (is_within(o, path))
        return refuse(o, title, path);
    return find_run(o, resolved.text, &run) ? check_run(o, run.text) : RF_OK;
}

/* A source may be a pattern, may end in :NAME for an array in the file, or may be - for stdin. */
static rf_status check_source(output *o, const char *source, const char *title)
{
    char *pattern = rf_pool_format(&o->pool, "%s", strcmp(source, "-") ? source : "/dev/stdin");
    if (!pattern)
        return RF_ERR_MEMORY;
    for (char *end = strchr(pattern, '\0'); end; end = strrchr(pattern, ':')) {
        *end = '\0';
        rf_names files = { 0 };
        rf_status status =
            rf_patterns_expand((rf_names){ (const char *[]){ pattern }, 1 }, &o->pool, &files);
        if (status != RF_ERR_NOT_FOUND)
            RF_TRY(status);
        for (size_t i = 0; i < files.count; i++)
            RF_TRY(check_file(o, files.at[i], title));
    }
    return RF_OK;
}

/* A checkpoint's prefix and a model's file lead to other files, which the user has not named. */
static rf_status check_weights(const output *o, const char *path)
{
    rf_path folder, variables;
    RF_TRY(rf_path_parent(path, &folder));
    RF_TRY(rf_path_format(&variables, "%s/" RF_SAVED_MODEL_VARIABLES, folder.text));
    bool found = rf_bundle_has_file(path, o->path);
    rf_graph_file *file;
    if (!found && !rf_path_is_stream(path) && rf_graph_file_recognize(path) &&
        rf_graph_file_open(path, &file) == RF_OK) {
        found = (file->onnx && rf_onnx_has_data_in(file->onnx, o->path)) ||
                (file->saved_model && rf_bundle_has_file(variables.text, o->path));
        rf_graph_file_destroy(file);
    }
    return found ? refuse(o, "the weights of a model", path) : RF_OK;
}

/* The paths under `logging` are written, and all others are read. */
static rf_status check_settings(output *o, const rf_setting *setting)
{
    if (setting->is_path) {
        rf_short_text key = rf_setting_path(setting);
        if (strncmp(key.text, "logging.", strlen("logging.")) == 0)
            return RF_OK;
        bool is_data = strncmp(key.text, "data.", strlen("data.")) == 0;
        RF_TRY(check_source(o, setting->text, is_data ? "the data" : key.text));
        return is_data ? RF_OK : check_weights(o, setting->text);
    }
    for (const rf_setting *entry = setting->first; entry; entry = entry->next)
        RF_TRY(check_settings(o, entry));
    return RF_OK;
}

static rf_status check_config(output *o, const rf_config *config)
{
    if (config->trained)
        RF_TRY(check_file(o, config->trained, "the model"));
    if (config->file)
        RF_TRY(check_file(o, config->file, "the config"));
    for (size_t i = 0; i < config->inputs.count; i++) {
        for (rf_split split = 0; split < RF_SPLITS; split++) {
            rf_names patterns = config->inputs.at[i].patterns[split];
            for (size_t j = 0; j < patterns.count; j++)
                RF_TRY(check_source(o, patterns.at[j], "the data"));
        }
    }
    return check_settings(o, config->root);
}

/* What a run was trained from is named in its checkpoints, so one that has none yet tells nothing.
 */
static rf_status check_inputs_of_run(output *o, const char *run)
{
    rf_config config;
    rf_status status =
        rf_trained_load_config(run, NULL, 0, &config) == RF_OK ? check_config(o, &config) : RF_OK;
    rf_config_release(&config);
    return status;
}

/* ---- The whole ---- */

static rf_status check_contents(output *o, const rf_protected *protected)
{
    for (size_t i = 0; i < protected->n_sources; i++) {
        rf_source_path source = protected->sources[i];
        RF_TRY(check_source(o, source.path, source.title));
        RF_TRY(check_weights(o, source.path));
        if (rf_folder_is_run(source.path))
            RF_TRY(check_inputs_of_run(o, source.path));
    }
    if (protected->config)
        RF_TRY(check_config(o, protected->config));
    return protected->run ? check_run(o, protected->run) : RF_OK;
}

/* Also a name that a run has yet to use, and folders on the way that have yet to be made. */
static rf_status check_name(output *o)
{
    rf_path known, run;
    RF_TRY(rf_path_absolute(NULL, o->path, &known));
    while (rf_path_resolve(known.text, &o->resolved) != RF_OK && known.text[1])
        RF_TRY(rf_path_parent(known.text, &known));
    return find_run(o, o->resolved.text, &run)
               ? refuse(o, "the model or another file of a run", run.text)
               : RF_OK;
}

rf_status rf_output_path_check(const char *flag, const char *path, const rf_protected *protected)
{
    output o = { .flag = flag, .path = path, .run = protected->run };
    bool can_be_lost = stat(path, &o.file) == 0 && S_ISREG(o.file.st_mode);
    rf_status status = can_be_lost ? check_contents(&o, protected) : RF_OK;
    rf_pool_release(&o.pool);
    return status == RF_OK ? check_name(&o) : status;
}

rf_status rf_output_path_check_svg(const char *flag, const char *path,
                                   const rf_protected *protected)
{
    const char *ending = strrchr(path, '.');
    if (!rf_path_is_stream(path) && (!ending || strcasecmp(ending, ".svg") != 0))
        return rf_error(RF_ERR_ARGUMENT, "%s takes a file that ends in .svg, not %s", flag, path);
    RF_TRY(rf_output_path_check(flag, path, protected));
    rf_file_draft draft;
    RF_TRY(rf_file_draft_begin(path, RF_FOLLOW_LINKS, &draft));
    (void)rf_file_draft_finish(&draft, RF_ERR_ABORTED);
    return RF_OK;
}
