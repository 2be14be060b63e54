"""One micro-batch of a Llama in PyTorch, rounded to bf16 just where zerocc rounds.

Tensors are float64 throughout, so a sum is as good as exact, and every loss of precision is written out.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from reference import IGNORED, Row
from torch import Tensor

Weights = dict[str, Tensor]


def bf16(x: Tensor) -> Tensor:
    """As zerocc does, it rounds from float32."""
    return x.float().bfloat16().double()


def sum_in_bf16(terms: Tensor, axis: int) -> Tensor:
    """The fault to be noticed: a running sum that is rounded after each term."""
    total = torch.zeros(())
    for term in terms.detach().unbind(axis):
        total = bf16(total + term)

    # Autograd would round the gradient too, which is another fault.
    exact = terms.sum(axis)
    return total + (exact - exact.detach())


class Stored(torch.autograd.Function):
    """A tensor that is kept in bf16, and so is its gradient."""

    @staticmethod
    def forward(context, x):
        return bf16(x)

    @staticmethod
    def backward(context, gradient):
        return bf16(gradient)


class Linear(torch.autograd.Function):
    """Operands and results are bf16, but for the weight's gradient, which is left as it was summed."""

    @staticmethod
    def forward(context, x, weight, addend, add_up):
        x = bf16(x)
        context.saved = x, weight, add_up
        return bf16(add_up(x[:, None] * weight, 2) + addend)

    @staticmethod
    def backward(context, gradient):
        x, weight, add_up = context.saved
        gradient = bf16(gradient)
        terms = gradient[:, :, None]
        d_addend = gradient if context.needs_input_grad[2] else None
        return bf16(add_up(terms * weight, 1)), add_up(terms * x[:, None], 0), d_addend, None


class Attention(torch.autograd.Function):
    """Causal attention over [heads, length, size]. It rounds only its operands and its results."""

    @staticmethod
    def forward(context, query, key, value):
        query, key, value = bf16(query), bf16(key), bf16(value)
        scale = query.shape[-1] ** -0.5
        scores = scale * query @ key.mT
        is_later = torch.ones_like(scores, dtype=torch.bool).triu(1)
        probabilities = scores.masked_fill(is_later, -torch.inf).softmax(-1)
        output = bf16(probabilities @ value)
        context.saved = query, key, value, scale, probabilities, output
        return output

    @staticmethod
    def backward(context, gradient):
        query, key, value, scale, probabilities, output = context.saved
        gradient = bf16(gradient)

        # As in FlashAttention, the softmax's mean gradient comes from the rounded output.
        mean = (gradient * output).sum(-1, keepdim=True)
        d_scores = scale * probabilities * (gradient @ value.mT - mean)
        return bf16(d_scores @ key), bf16(d_scores.mT @ query), bf16(probabilities.mT @ gradient)


@dataclass
class Llama:
    """Each of the `..._sum`s adds up an axis of terms, so that a test can put a faulty one in its place."""

    config: dict
    matmul_sum: Callable = torch.sum
    norm_sum: Callable = torch.sum
    loss_sum: Callable = torch.sum

    def gradients(self, masters: Weights, row: Row, targets_in_step: int) -> Weights:
        """The row's share of the step's gradients, before they are rounded to be sent."""
        self.weights = {name: bf16(master).requires_grad_() for name, master in masters.items()}
        logits = self.logits(torch.tensor(row["input_ids"]))[:-1]
        targets = torch.tensor(row["labels"][1:])

        shifted = logits - logits.detach().amax(-1, keepdim=True)
        log_probabilities = shifted - self.loss_sum(shifted.exp(), 1).log()[:, None]
        loss = torch.nn.functional.nll_loss(log_probabilities, targets, ignore_index=IGNORED, reduction="sum")

        (loss / targets_in_step).backward()
        return {name: weight.grad for name, weight in self.weights.items()}

    def logits(self, tokens: Tensor) -> Tensor:
        x = Stored.apply(self.weights["model.embed_tokens.weight"][tokens])
        for index in range(self.config["num_hidden_layers"]):
            layer = f"model.layers.{index}"
            normed = self.norm(f"{layer}.input_layernorm", x)
            x = self.linear(f"{layer}.self_attn.o_proj", self.attention(f"{layer}.self_attn", normed), x)
            normed = self.norm(f"{layer}.post_attention_layernorm", x)
            gate, up = self.joined(f"{layer}.mlp", ["gate_proj", "up_proj"], normed)
            x = self.linear(f"{layer}.mlp.down_proj", torch.nn.functional.silu(gate) * up, x)
        return self.linear("lm_head", self.norm("model.norm", x))

    def linear(self, name: str, x: Tensor, stream: Tensor | float = 0) -> Tensor:
        """The residual stream is added before the product is rounded."""
        return Linear.apply(x, self.weights[f"{name}.weight"], stream, self.matmul_sum)

    def joined(self, name: str, layers: list[str], x: Tensor) -> list[Tensor]:
        """Layers of one input are one matmul, so that input's gradient is rounded once."""
        weights = [self.weights[f"{name}.{layer}.weight"] for layer in layers]
        return Linear.apply(x, torch.cat(weights), 0, self.matmul_sum).split(list(map(len, weights)), 1)

    def norm(self, name: str, x: Tensor) -> Tensor:
        mean_square = self.norm_sum(x * x, 1)[:, None] / x.shape[1]
        return x * (mean_square + self.config["rms_norm_eps"]).rsqrt() * self.weights[f"{name}.weight"]

    def attention(self, name: str, x: Tensor) -> Tensor:
        query, key, value = (part.unflatten(1, (self.config["num_attention_heads"], -1)).transpose(0, 1)
                             for part in self.joined(name, ["q_proj", "k_proj", "v_proj"], x))
        return Attention.apply(self.rotate(query), self.rotate(key), value).transpose(0, 1).flatten(1)

    def rotate(self, x: Tensor) -> Tensor:
        _, length, size = x.shape
        frequencies = 1 / self.config["rope_parameters"]["rope_theta"] ** (torch.arange(0, size, 2) / size)
        angles = (torch.arange(length)[:, None] * frequencies).double()
        first, second = x.chunk(2, -1)
        cos, sin = angles.cos(), angles.sin()
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)
