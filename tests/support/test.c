#include "support/test.h"

#include <errno.h>
#include <stdlib.h>

void test_assert_status(rf_status got, rf_status want, const char *text, const char *call,
                        const char *file, int line)
{
    const char *message = got == RF_OK ? "" : rf_error_message();
    ck_assert_msg(got == want && strstr(message, text),
                  "%s:%d: %s gave status %d \"%s\", expected %d with \"%s\"", file, line, call, got,
                  message, want, text);
}

/* SplitMix64. */
double test_random(uint64_t *state)
{
    uint64_t z = *state += 0x9E3779B97F4A7C15U;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9U;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBU;
    return (double)((z ^ (z >> 31)) >> 11) * 0x1p-52 - 1;
}

int test_random_below(uint64_t *state, int bound)
{
    return (int)((test_random(state) + 1) / 2 * bound);
}

int main(void)
{
    Suite *suite = suite_create(program_invocation_short_name);
    TCase *cases = tcase_create("all");
    tcase_set_timeout(cases, 120); /* against hangs only: speed is for benchmarks */
    test_cases(cases);
    suite_add_tcase(suite, cases);

    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
