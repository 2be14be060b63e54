#!/usr/bin/env python3
"""Times an epoch of DPO beside TRL's DPOTrainer under DeepSpeed's stage 3, on 2 CPU ranks of 1 thread.

    tools/setup --bench
    build/venv/bin/python tools/bench/preferences.py [CONTESTANT...]

Both train in float32, on one pair a rank in each step. The time starts with zerocc's reference pass, and with
TRL's first step, since it runs a second model in each. They run one after the other: keep the machine idle.
"""

import argparse
import ctypes.util
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from contestants import Contestant, Job, flags
from peers import launch
from workloads import LEARNING_RATE, MAX_GRAD_NORM, SHAPE, WEIGHT_DECAY, WORLD, Workload

CONTESTANTS = ["zerocc", "trl"]
TINY = SHAPE | dict(vocab_size=512, hidden_size=72, intermediate_size=128, num_hidden_layers=2)
SHAPES = {"135m": SHAPE, "tiny": TINY}
END_TOKEN, END_TEXT = 0, "</s>"
# Each goes on after its epoch, so that it is still there to be measured.
MAX_STEPS = 100_000


class Epoch(Contestant):
    """A contestant that prints a line that starts with "reference" when its time starts."""

    def __init__(self, process: subprocess.Popen[str], steps: int) -> None:
        assert process.stdout
        self.process, output = process, []
        for line in process.stdout:
            if line.startswith("reference "):
                self.seconds = sum(self.step() for _ in range(steps))
                return
            output.append(line)
        sys.exit(f"{process.args!r} has stopped:\n{''.join(output[-40:])}")


def measure(command: Sequence[str], steps: int, env: Mapping[str, str]) -> tuple[float, float]:
    """The epoch's seconds, and a rank's peak in MiB."""
    with subprocess.Popen(
        command,
        env={**os.environ, **env},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        process_group=0,
    ) as process:
        try:
            epoch = Epoch(process, steps)
            return epoch.seconds, epoch.peak_mib()
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def make_pairs(args: argparse.Namespace) -> list[dict[str, list[int]]]:
    generator, words = random.Random(1), range(END_TOKEN + 1, SHAPES[args.shape]["vocab_size"])

    def answer() -> list[int]:
        return [*generator.choices(words, k=args.length - args.prompt - 1), END_TOKEN]

    return [
        {"prompt": generator.choices(words, k=args.prompt), "chosen": answer(), "rejected": answer()}
        for _ in range(args.steps * WORLD)
    ]


def zerocc_command(args: argparse.Namespace, scratch: Path) -> list[str]:
    options: dict[str, Any] = {"memory_limit": args.memory_limit} if args.memory_limit else {}
    config = scratch / "zero3.json"
    config.write_text(json.dumps({"zero_optimization": {"stage": 3}}))
    workload = Workload(args.length, accumulation=1)
    job = Job(scratch, workload, SHAPES[args.shape], stage="dpo", deepspeed=config, bf16=False, **options)

    with job.data.open("w") as rows:
        for pair in make_pairs(args):
            row = {}
            for side in ("chosen", "rejected"):
                row[f"{side}_input_ids"] = pair["prompt"] + pair[side]
                row[f"{side}_labels"] = [-100] * args.prompt + pair[side]
            print(json.dumps(row), file=rows)
    return job.command(max_steps=MAX_STEPS)


def save_model(shape: Mapping[str, Any], folder: Path) -> None:
    """TRL loads its second model from the first one's folder. The tokenizer reads a token as its number."""
    import tokenizers
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model("llama", **shape, use_cache=False)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)

    vocabulary = {END_TEXT if n == END_TOKEN else str(n): n for n in range(shape["vocab_size"])}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, END_TEXT))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token=END_TEXT).save_pretrained(folder)


def trl_command(args: argparse.Namespace, scratch: Path) -> list[str]:
    save_model(SHAPES[args.shape], scratch / "model")
    sizes = {name: getattr(args, name) for name in ("shape", "steps", "length", "prompt")}
    recomputing = ["--peers_checkpointing"] if args.peers_checkpointing else []
    return [sys.executable, __file__, *flags(peers_model=scratch / "model", **sizes), *recomputing]


def run_trl_rank(args: argparse.Namespace) -> None:
    import accelerate
    import datasets
    import torch
    import torch.distributed as dist
    import transformers
    import trl

    torch.set_num_threads(1)
    rank = int(os.environ["RANK"])
    dist.init_process_group("gloo", init_method=f"file://{args.scratch}/store", rank=rank, world_size=WORLD)
    # Without a GPU, Accelerate picks no backend for DeepSpeed, and each rank would think itself alone.
    os.environ["ACCELERATE_USE_DEEPSPEED"] = "true"
    accelerate.PartialState(backend="gloo")

    def say(line: str) -> None:
        dist.barrier()
        if rank == 0:
            print(line, flush=True)

    class Progress(transformers.TrainerCallback):
        def on_train_begin(self, *_: object, **__: object) -> None:
            stages = [each.zero_optimization_stage() for each in (trainer.model_wrapped, trainer.ref_model)]
            assert stages == [3, 3] and len(trainer.get_train_dataloader()) == args.steps
            say("reference in every step")

        def on_step_end(self, _: object, state: Any, *__: object, **___: object) -> None:
            say(f"step {state.global_step}")

    # DeepSpeed's own default buckets are each larger than the model; transformers fits these to it.
    buckets = ("reduce_bucket_size", "stage3_prefetch_bucket_size", "stage3_param_persistence_threshold")
    config = trl.DPOConfig(
        output_dir=str(args.scratch / "output"),
        deepspeed={
            "train_micro_batch_size_per_gpu": 1,
            "gradient_clipping": MAX_GRAD_NORM,
            "zero_optimization": {"stage": 3, **dict.fromkeys(buckets, "auto")},
        },
        accelerator_config={"use_configured_state": True},
        per_device_train_batch_size=1,
        max_length=args.length,
        max_steps=MAX_STEPS,
        bf16=False,
        gradient_checkpointing=args.peers_checkpointing,
        learning_rate=LEARNING_RATE,
        lr_scheduler_type="constant",
        weight_decay=WEIGHT_DECAY,
        max_grad_norm=MAX_GRAD_NORM,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    rows = [
        {key: "".join(f" {n}" for n in ids if n != END_TOKEN) for key, ids in pair.items()}
        for pair in make_pairs(args)
    ]
    trainer = trl.DPOTrainer(
        str(args.peers_model),
        args=config,
        train_dataset=datasets.Dataset.from_list(rows),
        callbacks=[Progress],
    )
    assert all(trainer.train_dataset[0][f"{key}_ids"] == ids for key, ids in make_pairs(args)[0].items())
    trainer.train()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("contestants", nargs="*", default=CONTESTANTS)
    parser.add_argument("--shape", choices=list(SHAPES), default="135m", help="tiny only tries the script")
    parser.add_argument("--steps", type=int, default=8, help="of the epoch")
    parser.add_argument("--length", type=int, default=256, help="the tokens of each side")
    parser.add_argument("--prompt", type=int, default=64, help="how many of them are the prompt")
    parser.add_argument("--memory_limit", help="zerocc's, for each rank")
    parser.add_argument("--peers_checkpointing", action="store_true", help="let TRL recompute activations")
    parser.add_argument("--peers_model", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.peers_model:
        return run_trl_rank(args) if args.scratch else launch()

    if unknown := set(args.contestants) - set(CONTESTANTS):
        parser.error(f"'{unknown.pop()}' is no contestant; choose from {', '.join(CONTESTANTS)}")
    if args.steps < 1 or not 0 < args.prompt < args.length:
        parser.error("give at least one step, and a prompt that is shorter than --length")
    allocator = ctypes.util.find_library("tcmalloc_minimal") or ""
    if "trl" in args.contestants and not allocator:
        parser.error("the peer needs tcmalloc; run tools/setup --bench")

    results = {}
    for name in args.contestants:
        with tempfile.TemporaryDirectory() as scratch:
            command = (trl_command if name == "trl" else zerocc_command)(args, Path(scratch))
            env = {"TMPDIR": scratch} | ({"LD_PRELOAD": allocator} if name == "trl" else {})
            results[name] = measure(command, args.steps, env)

    print("| fp32 | Epoch, s | Peak of a rank, MiB |\n|---|---|---|")
    for name, (seconds, peak) in results.items():
        print(f"| {name} | {seconds:.2f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
