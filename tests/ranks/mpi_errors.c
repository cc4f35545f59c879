/* An error inside MPI becomes a status with its cause, rather than MPI's own abort. On 2 ranks. */
#include <mpi.h>

#include "base/clock.h"
#include "support/ranks.h"
#include "transport/mpi/startup.h"
#include "transport/network.h"

START_TEST(a_message_that_does_not_fit_fails_both_ranks)
{
    static char data[100];
    rf_network *network;
    rf_channel *channel;
    ASSERT_OK(rf_network_open(&(rf_network_config){ .timeout = 60, .transport = "mpi" }, &network));
    bool sends = test_rank == 0;
    size_t bytes = sends ? sizeof data : sizeof data / 2;
    ASSERT_OK(rf_channel_open(
        network, (rf_channel_spec){ !test_rank, 0, sends, data, .capacity = bytes }, &channel));
    rf_channel_start(network, channel, bytes);
    for (; rf_network_status(network) == RF_OK; rf_sleep(1e-3))
        rf_network_poll(network);

    ASSERT_FAILS(rf_network_status(network), RF_ERR_NETWORK, "receiving from rank 0");
    ASSERT_FAILS(rf_network_close(network), RF_ERR_NETWORK, "truncated");
    MPI_Barrier(MPI_COMM_WORLD);
    rf_mpi_cancel(); /* in place of the close, so that MPI still ends in good order */
}
END_TEST

void test_cases(TCase *cases)
{
    test_use_mpi(cases);
    tcase_add_test(cases, a_message_that_does_not_fit_fails_both_ranks);
}
