/* Saving and restoring variables. docs/checkpoints.md describes the files.
 *
 * Ranks:   one worker calls these. Each rank that holds variables writes and reads its own shards,
 *          so paths must mean the same file on all of them.
 * Threads: one thread at a time per handle. */
#ifndef RANKFLOW_CHECKPOINT_H
#define RANKFLOW_CHECKPOINT_H

#include "rankflow/session.h"

typedef struct rf_saver rf_saver;

typedef struct rf_saver_options {
    size_t struct_size;
    const rf_value *variables; /* by default, the graph's global variables */
    size_t n_variables;
    const char *const *names; /* their names in the files; by default, their own */
    int keep;                 /* checkpoints to keep under a prefix; by default, all */
    bool background;          /* return once large tables are written, and the rest is copied */
    bool require_finite;      /* fail a save, rather than write a NaN or an infinity */
} rf_saver_options;

/* Ownership: the options are copied. Destroy the saver before its session. */
RF_API RF_MUST_CHECK rf_status rf_saver_create(rf_session *session, const rf_saver_options *options,
                                               rf_saver **out);

/* Finishes a save that is under way, and writes its error, if any, to stderr. NULL is harmless. */
RF_API void rf_saver_destroy(rf_saver *saver);

/* Text or a number of your own, stored under `key` by every later save. */
RF_API RF_MUST_CHECK rf_status rf_saver_set_text(rf_saver *saver, const char *key,
                                                 const char *text);
RF_API RF_MUST_CHECK rf_status rf_saver_set_int(rf_saver *saver, const char *key, int64_t value);

/* Writes the folder PREFIX-STEP, which appears only once it is complete, and then removes the
 * oldest beyond `keep`. A background save's error comes from the next save or rf_saver_wait(). */
RF_API RF_MUST_CHECK rf_status rf_saver_save(rf_saver *saver, const char *prefix,
                                             int64_t global_step);
RF_API RF_MUST_CHECK rf_status rf_saver_wait(rf_saver *saver);

/* Sets the saver's variables from a checkpoint folder, a model file, or any HDF5 file with a group
 * /variables. The layout of ranks that wrote it does not matter.
 *
 * Errors: RF_ERR_NOT_FOUND, RF_ERR_TYPE or RF_ERR_SHAPE, naming the variable, before any is set;
 *         RF_ERR_FORMAT if a file is damaged. */
RF_API RF_MUST_CHECK rf_status rf_saver_restore(rf_saver *saver, const char *path);

/* Writes the path of the intact checkpoint with the highest step under `prefix` to path[0..size).
 * It reads all of that one, and names on stderr any damaged ones that it skips.
 *
 * Errors: RF_ERR_NOT_FOUND if there is none at all; RF_ERR_FORMAT if all are damaged. */
RF_API RF_MUST_CHECK rf_status rf_checkpoint_latest(const char *prefix, char *path, size_t size);

/* ---- Reading without a graph. Local: no other rank takes part. ---- */

typedef struct rf_checkpoint rf_checkpoint;

/* Takes the same paths as rf_saver_restore(). No saver prunes a checkpoint while it is open.
 *
 * Errors: RF_ERR_IO if it cannot be read; RF_ERR_FORMAT if it is none of those. */
RF_API RF_MUST_CHECK rf_status rf_checkpoint_open(const char *path, rf_checkpoint **out);
RF_API void rf_checkpoint_destroy(rf_checkpoint *checkpoint);

RF_API int64_t rf_checkpoint_step(const rf_checkpoint *checkpoint);

/* What the saver was given. The checkpoint owns the text. Errors: RF_ERR_NOT_FOUND. */
RF_API RF_MUST_CHECK rf_status rf_checkpoint_text(rf_checkpoint *checkpoint, const char *key,
                                                  const char **out);
RF_API RF_MUST_CHECK rf_status rf_checkpoint_int(rf_checkpoint *checkpoint, const char *key,
                                                 int64_t *out);

/* The name of tensor `index`, or NULL past the last. */
RF_API const char *rf_checkpoint_name(const rf_checkpoint *checkpoint, size_t index);

/* A tensor's dtype and shape, with no data. Errors: RF_ERR_NOT_FOUND. */
RF_API RF_MUST_CHECK rf_status rf_checkpoint_describe(const rf_checkpoint *checkpoint,
                                                      const char *name, rf_tensor *out);

/* Reads a whole tensor into data[0..size), which must be exactly its size. */
RF_API RF_MUST_CHECK rf_status rf_checkpoint_read(rf_checkpoint *checkpoint, const char *name,
                                                  void *data, size_t size);

/* Reads a key table's keys, which go with the rows that rf_checkpoint_read() gives, into
 * keys[0..count). Errors: RF_ERR_TYPE if the tensor has none. */
RF_API RF_MUST_CHECK rf_status rf_checkpoint_read_keys(rf_checkpoint *checkpoint, const char *name,
                                                       int64_t *keys, size_t count);

/* Reads every file and compares its checksums. Errors: RF_ERR_FORMAT, naming the damaged file. */
RF_API RF_MUST_CHECK rf_status rf_checkpoint_verify(rf_checkpoint *checkpoint);

#endif
