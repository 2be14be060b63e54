"""Jobs under launchers and on several hosts: they give the bits of a job alone, and they fail as one."""

import os
import re
import shutil
import signal
import socket
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from bench import hosts as namespaces
from harness import Run, assert_refused, command, dump, hardware, long, scratch, succeed, zero
from processes import all_fail, all_succeed, free_port, started

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--no-python"]
ENDLESS = {"max_steps": 10**6}


@pytest.fixture(scope="module")
def pair(llama):
    """A binary for two ranks, and what it gives when it starts them itself."""
    binary, flags = llama.compile(zero(3), 2), llama.run_flags()
    succeed(command(binary, **flags))
    return binary, Run(flags["output_dir"])


@pytest.fixture(scope="module")
def four(llama):
    return llama.compile(zero(3), 4, 1, ranks_per_node=2, reproducible=True)


@pytest.fixture
def hosts():
    if not namespaces.is_allowed():
        pytest.skip("making network namespaces takes root")
    with namespaces.two_hosts() as made:
        yield made


def by_hand(*lines):
    """Gives each command a rank, as a script on one host would."""
    job = [f"WORLD_SIZE={len(lines)}", "MASTER_ADDR=127.0.0.1", f"MASTER_PORT={1 + os.getpid() % 65535}"]
    return [["env", f"RANK={rank}", *job, *line] for rank, line in enumerate(lines)]


def rank_process(family, rank):
    """The innermost of the processes that torchrun, deepspeed, mpirun or srun gave that rank."""
    names = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
    given = [p for p in family if next(filter(None, map(p.environ().get, names)), None) == str(rank)]
    return next(process for process in given if not process.children())


def assert_nothing_is_left(family):
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in psutil.wait_procs(family, 10)[1])
    creators = {row.split()[4] for row in Path("/proc/sysvipc/shm").read_text().splitlines()}
    assert not creators & {str(process.pid) for process in family}


@contextmanager
def slurm():
    """A cluster of one node, in a network of its own. Yields its srun."""
    folder, name = scratch(), socket.gethostname().split(".")[0]
    settings = dict(
        ClusterName="test", SlurmctldHost=f"{name}(192.0.2.1)", SlurmUser="root", AuthType="auth/none",
        CredType="cred/none", ProctrackType="proctrack/linuxproc", MpiDefault="none", ReturnToService=2,
        SlurmdParameters="config_overrides", StateSaveLocation=folder, SlurmdSpoolDir=folder,
        SlurmctldPidFile=folder / "controller.pid", SlurmdPidFile=folder / "node.pid",
        SlurmctldLogFile=folder / "controller.log", SlurmdLogFile=folder / "node.log",
        NodeName=f"{name} NodeAddr=192.0.2.1 CPUs=4", PartitionName=f"all Nodes={name} Default=YES")
    (folder / "slurm.conf").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    with namespaces.two_hosts() as (host, _):
        inside = host.line("env", f"SLURM_CONF={folder}/slurm.conf")
        with started([[*inside, f"/usr/sbin/{daemon}", "-D"] for daemon in ("slurmctld", "slurmd")]):
            while "idle" not in succeed([*inside, "sinfo"]).stdout:
                time.sleep(0.2)
            yield [*inside, "srun", "-n", "2"]
            # Tasks do not descend from the daemons, so a failed test would leave them running.
            succeed([*inside, "scancel", "--partition=all"])
            while succeed([*inside, "squeue", "--noheader"]).stdout:
                time.sleep(0.2)


@pytest.fixture(params=["torchrun", *map(long, ["deepspeed", "mpirun.openmpi", "mpirun.mpich", "srun"])])
def launcher(request):
    """The words that start two ranks on this machine."""
    name = request.param
    program = shutil.which(name, path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    if not program or (name == "srun" and not (os.path.exists("/usr/sbin/slurmd") and os.geteuid() == 0)):
        pytest.skip(f"{name} is not installed, or takes root")
    if name == "srun":
        with slurm() as srun:
            yield srun
        return
    yield {
        "torchrun": [*TORCHRUN, "--standalone", "--nproc_per_node", "2"],
        "deepspeed": ["env", "DS_ACCELERATOR=cpu", program, "--num_accelerators", "2", "--no_python"],
        "mpirun.openmpi": [program, "--allow-run-as-root", "--oversubscribe", "-n", "2"],
        "mpirun.mpich": [program, "-n", "2"],
    }[name]


def test_train_under_a_launcher_compiles_once_and_gives_the_same_bits(llama, pair, launcher, monkeypatch):
    monkeypatch.setenv("ZEROCC_CACHE", str(scratch()))
    flags = llama.flags(zero(3), 2, world_size=None)
    done = succeed([*launcher, *command("zerocc", "train", llama.model, **flags)])
    assert done.stderr.count("compiling") == 1
    Run(flags["output_dir"]).assert_same_bits(pair[1])


@pytest.mark.long
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "suspended"])
def test_a_launcher_ends_when_a_rank_does(llama, pair, launcher, how):
    flags = llama.run_flags() | ENDLESS
    with started([[*launcher, *command(pair[0], **flags, timeout=3)]]) as job:
        job.await_training()
        family = [process for process in psutil.process_iter(["cmdline"])
                  if str(flags["output_dir"]) in (process.info["cmdline"] or [])]
        rank_process(family, 1).send_signal(how)
        [(status, message)] = job.results()
    assert status != 0 and "error: rank 1" in message
    assert_nothing_is_left(family)


@pytest.mark.long
def test_sigterm_to_torchrun_saves(llama, pair):
    flags = llama.run_flags() | ENDLESS
    with started([[*TORCHRUN, "--standalone", "--nproc_per_node=2", *command(pair[0], **flags)]]) as job:
        [family] = job.await_training()
        assert not any(process.net_connections("inet") for process in family[1:])
        job[0].terminate()
        job.results()
    last = Run(flags["output_dir"]).column("step")[-1]
    assert (flags["output_dir"] / f"checkpoint-{last}").is_dir()


def test_a_job_on_one_host_has_no_network_socket_and_stops_on_sigterm(llama, pair):
    flags = llama.run_flags() | ENDLESS
    with started(by_hand(*2 * [command(pair[0], "--local_rank=0", **flags)])) as job:
        family = [process for family in job.await_training() for process in family]
        assert len(family) == 4 and not any(process.net_connections("inet") for process in family)
        job[1].terminate()
        assert [status for status, _ in job.results()] == [143, 143]
    last = Run(flags["output_dir"]).column("step")[-1]
    assert (flags["output_dir"] / f"checkpoint-{last}").is_dir()
    assert_nothing_is_left(family)


def test_two_deepspeed_jobs_share_a_host_and_its_default_port(llama, pair):
    jobs = [llama.run_flags() for _ in range(2)]
    variables = ["WORLD_SIZE=2", "LOCAL_SIZE=2", "MASTER_ADDR=127.0.0.1", "MASTER_PORT=29500"]
    all_succeed([["env", f"RANK={rank}", *variables, *command(pair[0], **flags)]
                 for rank in range(2) for flags in jobs])
    for flags in jobs:
        Run(flags["output_dir"]).assert_same_bits(pair[1])


@pytest.mark.parametrize("address", ["127.0.0.1", "::ffff:127.0.0.1"], ids=["unix", "tcp"])
def test_another_jobs_rank_is_turned_away_and_the_job_goes_on(llama, pair, address):
    """The second address is loopback too, but written so that the ranks meet as those of several hosts do."""
    binary, flags = pair[0], llama.run_flags()
    job = ["env", "WORLD_SIZE=2", f"MASTER_ADDR={address}", f"MASTER_PORT={free_port()}"]
    with started([[*job, "RANK=0", *command(binary, **flags)]]) as first:
        for other, changes, mention in [(llama.compile(zero(2), 2), {}, "another plan"),
                                        (binary, {"seed": 1}, "--seed"),
                                        (binary, {"output_dir": scratch()}, "'--output_dir'")]:
            assert_refused([*job, "RANK=1", *command(other, **flags | changes)], "rank 1", mention)
        other_secret = [*job, "RANK=1", "ZEROCC_SECRET=other", *command(binary, **flags, timeout=1)]
        assert_refused(other_secret, "rank 0 was not found")

        succeed([*job, "RANK=1", *command(binary, **flags)])
        assert first.results()[0][0] == 0
    Run(flags["output_dir"]).assert_same_bits(pair[1])
    assert not list(flags["output_dir"].glob(".zerocc-key-*"))


def test_ranks_that_differ_are_refused(llama, pair, four):
    binary, flags = pair[0], llama.run_flags()
    rows = scratch() / "rows.jsonl"
    rows.write_text("".join(reversed(flags["data"].read_text().splitlines(keepends=True))))
    with started(by_hand(command(binary, **flags), command(binary, **flags | {"data": rows}))) as job:
        all_fail(job.results(), "rank 1", "'--data'")
    with started(by_hand(*4 * [command(four, **flags)])) as job:
        all_fail(job.results(), "--ranks_per_node 4")
    assert_refused(by_hand(*3 * [command(binary, **flags)])[0], "WORLD_SIZE", "--world_size 3")
    assert_refused(["env", "WORLD_SIZE=2", *command(binary, **flags)], "RANK")
    assert not (flags["output_dir"] / "metrics.jsonl").exists()


def train_on(hosts, binary, flags):
    all_succeed(namespaces.rank_lines(hosts, 2, command(binary, **flags)))
    return Run(flags["output_dir"])


def test_two_hosts_give_the_bits_of_one_whoever_else_knocks(llama, four, hosts):
    alone, flags = llama.run_flags(), llama.run_flags()
    succeed(command(four, **alone))
    first, *others = namespaces.rank_lines(hosts, 2, command(four, **flags))
    knock = f"""until exec 3<>/dev/tcp/{hosts[0].address}/29500; do sleep 0.05; done 2>/dev/null
                echo 'GET / HTTP/1.0' >/dev/tcp/{hosts[0].address}/29500; echo; exec sleep 300"""
    with started([first, hosts[1].line("bash", "-c", knock)]) as (rank, stranger):
        stranger.stdout.readline()
        all_succeed(others)
        assert rank.wait(60) == 0
    run = Run(flags["output_dir"])
    run.assert_same_bits(Run(alone["output_dir"]))
    run.assert_sent_as_planned(dump(four))


MUON = {"optimizer": {"type": "Muon", "params": {"lr": "auto"}}}


@pytest.mark.parametrize(("config", "reproducible"), [
    (zero(3, zero_hpz_partition_size=2, zero_quantized_weights=True, zero_quantized_gradients=True), None),
    long(zero(3, mics_shard_size=2), True), long(zero(3, zero_hpz_partition_size=2), True),
    long(zero(0), True), long(zero(1) | MUON, True),
], ids=["zeropp", "mics", "hpz", "stage0", "muon"])
def test_every_kind_of_plan_crosses_hosts(llama, hosts, config, reproducible):
    binary = llama.compile(config, 4, 1, ranks_per_node=2, reproducible=reproducible, bf16=True)
    alone = llama.run_flags()
    succeed(command(binary, **alone))
    run = train_on(hosts, binary, llama.run_flags())
    run.assert_same_bits(Run(alone["output_dir"]))
    run.assert_sent_as_planned(dump(binary))


@pytest.mark.long
@pytest.mark.parametrize("stage", [0, 3])
def test_sums_within_and_across_hosts_match_the_reference(llama, hosts, stage):
    binary = llama.compile(zero(stage), 4, 1, ranks_per_node=2)
    llama.assert_matches(train_on(hosts, binary, llama.run_flags()))


@pytest.mark.parametrize(("rank", "depth", "how"), [
    (2, 1, signal.SIGKILL), (0, 0, signal.SIGKILL), (3, 1, signal.SIGSTOP), long(3, 0, signal.SIGKILL),
    long(0, 1, signal.SIGKILL), long(0, 1, signal.SIGSTOP), long(0, 0, signal.SIGSTOP),
    long(2, 0, signal.SIGSTOP),
])
def test_all_hosts_name_a_dead_or_silent_rank(llama, four, hosts, rank, depth, how):
    """At depth 0 is the process that a launcher started, and at 1 the rank that it forked."""
    line = command(four, **llama.run_flags() | ENDLESS, timeout=2 if how == signal.SIGSTOP else 600)
    with started(namespaces.rank_lines(hosts, 2, line)) as job:
        families = job.await_training()
        families[rank][depth].send_signal(how)
        results = job.results()
    all_fail([result for index, result in enumerate(results) if depth or index != rank],
             f"error: rank {rank} on ")
    assert_nothing_is_left([process for family in families for process in family])


@pytest.mark.long
def test_each_side_of_a_cut_link_names_the_other(llama, four, hosts):
    line = command(four, **llama.run_flags() | ENDLESS, timeout=2)
    with started(namespaces.rank_lines(hosts, 2, line)) as job:
        job.await_training()
        hosts[1].run(f"ip link set {namespaces.LINK} down")
        results = job.results()
    assert all(re.search("error: rank [23] .* silent", message) for _, message in results[:2]), results
    all_fail(results[2:], "error: rank 0", "silent")


@pytest.mark.long
def test_torchrun_restarts_two_unlike_hosts_that_each_compile_once(llama, hosts):
    """The second host has one core and a calibration of its own, and must still make the first's plan."""
    flags = llama.flags(zero(3), 4, 1, world_size=None, max_steps=30, save_steps=3, reproducible=True,
                        resume_from_checkpoint="latest")
    caches, core = [scratch(), scratch()], ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    succeed(["env", f"ZEROCC_CACHE={caches[1]}", *core, *command("zerocc", "calibrate", target="cpu")])
    stored = next(caches[1].rglob("*.json"))
    shutil.copy(hardware(), stored)
    lines = [host.line("env", f"ZEROCC_CACHE={cache}", *(core if node else []), *TORCHRUN, "--nnodes=2",
                       f"--node_rank={node}", "--nproc_per_node=2", f"--master_addr={hosts[0].address}",
                       "--max_restarts=1", *command("zerocc", "train", llama.model, **flags))
             for node, (host, cache) in enumerate(zip(hosts, caches, strict=True))]
    with started(lines) as job:
        families = job.await_training()
        while not (flags["output_dir"] / "checkpoint-3").exists():
            time.sleep(0.01)
        rank_process(families[1], 3).kill()
        results = job.results()
    for status, message in results:
        assert status == 0 and message.count("compiling") == 1 and "error: rank 3 on" in message, message
    unbroken = llama.train(zero(3), 2, 1, max_steps=30, reproducible=True)
    Run(flags["output_dir"]).assert_same_bits(unbroken)
