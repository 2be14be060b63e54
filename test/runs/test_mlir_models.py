"""Graphs that no model family produces: one step's gradients against PyTorch's, in random layouts."""

import json
import random
import sys

import pytest
import safetensors.torch
import torch
from harness import PRECISIONS, ROOT, assert_refused, command, launch, long, scratch, succeed
from mlir_models import LENGTH, ROWS, VOCABULARY, Model, RandomModel


def train_one_step(models, losses, config, world, **flags):
    """Each model is a micro-batch. SGD at a rate of 1 changes each weight by minus its gradient."""
    folder = scratch()
    (folder / "model.mlir").write_text(models[0].text(losses[0]))
    weights = {name: weight.detach().float() for name, weight in models[0].weights.items()}
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    rows = [row for model in models for row in model.ids.value.tolist()]
    (folder / "rows.jsonl").write_text("".join(json.dumps({"input_ids": row}) + "\n" for row in rows))
    config = config | {"optimizer": {"type": "SGD", "params": {"lr": 1.0}}, "gradient_clipping": 0}
    return launch("zerocc", "train", folder / "model.mlir", data=folder / "rows.jsonl", deepspeed=config,
                  target="cpu", world_size=world, gradient_accumulation_steps=len(models) // world,
                  max_steps=1, shuffle="false", lr_scheduler_type="constant", threads=1, **flags)


def assert_same_gradients(run, models, losses, tolerance, storage):
    """`storage` is the relative rounding of a saved weight, which is no error."""
    (sum(loss.value for loss in losses) / len(losses)).backward()
    for name, after in run.weights.items():
        before = models[0].weights[name].detach()
        parts = [model.weights[name].grad for model in models]
        expected = sum((part for part in parts if part is not None), torch.zeros_like(before))
        error = (before - after.double() - expected).norm()
        assert error <= tolerance * expected.norm() + storage * before.norm(), name


@pytest.mark.parametrize("seed", [*range(6), *map(long, range(6, 100))])
def test_random_graph(seed):
    choose = random.Random(seed).choice
    world, accumulation, stage = choose([1, 2]), choose([1, 2, 4]), choose(range(4))
    precision, reproducible = choose(["fp32", "fp32", "bf16"]), choose([None, None, True])
    generator = torch.Generator().manual_seed(seed)
    batches = torch.randint(VOCABULARY, (world * accumulation, ROWS, LENGTH), generator=generator)
    models = [RandomModel(seed, tokens) for tokens in batches]
    losses = [model.build() for model in models]

    config = {"zero_optimization": {"stage": stage}} | PRECISIONS[precision]
    run = train_one_step(models, losses, config, world, reproducible=reproducible, scramble=seed)
    assert_same_gradients(run, models, losses, *{"fp32": (1e-4, 5e-6), "bf16": (0.06, 0.018)}[precision])


def test_chain_of_shifts_that_would_grow_exponentially_in_one_kernel():
    model = Model(0, torch.zeros(ROWS, LENGTH, dtype=torch.int64))
    x = model.parameter([16, 8])
    for _ in range(30):
        rolled = model.concat([model.slice(x, 0, 1, 15), model.slice(x, 0, 0, 1)], 0)
        x = model.mul(model.add(x, rolled), model.splat(x.shape, 0.5))
    loss = model.total(model.mul(x, model.constant(model.draw(x.shape))))
    assert_same_gradients(train_one_step([model], [loss], {}, 1), [model], [loss], 1e-4, 5e-6)


def test_a_loss_in_chunks_with_a_low_rank_correction():
    model = Model(0, torch.arange(ROWS * LENGTH).view(ROWS, LENGTH) % VOCABULARY)
    shapes = [ROWS * LENGTH, 8], [VOCABULARY, 8], [ROWS * LENGTH, 3], [VOCABULARY, 3]
    hidden, weight, down, up = map(model.parameter, shapes)

    logits = hidden.value @ weight.value.T + down.value @ up.value.T
    value = torch.nn.functional.cross_entropy(logits, model.targets.value.flatten(), reduction="sum")
    loss = model.op(value.reshape(1),
                    f"graph.linear_cross_entropy {hidden.name}, {weight.name}, %targets "
                    f"down {down.name} : {down.type} up {up.name} : {up.type} chunk 5 "
                    f": {hidden.type}, {weight.type}, {model.targets.type}")
    assert_same_gradients(train_one_step([model], [loss], {}, 1), [model], [loss], 1e-4, 5e-6)


def test_integer_ops_have_a_result_for_every_operand():
    """Token 2 divides the lowest i32 by -1, token 3 divides by 0, and those before shift by less than 0."""
    model = Model(0, torch.arange(ROWS * LENGTH).view(ROWS, LENGTH) % VOCABULARY)

    def apply(name, value, *operands):
        return model.each(f"arith.{name}", lambda *_: value.int().long(), *operands)

    def number(value):
        return model.op(torch.full((ROWS, LENGTH), value), f"arith.constant dense<{value}> : RESULT")

    def convert(name, value, x):
        return model.op(value, f"arith.{name} {x.name} : {x.type} to RESULT")

    x = apply("shli", model.ids.value << 30, model.ids, number(30))
    y = apply("subi", model.ids.value - 3, model.ids, number(3))
    divisor = y.value.where(y.value != 0, 1)
    huge = model.mul(convert("sitofp", y.value.double(), y), model.splat(y.shape, 2.0**29))
    results = [apply("divsi", x.value.div(divisor, rounding_mode="trunc"), x, y),
               apply("floordivsi", x.value // divisor, x, y),
               apply("ceildivsi", -(-x.value // divisor), x, y),
               apply("remsi", x.value.fmod(divisor), x, y),
               apply("divui", x.value % 2**32 // (divisor % 2**32), x, y),
               apply("remui", 0 * x.value, x, number(0)),
               apply("shrsi", x.value >> y.value % 32, x, y),
               apply("shli", y.value << 8, y, number(40)),
               convert("fptosi", huge.value.where(huge.value < 2**31, 0).long(), huge)]
    loss = model.splat([1], 0.0)
    for result in results:
        digest = apply("remui", result.value % 2**32 % 251, result, number(251))
        weighted = model.mul(model.parameter(x.shape), convert("sitofp", digest.value.double(), digest))
        loss = model.add(loss, model.total(weighted))
    assert_same_gradients(train_one_step([model], [loss], {}, 1), [model], [loss], 1e-6, 5e-6)


def edited_example(old, new):
    path, text = scratch() / "model.mlir", (ROOT / "examples/mlp.mlir").read_text()
    assert old in text
    path.write_text(text.replace(old, new))
    return path


def test_a_collective_in_a_model_is_refused():
    model = edited_example("%x = graph.gather %embed, %flat : (!table,",
                           "%all = zero.communicate all_reduce %embed over sequence 2 : !table -> !table "
                           "%x = graph.gather %all, %flat : (!table,")
    assert_refused(command("zerocc", "compile", model, "-o", scratch() / "train", target="cpu", world_size=2),
                   "model.mlir:21", "'zero.communicate' is for the compiler")


def test_a_table_with_fewer_rows_than_tokens_is_refused():
    model = edited_example("%x = graph.gather %embed, %flat : (!table,",
                           "%half = graph.slice %embed axis 0 from 0 : (!table) -> tensor<32x32xf32> "
                           "%x = graph.gather %half, %flat : (tensor<32x32xf32>,")
    assert_refused(command("zerocc", "compile", model, "-o", scratch() / "train", target="cpu"),
                   "model.mlir:21", "32 rows", "input_ids")


def test_a_computed_target_past_the_logits_stops_the_run():
    model = edited_example("%sum, %count = graph.cross_entropy %logits, %targets",
                           "%twice = arith.addi %targets, %targets : !tokens "
                           "%sum, %count = graph.cross_entropy %logits, %twice")

    def line(token):
        data = scratch() / "rows.jsonl"
        data.write_text(json.dumps({"input_ids": [1, token]}))
        return command("zerocc", "train", model, train_from_scratch=True, data=data, target="cpu",
                       output_dir=scratch())

    succeed(line(31))
    assert_refused(line(32), "model.mlir:34", "past its 64 logits")


def test_the_example_learns():
    examples, tokens = ROOT / "examples", scratch() / "lighthouse.tokens"
    tokenize = command("zerocc-tokenize", examples / "lighthouse.txt", tokenizer=examples / "tiny-llama",
                       output=tokens)
    succeed([sys.executable, *tokenize])
    run = launch("zerocc", "train", examples / "mlp.mlir", train_from_scratch=True, data=tokens, target="cpu",
                 world_size=2, max_steps=200, learning_rate=1e-2, threads=1)
    losses = run.column("loss")
    assert losses[0] > 4 and losses[-1] < 2.3
