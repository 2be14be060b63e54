"""The tuned peer, with torchao's tensorwise FP8 in its layers."""

import importlib

from gpucheck.peers import tuned
from gpucheck.peers.job import Job, Trainer


def prepare(job: Job) -> Trainer:
    float8 = importlib.import_module("torchao.float8")
    model = tuned.random_model(job)
    config = float8.Float8LinearConfig(emulate=not job.ids.is_cuda)
    float8.convert_to_float8_training(model.layers, config=config)
    return tuned.trainer_of(model, job)
