/* Changed bytes never get past a checkpoint's checksums. So the input is a script for writing one,
 * whose checksums are right, but whose tables need not agree with each other or with its shards. */
#include <string.h>

#include "checkpoint/checkpoint.h"
#include "fuzz.h"

#define MOST 3          /* shards, and slices of the tensor */
#define MOST_BYTES 4096 /* of the tensor, and of a part */

typedef struct {
    const uint8_t *at;
    size_t left;
} script;

/* Mostly small, and now and then at the edge of the type. */
static int64_t number(script *s)
{
    static const int64_t edges[] = { -1,        INT32_MAX, (int64_t)1 << 32, INT64_MAX / 2,
                                     INT64_MAX, INT64_MIN };
    uint8_t byte = s->left ? *s->at : 0;
    s->at += s->left > 0;
    s->left -= s->left > 0;
    return byte < 256 - RF_LENGTH(edges) ? byte % 16 : edges[255 - byte];
}

static size_t choice(script *s, size_t count)
{
    return (size_t)number(s) % count;
}

/* Zeros, of a small shape. */
static rf_tensor tensor_of(script *s)
{
    static char zeros[MOST_BYTES];
    static const rf_dtype dtypes[] = { RF_FLOAT32, RF_INT64, RF_BOOL, RF_COMPLEX64 };
    rf_tensor tensor = { dtypes[choice(s, RF_LENGTH(dtypes))],
                         { (int)choice(s, 4), { 0 } },
                         zeros };
    for (int i = 0; i < tensor.shape.rank; i++)
        tensor.shape.dims[i] = (int64_t)choice(s, 8);
    return tensor;
}

static void write_number(rf_hdf5 *file, const char *name, const char *key, int64_t value)
{
    FUZZ_REQUIRE(rf_hdf5_write_attribute(file, name, key,
                                         &(rf_tensor){ RF_INT64, RF_SCALAR, &value }) == RF_OK);
}

static rf_hdf5 *create(const char *folder, const char *name, rf_path *path)
{
    rf_hdf5 *file = NULL;
    FUZZ_REQUIRE(rf_path_format(path, "%s/%s", folder, name) == RF_OK);
    unlink(path->text);
    FUZZ_REQUIRE(rf_hdf5_create(path->text, &file) == RF_OK);
    return file;
}

static rf_digest write_shard(script *s, const char *folder, size_t index)
{
    char name[32];
    snprintf(name, sizeof name, RF_SHARD_FILE, index);
    rf_path path;
    rf_hdf5 *file = create(folder, name, &path);
    rf_tensor part = tensor_of(s);
    FUZZ_REQUIRE(rf_hdf5_close(file, rf_hdf5_write(file, "variables/w", &part)) == RF_OK);
    rf_digest digest;
    FUZZ_REQUIRE(rf_digest_file(path.text, &digest) == RF_OK);
    digest.bytes += choice(s, 16) == 15;
    return digest;
}

/* A table of int64s or, if the script says so, something else. */
static rf_tensor table_of(script *s, void *rows, size_t count, size_t row_size)
{
    rf_tensor table = { RF_INT64, RF_SHAPE((int64_t)count, (int64_t)(row_size / sizeof(int64_t))),
                        rows };
    return choice(s, 16) == 15 ? tensor_of(s) : table;
}

static void write_checkpoint(script *s, const char *folder)
{
    rf_digest digests[MOST];
    size_t n_shards = choice(s, MOST + 1), n_slices = choice(s, MOST + 1);
    for (size_t i = 0; i < n_shards; i++)
        digests[i] = write_shard(s, folder, i);
    int64_t slices[MOST][sizeof(rf_stored_slice) / sizeof(int64_t)];
    for (size_t i = 0; i < n_slices; i++)
        for (size_t j = 0; j < RF_LENGTH(slices[i]); j++)
            slices[i][j] = number(s);

    rf_path path;
    rf_hdf5 *file = create(folder, RF_INDEX_FILE, &path);
    write_number(file, "/", "format_version", number(s));
    write_number(file, "/", "global_step", number(s));
    rf_tensor whole = tensor_of(s), note = tensor_of(s);
    rf_tensor shard_table = table_of(s, digests, n_shards, sizeof *digests);
    rf_tensor slice_table = table_of(s, slices, n_slices, sizeof *slices);
    FUZZ_REQUIRE(rf_hdf5_write(file, "variables/w", &whole) == RF_OK);
    FUZZ_REQUIRE(rf_hdf5_write(file, "shards", &shard_table) == RF_OK);
    (void)rf_hdf5_write_attribute(file, "variables/w", "slices", &slice_table); /* not if empty */
    const char *notes[] = { "ignored", "ints/n", "texts/t", "optimizer/w", "graph" };
    FUZZ_REQUIRE(rf_hdf5_write(file, notes[choice(s, RF_LENGTH(notes))], &note) == RF_OK);
    FUZZ_REQUIRE(rf_hdf5_close(file, RF_OK) == RF_OK);
    if (choice(s, 16) != 15)
        FUZZ_REQUIRE(rf_seal_append(path.text) == RF_OK);
}

static void read_rows(script *s, rf_checkpoint *checkpoint)
{
    const rf_stored_tensor *tensor;
    FUZZ_REQUIRE(rf_checkpoint_find(checkpoint, "w", &tensor) == RF_OK);
    int64_t rows = rf_shape_rows(tensor->whole.shape), stride = 1 + (int64_t)choice(s, 3);
    int64_t first = (int64_t)choice(s, (size_t)stride),
            count = (rows - first + stride - 1) / stride;
    rf_tensor part = { tensor->whole.dtype, rf_shape_with_rows(tensor->whole.shape, count), NULL };
    if (!count || !rf_tensor_bytes(&part))
        return;
    part.data = malloc(rf_tensor_bytes(&part)); /* exactly, for the sanitizer to guard */
    memset(part.data, 1, rf_tensor_bytes(&part));
    if (accepted(rf_checkpoint_read_strided(checkpoint, tensor,
                                            (rf_strided_rows){ first, count, stride }, &part)))
        FUZZ_REQUIRE(!memchr(part.data, 1, rf_tensor_bytes(&part))); /* no row was left out */
    free(part.data);
}

static char folder[] = "/dev/shm/rankflow-fuzz-XXXXXX";

static void remove_folder(void)
{
    (void)rf_path_remove(folder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!rf_path_is_folder(folder))
        FUZZ_REQUIRE(mkdtemp(folder) && atexit(remove_folder) == 0);
    script s = { data, size };
    write_checkpoint(&s, folder);
    rf_checkpoint *checkpoint = NULL;
    if (accepted(rf_checkpoint_open(folder, &checkpoint))) {
        read_rows(&s, checkpoint);
        (void)accepted(rf_checkpoint_verify(checkpoint));
    }
    rf_checkpoint_destroy(checkpoint);
    return 0;
}
