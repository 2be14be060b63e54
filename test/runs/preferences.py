"""Preference training in plain PyTorch, with a second, frozen model as the reference."""

import random
from functools import cached_property
from pathlib import Path

import peft
import pytest
import reference
import torch
import transformers
from harness import FLOAT32, Job, Run, Tolerance
from reference import IGNORED, Recipe
from torch import Tensor
from torch.nn.functional import softplus

DEFAULTS = dict(pref_loss="sigmoid", pref_beta=0.1, pref_ftx=0.0, dpo_label_smoothing=0.0, simpo_gamma=0.5,
                kto_chosen_weight=1.0, kto_rejected_weight=1.0)
NOISE = 2e-4  # a margin is a difference of sums near -100, each rounded in float32


def side(prefix: str, prompt: list[int], answer: list[int]) -> dict:
    return {f"{prefix}input_ids": prompt + answer, f"{prefix}labels": [IGNORED] * len(prompt) + answer}


def make_rows(stage: str, count: int, length: int) -> list[dict]:
    """Prompts and answers of all lengths. Good answers keep to low tokens."""
    generator = random.Random(0)

    def tokens(low: int, high: int, most: int) -> list[int]:
        return [generator.randrange(low, high) for _ in range(generator.randint(1, most))]

    room = length - length // 4
    drawn = [(tokens(0, 251, length // 4), tokens(0, 40, room), tokens(20, 60, room)) for _ in range(count)]
    if stage != "kto":
        return [side("chosen_", prompt, good) | side("rejected_", prompt, bad) for prompt, good, bad in drawn]

    tags = [generator.random() < 0.6 for _ in drawn]
    answers = [good if tag else bad for (_, good, bad), tag in zip(drawn, tags, strict=True)]
    return [side("", drawn[index][0], answers[index]) | side("kl_", drawn[index][0], answers[index - 1])
            | {"kto_tags": tags[index]} for index in range(count)]


def log_probabilities(model: torch.nn.Module, rows: list[dict], prefixes: tuple) -> tuple[Tensor, Tensor]:
    """The sum over each row's targets, and their count, with a line for each prefix."""
    def of(row: dict, prefix: str) -> tuple[Tensor, Tensor]:
        targets = torch.tensor(row[f"{prefix}labels"][1:])
        logits = model(input_ids=torch.tensor([row[f"{prefix}input_ids"]])).logits[0, :-1]
        loss = torch.nn.functional.cross_entropy(logits, targets, reduction="sum")
        return torch.stack([-loss, (targets != IGNORED).sum()])

    return torch.stack([torch.stack([of(row, prefix) for row in rows]) for prefix in prefixes]).unbind(-1)


def dpo(given: dict, sums: Tensor, frozen: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """Each pair's loss, and each side's rewards."""
    beta, smoothing, means = given["pref_beta"], given["dpo_label_smoothing"], sums / counts
    ratios = sums - frozen
    scores = {"ipo": ratios / counts, "orpo": means, "simpo": means}.get(given["pref_loss"], ratios)
    gap, log_odds = scores[0] - scores[1], means - (-means.expm1()).log()
    losses = {
        "sigmoid": (1 - smoothing) * softplus(-beta * gap) + smoothing * softplus(beta * gap),
        "hinge": (1 - beta * gap).clamp_min(0),
        "ipo": (gap - 0.5 / beta).square(),
        "orpo": beta * softplus(log_odds[1] - log_odds[0]) - means[0],
        "simpo": softplus(given["simpo_gamma"] - beta * gap),
    }
    return losses[given["pref_loss"]] - given["pref_ftx"] * means[0], beta * scores


def kto(given: dict, sums: Tensor, frozen: Tensor, counts: Tensor, desirable: Tensor) -> tuple[Tensor, dict]:
    ratios, mismatched = sums - frozen
    kl = mismatched.detach().mean().clamp_min(0)
    gain = given["pref_beta"] * (ratios - kl)
    loss = torch.where(desirable, given["kto_chosen_weight"] * (-gain).sigmoid(),
                       given["kto_rejected_weight"] * gain.sigmoid()).mean()
    if desirable.any():
        loss = loss - given["pref_ftx"] * (sums / counts)[0, desirable].mean() / desirable.float().mean()

    rewards = given["pref_beta"] * ratios
    return loss, {"kl": kl, "rewards/margins": rewards[desirable].mean() - rewards[~desirable].mean()}


def load_reward_model(folder: Path, adapter: Path | None = None) -> torch.nn.Module:
    """A head that the files lack starts at zero."""
    model, report = transformers.AutoModelForSequenceClassification.from_pretrained(
        folder, num_labels=1, dtype=torch.float32, output_loading_info=True)
    if "score.weight" in report["missing_keys"]:
        torch.nn.init.zeros_(model.score.weight)
    if not adapter:
        return model

    config = peft.LoraConfig.from_pretrained(adapter)
    config.task_type, config.inference_mode = "SEQ_CLS", False
    head = {"base_model.model.score.weight": model.score.weight.detach()}
    model = peft.get_peft_model(model, config)
    peft.set_peft_model_state_dict(model, head | peft.load_peft_weights(str(adapter)))
    return model


class PreferenceJob(Job):
    """`given` holds the flags of the loss. A batch counts pairs, or KTO's examples."""

    def __init__(self, stage: str = "dpo", family: str = "llama", recipe: Recipe | None = None,
                 given: dict | None = None, **changes: object) -> None:
        super().__init__(family, recipe or Recipe(steps=4, rows_per_step=8), **changes)
        self.stage, self.given = stage, given or {}
        self.rows = make_rows(stage, self.recipe.steps * self.recipe.rows_per_step, self.recipe.length)
        self.metrics: list[dict] = []

    def load(self, run: Run | None = None) -> torch.nn.Module:
        if self.stage != "rm":
            return super().load(run)
        if self.adapter:
            return load_reward_model(self.model, run.folder if run else self.adapter)
        return load_reward_model(run.folder if run else self.model)

    def compile_flags(self, config: dict, world: int, micro: int = 2) -> dict:
        loss = self.given.get("pref_loss")
        return super().compile_flags(config, world, micro) | dict(stage=self.stage, pref_loss=loss)

    def run_flags(self) -> dict:
        return super().run_flags() | {name: self.given[name] for name in self.given if name != "pref_loss"}

    @cached_property
    def frozen(self) -> torch.nn.Module:
        return reference.load_model(self.given.get("ref_model", self.model)).eval().requires_grad_(False)

    def judge(self, model: torch.nn.Module, rows: list[dict]) -> tuple[Tensor, dict]:
        """A batch's loss and metrics."""
        model.eval()
        given = DEFAULTS | self.given
        prefixes = ("", "kl_") if self.stage == "kto" else ("chosen_", "rejected_")
        if self.stage == "rm":
            rewards = torch.stack([torch.cat([model(torch.tensor([row[f"{prefix}input_ids"]])).logits[0]
                                              for row in rows]) for prefix in prefixes])
            losses = softplus(rewards[1] - rewards[0])
        else:
            sums, counts = log_probabilities(model, rows, prefixes)
            frozen = log_probabilities(self.frozen, rows, prefixes)[0]
            if self.stage == "kto":
                return kto(given, sums, frozen, counts, torch.tensor([row["kto_tags"] for row in rows]))
            losses, rewards = dpo(given, sums, frozen, counts)

        chosen, rejected = rewards.mean(1)
        return losses.mean(), {"rewards/chosen": chosen, "rewards/rejected": rejected,
                               "rewards/margins": chosen - rejected}

    @cached_property
    def expected(self) -> reference.Result:
        def loss_of(model: torch.nn.Module, rows: list[dict]) -> Tensor:
            loss, metrics = self.judge(model, rows)
            self.metrics.append({name: value.item() for name, value in metrics.items()})
            return loss

        return reference.train(self.load(), self.rows, self.recipe, loss_of)

    def assert_matches(self, run: Run, tolerance: Tolerance = FLOAT32,
                       expected: reference.Result | None = None) -> None:
        super().assert_matches(run, tolerance, expected)
        for name in self.metrics[0] if not expected and tolerance is FLOAT32 else ():
            found = [float("nan") if value is None else value for value in run.column(name)]
            wanted = [step[name] for step in self.metrics]
            assert found == pytest.approx(wanted, rel=1e-3, abs=NOISE, nan_ok=True), name
