#!/usr/bin/env bash
# Runs a command beside a SLURM of three nodes that listens on loopback only, and stops it afterwards.
# Needs root and Debian's slurm-wlm and munge. Usage: tests/slurm.sh make test
set -euo pipefail

state=$(mktemp -d)
chmod 755 "$state"
export SLURM_CONF=$state/slurm.conf DGBENCH_TEST_SLURM=1
daemons=()
stop() {
  scancel --me 2>/dev/null || true
  kill "${daemons[@]}" 2>/dev/null || true
  wait
  rm -rf "$state"
}
trap stop EXIT

cat >"$SLURM_CONF" <<EOF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=16817
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$state/munge.socket,cred_expire=10
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/%n
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
KillWait=2
MaxArraySize=2
NodeName=DEFAULT CPUs=1 RealMemory=4096
$(for n in 1 2 3; do echo "NodeName=node$n NodeHostname=localhost NodeAddr=127.0.0.1 Port=1682$n"; done)
PartitionName=all Nodes=ALL Default=YES State=UP
EOF

mungekey --create --keyfile="$state/munge.key"
munged --foreground --force --key-file="$state/munge.key" --socket="$state/munge.socket" \
  --pid-file="$state/munge.pid" --seed-file="$state/munge.seed" 2>"$state/munge.log" &
daemons+=($!)
sleep 1
slurmctld -D >"$state/controller.log" 2>&1 &
daemons+=($!)
for node in node1 node2 node3; do
  slurmd -D -N $node >"$state/$node.log" 2>&1 &
  daemons+=($!)
done

for _ in $(seq 30); do
  if [ "$(sinfo --noheader --format=%T 2>/dev/null)" = idle ]; then
    "$@"
    exit
  fi
  sleep 1
done
echo "SLURM did not start:" >&2
tail "$state"/*.log >&2
exit 1
