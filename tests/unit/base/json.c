#include "base/json.h"

#include <math.h>

#include "support/test.h"

static void assert_written(json_t *value, const char *expected)
{
    char *text = NULL;
    ck_assert_int_eq(rf_json_format(value, RF_JSON_LINE, &text), RF_OK);
    ck_assert_str_eq(text, expected);
    free(text);
}

START_TEST(numbers_are_short_and_whole_ones_exact)
{
    assert_written(rf_json_number(0.1), "0.1");
    assert_written(rf_json_number(0.1F), "0.100000001");
    assert_written(rf_json_number(3), "3");
    assert_written(rf_json_number(-0.0), "-0.0");
    assert_written(rf_json_number(123456789012), "123456789012");
    assert_written(rf_json_number(1e300), "1e300");
    assert_written(rf_json_size(INT64_MAX), "9223372036854775807");
    assert_written(rf_json_number(NAN), "null");
    assert_written(rf_json_number(-INFINITY), "null");
}
END_TEST

START_TEST(any_bytes_are_a_key_or_a_text)
{
    json_t *object = json_object();
    rf_json_set(&object, "caf\xE9", rf_json_text("\xC3\xA9 \xC3 \"\x1B\xC2\x9B"));
    rf_json_set(&object, "none", rf_json_text(NULL));
    assert_written(object,
                   "{\"caf\\uFFFD\": \"\\u00E9 \\uFFFD \\\"\\u001B\\u009B\", \"none\": null}");
}
END_TEST

START_TEST(a_missing_part_fails_the_whole)
{
    json_t *list = json_array(), *object = json_object();
    rf_json_append(&list, NULL);
    rf_json_append(&list, json_integer(1));
    rf_json_set(&object, "list", list);
    rf_json_set(&object, "later", json_integer(2));
    ck_assert_int_eq(rf_json_print(stdout, object, RF_JSON_LINE), RF_ERR_MEMORY);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, numbers_are_short_and_whole_ones_exact);
    tcase_add_test(cases, any_bytes_are_a_key_or_a_text);
    tcase_add_test(cases, a_missing_part_fails_the_whole);
}
