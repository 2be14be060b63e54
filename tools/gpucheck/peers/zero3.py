"""What users run: the transformers model under DeepSpeed's stage 3, with Liger's kernels."""

import importlib
import os
import socket

import deepspeed
import torch
import torch.distributed as dist
import transformers
from torch import Tensor

from gpucheck.peers.job import Job, Trainer, count_parameters

LOOPBACK = "127.0.0.1"


def join_alone(backend: str) -> None:
    """Left to itself, the store would listen on every interface, at a port that may be taken."""
    listener = socket.create_server((LOOPBACK, 0))
    port = listener.getsockname()[1]
    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1", MASTER_ADDR=LOOPBACK, MASTER_PORT=str(port))
    os.environ.update(NCCL_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo")
    store = dist.TCPStore(LOOPBACK, port, 1, is_master=True, master_listen_fd=listener.detach())
    dist.init_process_group(backend, store=store, rank=0, world_size=1)


def apply_liger(family: str) -> None:
    """It replaces transformers' classes, so it comes before the model is made."""
    getattr(importlib.import_module("liger_kernel.transformers"), f"apply_liger_kernel_to_{family}")()


def prepare(job: Job) -> Trainer:
    join_alone("nccl" if job.ids.is_cuda else "gloo")
    if job.ids.is_cuda:
        apply_liger(job.config["model_type"])
    else:  # A rehearsal would spend a minute on compiling this, which one rank has no use for.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    with job.ids.device:
        described = transformers.AutoConfig.for_model(**job.config, use_cache=False)
        model = transformers.AutoModelForCausalLM.from_config(described, dtype=torch.bfloat16)
    counts = count_parameters(model)  # before stage 3 empties them
    optimizer = torch.optim.AdamW(
        model.parameters(), lr=job.learning_rate, weight_decay=job.weight_decay, fused=True
    )
    settings = {
        "train_micro_batch_size_per_gpu": len(job.ids),
        "gradient_clipping": job.max_grad_norm,
        "bf16": {"enabled": True},
        "zero_optimization": {"stage": 3},
    }
    engine, *_ = deepspeed.initialize(model=model.train(), optimizer=optimizer, config=settings)

    def step() -> Tensor:
        loss = engine(input_ids=job.ids, labels=job.ids).loss
        engine.backward(loss)
        engine.step()
        return loss.detach()

    return Trainer(step, counts)
