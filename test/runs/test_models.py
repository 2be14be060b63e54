"""Each family, and a model written in MLIR, computes what transformers and PyTorch compute."""

import json
import shutil
import statistics
from pathlib import Path
from types import SimpleNamespace

import pytest
import reference
import safetensors.torch
import torch
from harness import BFLOAT16, Job, each, launch, load_weights, long, scratch, zero
from optimizers import SECTIONS
from reference import Recipe

HERE = Path(__file__).parent
LLAMA3 = dict(rope_type="llama3", rope_theta=500.0, factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0,
              original_max_position_embeddings=32)
LINEAR = dict(rope_type="linear", rope_theta=100.0, factor=3.0)
WINDOW = dict(use_sliding_window=True, sliding_window=7, max_window_layers=1)
MODELS = {
    "llama3": ("llama", dict(rope_parameters=LLAMA3, pad_token_id=3, tie_word_embeddings=False)),
    "llama_biases": ("llama", dict(rope_parameters=LINEAR, attention_bias=True, mlp_bias=True, head_dim=24,
                                   num_key_value_heads=4, pad_token_id=3, hidden_act="gelu")),
    "gpt2": ("gpt2", {}),
    "gpt2_options": ("gpt2", dict(n_inner=72, scale_attn_by_inverse_layer_idx=True, tie_word_embeddings=False,
                                  activation_function="relu")),
    "mistral": ("mistral", {}),
    "qwen2": ("qwen2", WINDOW),
    "qwen3": ("qwen3", dict(WINDOW, attention_bias=True, tie_word_embeddings=True)),
    "phi": ("phi", dict(qk_layernorm=True, num_key_value_heads=2)),
}


def as_transformers_4(config):
    old = {key: value for key, value in config.items() if key not in ("dtype", "layer_types")}
    old |= {"torch_dtype": config["dtype"], "transformers_version": "4.44.0"}
    if rope := dict(old.pop("rope_parameters", {})):
        old |= {key: rope.pop(key) for key in ("rope_theta", "partial_rotary_factor") if key in rope}
        if rope["rope_type"] == "linear":
            rope["type"] = rope.pop("rope_type")
        old["rope_scaling"] = None if rope.get("rope_type") == "default" else rope
    return old


# Other quick tests train these three against PyTorch.
@pytest.mark.parametrize("name", [long(name) if name in ("gpt2", "mistral", "qwen2") else name
                                  for name in MODELS])
def test_family_from_either_style_of_config(name):
    family, changes = MODELS[name]
    job = Job(family, **changes)
    old = shutil.copytree(job.model, job.folder / "old") / "config.json"
    old.write_text(json.dumps(as_transformers_4(json.loads(old.read_text()))))
    runs = each(lambda model: launch("zerocc", "train", model, **job.flags(zero(3), 2, 6)),
                [job.model, old.parent])
    job.assert_matches(runs[0])
    runs[1].assert_same_bits(runs[0])


@pytest.mark.long
@pytest.mark.parametrize("name", MODELS)
def test_family_in_bf16(name):
    family, changes = MODELS[name]
    Job(family, **changes).check((zero(2), 3), bf16=True, tolerance=BFLOAT16)


def test_the_padding_row_gets_no_gradient():
    job = Job(recipe=Recipe(weight_decay=0), pad_token_id=3, tie_word_embeddings=False)
    assert any(3 in row["input_ids"][:-1] for row in job.rows)
    after, before = job.train(zero(2), 2, 6).weights, load_weights(job.model)
    moved = (after["model.embed_tokens.weight"] != before["model.embed_tokens.weight"]).any(dim=1)
    assert moved[[0, 3, 6]].tolist() == [True, False, True]


@pytest.mark.parametrize("family", ["phi", long("llama")])
def test_a_loss_in_chunks_with_a_short_last_one(family):
    """A micro-batch of 600 positions is cut into 256, 256 and 88."""
    Job(family, Recipe(steps=3, rows_per_step=4, length=300)).check((zero(3), 2))


def test_sharded_bf16_weights_load():
    job = Job()
    model = job.load().to(torch.bfloat16)
    shutil.rmtree(job.model)
    model.save_pretrained(job.model, max_shard_size="50KB")
    assert len(list(job.model.glob("*.safetensors"))) > 2
    job.check((zero(3), 3, 4))


def test_random_weights_do_not_depend_on_the_layout(llama):
    def start(layout, seed=42):
        return llama.train(*layout, train_from_scratch=True, learning_rate=0, seed=seed).weights

    first, second = each(start, [(zero(0), 2), (zero(3), 3)])
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    embedding = first["model.embed_tokens.weight"]
    assert embedding.std().item() == pytest.approx(0.02, rel=0.03)
    assert first["model.norm.weight"].eq(1).all()
    assert not embedding.equal(start((zero(0), 2), seed=1)["model.embed_tokens.weight"])


class Mixer(torch.nn.Module):
    """The twin of mixer.mlir."""

    def __init__(self):
        super().__init__()
        for name, shape in dict(embed=(251, 16), mix=(8, 8), gate=(16, 32), shift=(16,)).items():
            self.register_parameter(name, torch.nn.Parameter(0.3 * torch.randn(shape)))
        self.head = torch.nn.Parameter(0.3 * torch.randn(16, 251))

    def forward(self, input_ids):
        x = self.embed[torch.nn.functional.pad(input_ids, (0, 8 - input_ids.shape[1]))]
        x = x + (x.transpose(1, 2) @ self.mix).transpose(1, 2).tanh()
        value, gate = (x @ self.gate).chunk(2, dim=-1)
        x = torch.maximum(value * gate.sigmoid(), self.shift)
        x = x / (x - x.amax(-1, keepdim=True)).exp().sum(-1, keepdim=True).sqrt()
        return SimpleNamespace(logits=x @ self.head)


class MixerJob(Job):
    def make_model(self, family, changes):
        torch.manual_seed(0)
        safetensors.torch.save_file(Mixer().state_dict(), self.folder / "model.safetensors")
        return Path(shutil.copy(HERE / "mixer.mlir", self.folder))

    def load(self, run=None):
        model = Mixer()
        model.load_state_dict(load_weights(run.folder if run else self.folder))
        return model


def test_a_model_in_mlir_gets_pytorchs_gradients():
    """Under unclipped SGD, the change in each weight is its gradient."""
    job = MixerJob(recipe=Recipe(length=8, max_grad_norm=0, optimizer=SECTIONS["sgd"]))
    job.rows = [{key: (tokens * 2)[:8] for key, tokens in row.items()} for row in job.rows]
    job.check((zero(0), 1), (zero(3), 3))


@pytest.mark.parametrize(("family", "key"), [
    ("gpt2", "attn_pdrop"), ("gpt2", "resid_pdrop"), ("llama", "lora_dropout"), long("phi", "embd_pdrop"),
    long("gpt2", "embd_pdrop"), long("phi", "resid_pdrop"), long("phi", "attention_dropout"),
    long("llama", "attention_dropout"), long("qwen3", "attention_dropout"),
])
def test_dropout_has_its_rate_in_training_and_none_in_evaluation(family, key):
    """The masks are not PyTorch's, so this compares the norms that many masks give for the same rows."""
    steps, recipe = 60, Recipe(steps=60, rows_per_step=4, length=16, learning_rate=0)
    job = Job(family, recipe, **({"lora": {key: 0.4}} if key == "lora_dropout" else {key: 0.4}))
    rows = job.rows[:4]
    job.rows = rows * steps
    run = job.train(zero(3), 2, eval_data=reference.save_rows(scratch() / "eval.jsonl", rows))

    model = job.load().eval()
    loss = reference.mean_loss(model, rows)
    assert run.column("eval_loss", "eval.jsonl") == pytest.approx([loss.item()], rel=1e-5)
    assert len(set(run.column("loss"))) == steps
    for ours, theirs in [(run.column("grad_norm"), job.expected.grad_norms),
                         (run.column("loss"), job.expected.losses)]:
        spread = statistics.stdev(theirs)
        assert statistics.mean(ours) == pytest.approx(statistics.mean(theirs), abs=0.75 * spread)  # 4 sigma
        assert statistics.stdev(ours) == pytest.approx(spread, rel=0.5)


def test_dropout_zeroes_its_share_and_scales_the_rest():
    """Each of two rows adds 0 or 1 / (2 x 0.75) to a weight's gradient."""
    data = reference.save_rows(scratch() / "rows.jsonl", [{"input_ids": [0, 0]}] * 2)
    run = launch("zerocc", "train", HERE / "dropout.mlir", data=data, train_from_scratch=True, target="cpu",
                 deepspeed=zero(3) | {"optimizer": {"type": "SGD", "params": {"lr": 1.5}}}, world_size=2,
                 max_steps=1, max_grad_norm=0)
    kept = -run.weights["weight"].flatten()
    torch.testing.assert_close(kept, kept.round())
    assert (kept.round().long().bincount() / kept.numel()).tolist() == pytest.approx(
        [1 / 16, 6 / 16, 9 / 16], abs=0.01)
