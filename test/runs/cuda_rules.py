"""What CUDA, cuBLASLt and NCCL ask of their callers, and what a step promises. Each rule takes all ranks."""

from collections import defaultdict, deque
from itertools import combinations, pairwise

from cuda_trace import (
    ALLOCATIONS,
    COLLECTIVES,
    NCCL,
    TRANSFERS,
    Call,
    Rank,
    buffers,
    executed,
    holds,
    is_work,
    named,
    steps,
    with_allocations,
)

RANGES = {"pushRange", "popRange"}
MIB = 2**20


def overlap(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return one[0] < sum(other) and other[0] < sum(one)


def operands_lie_in_allocations(ranks: list[Rank]) -> None:
    for calls in map(executed, ranks):
        for (call, holders), (following, _) in pairwise(with_allocations(calls)):
            kinds = [holder and holder["call"] for holder in holders]
            if call["call"] != "cudaMemcpyAsync":
                assert set(kinds) <= {"cudaMalloc"}, f"outside device memory: {call}"
                continue
            assert "cudaMalloc" in kinds, f"outside device memory: {call}"
            assert all(kinds) or following["call"] == "cudaStreamSynchronize", f"pageable memory: {call}"
            assert not overlap(*buffers(call)), f"a copy overlaps itself: {call}"


def operands_are_aligned(ranks: list[Rank]) -> None:
    for calls in ranks:
        for call in named(calls, "cudaLaunchKernel", "cublasLtMatmul", *NCCL):
            addresses = [address for address, _ in buffers(call)]
            needs = call.get("alignments") or [call.get("width", 16)] * len(addresses)
            assert not any(map(int.__mod__, addresses, needs)), f"misaligned: {call}"


def matmuls_are_well_formed(ranks: list[Rank]) -> None:
    for calls in ranks:
        for call in named(calls, "cublasLtMatmul"):
            batch, m, k = call["a"]
            n = call["b"][2]
            assert [call["b"], call["d"]] == [[batch, k, n], [batch, m, n]], f"shapes disagree: {call}"
            a, b, c, d, workspace = buffers(call)
            assert not overlap(a, d) and not overlap(b, d), f"the output overlaps an input: {call}"
            assert c == d or not overlap(c, d), f"the addend is not in place: {call}"
            assert workspace[1] >= MIB, f"too little workspace: {call}"
            assert not any(overlap(workspace, one) for one in (a, b, c, d)), f"a shared workspace: {call}"


def exchanges(calls: Rank) -> list[list[Call]]:
    """The NCCL calls that progress together: each collective alone, and each group."""
    batches: list[list[Call]] = []
    for call in calls:
        if call["call"] in COLLECTIVES | {"ncclGroupStart"}:
            batches.append([])
        if call["call"] in NCCL:
            batches[-1].append(call)
    return batches


def collectives_overlap_only_in_place(ranks: list[Rank]) -> None:
    for calls in ranks:
        for call in named(calls, *COLLECTIVES):
            own = call["index"] * call["count"] * call["width"]
            shift = {"ncclAllGather": own, "ncclReduceScatter": -own, "ncclAllReduce": 0}[call["call"]]
            assert call["from"] == call["to"] + shift or not overlap(*buffers(call)), f"not in place: {call}"
        for batch in exchanges(calls):
            for one, other in combinations(batch, 2):
                assert "ncclRecv" not in (one["call"], other["call"]) or not overlap(
                    *buffers(one), *buffers(other)
                ), f"a receive overlaps {one}"


def collectives_have_one_order(ranks: list[Rank]) -> None:
    """Runs the ranks as if each batch blocked until its peers had come, which is the worst case."""
    queues = [deque(exchanges(executed(calls))) for calls in ranks]
    for calls in ranks:
        assert len({call["stream"] for call in named(calls, *NCCL)}) <= 1, "collectives on two streams"

    def first_with(peer: int, name: str, rank: int) -> Call | None:
        return next(
            (
                call
                for call in (queues[peer][0] if queues[peer] else [])
                if call["call"] == name and (name in COLLECTIVES or call["group"][call["peer"]] == rank)
            ),
            None,
        )

    def complete(rank: int, call: Call) -> bool:
        name = call["call"]
        if name in TRANSFERS:
            peer = call["group"][call["peer"]]
            parts = {
                rank: first_with(rank, name, peer),
                peer: first_with(peer, (TRANSFERS - {name}).pop(), rank),
            }
        else:
            parts = {peer: first_with(peer, name, rank) for peer in call["group"]}
        if not all(part and part["group"] == call["group"] for part in parts.values()):
            return False
        for key in ("count", "type", "replayed"):
            assert len({part.get(key) for part in parts.values()}) == 1, f"ranks disagree on {key}: {parts}"
        for peer, part in parts.items():
            queues[peer][0].remove(part)
            if not queues[peer][0]:
                queues[peer].popleft()
        return True

    while any(queues):
        assert any(complete(rank, call) for rank, queue in enumerate(queues) if queue for call in queue[0]), (
            "deadlock"
        )


def registration_is_symmetric(ranks: list[Rank]) -> None:
    """A collective's operands are registered, at the same offsets, on all its members or on none."""
    offsets = defaultdict(set)
    for calls in ranks:
        counts: dict[tuple, int] = defaultdict(int)
        registered = named(calls, "ncclCommRegister")
        for call in named(calls, *COLLECTIVES):
            group = tuple(call["group"])
            counts[group] += 1
            offsets[group, counts[group]].add(
                tuple(
                    (end, buffer[0] - made["memory"])
                    for end, buffer in enumerate(buffers(call))
                    for made in registered
                    if made["comm"] == call["comm"] and holds(made["memory"], made["bytes"], buffer)
                )
            )
    assert all(len(seen) == 1 for seen in offsets.values()), "registered unevenly"


def registrations_cover_whole_mappings(ranks: list[Rank]) -> None:
    """A capture registers the whole mapping, and NCCL leaks multicast objects if that is the longer."""
    for calls in ranks:
        mapped = {call["handle"]: call["bytes"] for call in named(calls, "cudaMalloc")}
        for call in named(calls, "ncclCommRegister"):
            assert call["bytes"] == mapped[call["memory"]], f"part of a mapping: {call}"


def transfer_buffers_fit_the_reserve(ranks: list[Rank]) -> None:
    """NCCL takes 12 MiB for each channel to each peer, in each communicator that sends or receives."""
    for calls in ranks:
        for start in named(calls, "ncclCommInitRankConfig"):
            channels = int(start["channels"] or 32)
            peers = {(call["comm"], call["peer"]) for call in named(calls, *TRANSFERS)}
            # The rest of the reserve is for collectives, graphs and code.
            assert len(peers) * channels * 12 * MIB <= 768 * MIB, f"{len(peers)} peers overrun the reserve"


def check_capture(origin: int, body: Rank, before: Rank) -> None:
    # How many of each stream's operations a stream, or an event, comes after.
    clocks, events = {origin: {}}, {}
    for call in body:
        name, stream = call["call"], call.get("stream")
        assert is_work(call) or name in RANGES, f"not allowed in a capture: {call}"
        if name == "cudaStreamWaitEvent":
            assert call["event"] in events, f"waits for an event outside the capture: {call}"
            clock = clocks.setdefault(stream, {})
            clock |= {
                other: max(count, clock.get(other, 0)) for other, count in events[call["event"]].items()
            }
        elif stream is not None:
            assert stream in clocks, f"the stream was not forked: {call}"
            if name == "cudaEventRecordWithFlags" and not call["external"]:
                events[call["event"]] = dict(clocks[stream])
            else:
                clocks[stream][stream] = clocks[stream].get(stream, 0) + 1
    for stream, clock in clocks.items():
        assert clocks[origin].get(stream) == clock.get(stream), "a stream was not joined"
    warm = [call | {"external": 0} for call in before[-len(body) :]]
    assert warm == [call | {"external": 0} for call in body], "captured before it ran once"


def captures_are_legal(ranks: list[Rank]) -> None:
    for calls in ranks:
        start, captured_events = None, set()
        for place, call in enumerate(calls):
            match call["call"]:
                case "cudaStreamBeginCapture":
                    assert start is None and call["stream"], "cannot begin a capture"
                    start = place
                case "cudaStreamEndCapture":
                    assert call["stream"] == calls[start]["stream"], "ends on another stream"
                    check_capture(call["stream"], calls[start + 1 : place], calls[:start])
                    start = None
                case "cudaEventRecordWithFlags":
                    assert start is not None or not call["external"], "an external record outside a capture"
                    if start is not None and not call["external"]:
                        captured_events.add(call["event"])
                    else:
                        captured_events.discard(call["event"])
                case "cudaStreamWaitEvent" | "cudaEventQuery" | "cudaEventElapsedTime" if start is None:
                    used = {call.get(key) for key in ("event", "first", "last")}
                    assert not used & captured_events, f"the event exists only in a graph: {call}"


def steps_only_enqueue(ranks: list[Rank], captures: int = 1) -> None:
    """The first `captures` steps, each of another row length, make graphs."""
    for calls in ranks:
        first, *later = steps(calls)
        assert not named(
            calls[first.start : later[-1].stop],
            *ALLOCATIONS,
            "cudaStreamSynchronize",
            "cudaEventCreateWithFlags",
            "ncclCommSplit",
        ), "allocates or waits while training"
        for step in later[captures - 1 :]:
            assert all(is_work(call) or call["call"] in RANGES for call in calls[step]), "a step blocks"


def the_host_runs_one_step_ahead(ranks: list[Rank]) -> None:
    for calls in ranks:
        found = steps(calls)
        for number, (step, following) in enumerate(pairwise(found)):
            download, end = named(calls[step.stop :], "cudaMemcpyAsync", "cudaEventRecordWithFlags")[:2]
            reached = calls.index({"call": "cudaEventQuery", "event": end["event"], "reached": 1}, step.stop)
            assert reached > following.stop, "waits for a step before it issues the next"
            assert all(reached < later.start for later in found[number + 2 :]), "reuses a slot too early"
            upload, next_upload = (
                named(calls[: one.start], "cudaMemcpyAsync")[-1] for one in (step, following)
            )
            next_download = named(calls[following.stop :], "cudaMemcpyAsync")[0]
            assert upload["from"] != next_upload["from"] and download["to"] != next_download["to"], "one slot"


def teardown_is_ordered(ranks: list[Rank]) -> None:
    for calls in ranks:
        graphs, registered = set(), set()
        for call in calls:
            match call["call"]:
                case "cudaStreamEndCapture" | "cudaGraphInstantiate":
                    graphs.add(call["handle"])
                case "cudaGraphDestroy" | "cudaGraphExecDestroy":
                    graphs.remove(call["handle"])
                case "ncclCommRegister":
                    registered.add((call["comm"], call["memory"]))
                case "ncclCommDeregister":
                    registered.remove((call["comm"], call["memory"]))
                case "ncclCommDestroy" | "cudaFree":
                    assert not graphs, "a graph outlives what it uses"
                    assert not any(call["handle"] in pair for pair in registered), "still registered"


RULES = [
    operands_lie_in_allocations,
    operands_are_aligned,
    matmuls_are_well_formed,
    collectives_overlap_only_in_place,
    collectives_have_one_order,
    registration_is_symmetric,
    registrations_cover_whole_mappings,
    transfer_buffers_fit_the_reserve,
    captures_are_legal,
    steps_only_enqueue,
    the_host_runs_one_step_ahead,
    teardown_is_ordered,
]
