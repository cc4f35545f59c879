#include "import/tensorflow/files/output_names.h"

#include <string.h>

#include "base/spelling.h"
#include "import/tensorflow/translation.h"

/* clang-format off */
static const struct {
    const char *ops, *names;
} table[] = {
    { "AllCandidateSampler FixedUnigramCandidateSampler LearnedUnigramCandidateSampler "
      "LogUniformCandidateSampler ThreadUnsafeUnigramCandidateSampler UniformCandidateSampler",
      "sampled_candidates true_expected_count sampled_expected_count" },
    { "ApproxTopK TopK TopKV2", "values indices" },
    { "BatchSelfAdjointEigV2 Eig SelfAdjointEigV2", "e v" },
    { "BatchSvd Svd", "s u v" },
    { "BroadcastGradientArgs", "r0 r1" },
    { "ComputeAccidentalHits", "indices ids weights" },
    { "DenseToDenseSetOperation", "result_indices result_values result_shape" },
    { "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
      "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3" },
    { "FusedBatchNormGrad FusedBatchNormGradV2",
      "x_backprop scale_backprop offset_backprop reserve_space_3 reserve_space_4" },
    { "FusedBatchNormGradV3",
      "x_backprop scale_backprop offset_backprop reserve_space_4 reserve_space_5" },
    { "ListDiff", "out idx" },
    { "LogMatrixDeterminant", "sign log_abs_determinant" },
    { "Lu", "lu p" },
    { "MaxPoolWithArgmax", "output argmax" },
    { "Merge RefMerge", "output value_index" },
    { "Qr", "q r" },
    { "SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", "loss backprop" },
    { "SparseFillEmptyRows", "output_indices output_values empty_row_indicator reverse_index_map" },
    { "SparseReshape", "output_indices output_shape" },
    { "SparseSegmentMeanGradV2 SparseSegmentSqrtNGradV2 SparseSegmentSumGradV2",
      "output sorted_unique_indices" },
    { "StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg", "key counter alg" },
    { "Switch RefSwitch", "output_false output_true" },
    { "TensorArrayConcatV3", "value lengths" },
    { "TensorArrayGradV3 TensorArrayGradWithShape", "grad_handle flow_out" },
    { "TensorArrayV3", "handle flow" },
    { "TensorListConcat TensorListConcatV2", "tensor lengths" },
    { "TensorListPopBack", "output_handle tensor" },
    { "Unique UniqueV2 UniqueWithCounts UniqueWithCountsV2", "y idx count" },
};
/* clang-format on */

static rf_status find_in(const char *names, const char *name, size_t length, size_t *out)
{
    for (*out = 0; *names; ++*out) {
        size_t own = strcspn(names, " ");
        if (own == length && memcmp(names, name, length) == 0)
            return RF_OK;
        names += own + (names[own] == ' ');
    }
    return rf_error(RF_ERR_FORMAT, "its op has no such output");
}

rf_status rf_output_index(const char *op, const char *name, size_t length, size_t *out)
{
    for (size_t i = 0; i < RF_LENGTH(table); i++)
        if (rf_word_in(op, table[i].ops))
            return find_in(table[i].names, name, length, out);
    const rf_translation *how;
    const rf_op_def *def = rf_translate(op, &how);
    *out = 0;
    if (def && strcmp(def->name, op) == 0 && def->n_outputs > 1)
        return rf_error(RF_ERR_UNSUPPORTED, "%s is not supported within a function", op);
    return RF_OK;
}
