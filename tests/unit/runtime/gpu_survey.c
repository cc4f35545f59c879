/* Which card each worker of a host takes, however the batch system shows them. */
#include "runtime/rank/gpu_survey.h"

#include "support/test.h"

/* A word for each worker, with a letter for each card that it sees; then the cards taken. */
static const struct {
    const char *seen, *taken;
} hosts[] = {
    { "abc abc abc abc", "abca" }, /* --gpus-per-node */
    { "a b c", "abc" },            /* --gpus-per-task=1 */
    { "ab cd", "ac" },             /* --gpus-per-task=2 */
    { "ab ab cd cd", "abcd" },     /* --gpu-bind=closest, with tasks in blocks */
    { "ab cd ab cd", "acbd" },     /* the same, dealt round the sockets */
    { "ba ab", "ba" },             /* CUDA_VISIBLE_DEVICES in two orders */
};

START_TEST(no_card_is_shared_while_another_stands_idle)
{
    static rf_gpu_survey surveys[4];
    rf_gpu_survey *workers[] = { &surveys[0], &surveys[1], &surveys[2], &surveys[3] };
    size_t count = 1;
    memset(surveys, 0, sizeof surveys);
    for (const char *card = hosts[_i].seen; *card; card++) {
        rf_gpu_survey *own = workers[count - 1];
        if (*card == ' ')
            count++;
        else
            own->at[own->count++].id[0] = *card;
    }
    rf_gpu_survey_take(workers, count);
    for (size_t i = 0; i < count; i++)
        ck_assert_int_eq(rf_gpu_survey_taken(workers[i])->id[0], hosts[_i].taken[i]);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, no_card_is_shared_while_another_stands_idle, 0, LENGTH(hosts));
}
