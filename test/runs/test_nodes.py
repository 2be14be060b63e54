"""NNODES, NODE_RANK and NPROC_PER_NODE: one command on each node makes one job, as in LLaMA-Factory."""

import pytest
from harness import Run, assert_refused, command, dump, scratch, succeed, zero
from processes import all_fail, all_succeed, free_port, started


@pytest.fixture(scope="module")
def four(llama):
    return llama.compile(zero(3), 4, 1, ranks_per_node=2)


def on_nodes(line, *ranks_per_node):
    """A command for each node. All nodes are this machine."""
    job = [f"NNODES={len(ranks_per_node)}", "MASTER_ADDR=127.0.0.1", f"MASTER_PORT={free_port()}"]
    return [["env", *job, f"NODE_RANK={node}", f"NPROC_PER_NODE={ranks}", *line]
            for node, ranks in enumerate(ranks_per_node)]


@pytest.mark.parametrize("ranks_per_node", [[2], [1, 1], [2, 2]], ids=str)
def test_train_makes_one_job_of_all_nodes(llama, ranks_per_node):
    flags = llama.flags(zero(3), sum(ranks_per_node), 1, world_size=None)
    all_succeed(on_nodes(command("zerocc", "train", llama.model, **flags), *ranks_per_node))
    llama.assert_matches(Run(flags["output_dir"]))


def test_compile_takes_its_world_size_from_them(llama):
    plan = scratch() / "plan"
    line = command("zerocc", "compile", llama.model, "-o", plan, target="cpu", plan_only=True)
    succeed(["env", "NNODES=3", "NPROC_PER_NODE=2", *line])
    assert dump(plan)["world_size"] == 6 and dump(plan)["inter_node_bytes_per_step"] > 0


@pytest.mark.parametrize(("variables", "mention"), [
    ("NNODES=2 MASTER_ADDR=127.0.0.1", "NODE_RANK is not set"),
    ("NNODES=2 NODE_RANK=1", "MASTER_ADDR is not set"),
    ("NNODES=2 NODE_RANK=2", "'NODE_RANK' is '2'"),
    ("NODE_RANK=1", "NNODES is not set"),
    ("NNODES=two", "'NNODES' is 'two'"),
    ("NPROC_PER_NODE=2", "the plan is for NNODES=2 and NPROC_PER_NODE=2"),
    ("NNODES=4 NPROC_PER_NODE=1", "--ranks_per_node 1"),
])
def test_partial_or_unfitting_settings_are_refused(llama, four, variables, mention):
    assert_refused(["env", *variables.split(), *command(four, **llama.run_flags())], mention)


def test_train_refuses_another_world_size_and_unequal_nodes(llama):
    assert_refused(["env", "NPROC_PER_NODE=4", *llama.line(zero(3), 2)], "'--world_size'", "NPROC_PER_NODE")
    with started(on_nodes(llama.line(zero(3), 2, world_size=None), 1, 2)) as job:
        all_fail(job.results(), "NPROC_PER_NODE")


def test_every_node_names_a_dead_rank_once(llama, four):
    with started(on_nodes(command(four, **llama.run_flags() | {"max_steps": 10**6}), 2, 2)) as job:
        families = job.await_training()
        next(process for process in families[1] if not process.children()).kill()
        results = job.results()
    all_fail(results, "died of signal 9")
    assert [message.count("error:") for _, message in results] == [1, 1]
