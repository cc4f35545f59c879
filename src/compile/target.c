#include "compile/target.h"

#include "base/threads.h"

#define WORK_PER_THREAD 0x1p21 /* multiply-adds, below which a further thread gains nothing */
#define WORK_PER_FLOAT 64      /* multiply-adds that a core does while it receives one over TCP */

static int host_of(const rf_imagined_job *job, int rank)
{
    return (int)((int64_t)rank * job->hosts / rf_roles_ranks(job->roles));
}

rf_status rf_target_imagine(const rf_imagined_job *job, rf_pool *pool, rf_target *out)
{
    int ranks = rf_roles_ranks(job->roles), first_host_ranks = 0;
    int *hosts = rf_pool_alloc(pool, (size_t)ranks, sizeof *hosts);
    if (!hosts)
        return RF_ERR_MEMORY;
    for (int rank = 0; rank < ranks; rank++) {
        bool follows = rank && host_of(job, rank) == host_of(job, rank - 1);
        hosts[rank] = job->placement ? job->placement[rank] : follows ? hosts[rank - 1] : rank;
        first_host_ranks += !hosts[rank];
    }
    *out = (rf_target){
        .roles = job->roles,
        .threads =
            job->threads ? job->threads : RF_MAX(rf_core_count() / RF_MAX(first_host_ranks, 1), 1),
        .gpus = job->has_gpus,
        .prefers_gpu = job->has_gpus,
    };
    bool shares_memory;
    RF_TRY(rf_fabric_imagine(job->transport, job->roles, job->hosts, &out->fabric, &shares_memory));
    out->fabric.hosts = hosts;
    out->gpu_groups = job->has_gpus && shares_memory ? hosts : NULL;
    return RF_OK;
}

rf_device rf_task_device(rf_roles roles, int task)
{
    if (task >= rf_roles_hub_task(roles, 0))
        return rf_device_of(RF_JOB_HUB, rf_roles_rank_of(roles, task));
    return task < roles.workers ? rf_device_of(RF_JOB_WORKER, task)
                                : rf_device_of(RF_JOB_PS, task - roles.workers);
}

int rf_device_task(rf_roles roles, const rf_device *device)
{
    if (rf_device_in_job(device, RF_JOB_HUB))
        return rf_roles_hub_task(roles, device->task);
    return device->task + (rf_device_in_job(device, RF_JOB_PS) ? roles.workers : 0);
}

int rf_target_workers_of_host(const rf_target *target)
{
    int count = 0;
    for (int worker = 0; worker < target->roles.workers; worker++)
        count += !rf_target_crosses_hosts(target, worker, target->client);
    return count;
}

bool rf_target_has_hubs(const rf_target *target)
{
    if (target->fabric.lacks_threads) /* a hub must serve after its own rank's run has ended */
        return false;
    for (int worker = 1; target->fabric.spans_hosts && worker < target->roles.workers; worker++)
        if (rf_target_host(target, worker) != worker)
            return true;
    return false;
}

rf_status rf_target_check_precision(const rf_target *target, rf_precision precision)
{
    if (precision != RF_PRECISION_TF32 || target->gpus)
        return RF_OK;
    return rf_error(RF_ERR_UNSUPPORTED,
                    "the precision tf32 is for GPUs, and the device is cpu; choose the device "
                    "cuda, or the precision float32 or bfloat16");
}

bool rf_target_has_slow_links(const rf_target *target)
{
    return target->fabric.spans_hosts && target->fabric.lacks_rdma;
}

bool rf_target_prefetches_weights(const rf_target *target)
{
    if (target->gpus) /* new rows arrive in their turn, when an upload might still be reading */
        return false;
    return rf_roles_colocate(target->roles) ? rf_target_has_slow_links(target)
                                            : target->fabric.copies_to_servers;
}

bool rf_target_fills_threads(const rf_target *target, double work)
{
    return work >= WORK_PER_THREAD * (target->threads - 1);
}

bool rf_target_server_would_compute(const rf_target *target, double work, size_t floats)
{
    return target->fabric.copies_to_servers && target->fabric.lacks_rdma &&
           work <= WORK_PER_FLOAT * (double)floats;
}
