#!/usr/bin/env bash
# CPU nodes.
# Usage: sbatch [OPTION ...] cluster/cpu.sh CONFIG [KEY=VALUE ...] [--out RUN]
#SBATCH --job-name=lockstep
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=2G
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# Slurm runs a copy of this file. If you move the file itself, set LOCKSTEP_HOME to the checkout.
if [[ -z ${LOCKSTEP_HOME:-} ]]; then
  unset "${!SQUEUE_@}" # their filters could hide this job
  script=$(squeue --noheader --jobs="${SLURM_JOB_ID:?submit this with sbatch}" --format=%o)
  script=${script%" $*"}   # before 23.02 the arguments follow the path
  script=${script##*$'\n'} # an array has a line for each task
  [[ $script == /* ]] || script=$SLURM_SUBMIT_DIR/$script
fi
common=${LOCKSTEP_HOME:-${script%/cluster/*}}/cluster/common.sh
if [[ ! -f $common ]]; then
  echo "there is no $common; set LOCKSTEP_HOME to a checkout that this node sees" >&2
  exit 2
fi
# shellcheck source=cluster/common.sh
source "$common"

read_arguments "$@"
if has_gpus; then say "warning: cpu.sh leaves this job's GPUs idle; submit gpu.sh to train on them"; fi
train device.kind=cpu
