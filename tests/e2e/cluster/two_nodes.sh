#!/usr/bin/env bash
# Usage: unshare --pid --fork --mount-proc --net --uts --ipc two_nodes.sh LOGS
# Becomes node n1 of a Slurm cluster, makes n2 beside it, prints "up", and lasts until standard input closes. It is the
# first process of its namespace, so the kernel then ends all others, and their mounts and network go with them.
set -euo pipefail

(($$ == 1)) || {
  echo "this would change the machine itself; run it in namespaces of its own" >&2
  exit 2
}
logs=$1
state=/run/cluster

become_node() {
  hostname "$1"
  mount -t tmpfs shm /dev/shm
  mount -t tmpfs local /run/cluster/local
  mkdir /run/cluster/local/spool
  ip link set lo up
}

on_n2() { nsenter --target "$n2" --net --uts --ipc --mount "$@"; }

make_nodes() {
  mount -t tmpfs run /run
  mkdir -p "$state"/{local,saved} /run/munge
  printf '%s\n' '127.0.0.1 localhost' '10.77.0.1 n1' '10.77.0.2 n2' >"$state/hosts"
  mount --bind "$state/hosts" /etc/hosts
  export -f become_node
  unshare --net --uts --ipc --mount bash -ec "become_node n2; touch $state/n2; exec sleep infinity" &
  n2=$!
  until [[ -e $state/n2 ]]; do
    kill -0 "$n2"
    sleep 0.05
  done
  become_node n1
  ip link add link0 type veth peer name link0 netns "$n2"
  ip address add 10.77.0.1/24 dev link0
  ip link set link0 up
  on_n2 ip address add 10.77.0.2/24 dev link0
  on_n2 ip link set link0 up
}

configure_slurm() {
  # Slurm hands out any device files as GPUs. These are copies of /dev/null.
  for gpu in 0 1 2 3; do mknod "$state/gpu$gpu" c 1 3; done
  echo "Name=gpu File=$state/gpu[0-3] Flags=nvidia_gpu_env" >"$state/gres.conf"
  cat >"$state/prolog" <<'END'
#!/bin/sh
echo "export SIMULATED_GPU_NODE=$((${SLURMD_NODENAME#n} - 1))"
END
  chmod +x "$state/prolog"
  cat >"$state/slurm.conf" <<END
ClusterName=test
SlurmctldHost=n1
SlurmUser=root
StateSaveLocation=$state/saved
SlurmdSpoolDir=$state/local/spool
TmpFS=$state/local
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/local/slurmd.pid
SlurmctldLogFile="$logs/slurmctld.log"
SlurmdLogFile="$logs/slurmd-%n.log"
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
TaskProlog=$state/prolog
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
MessageTimeout=60
BatchStartTimeout=60
KillWait=60
ReturnToService=2
GresTypes=gpu
NodeName=n[1-2] CPUs=16 RealMemory=64000 Gres=gpu:4
PartitionName=all Nodes=ALL Default=YES DefMemPerCPU=1000
END
}

start_slurm() {
  mungekey --create --keyfile="$state/munge.key"
  munged --force --key-file="$state/munge.key" --seed-file="$state/munge.seed" --log-file="$logs/munged.log"
  export SLURM_CONF=$state/slurm.conf
  slurmctld -c
  until scontrol ping | grep UP; do sleep 0.1; done
  slurmd
  on_n2 slurmd
  until [[ $(sinfo --noheader --format='%D %t') == '2 idle' ]]; do sleep 0.1; done
}

# In the background, so that closing standard input also ends a start that hangs.
{
  {
    make_nodes
    configure_slurm
    start_slurm
  } >&2
  echo up
} &
exec >&-
while read -r; do :; done
