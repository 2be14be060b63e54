#!/usr/bin/env python3
"""Runs one PyTorch trainer on CPU ranks, and prints a line after each step. compare.py times it.

The launcher imports nothing heavy, so the time to the first step includes each rank's own imports.
"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workloads import (
    LEARNING_RATE,
    MAX_GRAD_NORM,
    MIXTURE,
    NARROW,
    SHAPE,
    VOCABULARY,
    WEIGHT_DECAY,
    WORKLOADS,
    WORLD,
    native_dtype,
)

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import PreTrainedModel

Step = Callable[[Sequence["Tensor"]], "Tensor"]  # micro-batches -> the last one's loss


def with_qlora(model: PreTrainedModel, args: argparse.Namespace) -> PreTrainedModel:
    """transformers quantises only what it loads. Only DDP takes the result."""
    import torch.distributed as dist
    from low_precision import load_in_four_bits
    from peft import LoraConfig, get_peft_model

    folder = args.scratch / "model"
    model.save_pretrained(folder)  # which only the first rank does
    dist.barrier()
    return get_peft_model(load_in_four_bits(folder), LoraConfig(target_modules="all-linear")).train()


def build_model(args: argparse.Namespace) -> PreTrainedModel:
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    keys = (
        MIXTURE if args.experts else {"model_type": "llama", **(NARROW if args.peer == "ulysses" else SHAPE)}
    )
    kernels = {"experts_implementation": args.experts} if args.experts else {}
    config = AutoConfig.for_model(**keys, use_cache=False)
    model = AutoModelForCausalLM.from_config(config, attn_implementation="sdpa", **kernels)
    if args.qlora:
        return with_qlora(model, args)
    if args.compile:  # Regional compilation: the layers share one graph.
        for layer in model.model.layers:
            layer.compile(dynamic=False)
        model.loss_function = torch.compile(model.loss_function, dynamic=False)
    return model.train()


def adamw(params: Any) -> Any:
    import torch

    return torch.optim.AdamW(params, lr=LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)


def ddp_step(model: PreTrainedModel, args: argparse.Namespace) -> Step:
    """Replicated training. In bf16 the optimizer owns an fp32 master copy."""
    import torch

    mixed = args.dtype == "bf16"
    params = masters = [param for param in model.parameters() if param.requires_grad]
    if mixed:
        masters = [p.detach().clone() for p in params]
        for param, master in zip(params, masters, strict=True):
            param.data = param.data.bfloat16()
            master.grad = torch.zeros_like(master)
    ddp = torch.nn.parallel.DistributedDataParallel(
        model, gradient_as_bucket_view=True, broadcast_buffers=False
    )
    optimizer = adamw(masters)

    def step(batches: Sequence[Tensor]) -> Tensor:
        for i, ids in enumerate(batches, 1):
            with contextlib.nullcontext() if i == len(batches) else ddp.no_sync():
                loss = ddp(input_ids=ids, labels=ids).loss
                (loss / len(batches)).backward()
        with torch.no_grad():
            if mixed:
                torch._foreach_copy_([m.grad for m in masters], [p.grad for p in params])
            torch.nn.utils.clip_grad_norm_(masters, MAX_GRAD_NORM, foreach=True)
            optimizer.step()
            if mixed:
                torch._foreach_copy_(params, masters)
        model.zero_grad()
        return loss.detach()

    return step


def fsdp2_step(model: PreTrainedModel, args: argparse.Namespace) -> Step:
    """One group per layer. --keep holds whole parameters and gradients until the step ends."""
    import torch
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    dtype = torch.bfloat16 if args.dtype == "bf16" else None
    options = {
        "mesh": init_device_mesh("cpu", (WORLD,)),
        "mp_policy": MixedPrecisionPolicy(param_dtype=dtype, reduce_dtype=dtype),
    }
    for layer in model.model.layers:
        fully_shard(layer, reshard_after_forward=not args.keep, **options)
    fully_shard(model, reshard_after_forward=False, **options)
    optimizer = adamw(model.parameters())

    def step(batches: Sequence[Tensor]) -> Tensor:
        for i, ids in enumerate(batches, 1):
            if args.keep:
                model.set_requires_gradient_sync(i == len(batches))
                model.set_reshard_after_backward(i == len(batches))
            loss = model(input_ids=ids, labels=ids).loss
            (loss / len(batches)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), MAX_GRAD_NORM, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def zero_step(model: PreTrainedModel, args: argparse.Namespace) -> Step:
    """DeepSpeed ZeRO. --keep makes every stage-3 parameter persistent."""
    import deepspeed

    zero: dict[str, Any] = {"stage": int(args.peer[-1])}
    if args.keep:
        zero["stage3_param_persistence_threshold"] = 10**9
    if args.experts:  # The default buckets are each larger than the whole model.
        zero |= dict(reduce_bucket_size=4 * 10**7, sub_group_size=5 * 10**7)
    engine, *_ = deepspeed.initialize(
        model=model,
        optimizer=adamw(model.parameters()),
        config={
            "train_micro_batch_size_per_gpu": 1,
            "gradient_accumulation_steps": WORKLOADS[args.workload].accumulation,
            "gradient_clipping": MAX_GRAD_NORM,
            "bf16": {"enabled": args.dtype == "bf16", "check_grad_overflow": False},
            "zero_optimization": zero,
        },
    )

    def step(batches: Sequence[Tensor]) -> Tensor:
        for ids in batches:
            loss = engine(input_ids=ids, labels=ids).loss
            engine.backward(loss)
            engine.step()
        return loss.detach()

    return step


def ulysses_step(model: PreTrainedModel, args: argparse.Namespace) -> Step:
    """DeepSpeed's stage 3, with the first rank's rows split over both."""
    import deepspeed
    import torch
    import torch.distributed as dist
    from deepspeed.runtime.sequence_parallel.ulysses_sp import UlyssesSPAttentionHF

    deepspeed.init_distributed("gloo")
    groups = UlyssesSPAttentionHF.register_with_transformers(
        model, "sdpa", WORLD, micro_batch_size=1, seq_length=args.length, seq_length_is_variable=False
    )
    config: dict[str, object] = {"train_micro_batch_size_per_gpu": 1, "gradient_clipping": MAX_GRAD_NORM}
    config |= {"zero_optimization": {"stage": 3}, "sequence_parallel_size": WORLD}
    engine, *_ = deepspeed.initialize(
        model=model, optimizer=adamw(model.parameters()), config=config, mpu=groups
    )

    def step(batches: Sequence[Tensor]) -> Tensor:
        (ids,) = batches
        ids %= NARROW["vocab_size"]
        dist.broadcast(ids, 0)
        rows = {
            "input_ids": ids,
            "position_ids": torch.arange(args.length)[None],
            "shift_labels": ids.roll(-1),
        }
        own = {name: row.chunk(WORLD, 1)[dist.get_rank()].contiguous() for name, row in rows.items()}
        loss = engine(**own, labels=own["input_ids"]).loss
        engine.backward(loss)
        engine.step()
        return loss.detach()

    return step


MATMUL = "matmul"
PEERS = {"ddp": ddp_step, "fsdp2": fsdp2_step, "zero1": zero_step, "zero2": zero_step, "zero3": zero_step}
PEERS["ulysses"] = ulysses_step


def matmul_step(args: argparse.Namespace) -> Step:
    """A step's arithmetic and no more, as products of one shape that stay in the cache: the floor."""
    import torch

    rows, inputs, outputs = 512, SHAPE["hidden_size"], SHAPE["intermediate_size"]
    dtype = torch.bfloat16 if args.dtype == "bf16" else torch.float32
    x, weight = torch.randn(rows, inputs, dtype=dtype), torch.randn(outputs, inputs, dtype=dtype)
    if args.dtype == "fp32":  # which sends it to oneDNN, where bf16 goes anyway
        x, weight = x.to_mkldnn(), weight.to_mkldnn()

    def step(batches: Sequence[Tensor]) -> Tensor:
        for _ in range(round(WORKLOADS[args.workload].flops / (2 * rows * inputs * outputs))):
            y = torch.nn.functional.linear(x, weight)
        return y

    return step


def run_rank(args: argparse.Namespace) -> None:
    import torch
    import torch.distributed as dist

    torch.set_num_threads(1)
    rank = int(os.environ["RANK"])
    dist.init_process_group("gloo", init_method=f"file://{args.scratch}/store", rank=rank, world_size=WORLD)
    workload = WORKLOADS[args.workload]
    workload = dataclasses.replace(workload, length=args.length or workload.length)
    step = matmul_step(args) if args.peer == MATMUL else PEERS[args.peer](build_model(args), args)
    generator = torch.Generator().manual_seed(1 + rank)
    for number in itertools.count(1):
        step(
            torch.randint(
                VOCABULARY, (workload.accumulation, 1, workload.length), generator=generator
            ).unbind()
        )
        dist.barrier()
        if rank == 0:
            print(f"step {number}", flush=True)


def launch() -> None:
    """Runs the ranks until one of them stops."""
    env = os.environ | {
        "WORLD_SIZE": str(WORLD),
        "MASTER_ADDR": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "MKL_NUM_THREADS": "1",
        "DS_ACCELERATOR": "cpu",
        "HF_HUB_OFFLINE": "1",
    }
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, *sys.argv, "--scratch", scratch]
        ranks = [
            subprocess.Popen(command, env=env | {"RANK": str(r), "LOCAL_RANK": str(r)}) for r in range(WORLD)
        ]
        try:
            os.wait()
        finally:
            for rank in ranks:
                rank.kill()
    sys.exit("a rank has stopped")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peer", choices=[*PEERS, MATMUL])
    parser.add_argument("--workload", choices=list(WORKLOADS), default="compute")
    parser.add_argument("--dtype", choices=["bf16", "fp32"], default=native_dtype())
    parser.add_argument("--compile", action="store_true", help="torch.compile each layer and the loss")
    parser.add_argument("--keep", action="store_true", help="spend memory to communicate less (fsdp2, zero3)")
    parser.add_argument("--experts", choices=["grouped_mm", "eager"], help="train the mixture, this way")
    parser.add_argument("--qlora", action="store_true", help="PEFT with bitsandbytes (ddp, fp32)")
    parser.add_argument("--length", type=int, help="in place of the workload's")
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.scratch is None:
        launch()
    else:
        run_rank(args)


if __name__ == "__main__":
    main()
