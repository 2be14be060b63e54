"""Reads the calls that zerocc-cuda-recorder recorded for each rank."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Call = dict
Rank = list[Call]

COLLECTIVES = {"ncclAllGather", "ncclReduceScatter", "ncclAllReduce"}
TRANSFERS = {"ncclSend", "ncclRecv"}
NCCL = COLLECTIVES | TRANSFERS
ALLOCATIONS = {"cudaMalloc", "cudaHostAlloc"}
CAPTURE = {"cudaStreamBeginCapture", "cudaStreamEndCapture"}


def read(folder: Path) -> list[Rank]:
    """The ranks in order. Each NCCL call gains `group`, its members, and `index`, the caller's place."""
    processes = [[json.loads(line) for line in path.open()] for path in folder.iterdir()]
    ranks = [calls for calls in processes if named(calls, "cudaMalloc")]  # one only checked the machine
    ranks.sort(key=lambda calls: [call["rank"] for call in named(calls, "ncclCommInitRankConfig")])
    groups = [
        {call["handle"]: list(range(len(ranks))) for call in named(calls, "ncclCommInitRankConfig")}
        for calls in ranks
    ]
    for splits in zip(*(named(calls, "ncclCommSplit") for calls in ranks), strict=True):
        by_key = sorted(range(len(ranks)), key=lambda rank, splits=splits: splits[rank]["key"])
        for rank, own in enumerate(splits):
            groups[rank][own["handle"]] = [peer for peer in by_key if splits[peer]["color"] == own["color"]]
    for rank, calls in enumerate(ranks):
        for call in named(calls, *NCCL):
            call["group"] = groups[rank][call["comm"]]
            call["index"] = call["group"].index(rank)
    return ranks


def named(calls: Rank, *names: str) -> list[Call]:
    return [call for call in calls if call["call"] in names]


def is_work(call: Call) -> bool:
    """Whether the call adds to a stream."""
    return call["call"] not in CAPTURE and ("stream" in call or call["call"].startswith("ncclGroup"))


def executed(calls: Rank) -> Rank:
    """The calls as they take effect: a capture does nothing, and a launch does what was captured."""
    result, graphs, capture = [], {}, None
    for call in calls:
        match call["call"]:
            case "cudaStreamBeginCapture":
                capture = []
            case "cudaStreamEndCapture":
                graphs[call["handle"]], capture = capture, None
            case "cudaGraphInstantiate":
                graphs[call["handle"]] = graphs[call["graph"]]
            case "cudaGraphLaunch":
                result += graphs[call["graph"]]
            case _ if capture is None:
                result.append(call)
            case _ if is_work(call):
                capture.append(call | {"replayed": True})
    return result


def steps(calls: Rank) -> list[slice]:
    """Where each NVTX range called `step` lies."""
    found, open_ranges = [], []
    for place, call in enumerate(calls):
        if call["call"] == "pushRange":
            open_ranges.append(place)
        elif call["call"] == "popRange" and calls[start := open_ranges.pop()]["name"] == "step":
            found.append(slice(start, place))
    return found


def buffers(call: Call) -> list[tuple[int, int]]:
    """The address and size of each operand; a copy's or a collective's source comes first."""
    name = call["call"]
    if name in NCCL:
        piece = call["count"] * call["width"]
        whole = piece * len(call["group"])
        both = [
            (call["from"], whole if name == "ncclReduceScatter" else piece),
            (call["to"], whole if name == "ncclAllGather" else piece),
        ]
        return both[:1] if name == "ncclSend" else both[1:] if name == "ncclRecv" else both
    if name == "cublasLtMatmul":
        return list(zip(call["buffers"], call["sizes"], strict=True))
    if name == "cudaLaunchKernel":
        return [(address, 1) for address in call["buffers"] if address]
    if name in ("cudaMemcpyAsync", "cudaMemsetAsync"):
        return [(call[end], call["bytes"]) for end in ("from", "to") if end in call]
    return []


def with_allocations(calls: Rank) -> Iterator[tuple[Call, list[Call | None]]]:
    """Each call, and for each of its buffers the live allocation that holds all of it."""
    live = {}
    for call in calls:
        if call["call"] in ALLOCATIONS:
            live[call["handle"]] = call
        elif call["call"] in ("cudaFree", "cudaFreeHost"):
            del live[call["handle"]]
        yield (
            call,
            [
                next((made for start, made in live.items() if holds(start, made["bytes"], buffer)), None)
                for buffer in buffers(call)
            ],
        )


def holds(start: int, size: int, buffer: tuple[int, int]) -> bool:
    return start <= buffer[0] and sum(buffer) <= start + size


def portable_work(calls: Rank) -> list[tuple]:
    """What the streams ran, with handles and addresses replaced by what two runs have in common."""
    numbers: dict = defaultdict(lambda: len(numbers))
    work = []
    for call, holders in with_allocations(executed(calls)):
        if is_work(call):
            handles = [
                numbers[call[key]] for key in ("stream", "event", "kernel", "comm", "data") if key in call
            ]
            places = [
                holder and (numbers[holder["handle"]], address - holder["handle"], size)
                for (address, size), holder in zip(buffers(call), holders, strict=True)
            ]
            work.append((call["call"], handles, places, call.get("peer"), call.get("type")))
    return work


def sent_bytes(call: Call) -> int:
    if call["call"] not in NCCL - {"ncclRecv"}:
        return 0
    piece, size = call["count"] * call["width"], len(call["group"])
    if call["call"] == "ncclAllReduce":
        return 2 * piece * (size - 1) // size
    return piece if call["call"] == "ncclSend" else piece * (size - 1)
