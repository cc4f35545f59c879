/* The doctor's verdicts on machines that no job here can be made to run on. */
#include "tools/doctor/doctor.h"

#include <mpi.h>

#include "support/test.h"

/* Healthy hosts of 4 cores with 2 threads each, whose one rank is bound to a thread of each. */
static rf_diagnosis healthy(int hosts)
{
    rf_machine *all = calloc((size_t)hosts, sizeof *all);
    ck_assert_ptr_nonnull(all);
    for (rf_machine *m = all; m < all + hosts; m++) {
        m->first_on_host = (int)(m - all);
        m->mpi_thread_level = MPI_THREAD_SERIALIZED;
        m->shared_memory = m->free_shared_memory = m->locked_memory = RF_UNLIMITED;
        m->threads_per_core = 2;
        for (size_t thread = 0; thread < 8; thread++) {
            CPU_SET(thread, &m->usable_cores);
            CPU_SET(thread / 2, &m->cores);
        }
    }
    return (rf_diagnosis){ .machines = { all, hosts } };
}

START_TEST(a_build_without_verbs_is_a_problem_only_beside_an_adapter)
{
    rf_diagnosis diagnosis = healthy(1);
    ASSERT_OK(rf_diagnose(&diagnosis));
    ck_assert_uint_eq(diagnosis.problems.count, 0);
    diagnosis.machines.at->kernel_rdma_device[0] = 'x';
    ASSERT_OK(rf_diagnose(&diagnosis));
    ck_assert_uint_eq(diagnosis.problems.count, 1);
    ck_assert_str_eq(diagnosis.problems.at->id, "no-verbs");
    rf_diagnosis_release(&diagnosis);
}
END_TEST

/* The card and the software of a second worker. The first has "A" and "1". */
static const struct {
    rf_gpu_info card;
    rf_short_text software;
    size_t problems;
} second_gpus[] = { { { .name = "A" }, { "1" }, 0 },
                    { { .name = "B" }, { "1" }, 1 },
                    { { .name = "A" }, { "2" }, 1 } };

START_TEST(workers_should_have_the_same_card_and_libraries)
{
    rf_diagnosis diagnosis = healthy(2);
    diagnosis.gpu_workers = 2;
    for (int rank = 0; rank < 2; rank++) {
        int row = rank ? _i : 0;
        diagnosis.machines.at[rank].gpus =
            (rf_machine_gpus){ .software = second_gpus[row].software,
                               .seen = { 1, .at = { second_gpus[row].card } },
                               .takes_one = true };
    }
    ASSERT_OK(rf_diagnose(&diagnosis));
    ck_assert_uint_eq(diagnosis.problems.count, second_gpus[_i].problems);
    if (diagnosis.problems.count)
        ck_assert_str_eq(diagnosis.problems.at->id, "different-gpu");
    rf_diagnosis_release(&diagnosis);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, a_build_without_verbs_is_a_problem_only_beside_an_adapter);
    tcase_add_loop_test(cases, workers_should_have_the_same_card_and_libraries, 0,
                        LENGTH(second_gpus));
}
