#include "launch/mpirun_dialect.h"

#include <stdlib.h>
#include <string.h>

#include "base/spelling.h"

bool rf_mpirun_was_given(const rf_mpirun_job *job, const char *part_of_a_word)
{
    for (size_t i = 0; i < job->n_mpirun_words; i++)
        if (strstr(job->mpirun_words[i], part_of_a_word))
            return true;
    return false;
}

static bool has_option_among(const rf_mpirun_job *job, const char *names)
{
    for (size_t i = 0; i < job->n_mpirun_words; i++) {
        const char *word = job->mpirun_words[i], *name = word + strspn(word, "-");
        if (name > word && rf_word_in(name, names))
            return true;
    }
    return false;
}

bool rf_mpirun_is_given_hosts(const rf_mpirun_job *job)
{
    return rf_mpirun_was_given(job, "rankfile") ||
           has_option_among(job, "H host hosts hostlist hostfile machinefile f rf");
}

bool rf_mpirun_fills_hosts_in_order(const rf_mpirun_job *job)
{
    return !job->by_host && !rf_mpirun_was_given(job, "map") &&
           !has_option_among(job, "N npernode pernode npersocket bynode ppr ppn perhost grr rr "
                                  "cpus-per-proc cpus-per-rank nolocal") &&
           !getenv("OMPI_MCA_rmaps_base_mapping_policy") &&
           !getenv("PRTE_MCA_rmaps_default_mapping_policy");
}

/* mpirun also takes hosts from a batch system's allocation. */
bool rf_mpirun_may_use_other_hosts(const rf_mpirun_job *job)
{
    static const char *const variables[] = {
        "SLURM_JOB_ID",
        "PBS_JOBID",
        "LSB_JOBID",
        "PE_HOSTFILE",
        "OMPI_MCA_orte_default_hostfile",
        "PRTE_MCA_prte_default_hostfile",
        "HYDRA_HOST_FILE",
    };
    static const char *const words[] = { "host", "-H", "machinefile", "rankfile", "-rf", "-f" };
    bool may = job->hostfile != NULL;
    for (size_t i = 0; i < RF_LENGTH(variables); i++)
        may |= getenv(variables[i]) != NULL;
    for (size_t i = 0; i < RF_LENGTH(words); i++)
        may |= rf_mpirun_was_given(job, words[i]);
    return may;
}
