/* Attention, rotary embeddings and the norms along rows. */
#include "support/gpu_check.h"

#define ULPS 64

static rf_tensor floats(rf_shape shape)
{
    return test_plain(RF_FLOAT32, shape);
}

START_TEST(attention_is_close)
{
    static const struct {
        int64_t queries, keys, depth, value_depth, position;
        bool causal, masks;
        float dropout;
    } cases[] = {
        { 5, 7, 3, 2, 0, false, false, 0 },       { 130, 130, 17, 8, 0, true, false, 0 },
        { 66, 140, 4, 70, 0, false, true, 0.3F }, { 70, 100, 8, 8, 13, true, true, 0.1F },
        { 70, 9, 2, 2, -66, true, false, 0 },     { 0, 3, 2, 2, 0, true, false, 0 },
        { 3, 0, 2, 2, 0, false, true, 0 },
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        int64_t queries = cases[i].queries, keys = cases[i].keys;
        rf_shape y = RF_SHAPE(2, queries, 2, cases[i].value_depth);
        rf_tensor mask = test_between(RF_BOOL, RF_SHAPE(2, keys), 0, 2);
        rf_tensor in[] = {
            floats(RF_SHAPE(2, queries, 2, cases[i].depth)),
            floats(RF_SHAPE(2, keys, 2, cases[i].depth)),
            floats(RF_SHAPE(2, keys, 2, cases[i].value_depth)),
            test_scalar(RF_INT64, (double)cases[i].position),
            test_plain(RF_INT64, RF_SHAPE(2)),
            mask,
            test_between(RF_FLOAT32, RF_SHAPE(2, 2, queries), 3, 5),
            floats(y),
            mask,
        };
        const rf_attr *attrs = RF_ATTRS(RF_ATTR_BOOL("causal", cases[i].causal),
                                        RF_ATTR_FLOAT("dropout", cases[i].dropout));
        CHECK_GPU("RfAttention", in, 5U + cases[i].masks, attrs, .tolerance = ULPS);
        in[5] = floats(y);
        CHECK_GPU("RfAttentionGrad", in, 8U + cases[i].masks, attrs, .tolerance = ULPS);
    }
    rf_tensor doubles = test_plain(RF_FLOAT64, RF_SHAPE(1, 2, 1, 2));
    CHECK_GPU("RfAttention",
              TEST_TENSORS(doubles, doubles, doubles, test_scalar(RF_INT64, 0),
                           test_plain(RF_INT64, RF_SHAPE(2))),
              .on_host = true);
}
END_TEST

START_TEST(rotary_has_the_same_bits)
{
    rf_dtype dtype = _i & 1 ? RF_FLOAT64 : RF_FLOAT32;
    rf_shape table = _i & 2 ? RF_SHAPE(3, 11, 5) : RF_SHAPE(11, 5);
    CHECK_GPU("RfRotary", TEST_TENSORS(test_plain(dtype, RF_SHAPE(3, 11, 2, 10)),
                                       test_plain(dtype, table), test_plain(dtype, table)));
}
END_TEST

START_TEST(norms_are_close)
{
    static const int64_t sizes[][2] = { { 3, 5 }, { 37, 130 }, { 2, 2100 }, { 9000, 3 }, { 0, 4 } };
    rf_dtype dtype = _i ? RF_FLOAT64 : RF_FLOAT32;
    const rf_attr *attrs = RF_ATTRS(RF_ATTR_FLOAT("epsilon", 0.01F));
    for (int i = 0; i < LENGTH(sizes); i++) {
        rf_shape all = RF_SHAPE(sizes[i][0], sizes[i][1]), row = RF_SHAPE(sizes[i][1]);
        rf_tensor x = test_plain(dtype, all), dy = test_plain(dtype, all);
        rf_tensor scale = test_plain(dtype, row), offset = test_plain(dtype, row);
        CHECK_GPU("RfLayerNorm", TEST_TENSORS(x, scale, offset), attrs, .tolerance = ULPS);
        CHECK_GPU("RfRmsNorm", TEST_TENSORS(x, scale), attrs, .tolerance = ULPS);
        CHECK_GPU("RfLayerNormGrad", TEST_TENSORS(x, scale, dy), attrs, .tolerance = ULPS);
        CHECK_GPU("RfRmsNormGrad", TEST_TENSORS(x, scale, dy), attrs, .tolerance = ULPS);
    }
}
END_TEST

START_TEST(activations_are_close)
{
    static const char *const ops[] = { "RfGelu",         "RfGeluGrad", "RfGeluTanh",
                                       "RfGeluTanhGrad", "RfSilu",     "RfSiluGrad" };
    rf_dtype dtype = _i ? RF_FLOAT64 : RF_FLOAT32;
    rf_tensor in[] = { test_between(dtype, RF_SHAPE(515), -9, 9),
                       test_with(test_between(dtype, RF_SHAPE(515), -9, 9), 0, -1000) };
    for (size_t i = 0; i < RF_LENGTH(ops); i++)
        CHECK_GPU(ops[i], in, 1 + i % 2, .tolerance = 16);
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_gpu(cases);
    tcase_add_test(cases, attention_is_close);
    tcase_add_loop_test(cases, rotary_has_the_same_bits, 0, 4);
    tcase_add_loop_test(cases, norms_are_close, 0, 2);
    tcase_add_loop_test(cases, activations_are_close, 0, 2);
}
