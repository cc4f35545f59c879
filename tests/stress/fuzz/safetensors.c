/* Every tensor that a file lists must be read, or refused with a message. */
#include "checkpoint/safetensors.h"

#include "fuzz.h"

static void read_rows(const rf_safetensors *file, size_t index, rf_tensor rows, int64_t first)
{
    rows.shape = rf_shape_with_rows(rows.shape, rf_shape_rows(rows.shape) - first);
    rows.data = malloc(rf_tensor_bytes(&rows)); /* exactly, for the sanitizer to guard */
    if (accepted(rf_safetensors_read_rows(file, index, first, &rows)) && rows.dtype == RF_BOOL)
        for (size_t i = 0; i < rf_tensor_count(&rows); i++)
            FUZZ_REQUIRE(((const uint8_t *)rows.data)[i] <= 1);
    free(rows.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rf_pool pool = { 0 };
    rf_safetensors *file = NULL;
    rf_contents contents;
    bool is_open = accepted(rf_safetensors_open(file_of(data, size), &pool, &file, &contents));
    for (size_t i = 0; is_open && i < contents.n_tensors; i++) {
        rf_tensor whole = contents.tensors[i].whole;
        FUZZ_REQUIRE(rf_tensor_count(&whole) <= size);
        read_rows(file, i, whole, 0);
        whole.dtype = whole.dtype == RF_FLOAT64 ? RF_FLOAT32 : whole.dtype;
        read_rows(file, i, whole, rf_shape_rows(whole.shape) / 2);
    }
    rf_safetensors_close(file);
    rf_pool_release(&pool);
    return 0;
}
