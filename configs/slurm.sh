#!/usr/bin/env bash
# Trains under Slurm. Two minutes before the time limit it saves, and puts itself back in the queue.
# The arguments are those of `rankflow train`, and sbatch's own flags override the lines below:
#
#   sbatch --nodes 3 --ntasks 6 slurm.sh job.yaml --workers 4 --ps 2 --restarts 2
#   RANKFLOW_SRUN=pmix sbatch --nodes 3 --ntasks 6 slurm.sh job.yaml --ps 2
#
# The second form starts the ranks with `srun --mpi=pmix`. RANKFLOW names the program, if it is not
# on the PATH.
#
#SBATCH --job-name=rankflow
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

command=("${RANKFLOW:-rankflow}" train "$@")
if [[ ${RANKFLOW_SRUN:-} ]]; then
    command=(srun --mpi="$RANKFLOW_SRUN" ${SLURM_CPUS_PER_TASK:+--cpus-per-task="$SLURM_CPUS_PER_TASK"}
        "${command[@]}")
fi

# Only this shell gets Slurm's warning, and passes it on. A shell runs no trap while a command is in
# the foreground, and a trap cuts `wait` short.
"${command[@]}" &
job=$!
trap 'warned=1; kill -USR1 "$job" 2>/dev/null' USR1
warned=1
while ((warned)); do
    warned=0
    wait "$job"
    status=$?
done

if ((status == 75)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
