/* rankflow doctor: each rank describes its machine, and rank 0 says what is wrong. */
#include "tools/doctor/doctor.h"

#include <string.h>

#include "ranks.h"
#include "runtime/rank/cluster.h"
#include "tools/doctor/mpi_settings.h"
#include "train/config/cluster.h"
#include "transport/mpi/startup.h"

static rf_status gather(const rf_config *config, rf_diagnosis *diagnosis)
{
    const rf_cluster_options options = rf_config_cluster_options(config);
    rf_rdma_options rdma = rf_cluster_network_config(&options).rdma;
    *diagnosis = (rf_diagnosis){
        .rdma = rdma,
        .needs_rdma = strcmp(config->transport, "verbs") == 0 || rdma.device,
    };
    rf_machine own;
    rf_machine_survey(&own);
    rf_rdma_port port;
    if (rf_rdma_choose_port(&own.ports, &rdma, &port) == RF_OK)
        own.tcp_cause = rf_mpi_tcp_cause(port.device);
    return rf_machines_gather(&own, config->timeout, &diagnosis->machines);
}

static int run_everywhere(const arguments *args, const rf_config *config)
{
    if (!rf_mpi_launched()) /* so Open MPI needs no daemon, and no ssh to be installed */
        setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
    int rank = 0, size = 0;
    abort_on_failure(NULL, rf_mpi_start(&rank, &size), EXIT_FAILURE);
    rf_diagnosis diagnosis;
    abort_on_failure(NULL, gather(config, &diagnosis), EXIT_FAILURE);
    if (rank == 0) {
        abort_on_failure(NULL, rf_diagnose(&diagnosis), EXIT_FAILURE);
        if (flag_value(args, "--json"))
            rf_diagnosis_write_json(stdout, &diagnosis);
        else
            rf_diagnosis_write_text(stdout, &diagnosis);
        fflush(stdout); /* mpirun may end this rank as soon as another has exited */
    }
    int exit_status = diagnosis.problems.count ? EXIT_FAILURE : EXIT_SUCCESS;
    rf_diagnosis_release(&diagnosis);
    rf_mpi_finish();
    return exit_status;
}

static int run_doctor(const arguments *args)
{
    return run_on_ranks(args, &(rank_program){ .load = load_cluster_config,
                                               .run_everywhere = run_everywhere,
                                               .one_rank_per_host = true });
}

const command doctor_command = {
    .name = "doctor",
    .summary = "Check this machine, or every rank's, and suggest remedies",
    .run = run_doctor,
    .flags = { cluster_flags, json_flags },
    .starts_ranks = true,
};
