/* A TensorFlow checkpoint. The input is the size of the data file in two bytes, that file, and the
 * index. The index gets a right checksum for its first block, or nothing would get past that. */
#include "import/tensorflow/files/bundle.h"

#include <string.h>

#include "base/crc32c.h"
#include "base/file.h"
#include "fuzz.h"
#include "import/tensorflow/files/sorted_table.h"

#define FOOTER_BYTES 48
#define TRAILER_BYTES 5

static char folder[] = "/tmp/rankflow-fuzz-XXXXXX";

static void remove_folder(void)
{
    (void)rf_path_remove(folder);
}

static rf_path write_file(const char *suffix, const uint8_t *data, size_t size)
{
    rf_path path;
    FUZZ_REQUIRE(rf_path_format(&path, "%s/model.%s", folder, suffix) == RF_OK);
    FILE *stream = fopen(path.text, "wb");
    FUZZ_REQUIRE(stream && fwrite(data, 1, size, stream) == size && fclose(stream) == 0);
    return path;
}

/* The first block ends where the footer says that the filters start. */
static void mend_checksum(uint8_t *index, size_t size)
{
    uint64_t end;
    if (size < FOOTER_BYTES ||
        !rf_take_varint(&(rf_byte_span){ index + size - FOOTER_BYTES, FOOTER_BYTES }, &end) ||
        end < TRAILER_BYTES || end > size)
        return;
    uint32_t checksum = rf_masked_crc32c(index, end - sizeof checksum);
    memcpy(index + end - sizeof checksum, &checksum, sizeof checksum);
}

static void read_rows(rf_bundle *bundle, const rf_bundle_tensor *tensor, int64_t first)
{
    rf_tensor rows = tensor->whole;
    rows.shape = rf_shape_with_rows(rows.shape, rf_shape_rows(rows.shape) - first);
    rows.data = malloc(rf_tensor_bytes(&rows)); /* exactly, for the sanitizer to guard */
    accepted(rf_bundle_read_rows(bundle, tensor, first, &rows));
    free(rows.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool has_folder;
    FUZZ_REQUIRE(has_folder || (mkdtemp(folder) && atexit(remove_folder) == 0));
    has_folder = true;
    size_t start = size < 2 ? size : 2 + (data[0] | (size_t)data[1] << 8);
    if (start >= size)
        return 0;
    uint8_t *index = memcpy(malloc(size - start), data + start, size - start);
    mend_checksum(index, size - start);
    write_file("data-00000-of-00001", data + 2, start - 2);
    rf_path path = write_file("index", index, size - start);
    free(index);

    rf_bundle *bundle = NULL;
    bool is_open = accepted(rf_bundle_open(path.text, &bundle));
    for (size_t i = 0; is_open && rf_bundle_at(bundle, i); i++) {
        const rf_bundle_tensor *tensor = rf_bundle_at(bundle, i);
        if (tensor->is_supported) {
            read_rows(bundle, tensor, rf_shape_rows(tensor->whole.shape) / 2);
            read_rows(bundle, tensor, 0);
        }
    }
    rf_bundle_destroy(bundle);
    return 0;
}
