/* The input is a saved_model.pb, for the variables of a real model. */
#include "import/tensorflow/files/saved_model.h"

#include "fuzz.h"
#include "import/tensorflow/import.h"

#define FOLDER "tests/data/saved/keras"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rf_graph *g = NULL;
    rf_graph_file *file = calloc(1, sizeof *file);
    FUZZ_REQUIRE(rf_path_is_folder(FOLDER) && file && rf_graph_create(&g) == RF_OK);
    *file = (rf_graph_file){ .root = file, .memory.allowance = 64 << 20 };
    if (accepted(rf_saved_model_read(file, FOLDER, data, size)))
        accepted(rf_graph_file_import(file, g,
                                      &(rf_import_request){ .purpose = RF_IMPORT_TO_TRAIN }, NULL));
    rf_graph_destroy(g);
    rf_graph_file_destroy(file);
    return 0;
}
