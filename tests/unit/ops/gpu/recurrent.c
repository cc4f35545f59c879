/* Recurrent layers and upsampling. */
#include "support/gpu_check.h"

static const int64_t batches[] = { 23, 1, 0 };

START_TEST(recurrences_are_close_to_the_cpus)
{
    bool is_gru = _i & 1, reverse = _i & 2;
    rf_dtype dtype = _i & 4 ? RF_FLOAT64 : RF_FLOAT32;
    int64_t batch = batches[_i / 8], length = 5, units = 13, places = batch * length;
    int64_t gates = (is_gru ? 3 : 4) * units;
    const rf_attr *attrs = RF_ATTRS(RF_ATTR_BOOL("reverse", reverse));
    rf_tensor kernel = test_between(dtype, RF_SHAPE(units, gates), -0.3, 0.3);
    rf_tensor mask = test_plain(RF_BOOL, RF_SHAPE(batch, length));
    const rf_tensor forward[] = {
        test_plain(dtype, RF_SHAPE(batch, length, 2)),
        test_plain(dtype, RF_SHAPE(places, gates)),
        kernel,
        test_plain(dtype, is_gru ? RF_SHAPE(2, gates) : RF_SHAPE(gates)),
        mask,
    };
    const rf_tensor backward[] = {
        test_plain(dtype, RF_SHAPE(batch, length, units)),
        test_plain(dtype, RF_SHAPE(batch, units)),
        kernel,
        test_between(dtype, RF_SHAPE(places, units), -1, 1),
        test_between(dtype, RF_SHAPE(places, gates + units), 0, 1),
        mask,
    };
    for (size_t masks = 0; masks < 2; masks++) {
        CHECK_GPU(is_gru ? "RfGRU" : "RfLSTM", forward, 4 + masks, attrs, .tolerance = 8);
        CHECK_GPU(is_gru ? "RfGRUGrad" : "RfLSTMGrad", backward, 5 + masks, attrs, .tolerance = 8);
    }
}
END_TEST

START_TEST(upsampling_has_the_cpus_bits)
{
    rf_tensor x = test_awkward(_i & 4 ? RF_FLOAT64 : RF_FLOAT32, RF_SHAPE(3, 12, 6, 5));
    for (int64_t axis = 1; axis <= 2; axis++)
        CHECK_GPU("RfUpsample", TEST_TENSORS(x),
                  RF_ATTRS(RF_ATTR_INT("axis", axis), RF_ATTR_INT("factor", 5 - axis),
                           RF_ATTR_BOOL("linear", _i & 1), RF_ATTR_BOOL("adjoint", _i & 2)));
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_gpu(cases);
    tcase_add_loop_test(cases, recurrences_are_close_to_the_cpus, 0, 8 * LENGTH(batches));
    tcase_add_loop_test(cases, upsampling_has_the_cpus_bits, 0, 8);
}
