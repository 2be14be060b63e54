"""A layer of experts in an MLIR model, whose groups change with the tokens, against PyTorch."""

import pytest
import torch
from harness import PRECISIONS, command, scratch, succeed, zero
from mlir_models import LENGTH, ROWS, VOCABULARY, Model, Tensor
from test_mlir_models import assert_same_gradients, train_one_step

EXPERTS, TOKENS = 4, ROWS * LENGTH


class Experts(Model):
    def grouped_matmul(self, x: Tensor, y: Tensor, option: str = "", addend: Tensor | None = None) -> Tensor:
        # member[g, r] is 1 if row r is in group g.
        ends = self.sizes.value.cumsum(0)[:, None]
        rows = torch.arange(x.shape[0])
        member = ((ends - self.sizes.value[:, None] <= rows) & (rows < ends)).double()
        formula = {"": "gr,rk,gkn->rn", "transpose_rhs": "gr,rk,gnk->rn", "transpose_lhs": "gr,rk,rn->gkn"}
        value = torch.einsum(formula[option], member, x.value, y.value)

        plus, more = (f"plus {addend.name}", f", {addend.type}") if addend else ("", "")
        return self.op(
            value + addend.value if addend else value,
            f"graph.grouped_matmul {x.name}, {y.name} groups {self.sizes.name} {plus} {{{option}}} "
            f": ({x.type}, {y.type}, {self.sizes.type}{more}) -> RESULT",
        )

    def count_tokens(self, ids: Tensor, repeats: int) -> Tensor:
        """A token belongs to expert id // 2. So experts may be idle, and the highest tokens have none."""
        choices = torch.nn.functional.one_hot(torch.arange(VOCABULARY) // 2)[:, :EXPERTS]
        counts = self.reduce("sum", self.gather(self.constant(repeats * choices.double()), ids), 0)
        counts = self.reshape(counts, [EXPERTS])
        return self.op(counts.value.long(), f"arith.fptosi {counts.name} : {counts.type} to RESULT")

    def build(self, width: int, repeats: int) -> Tensor:
        """Each token gives `repeats` rows."""
        ids = self.reshape(self.ids, [TOKENS])
        self.sizes = self.count_tokens(ids, repeats)
        rows = self.reshape(
            self.broadcast(self.reshape(ids, [TOKENS, 1]), [TOKENS, repeats]), [TOKENS * repeats]
        )
        x = self.gather(self.parameter([VOCABULARY, width]), rows)
        x = self.mul(x, self.splat(x.shape, 1 / width))

        # The stack is used twice, so the terms of its gradient are added in place.
        tied, other = self.parameter([EXPERTS, width + 8, width]), self.parameter([EXPERTS, width, width])
        hidden = self.tanh(self.grouped_matmul(x, tied, "transpose_rhs"))
        y = self.grouped_matmul(hidden, tied, addend=self.grouped_matmul(x, other))
        moments = self.grouped_matmul(x, hidden, "transpose_lhs")

        terms = (self.total(self.mul(each, self.constant(self.draw(each.shape)))) for each in (y, moments))
        return self.add(*terms)


def micro_batches(count: int, width: int = 16, repeats: int = 3) -> tuple[list[Experts], list[Tensor]]:
    tokens = torch.randint(VOCABULARY, (count, ROWS, LENGTH), generator=torch.Generator().manual_seed(0))
    tokens[0] = tokens[0] % 2 + 4  # one expert gets every row
    models = [Experts(0, batch) for batch in tokens]
    return models, [model.build(width, repeats) for model in models]


@pytest.mark.parametrize(
    ("precision", "stage", "world", "repeats"), [("fp32", 3, 2, 3), ("fp32", 0, 1, 27), ("bf16", 1, 2, 27)]
)
def test_gradients_are_pytorchs(precision: str, stage: int, world: int, repeats: int) -> None:
    models, losses = micro_batches(4, repeats=repeats)
    run = train_one_step(models, losses, zero(stage) | PRECISIONS[precision], world, scramble=1)
    assert_same_gradients(run, models, losses, *{"fp32": (1e-5, 5e-6), "bf16": (0.02, 0.005)}[precision])


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_every_layout_gives_the_same_bits(precision: str) -> None:
    first, *others = (
        train_one_step(
            *micro_batches(4, repeats=27), zero(stage) | PRECISIONS[precision], world, reproducible=True
        )
        for stage, world in [(0, 1), (2, 2), (3, 4)]
    )
    for run in others:
        run.assert_same_bits(first)


def test_it_is_planned_for_a_gpu() -> None:
    (model,), (loss,) = micro_batches(1)
    path = scratch() / "model.mlir"
    path.write_text(model.text(loss))
    line = command(
        "zerocc", "compile", path, "-o", scratch() / "plan", plan_only=True, target="cuda", world_size=1
    )
    succeed(line)
