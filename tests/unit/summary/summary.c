/* Histograms against a plain count, and what summaries and their writer refuse. The files that they
 * write are read in tests/cli/report. */
#include <float.h>
#include <math.h>

#include "kernels/cpu/reduce/histogram.h"
#include "support/files.h"
#include "support/numbers.h"

#define COUNT 5003 /* several blocks, and a tail */

static const struct {
    double center, spread;
} ranges[] = {
    { 0, 1 }, { 1, 1e-3 }, { -7, 0 }, { 0, 0 }, { 0, 1e-310 }, { 0, DBL_MAX }, { 1e300, 1e297 },
};

static rf_histogram histogram_of(const double *x, size_t count)
{
    rf_histogram h = { 0 };
    rf_tensor tensor = rf_tensor_view(RF_FLOAT64, RF_SHAPE((int64_t)count), x);
    rf_histogram_add(&h, &tensor);
    return h;
}

START_TEST(counts_are_exact_wherever_the_numbers_are_cut)
{
    static double x[COUNT];
    uint64_t state = 1;
    for (size_t i = 0; i < COUNT; i++) /* ever wider, so that the buckets must grow */
        x[i] = ranges[_i].center + ranges[_i].spread * (test_random(&state) * (double)i / COUNT);
    const rf_histogram whole = histogram_of(x, COUNT);

    double want[RF_HISTOGRAM_BUCKETS] = { 0 };
    size_t last = 0;
    for (size_t i = 0; i < COUNT; i++) {
        size_t bucket = 0;
        while (bucket < RF_HISTOGRAM_BUCKETS && x[i] >= rf_histogram_limit(&whole, bucket))
            bucket++;
        ck_assert_uint_lt(bucket, RF_HISTOGRAM_BUCKETS);
        want[bucket]++;
        last = bucket > last ? bucket : last;
    }
    ck_assert_mem_eq(whole.buckets, want, sizeof want);
    ck_assert(want[0] > 0 && (ranges[_i].spread < 1e-300 || last >= RF_HISTOGRAM_BUCKETS / 2));

    for (size_t cut = 0; cut < COUNT; cut += 1 + cut * 3) {
        rf_histogram merged = histogram_of(x + cut, COUNT - cut), rest = histogram_of(x, cut);
        rf_histogram_merge(&merged, &rest);
        ck_assert_mem_eq(merged.buckets, want, sizeof want);
        ck_assert(merged.min == whole.min && merged.max == whole.max && merged.count == COUNT);
    }
}
END_TEST

START_TEST(a_tiny_negative_number_stays_within_the_buckets)
{
    const rf_histogram h = histogram_of((double[]){ -1e-300, 0, 1e300 }, 3);
    double total = 0;
    for (size_t i = 0; i < RF_HISTOGRAM_BUCKETS; i++)
        total += h.buckets[i];
    ck_assert(total == 3 && h.min == -1e-300);
}
END_TEST

START_TEST(what_is_not_finite_is_left_out)
{
    rf_histogram h = histogram_of((double[]){ NAN, 2, INFINITY, -1, -INFINITY }, 5);
    ck_assert(h.count == 2 && h.min == -1 && h.max == 2 && h.sum == 1 && h.sum_squares == 5);
    ck_assert(histogram_of((double[]){ NAN }, 1).count == 0);
}
END_TEST

START_TEST(builders_name_what_they_cannot_take)
{
    rf_value pair = TEST_VECTOR(RF_FLOAT32, 1, 2);
    ASSERT_REFUSED(rf_summary_scalar(NULL, "x", pair), RF_ERR_SHAPE, "one element, not [2]");
    ASSERT_REFUSED(rf_summary_histogram(NULL, "", pair), RF_ERR_ARGUMENT, "needs a name");
    ASSERT_REFUSED(rf_summary_histogram(NULL, NULL, pair), RF_ERR_ARGUMENT, "needs a name");
    ASSERT_REFUSED(rf_summary_histogram(NULL, "a\xff", pair), RF_ERR_ARGUMENT, "UTF-8");
    rf_value two_channels = rf_reshape(NULL, pair, RF_SHAPE(1, 1, 1, 2));
    ASSERT_REFUSED(rf_summary_image(NULL, "x", two_channels, 1), RF_ERR_SHAPE, "[1,1,1,2]");
    rf_value grey = rf_reshape(NULL, pair, RF_SHAPE(1, 1, 2));
    ASSERT_REFUSED(rf_summary_image(NULL, "x", grey, 0), RF_ERR_ARGUMENT, "max_images is 0");
    size_t count = 1;
    rf_collection_get(NULL, RF_SUMMARIES, &count);
    ck_assert_uint_eq(count, 0);
}
END_TEST

START_TEST(the_writer_takes_only_whole_summaries)
{
    rf_summary_writer *writer;
    rf_session *session;
    rf_tensor nothing, summary;
    ASSERT_OK(rf_summary_writer_create("a/b", NULL, &writer));
    ASSERT_OK(rf_session_create(NULL, NULL, &session));
    ASSERT_OK(rf_session_eval(session, rf_summary_merge_all(NULL), &nothing));
    ASSERT_OK(rf_summary_writer_add(writer, nothing, 1));

    rf_value pixels = rf_reshape(NULL, TEST_VECTOR(RF_FLOAT32, NAN, -2), RF_SHAPE(1, 1, 2));
    ASSERT_OK(rf_session_eval(session, rf_summary_image(NULL, "\"<\033>", pixels, 3), &summary));
    ASSERT_OK(rf_summary_writer_add(writer, summary, 1));
    const uint8_t *end = (const uint8_t *)summary.data + summary.shape.dims[0];
    ck_assert(end[-2] == 0 && end[-1] == 1);
    while (--summary.shape.dims[0])
        ASSERT_FAILS(rf_summary_writer_add(writer, summary, 1), RF_ERR_ARGUMENT, "not a fetched");
    ASSERT_FAILS(rf_summary_writer_add(writer, (rf_tensor){ 0 }, 1), RF_ERR_ARGUMENT, "not a");
    ASSERT_FAILS(rf_summary_writer_add_scalar(writer, "", 1, 1), RF_ERR_ARGUMENT, "a tag");
    rf_session_destroy(session);
    rf_summary_writer_destroy(writer);

    test_write_file("file", "x", 1);
    ASSERT_FAILS(rf_summary_writer_create("file", NULL, &writer), RF_ERR_IO, "file");
}
END_TEST

START_TEST(a_failed_write_is_taken_back)
{
    rf_summary_writer *writer;
    ASSERT_OK(rf_summary_writer_create("logs", NULL, &writer));
    char path[256];
    snprintf(path, sizeof path, "logs/%s", test_list_folder("logs"));
    long empty = test_file_size(path);
    ASSERT_OK(rf_summary_writer_add_scalar(writer, "x", 1, 1));
    long one = test_file_size(path);

    test_limit_file_size(one + 5);
    rf_status status = rf_summary_writer_add_scalar(writer, "x", 2, 2);
    test_limit_file_size(-1);
    ASSERT_FAILS(status, RF_ERR_IO, "cannot write logs/events.out.tfevents.");
    ck_assert_int_eq(test_file_size(path), one);
    ASSERT_OK(rf_summary_writer_add_scalar(writer, "x", 3, 3));
    ck_assert_int_eq(test_file_size(path), one + (one - empty));
    rf_summary_writer_destroy(writer);

    test_write_file("logs/events.out.tfevents.1.other", "x", 1);
    ASSERT_OK(rf_summary_writer_create(
        "logs", RF_OPTIONS(rf_summary_writer_options, .purge_step = 3), &writer));
    rf_summary_writer_destroy(writer);
    ck_assert_int_eq(test_file_size(path), one);
    ck_assert_int_eq(test_file_size("logs/events.out.tfevents.1.other"), 1);
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_default_graph(cases);
    test_use_scratch_folders(cases);
    tcase_add_loop_test(cases, counts_are_exact_wherever_the_numbers_are_cut, 0, LENGTH(ranges));
    tcase_add_test(cases, a_tiny_negative_number_stays_within_the_buckets);
    tcase_add_test(cases, what_is_not_finite_is_left_out);
    tcase_add_test(cases, builders_name_what_they_cannot_take);
    tcase_add_test(cases, the_writer_takes_only_whole_summaries);
    tcase_add_test(cases, a_failed_write_is_taken_back);
}
