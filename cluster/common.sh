# shellcheck shell=bash
# What the batch scripts share: starting the ranks, passing on Slurm's warning, and requeueing. See docs/how-to/slurm.md.

home=$(dirname -- "$(dirname -- "${BASH_SOURCE[0]}")")
program=${LOCKSTEP_PROGRAM:-$home/build/bin/lockstep}
does_not_fit=3
stopped_with_checkpoint=75

# shellcheck source=cluster/allocation.sh
source "$home/cluster/allocation.sh"
forget_submitting_job

# One task of an array has the number of the whole array as its SLURM_JOB_ID, and requeueing that restarts them all.
job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}

say() { printf 'job %s: %s\n' "$job" "$*" >&2; }

refuse() {
  say "$@"
  exit 2
}

# Sets config, overrides and run. The default run folder is the same after a requeue, and is no other job's.
read_arguments() {
  local words=()
  run=''
  while (($# > 0)); do
    case $1 in
      --out)
        [[ -n ${2:-} ]] || refuse "--out needs a folder"
        run=$2
        shift
        ;;
      --out=*) run=${1#--out=} ;;
      --resume) ;; # always given
      -*) refuse "expected CONFIG [KEY=VALUE ...] [--out RUN], found '$1'; sbatch's options go before the script" ;;
      *) words+=("$1") ;;
    esac
    shift
  done
  ((${#words[@]} > 0)) || refuse "give a config after the script, such as configs/ppo/cartpole.yaml"
  config=${words[0]} overrides=("${words[@]:1}")
  local name=${config##*/}
  if [[ -z $run && $name == config.yaml && -f ${config%config.yaml}metrics.jsonl ]]; then
    run=$(dirname -- "$config") # a run's own config means that run
  fi
  run=${run:-runs/${name%.*}-${job%_*}}
}

use_srun() {
  count_ranks
  # Ranks that stop with a checkpoint do not exit with 0, and --kill-on-bad-exit would turn the later ones' 75 into a
  # kill. With --wait, a rank that dies still ends the job.
  launcher=(srun --mpi=pmix --kill-on-bad-exit=0 --wait=30)
  # Some versions of srun do not take these from the job.
  launcher+=(--ntasks="$ranks" --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}")
  # It does take sbatch's --export, which would keep the script's variables from the ranks.
  launcher+=(--export=ALL)
}

# The same one as `lockstep train --ranks` takes.
find_mpirun() {
  local folder built_with candidate
  folder=$(dirname -- "$program")
  built_with=$(sed -n 's/^MPIEXEC_EXECUTABLE:[A-Z]*=//p' "$folder/../CMakeCache.txt" 2>/dev/null) || true
  for candidate in "$folder/mpirun" "$built_with"; do
    if [[ -x $candidate ]]; then
      printf '%s\n' "$candidate"
      return
    fi
  done
  command -v mpirun
}

use_mpirun() {
  local mpirun
  count_ranks
  mpirun=${LOCKSTEP_MPIRUN:-$(find_mpirun)} || refuse "there is no mpirun; load it, or name it in LOCKSTEP_MPIRUN"
  launcher=("$mpirun" -np "$ranks" --map-by slot --bind-to none --stdin none)
  # mpirun starts its daemon on each other node as one Slurm task, and all ranks there would share what one task gets.
  unset SLURM_CPUS_PER_TASK SRUN_CPUS_PER_TASK SLURM_GPUS_PER_TASK SLURM_TRES_PER_TASK
  export SLURM_WHOLE=1 # the default from 20.11.3
  export OMPI_MCA_orte_execute_quiet=1 # or it reports a stop with a checkpoint as a crash
}

choose_launcher() {
  case ${LOCKSTEP_LAUNCHER:-auto} in
    srun) use_srun ;;
    mpirun) use_mpirun ;;
    auto) if [[ $(srun --mpi=list 2>&1) == *pmix* ]]; then use_srun; else use_mpirun; fi ;;
    *) refuse "LOCKSTEP_LAUNCHER is '$LOCKSTEP_LAUNCHER'; expected auto, srun or mpirun" ;;
  esac
}

# Both launchers forward USR1 to the ranks and set no deadline.
ask_ranks_to_stop() {
  last_signal=$1 interrupted=true
  say "got $1; asking the ranks to save and stop"
  kill -USR1 "$launched" 2>/dev/null || true # it may have just ended
}

# Runs the command and sets status. It is in the background because bash runs no trap during a foreground command.
supervise() {
  last_signal='' interrupted=true
  "$@" &
  launched=$!
  trap 'ask_ranks_to_stop USR1' USR1
  trap 'ask_ranks_to_stop TERM' TERM
  while $interrupted; do
    interrupted=false status=0
    wait "$launched" || status=$?
  done
}

requeue() {
  say "stopped with a checkpoint; requeueing"
  # Without Incomplete, a job that has just been cancelled would come back.
  scontrol requeue Incomplete "$job" || say "Slurm would not requeue it; submit it again with --out ${run@Q}"
}

# Trains what read_arguments found, and exits. The arguments are overrides that the user's own may overrule.
train() {
  [[ -x $program ]] || refuse "there is no program $program; run ./run build first, or name it in LOCKSTEP_PROGRAM"
  choose_launcher
  say "starting on $SLURM_JOB_NODELIST with ${launcher[0]} (ranks: $ranks, restarts: ${SLURM_RESTART_COUNT:-0})"
  supervise "${launcher[@]}" "$program" train --resume "--out=$run" -- "$config" "$@" "${overrides[@]}"
  if ((status == 0)); then
    say "finished"
  elif [[ $last_signal == TERM ]]; then
    say "told to end; if Slurm does not restart it, submit it again with --out ${run@Q}"
  elif ((status == stopped_with_checkpoint)); then
    requeue
  else
    say "failed with status $status, and is not requeued"
    if ((status == does_not_fit)) && [[ -n ${SLURM_MEM_PER_CPU:-} ]]; then
      say "for more host memory, give sbatch a --mem-per-cpu above ${SLURM_MEM_PER_CPU}M"
    fi
    [[ -z $last_signal ]] || say "if the warning came before the ranks had started, give the job a longer --time"
  fi
  exit "$status"
}
