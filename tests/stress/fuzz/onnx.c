/* An ONNX model is imported to run, and then to train, with a batch of any size. */
#include "fuzz.h"
#include "import/onnx/import.h"
#include "import/onnx/skeleton.h"
#include "import/onnx/tensor.h"
#include "rankflow/ops.h"

#define MOST_INPUTS 8

static void import(rf_onnx_model *model, rf_import_purpose purpose)
{
    rf_graph *g = NULL;
    FUZZ_REQUIRE(rf_graph_create(&g) == RF_OK);
    rf_import_input inputs[MOST_INPUTS];
    rf_import_options options = { .inputs = inputs };
    for (size_t i = 0; purpose != RF_IMPORT_TO_RUN && i < model->graph->n_input; i++) {
        rf_tensor type;
        if (i == MOST_INPUTS || rf_onnx_describe_value(model->graph->input[i], &type) != RF_OK)
            break;
        if (i == 0 && type.shape.rank > 0)
            type.shape.dims[0] = RF_UNKNOWN;
        inputs[options.n_inputs++] =
            (rf_import_input){ model->graph->input[i]->name,
                               rf_placeholder(g, NULL, type.dtype, type.shape) };
    }
    if (accepted(rf_onnx_import(model, g, &options, purpose, NULL)) && purpose != RF_IMPORT_TO_RUN)
        (void)accepted(rf_onnx_add_skeleton(model, g));
    rf_graph_destroy(g);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rf_onnx_model *model = NULL;
    if (accepted(rf_onnx_model_parse(NULL, data, size, &model))) {
        import(model, RF_IMPORT_TO_RUN);
        import(model, RF_IMPORT_TO_TRAIN);
    }
    rf_onnx_model_destroy(model);
    return 0;
}
