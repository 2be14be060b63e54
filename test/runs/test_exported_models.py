"""Exported models train as in PyTorch, in every layout, and get the kernels of the built-in ones."""

import re
from collections import Counter

import pytest
import torch
import transformers
from exported import MICRO, LanguageJob, TensorJob, save_plainly, save_tensors
from harness import BFLOAT16, PRECISIONS, TOLERANCES, TOOLS, Job, command, each, long, scratch, succeed, zero
from optimizers import SECTIONS
from reference import IGNORED, Recipe
from torch import nn

F = nn.functional
ROWS = Recipe.steps * Recipe.rows_per_step
SMALL = dict(hidden_size=32, intermediate_size=72, num_hidden_layers=2, num_attention_heads=2, num_labels=5,
             hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def exported_llama():
    return LanguageJob()


class Shared(nn.Module):
    """Has a parameter of every kind, and buffers."""

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(11, 19), nn.Linear(19, 11)
        self.head.weight = self.embed.weight
        self.reused, self.unused = nn.Linear(19, 19), nn.Linear(3, 3)
        self.frozen = nn.Parameter(torch.randn(19), requires_grad=False)
        self.temperature = nn.Parameter(torch.tensor(0.3))
        self.transposed = nn.Parameter(torch.randn(19, 7).T)
        self.shift, self.order = nn.Buffer(torch.randn(19)), nn.Buffer(torch.randperm(19))
        self.unsaved = nn.Buffer(torch.rand(19), persistent=False)
        self.plain = torch.rand(19)

    def forward(self, word, features, label):
        hidden = self.embed(word) + features @ self.transposed + self.shift
        hidden = self.reused(hidden).tanh()[:, self.order] * self.frozen
        with torch.no_grad():
            gate = self.reused(hidden).sigmoid()
        hidden = self.reused(hidden) * gate * self.unsaved + hidden.detach() * self.plain
        return F.cross_entropy(self.head(hidden) * self.temperature, label)


def shared_job(rows=ROWS, recipe=None):
    label = torch.randint(11, (rows,)).masked_fill(torch.rand(rows) < 0.3, IGNORED)
    tensors = dict(word=torch.randint(11, (rows,)), features=torch.randn(rows, 7), label=label)
    return TensorJob(Shared(), tensors, recipe)


class Regression(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(6, 17), nn.GELU(), nn.Linear(17, 3))

    def forward(self, x, y):
        return F.mse_loss(self.layers(x), y)


class Masked(Regression):
    def forward(self, x, y, weight):
        return ((self.layers(x) - y).square() * weight).sum() / weight.sum().clamp(min=1e-6)


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.GroupNorm(2, 8), nn.ReLU(inplace=True), nn.MaxPool2d(2),
            nn.Conv2d(8, 8, 3, 2, groups=4), nn.SiLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(),
            nn.Linear(8, 5))

    def forward(self, pixel_values, labels):
        return F.cross_entropy(self.layers(pixel_values), labels, label_smoothing=0.1)


class Translating(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Transformer(16, 2, 1, 1, 24, dropout=0.0, batch_first=True)

    def forward(self, x, y):
        mask = nn.Transformer.generate_square_subsequent_mask(y.shape[1])
        return F.huber_loss(self.body(x, y, tgt_mask=mask, tgt_is_causal=True), y)


def pictures():
    return dict(pixel_values=torch.randn(ROWS, 3, 16, 16), labels=torch.randint(5, (ROWS,)))


def padded_sentences():
    mask = (torch.arange(24) < torch.randint(5, 25, (ROWS, 1))).long()
    return dict(input_ids=torch.randint(1, 97, (ROWS, 24)) * mask, attention_mask=mask,
                labels=torch.randint(5, (ROWS,)))


def regression_rows(rows=ROWS):
    return dict(x=torch.randn(rows, 6), y=torch.randn(rows, 3))


def masked_rows(rows=ROWS):
    return regression_rows(rows) | {"weight": torch.rand(rows, 3)}


MODULES = {
    "bert": lambda: (transformers.BertForSequenceClassification(
        transformers.BertConfig(vocab_size=97, **SMALL)), padded_sentences()),
    "vit": lambda: (transformers.ViTForImageClassification(
        transformers.ViTConfig(image_size=16, patch_size=4, **SMALL)), pictures()),
    "convolutional": lambda: (Convolutional(), pictures()),
    "nn.Transformer": lambda: (Translating(), dict(x=torch.randn(ROWS, 7, 16), y=torch.randn(ROWS, 5, 16))),
    "weighted mean": lambda: (Masked(), masked_rows()),
}


def test_tied_reused_and_frozen_parameters_buffers_and_detach():
    job = shared_job()
    for run in job.check((zero(0), 1), (zero(3), 3)):
        before, after = job.module.state_dict(), run.weights
        assert after.keys() == before.keys() - {"head.weight"}
        for name in ("frozen", "shift", "order", "unused.weight"):
            assert torch.equal(after[name], before[name]), name


@pytest.mark.long
@pytest.mark.parametrize("name", MODULES)
def test_module(name):
    TensorJob(*MODULES[name]()).check((zero(3), 2))


@pytest.mark.long
@pytest.mark.parametrize(("family", "options"), [
    *((family, {}) for family in ("gpt2", "gpt_neox", "gemma2", "mistral", "qwen3", "phi")),
    ("llama", {"attention": "eager"}), ("llama", {"mask": True})], ids=str)
def test_language_model(family, options):
    LanguageJob(family, **options).check((zero(3), 2))


@pytest.mark.long
def test_every_stage(exported_llama):
    exported_llama.check((zero(0), 1), (zero(1), 2), (zero(2), 3), (zero(3), 6))
    exported_llama.check((zero(3), 2), gradient_checkpointing=True)


@pytest.mark.long
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_16_bits(exported_llama, precision):
    for job in (exported_llama, TensorJob(*MODULES["bert"]())):
        job.check((zero(3) | PRECISIONS[precision], 2), tolerance=TOLERANCES[precision])


@pytest.mark.long
@pytest.mark.parametrize("name", sorted(SECTIONS.keys() - {"lion"}))
def test_optimizer(name):
    LanguageJob(recipe=Recipe(optimizer=SECTIONS[name]), num_hidden_layers=1).check((zero(2), 2))


@pytest.mark.long
def test_zeropp_and_offload():
    job, host = shared_job(), {"device": "cpu"}
    job.check((zero(3, zero_hpz_partition_size=2), 6), (zero(3, mics_shard_size=2), 6),
              (zero(3, offload_optimizer=host, offload_param=host), 2))
    quantized = job.train(zero(3, zero_quantized_weights=True, zero_quantized_gradients=True), 2)
    assert quantized.column("loss") != pytest.approx(job.expected.losses, rel=1e-5)
    assert quantized.column("loss") == pytest.approx(job.expected.losses, rel=5 * BFLOAT16.loss)


@pytest.mark.long
def test_lora():
    LanguageJob(lora={}).check((zero(3), 2))


@pytest.mark.long
def test_dropout_gives_the_same_bits_in_every_layout():
    job = LanguageJob("gpt2", attn_pdrop=0.1, resid_pdrop=0.1)
    first, second = each(lambda at: job.train(zero(at[0]), at[1], reproducible=True), [(0, 1), (3, 3)])
    first.assert_same_bits(second)
    assert first.column("loss") != pytest.approx(LanguageJob("gpt2").expected.losses, rel=1e-3)


@pytest.mark.long
def test_a_checkpoint_resumes_in_another_layout():
    job = shared_job()
    whole = job.train(zero(3), 2, save_steps=2, reproducible=True)
    resumed = job.train(zero(1), 3, resume_from_checkpoint=whole.folder / "checkpoint-2", reproducible=True)
    torch.testing.assert_close(resumed.weights, whole.weights, rtol=0, atol=0)


@pytest.mark.long
@pytest.mark.parametrize("make", [
    lambda rows, recipe: shared_job(rows, recipe),
    lambda rows, recipe: TensorJob(Regression(), regression_rows(rows), recipe),
    lambda rows, recipe: TensorJob(Masked(), masked_rows(rows), recipe),
], ids=["labels", "mean", "weighted mean"])
def test_a_short_last_batch_and_an_evaluation_count_each_row_once(make):
    job = make(17, Recipe(steps=2))
    (run,) = job.check((zero(3), 2), eval_data=save_tensors(job.tensors))
    expected = job.loss_of(job.load(run), list(range(17))).item()
    assert run.column("eval_loss", "eval.jsonl") == pytest.approx([expected], rel=1e-5)


class Losing(nn.Module):
    def __init__(self, code):
        super().__init__()
        self.code, self.inner = code, nn.Linear(6, 3)

    def forward(self, x, y, w):
        o = self.inner(x)
        names = dict(F=F, o=o, e=o.square().sum(1), y=y, w=w, on=y >= 0, weight=self.inner.weight)
        return eval(self.code, names)


def losing_job(code, rows=ROWS, **recipe):
    """The first micro-batch has no label, and no weight."""
    y = torch.randint(3, (rows,)).masked_fill((torch.rand(rows) < 0.3) | (torch.arange(rows) < 2), IGNORED)
    tensors = dict(x=torch.randn(rows, 6), y=y, w=torch.rand(rows) * (y >= 0) / 20)
    return TensorJob(Losing(code), tensors, Recipe(**recipe))


@pytest.mark.parametrize("code", [
    "0.5 * ((e * w).sum() / w.sum()) - (o[:, 0] * w).sum() / w.sum() + weight.square().sum()",
    *map(long, ["(e * w).sum() / w.sum().clamp(min=1)", "(e * w).sum() / (w.sum() + 0.1)",
                "(e * on).sum() / (on.sum() * 3)", "e.mean() / (w + 1).square().mean()",
                "F.cross_entropy(o, y) * (-weight[0, 0]).exp() + weight[0, 0]",
                "F.cross_entropy(o, y, o.new_tensor([1, 2, 0.5]), label_smoothing=0.1)"])])
def test_means_over_one_count_give_the_loss_of_one_large_batch(code):
    (run,) = losing_job(code).check((zero(2), 2))
    assert "one count" not in run.stderr


@pytest.mark.long
@pytest.mark.parametrize("code", [
    "e.mean() + (e * on).sum() / on.sum().clamp(min=1)", "e.mean() / (w.sum() + 1)",
    "(e * on).sum() / on.sum().clamp(min=1) + (e * w).sum() / (w.sum() + 1)"])
def test_any_other_loss_is_the_mean_over_micro_batches(code):
    job = losing_job(code)
    of_all = job.loss_of
    job.loss_of = lambda model, rows: sum(of_all(model, rows[at:at + 2]) for at in range(0, 12, 2)) / 6
    (run,) = job.check((zero(2), 2))
    assert "not all terms of the loss are means over one count" in run.stderr


@pytest.mark.long
def test_filler_adds_nothing_to_a_term_that_ignores_no_label():
    code = "(F.cross_entropy(o, y, reduction='sum') + e.sum()) / (y != -100).sum()"
    losing_job(code, 17, steps=2).check((zero(2), 2))


@pytest.mark.long
@pytest.mark.parametrize("code", ["((o * w[:, None]).sum(1) / (w + 0.1)).mean()", "(e * w).sum() / w.sum()"])
def test_a_micro_batch_of_one_row_tells_its_own_count_from_the_batch(code):
    job = losing_job(code)
    job.model = save_plainly(job.module, {name: rows[:1].clone() for name, rows in job.tensors.items()})
    job.check((zero(2), 2, 1))


@pytest.mark.long
def test_a_frozen_copy_that_shares_storage_is_not_tied():
    model = Losing("(o - o.new_ones(3) @ weight[:, :3]).square().mean()")
    model.frozen = nn.Parameter(model.inner.weight.detach(), requires_grad=False)
    job = TensorJob(model, losing_job("e.mean()").tensors)
    assert torch.equal(job.train(zero(0), 1).weights["frozen"], model.frozen)


def library_calls(job, **flags):
    """The matmuls and attentions of a micro-batch, with their operands' types."""
    flags = job.compile_flags(zero(3) | PRECISIONS["bf16"], 2) | flags
    line = command("zerocc", "compile", job.subject(MICRO), "-o", scratch() / "plan", plan_only=True,
                   print_ir=True, **flags)
    graph = succeed(line).stderr.split("(graph-fuse)")[1].split("IR Dump")[0]
    calls = re.findall(r"= graph\.(matmul|attention\w*) (.*)", graph)
    return Counter((name, re.sub(r"%[\w#]+,? ", "", rest.split(" loc(")[0])) for name, rest in calls)


@pytest.mark.parametrize(("family", "attention"), [("llama", "sdpa"), long("llama", "eager"),
                                                   long("mistral", "sdpa"), long("qwen3", "sdpa")])
def test_an_exported_model_gets_the_kernels_of_the_built_in_one(family, attention):
    found = library_calls(LanguageJob(family, attention=attention, num_hidden_layers=1))
    assert found == library_calls(Job(family, num_hidden_layers=1))
    assert {name for name, _ in found} == {"matmul", "attention", "attention_grad"}


@pytest.mark.long
@pytest.mark.skipif(not (TOOLS.parent / "lib/zerocc/runner-cuda").exists(), reason="built without CUDA")
@pytest.mark.parametrize("name", MODULES)
def test_a_module_compiles_for_a_gpu(name):
    job = TensorJob(*MODULES[name]())
    assert job.compile(zero(3) | PRECISIONS["bf16"], 2, target="cuda", hardware="h100-sxm").is_file()
