"""Where zerocc cannot compute what PyTorch does, an exported model is refused or its run is stopped."""

import pytest
import torch
import torch.utils.checkpoint
from exported import Lines, TensorJob, save_plainly, save_tensors
from harness import PRECISIONS, TOOLS, assert_refused, command, long, scratch, succeed, zero
from reference import Recipe
from torch import nn
from zerocc_tools import exporting

ROWS = Recipe.steps * Recipe.rows_per_step


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def rows_of():
    return dict(n=torch.randint(1, 4, (ROWS, 6)), x=torch.randn(ROWS, 6))


def compile_line(archive):
    return command("zerocc", "compile", archive, "-o", scratch() / "plan", target="cpu", plan_only=True)


def example():
    return {name: rows[:2].clone() for name, rows in rows_of().items()}


@pytest.mark.parametrize(("code", "mentions"), [
    ("table(n * 2654435761 % 11).sum(1)", ["aten.mul", "2654435761", "32 bits"]),
    ("(o.double() + 1e8 - 1e8).float()", ["aten.add", "float64", ".float()"]),
    long("o * (torch.arange(6) * 2**30 > n)", ["aten.mul", "past 32 bits"]),
    long("o * n.masked_fill(n > 2, 2**40)", ["32 bits"]),
    long("o * torch.randint(2**40, (6,))", ["32 bits"]),
    long("o.softmax(1, dtype=torch.float64).float()", ["float64"]),
    long("o * n.double().long()", ["float64"]),
    long("o * (n > torch.tensor(1.5, dtype=torch.float64))", ["aten.gt", "float64"]),
    long("(o * torch.tensor([0.1], dtype=torch.float64)).float()", ["aten.mul", "float64"]),
    long("o * (n @ torch.ones(6, 6).long())", ["matrices of integers"]),
    long("o[:, torch.arange(6) + 1]", ["aten.index", "outside -6 to 5"]),
    long("torch.broadcast_tensors(o[:, :1] * 1, o)[0].mul_(2)", ["clone it first"]),
])
def test_what_the_graph_shows_is_refused_when_compiling(code, mentions):
    archive = save_plainly(Lines(f"({code}).square().mean()"), example())
    assert_refused(compile_line(archive), *mentions, "exported.py:")


@pytest.mark.parametrize(("code", "value", "mentions"), [
    ("table(n * 3).sum(1)", 4, ["aten.embedding", "outside 0 to 10"]),
    ("o * (n * 100_000_007 % 5)", 40, ["aten.mul", "past 32 bits"]),
    long("o * ((n * 1_000).sum(1, True) % 5)", 20_000, ["aten.sum", "2^24"]),
    long("o * (n.amax(1, True) % 5)", 2**24 + 1, ["aten.amax", "2^24"]),
    long("o * (x.long().scatter_add(1, n % 2, n * 1_000) % 5)", 20_000, ["aten.scatter_add", "2^24"]),
    long("o * (n**3 % 5 + 2**n % 5)", 30, ["aten.pow", "2^24"]),
    long("o * ((n * 1e8).long() % 7)", 40, ["aten.to", "past 32 bits"]),
    long("o * (6 // n)", 0, ["divides an integer by 0"]),
    long("o.gather(1, n - 1)", 0, ["aten.gather", "outside 0 to 5"]),
    long("o.scatter_add(1, n + 1, x)", 5, ["aten.scatter_add", "outside 0 to 5"]),
    long("o * F.one_hot(n[:, 3] + 1, 6)", 5, ["aten.one_hot", "outside 0 to 5"]),
    long("F.cross_entropy(o, torch.where(n[:, 0] > 2, -100, n[:, 3] - 1), reduction='none')", 0,
         ["aten.cross_entropy_loss", "outside 0 to 5"]),
])
def test_what_depends_on_the_data_is_right_until_it_stops_the_run(code, value, mentions):
    job = TensorJob(Lines(f"({code}).square().mean()"), rows_of())
    job.check((zero(3), 2))

    # Rank 1 meets this row in the second step.
    job.tensors["n"][19] = torch.tensor([1, 1, 1, value, 1, 1])
    output = scratch()
    assert_refused(job.line(zero(3), 2, output_dir=output, save_steps=1), *mentions, "rows.safetensors",
                   "rows 18, 19 ", "exported.py:")
    assert [path.name for path in output.glob("checkpoint-*")] == ["checkpoint-1"]
    assert not list(output.glob("*.safetensors"))


@pytest.mark.long
def test_an_evaluation_is_checked_too():
    job, held_out = TensorJob(Lines("table(n * 3).square().mean()"), rows_of()), rows_of()
    held_out["n"][27, 0] = 4
    path = save_tensors(held_out)
    assert_refused(job.line(zero(3), 2, eval_data=path), path, "rows 26, 27 ", "outside 0 to 10")


@pytest.mark.long
def test_checks_and_repeated_writes_give_the_same_bits_in_every_layout():
    job = TensorJob(Lines("x.scatter(1, n, o * table(n * 3).sum(1)).square().mean()"), rows_of())
    one, other = (job.train(zero(stage) | PRECISIONS["bf16"], world, reproducible=True,
                            gradient_checkpointing=str(world > 1)) for stage, world in [(0, 1), (3, 3)])
    one.assert_same_bits(other)


@pytest.mark.long
@pytest.mark.skipif(not (TOOLS.parent / "lib/zerocc/runner-cuda").exists(), reason="built without CUDA")
def test_checks_and_repeated_writes_compile_for_a_gpu():
    job = TensorJob(Lines("x.scatter(1, n, o * table(n * 3).sum(1)).square().mean()"), rows_of())
    assert job.compile(zero(3) | PRECISIONS["bf16"], 2, target="cuda", hardware="h100-sxm").is_file()


@pytest.mark.long
def test_wide_bounds_wrapping_and_float64_that_is_only_narrowed_are_accepted():
    code = ("(o * n.clamp(-2**63, 2**63 - 1) * (n < 2**40) * (n.int() * 2_000_000_011 % 3) "
            "* torch.tensor([0.1], dtype=torch.float64).float()).square().mean()")
    TensorJob(Lines(code), rows_of()).check((zero(3), 2))


def test_a_float64_with_no_axis_takes_the_type_of_the_other_operand():
    model = Lines("(o / torch.tensor(8**0.5, dtype=torch.float64) * (x > self.least)).square().mean()")
    model.least = torch.tensor(0.1, dtype=torch.float64)
    TensorJob(model, rows_of()).check((zero(3), 2))


@pytest.mark.parametrize(("value", "shown"), [(torch.nan, "NaN"), (-torch.inf, "-inf"), (1e300, "1e+300")])
def test_data_that_is_not_finite(value, shown):
    job = TensorJob(Lines("table(n * 3).square().mean() + o.mean()"), rows_of())
    job.tensors["x"] = job.tensors["x"].double()
    job.tensors["x"][41, 2] = value
    assert_refused(job.line(zero(3), 2), f"rows.safetensors: 'x' holds {shown} in row 41 ")


def test_an_example_with_one_tensor_for_two_inputs():
    class Denoising(nn.Linear):
        def forward(self, noisy, clean):
            return (super().forward(noisy) - clean).square().mean()

    x = torch.randn(2, 6)
    archive = save_plainly(Denoising(6, 6), dict(noisy=x, clean=x))
    assert_refused(compile_line(archive), "does not depend on 'noisy'", "give a clone")


def test_an_unused_input_is_accepted_if_the_example_shows_that_it_was_no_other():
    class Ignoring(nn.Linear):
        def forward(self, aux, x, scale):
            return super().forward(x).square().mean() * scale

    model, (aux, x) = Ignoring(6, 6), torch.randn(2, 2, 6)
    inputs = dict(aux=aux, x=x, scale=0.5)
    succeed(compile_line(save_plainly(model, inputs)))

    program, path = torch.export.export(model, (), inputs), scratch() / "model.pt2"
    program.example_inputs = None
    torch.export.save(program, path)
    assert_refused(compile_line(path), "does not depend on 'aux'", "zerocc-export")


def test_a_buffer_that_would_change_with_a_parameter():
    model = Lines("(o + x @ self.follower).square().mean()")
    model.follower = nn.Buffer(model.inner.weight.detach())
    assert_refused(compile_line(save_plainly(model, example())), "'follower' shares its memory",
                   "'inner.weight'")


class Rounding(torch.autograd.Function):
    @staticmethod
    def forward(_context, x):
        return x.round()

    @staticmethod
    def backward(_context, gradient):
        return gradient


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(_context, x):
        return x

    @staticmethod
    def backward(_context, gradient):
        return -gradient


class Quantizer(nn.Module):
    def forward(self, x):
        return Rounding.apply(x)


class Doubling(nn.Module):
    def forward(self, x):
        return 2 * x


def rounded(x):
    return Rounding.apply(x)


class RoundedDoubling(Doubling):
    def forward(self, x):
        return rounded(super().forward(x))


@pytest.mark.parametrize("function", [
    Quantizer(), Rounding.apply, rounded, RoundedDoubling(), long(nn.Sequential(RoundedDoubling())),
    long(Reversal.apply),
    long(lambda x: torch.utils.checkpoint.checkpoint(torch.tanh, x, use_reentrant=True))])
def test_a_custom_backward_that_a_plain_archive_shows(function):
    model = Lines("(self.function(o) * o).mean()")
    model.function = function
    assert_refused(compile_line(save_plainly(model, example())), "custom autograd function", "backward",
                   "zerocc-export")


@pytest.mark.parametrize("strict", [False, long(True)])
def test_modules_that_export_leaves_off_its_stack_are_no_functions(strict):
    class Inherited(Doubling):
        def __init__(self):
            super().__init__()
            self.inner, self.other = nn.Linear(6, 6), Doubling()
            self.layers = nn.Sequential(Doubling(), Doubling(), Doubling())

        def forward(self, x):
            x = super().forward(self.inner(x.view(-1, 6)))
            x = self.other(torch.tanh(self.other.forward(x)))
            x = self.layers[:2](x)
            x = Doubling()(x)
            loss = nn.MSELoss()
            return loss(x, torch.ones_like(x))

    succeed(compile_line(save_plainly(Inherited(), dict(x=torch.randn(2, 6)), strict=strict)))


def test_only_a_plain_archive_is_told_once_what_export_drops():
    class Inherited(Lines):
        def forward(self, n, x):
            return super().forward(n=n, x=nn.Tanh()(self.inner.forward(x)))

    model, path = Inherited("(o * n).mean()"), scratch() / "model.pt2"
    assert succeed(compile_line(save_plainly(model, example()))).stderr.count("drops a custom backward") == 1
    exporting.export(model, example(), path)
    assert "backward" not in succeed(compile_line(path)).stderr
