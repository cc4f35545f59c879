/* The mpi transport by itself, between 2 ranks, with messages cut at a few bytes. */
#include <mpi.h>
#include <stdlib.h>

#include "support/ranks.h"
#include "transport/transport.h"

#define MAX_MESSAGE 70000 /* above the size where MPI starts to wait for the receiver */

static void ignore(void *context, const rf_channel *channel, bool complete)
{
    (void)context, (void)channel, (void)complete;
}

static unsigned char pattern(size_t index, size_t round)
{
    return (unsigned char)(index * 31 + index / 251 + round);
}

static const size_t capacities[] = {
    1, 1000, MAX_MESSAGE - 1, MAX_MESSAGE, MAX_MESSAGE + 1, 3 * MAX_MESSAGE + 5
};

START_TEST(a_channel_carries_any_length_up_to_its_capacity_again_and_again)
{
    size_t capacity = capacities[_i];
    size_t lengths[] = { capacity, capacity, 0, 1, capacity / 2, capacity - 1, capacity };
    unsigned char *data = calloc(capacity, 1);
    ck_assert_ptr_nonnull(data);
    MPI_Comm comm = MPI_COMM_WORLD;
    rf_transport *t;
    rf_channel *channel;
    bool sends = test_rank == 0, active;
    ASSERT_OK(rf_mpi_transport_open(&comm, MAX_MESSAGE, &t));
    ASSERT_OK(t->ops->channel_open(t, &(rf_channel_spec){ 1 - test_rank, 7, sends, data, capacity },
                                   &channel));

    for (size_t round = 0; round < LENGTH(lengths); round++) {
        for (size_t i = 0; i < capacity; i++)
            data[i] = sends ? pattern(i, round) : 0;
        ASSERT_OK(t->ops->start(t, channel, sends ? lengths[round] : capacity));
        while (channel->busy)
            RF_CHECK(t->ops->progress(t, ignore, NULL, &active));
        ck_assert_uint_eq(channel->bytes, lengths[round]);
        size_t wrong = 0;
        for (size_t i = 0; !sends && i < capacity; i++)
            wrong += data[i] != (i < lengths[round] ? pattern(i, round) : 0);
        ck_assert_uint_eq(wrong, 0);
    }
    t->ops->channel_close(t, channel);
    t->ops->close(t);
    free(data);
}
END_TEST

void test_cases(TCase *cases)
{
    test_use_mpi(cases);
    tcase_add_loop_test(cases, a_channel_carries_any_length_up_to_its_capacity_again_and_again, 0,
                        LENGTH(capacities));
}
