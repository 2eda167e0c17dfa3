# Ranks that srun, mpirun or torchrun have started, and how they meet.
# bats file_tags=not:sanitized
load helpers
load group

SMALL=(coll "${BRIEF[@]}" -s 8 --op all_reduce)

# A launcher's own ports are on every address.
APART=(unshare --net sh -c 'ip link set lo up && exec "$@"' sh)

under_open_mpi() { # RANKS
    command -v mpirun.openmpi >/dev/null || skip "needs Open MPI"
    needs_namespaces
    CLIENT_IN=("${APART[@]}" mpirun.openmpi --allow-run-as-root --oversubscribe -n "$1")
}

leaves_no_rendezvous_file() {
    [[ -z $(find "$HOME" -name 'job-*') ]]
}

# bats test_tags=fabric
@test "Open MPI's mpirun starts 1, 2, 3, 4 and 7 ranks, which give one report" {
    local ranks
    for ranks in 1 2 3 4 7; do
        under_open_mpi "$ranks"
        ucxtool 0 "${SMALL[@]}"
        holds ".results[0].ranks == $ranks"
    done
    under_open_mpi 2
    steady_times
    ucxtool 0 mesh -t bw
    leaves_no_rendezvous_file
    on_terminal "${SMALL[@]}"
    grep -q 'all_reduce (sum)' screen
}

# bats test_tags=fabric,not:new-ucx
@test "a failure is reported before mpirun ends the job" {
    under_open_mpi 4
    ucxtool 1 "${SMALL[@]}" --max-latency 1ns
    holds '.error.kind == "check"'
}

# bats test_tags=fabric,not:new-ucx
@test "a launcher's count and --ranks must agree" {
    under_open_mpi 4
    run -2 "${CLIENT_IN[@]}" "$UCXTOOL" "${SMALL[@]}" --ranks 2
    [[ $output == *'started 4 ranks, but --ranks is 2'* ]]
    RANK=0 WORLD_SIZE=1 ucxtool 0 "${SMALL[@]}" --ranks 4
    holds '.ranks == 4'
}

# Two jobs of equal size, at once.
keeps_jobs_apart() {
    local job
    for job in 1 2; do
        background "${CLIENT_IN[@]}" "$UCXTOOL" "${SMALL[@]}" -s $((job * 8)) >"reports/$job.json" </dev/null
    done
    for job in 1 2; do
        ends_with 0 "${STARTED[job - 3]}"
        REPORT=reports/$job.json holds ".results[0].size_bytes == $job * 8"
    done
    leaves_no_rendezvous_file
}

# bats test_tags=fabric,not:new-ucx
@test "jobs that run at once keep apart, under Open MPI and under MPICH" {
    under_open_mpi 3
    ucxtool 0 "${SMALL[@]}"
    keeps_jobs_apart
    command -v mpiexec.hydra >/dev/null || skip "needs MPICH"
    CLIENT_IN=("${APART[@]}" mpiexec.hydra -hosts 127.0.0.1 -n 3)
    keeps_jobs_apart
}

# bats test_tags=fabric,not:new-ucx
@test "two jobs of MPICH have different names, even if a wrapper has closed PMI_FD" {
    command -v mpiexec.hydra >/dev/null || skip "needs MPICH"
    needs_namespaces
    local wrapper='import os, subprocess, sys
if os.environ["PMI_RANK"] == "1": subprocess.run(sys.argv[1:])'
    "${APART[@]}" sh -c '"$@"; "$@"' sh mpiexec.hydra -hosts 127.0.0.1 -n 2 "$PYTHON" -c "$wrapper" \
        "$UCXTOOL" coll --timeout 0.1 2>stderr </dev/null
    (($(grep -o 'job-[0-9a-f]*' stderr | sort -u | wc -l) == 2))
}

# start_launched RANK VARIABLE=VALUE...: as a launcher would, which puts the rank in the first.
start_launched() {
    background env "${RANK_IN[@]}" env "$2$1" "${@:3}" "$UCXTOOL" "${SMALL[@]}" "${OPTIONS[@]}" >"rank$1.out" 2>"rank$1.err"
    RANK_PID[$1]=$PID
}

launched_end_with() { # STATUS
    local pid
    for pid in "${RANK_PID[@]}"; do
        ends_with "$1" "$pid"
    done
    new_report
    cp rank0.out "$REPORT"
}

# bats test_tags=not:new-ucx
@test "what an interrupted job of the same name has left does not disturb the next" {
    local job=(OMPI_COMM_WORLD_RANK= OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_NAMESPACE=7) signal
    trace_events
    for signal in KILL STOP; do
        start_launched 0 "${job[@]}"
        eventually compgen -G "$HOME/.cache/ucxtool/job-*"
        kill "-$signal" "$PID"
        touch -d '2 days ago' "$HOME/.cache/ucxtool/job-old"
        start_launched 1 "${job[@]}"
        await_retries "$PID"
        start_launched 0 "${job[@]}"
        launched_end_with 0
        leaves_no_rendezvous_file
    done
}

@test "ranks on several nodes find rank 0 by its file, or by the master's address" {
    local node
    OPTIONS=(--tls tcp)
    make_nodes 3
    for node in 2 1 0; do
        on_node "$node"
        start_launched "$node" PMI_RANK= PMI_SIZE=3
    done
    launched_end_with 0
    holds '.results[0].transports == ["tcp/rail0"]'
    for node in 2 1 0; do
        on_node "$node"
        start_launched "$node" RANK= WORLD_SIZE=3 MASTER_ADDR=10.0.0.1 MASTER_PORT=29500 HOME=/nonexistent
    done
    launched_end_with 0
}

# bats test_tags=not:new-ucx
@test "under torchrun, the master's own port is left to it" {
    start_listener
    local job=(RANK= WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 MASTER_ADDR=localhost "MASTER_PORT=$PORT"
        TORCHELASTIC_RUN_ID=none SLURM_PROCID=0 SLURM_NTASKS=1)
    start_launched 0 "${job[@]}"
    start_launched 1 "${job[@]}"
    launched_end_with 0
}

# bats test_tags=not:new-ucx
@test "DeepSpeed's ranks meet inside one task of srun" {
    closed_port
    local job=(RANK= WORLD_SIZE=2 LOCAL_SIZE=2 CROSS_RANK=0 MASTER_ADDR=127.0.0.1 "MASTER_PORT=$PORT"
        SLURM_PROCID=0 SLURM_NTASKS=1)
    start_launched 0 "${job[@]}"
    start_launched 1 "${job[@]}"
    launched_end_with 0
    holds '.ranks == 2'
}

# bats test_tags=not:new-ucx
@test "Slurm's node list names the host of a rank that is missing, and a batch script is no rank" {
    local step=(SLURM_PROCID=0 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=5 'SLURM_STEP_TASKS_PER_NODE=1,2(x2)')
    CLIENT_IN=(env "${step[@]}" "SLURM_JOB_ID=$$" 'SLURM_STEP_NODELIST=localhost,gpu[09-10]')
    own_clock
    AFTER=admitted in_a_hurry ucxtool 3 coll --timeout 10
    fails_with peer 'rank 2 .gpu09., rank 3 .gpu10.'
    CLIENT_IN=(env SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_TASK_PID=1)
    ucxtool 0 "${SMALL[@]}" --ranks 2
}

# bats test_tags=not:new-ucx
@test "a wrong key, another count and a second rank 1 are turned away, and the right rank still comes" {
    start_rank 0 3 "${SMALL[@]}"
    UCXTOOL_KEY=wrong start_rank 1 3 coll
    ends_with 4 "$PID"
    start_rank 1 4 coll
    ends_with 2 "$PID"
    grep -q 'with 3 ranks, and rank 1 .* with 4' rank1.err
    start_rank 1 3 coll
    start_rank 1 3 coll
    eventually grep -q 'a second rank 1' stderr
    start_rank 2 3 coll
    ends_with 0 "${RANK_PID[0]}"
    ends_with 0 "${RANK_PID[2]}"
}

start_slurm() {
    command -v slurmctld slurmd srun >/dev/null || skip "needs Slurm"
    make_nodes 1
    mkdir state spool
    cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SlurmdParameters=config_overrides
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
NodeName=one NodeAddr=127.0.0.1 CPUs=8
PartitionName=all Nodes=one Default=YES
END
    # With this one, and the plug-ins above, it leaves cgroups alone.
    echo CgroupPlugin=cgroup/v1 >cgroup.conf
    export SLURM_CONF=$PWD/slurm.conf
    SLURM_IN=(ip netns exec "${NODE[0]}")
    # In a PID namespace, the daemons take their helpers with them.
    background "${SLURM_IN[@]}" unshare --pid --kill-child --mount-proc sh -c 'slurmctld -D & slurmd -D -N one & wait' >slurm.log 2>&1
    eventually node_is_idle || { cat slurm.log; false; }
}

node_is_idle() {
    [[ $("${SLURM_IN[@]}" sinfo -h -o %t 2>/dev/null) == idle ]]
}

# bats test_tags=fabric,not:new-ucx
@test "a real srun starts 1, 2, 3, 4 and 7 ranks" {
    local ranks
    start_slurm
    for ranks in 1 2 3 4 7; do
        CLIENT_IN=("${SLURM_IN[@]}" srun -n "$ranks")
        ucxtool 0 "${SMALL[@]}"
        holds ".results[0].ranks == $ranks"
    done
    CLIENT_IN=("${SLURM_IN[@]}" srun --mpi=pmi2 -n 2)
    steady_times
    ucxtool 0 mesh -t bw
    [[ ! -e $HOME/.cache ]]
    ucxtool 2 "${SMALL[@]}" --ranks 3
    new_report
    "${SLURM_IN[@]}" sbatch -W -n 4 -o batch.log --wrap "'$UCXTOOL' ${SMALL[*]} --ranks 2 --report $REPORT"
    holds '.ok and .ranks == 2'
}

# bats test_tags=not:new-ucx
@test "two jobs of Intel MPI, Flux or PALS at once keep their ranks apart" {
    local name
    for name in I_MPI_HYDRA_UUID FLUX_JOB_ID PALS_APID; do
        background env PMI_RANK=1 PMI_SIZE=2 MPI_LOCALNRANKS=2 "$name=other-$$" "$UCXTOOL" "${SMALL[@]}" 2>other.err
        local other=$PID
        start_launched 0 PMI_RANK= PMI_SIZE=2 MPI_LOCALNRANKS=2 "$name=own-$$"
        start_launched 1 PMI_RANK= PMI_SIZE=2 MPI_LOCALNRANKS=2 "$name=own-$$"
        launched_end_with 0
        CLIENT_IN=(env PMI_RANK=0 PMI_SIZE=2 MPI_LOCALNRANKS=2 "$name=other-$$")
        ucxtool 0 "${SMALL[@]}"
        ends_with 0 "$other"
    done
}

# bats test_tags=not:new-ucx
@test "without PMI_FD, ranks meet although one has a socket as its stdin" {
    local job=(PMI_RANK= PMI_SIZE=2 MPI_LOCALNRANKS=2 "PMI_JOBID=$$")
    start_launched 0 "${job[@]}"
    RANK_IN=("$PYTHON" -c 'import os, socket, sys
ends = socket.socketpair()
os.dup2(ends[0].fileno(), 0)
os.execvp(sys.argv[1], sys.argv[1:])')
    start_launched 1 "${job[@]}"
    launched_end_with 0
}

# bats test_tags=not:new-ucx
@test "the shell of srun --pty can start ranks of its own, or run mpirun" {
    local shell=(SLURM_PROCID=0 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_PTY_PORT=1 "SLURM_JOB_ID=$$")
    CLIENT_IN=(env "${shell[@]}")
    ucxtool 0 "${SMALL[@]}" --ranks 3
    holds '.ranks == 3'
    start_launched 0 "${shell[@]/SLURM_PROCID=0/SLURM_PROCID=00}" PMI_RANK= PMI_SIZE=2 MPI_LOCALNRANKS=2
    start_launched 1 "${shell[@]/SLURM_PROCID=0/SLURM_PROCID=00}" PMI_RANK= PMI_SIZE=2 MPI_LOCALNRANKS=2
    launched_end_with 0
}

# bats test_tags=not:new-ucx
@test "ranks meet when rank 0 alone is localhost, and when Slurm's name for it does not resolve" {
    local masters=(localhost 10.0.0.1)
    make_nodes 2
    for node in 1 0; do
        on_node "$node"
        start_launched "$node" RANK= WORLD_SIZE=2 "MASTER_ADDR=${masters[node]}" MASTER_PORT=29500
    done
    launched_end_with 0
    for node in 1 0; do
        on_node "$node"
        start_launched "$node" SLURM_PROCID= SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 "SLURM_JOB_ID=$$" \
            'SLURM_STEP_NODELIST=n[1-2].invalid' PATH=/nonexistent
    done
    launched_end_with 0
    leaves_no_rendezvous_file
}

# meet_with_sinfo ANSWER HOME_OF_RANK_1: both ranks run in a namespace, which has no name server.
meet_with_sinfo() {
    local step=(SLURM_PROCID= SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 "SLURM_JOB_ID=$$"
        'SLURM_STEP_NODELIST=n[1-2].invalid' "PATH=$PWD/bin")
    printf '#!/bin/sh\necho "$*" >asked\nprintf "%%-255s\\n" %s\n' "$1" >bin/sinfo
    chmod +x bin/sinfo
    start_launched 0 "${step[@]}"
    start_launched 1 "${step[@]}" "HOME=$2"
    launched_end_with 0
    holds '.ranks == 2'
    [[ $(<asked) == *NodeAddr*' -n n1.invalid' ]]
    rm asked
}

# bats test_tags=not:new-ucx
@test "a rank asks sinfo for the first node's address, and reads the file if that does not resolve" {
    make_nodes 1
    on_node 0
    mkdir bin other-home
    meet_with_sinfo 127.0.0.1 "$PWD/other-home"
    meet_with_sinfo n1-ib.invalid "$HOME"
    leaves_no_rendezvous_file
}
