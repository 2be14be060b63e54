"""The fastest PyTorch that we could write: compiled layers, loss and update, and cuDNN's attention."""

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from gpucheck.peers.job import Job, Step, Trainer, count_parameters
from gpucheck.peers.model import Model


def random_model(job: Job) -> Model:
    torch.set_default_dtype(torch.bfloat16)
    try:
        with job.ids.device:
            return Model(job.config, job.ids.shape[1], job.lora_rank)
    finally:
        torch.set_default_dtype(torch.float32)


def prepare(job: Job) -> Trainer:
    return trainer_of(random_model(job), job)


def trainer_of(model: Model, job: Job) -> Trainer:
    rate, decay = job.learning_rate, job.weight_decay
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    masters = [weight.detach().float() for weight in weights]
    states = [(master, torch.zeros_like(master), torch.zeros_like(master)) for master in masters]
    count = torch.zeros((), device=job.ids.device)

    def adamw(weight: Tensor, gradient: Tensor, clip: Tensor, state: tuple[Tensor, Tensor, Tensor]) -> None:
        master, mean, square = state
        clipped = gradient.float() * clip
        mean.lerp_(clipped, 0.1)
        square.lerp_(clipped * clipped, 0.001)
        change = mean / (1 - 0.9**count) / ((square / (1 - 0.999**count)).sqrt() + 1e-8)
        weight.copy_(master.mul_(1 - decay * rate).sub_(rate * change))

    # A rehearsal traces the same graphs, but generating their code would take a minute.
    options = {"dynamic": False, "fullgraph": True, "backend": "inductor" if job.ids.is_cuda else "eager"}
    torch._dynamo.config.recompile_limit = 64  # The update is compiled for each shape.
    update = torch.compile(adamw, **options)
    for module in (*model.layers, model.head):
        module.compile(**options)

    def step() -> Tensor:
        with sdpa_kernel([SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION], set_priority=True):
            loss = model(job.ids)
            gradients = torch.autograd.grad(loss, weights)
        norm = torch.stack(torch._foreach_norm(gradients, dtype=torch.float32)).norm()
        clip = (job.max_grad_norm / (norm + 1e-6)).clamp(max=1)
        count.add_(1)
        for weight, gradient, state in zip(weights, gradients, states, strict=True):
            update(weight.detach(), gradient, clip, state)
        return loss.detach()

    return Trainer(step, count_parameters(model))


def as_graph(trainer: Trainer) -> Step:
    """The whole step as one CUDA graph. It must have run on the current stream, and outlive the result."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        loss = trainer.step()

    def replay() -> Tensor:
        graph.replay()
        return loss.clone()

    return replay
