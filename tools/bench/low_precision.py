#!/usr/bin/env python3
"""What QLoRA, 8-bit AdamW and FP8 cost in time and in loss, on 2 CPU ranks of 1 thread.

    tools/setup --bench
    build/venv/bin/python tools/bench/low_precision.py speed
    build/venv/bin/python tools/bench/low_precision.py learning --data TEXT [--chart FILE]

`speed` has compare.py's method. `learning` trains a real model on the same rows in each way.
"""

import argparse
import ctypes.util
import json
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from chart import line_chart
from contestants import TOOLS, Job, duel, flags, running
from workloads import WORKLOADS, WORLD

LENGTH, FULL_RATE, LORA_RATE, LAST_STEPS = 256, 1e-4, 1e-3, 10


def load_in_four_bits(folder: Path) -> Any:
    import torch
    from transformers import AutoModelForCausalLM, BitsAndBytesConfig

    config = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True)
    return AutoModelForCausalLM.from_pretrained(
        folder, quantization_config=config, dtype=torch.float32, device_map="cpu"
    )


def speed(args: argparse.Namespace, scratch: Path) -> None:
    def zerocc(**options: Any) -> list[str]:
        return Job(scratch, WORKLOADS["compute"], finetuning_type="lora", **options).command()

    peer = [sys.executable, str(Path(__file__).with_name("peers.py")), "ddp", "--qlora", "--dtype=fp32"]
    allocator = {"LD_PRELOAD": ctypes.util.find_library("tcmalloc_minimal") or ""}
    others = {"zerocc, LoRA": (zerocc(), {}), "PEFT with bitsandbytes": (peer, allocator)}

    print("| | Step, s | Times zerocc's QLoRA | Peak of a rank, MiB |\n|---|---|---|---|")
    with running(zerocc(quantization_bit=4)) as baseline:
        print(f"| zerocc, QLoRA | {baseline.step():.2f} | 1 | {baseline.peak_mib():.0f} |")
        for name, (command, environment) in others.items():
            with running(command, environment) as other:
                seconds, ratio = duel(baseline, other, args.rounds)
                print(f"| {name} | {seconds:.2f} | {ratio:.2f} | {other.peak_mib():.0f} |")


def rows_of(text: str, model: Path, count: int) -> list[list[int]]:
    from transformers import AutoTokenizer

    ids = AutoTokenizer.from_pretrained(model)(text)["input_ids"]
    rows = [ids[start : start + LENGTH] for start in range(0, len(ids) - LENGTH, LENGTH)]
    return random.Random(0).sample(rows, count)


def train_with_peft(model: Path, rows: list[list[int]], adapter: Path) -> list[float]:
    """It first saves the adapter that it starts from."""
    import torch
    from peft import LoraConfig, get_peft_model

    torch.manual_seed(0)
    config = LoraConfig(lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM")
    adapted = get_peft_model(load_in_four_bits(model), config).train()
    adapted.save_pretrained(str(adapter))
    weights = [weight for weight in adapted.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=LORA_RATE, weight_decay=0)

    losses = []
    for ids in torch.tensor(rows).split(WORLD):
        loss = adapted(input_ids=ids, labels=ids).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def learning(args: argparse.Namespace, scratch: Path) -> None:
    from huggingface_hub import snapshot_download

    model = Path(snapshot_download(args.model, allow_patterns=["*.json", "*.safetensors", "*.txt"]))
    rows, data = rows_of(args.data.read_text(), model, WORLD * args.steps), scratch / "rows.jsonl"
    data.write_text("".join(json.dumps({"input_ids": row}) + "\n" for row in rows))

    def train(**options: object) -> list[float]:
        output = Path(tempfile.mkdtemp(dir=scratch))
        layout = flags(target="cpu", world_size=WORLD, cutoff_len=LENGTH, per_device_train_batch_size=1)
        recipe = flags(max_steps=args.steps, lr_scheduler_type="constant", max_grad_norm=1, shuffle=False)
        run = flags(data=data, output_dir=output, threads=1, row_lengths="off", **options)
        subprocess.run(
            [TOOLS / "zerocc", "train", model, *layout, *recipe, *run], check=True, stdout=sys.stderr
        )
        return [json.loads(line)["loss"] for line in (output / "metrics.jsonl").read_text().splitlines()]

    full, adapter = dict(bf16=True, learning_rate=FULL_RATE), scratch / "adapter"
    panels = {
        "All weights": {
            "bf16": train(**full),
            "FP8": train(fp8=True, **full),
            "8-bit AdamW": train(optim="adamw_8bit", **full),
        },
        "QLoRA": {
            "PEFT with bitsandbytes": train_with_peft(model, rows, adapter),
            "zerocc": train(quantization_bit=4, adapter_name_or_path=adapter, learning_rate=LORA_RATE),
        },
    }

    print(f"| | | Mean loss of the last {LAST_STEPS} steps | Beside the first row |\n|---|---|---|---|")
    for title, curves in panels.items():
        ends = {name: statistics.mean(losses[-LAST_STEPS:]) for name, losses in curves.items()}
        for name, end in ends.items():
            print(f"| {title} | {name} | {end:.4f} | {end / next(iter(ends.values())) - 1:+.2%} |")
    if args.chart:
        args.chart.write_text(line_chart(panels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["speed", "learning"])
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=5, metavar="N")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--data", type=Path, help="a file of text")
    parser.add_argument("--steps", type=int, choices=range(LAST_STEPS, 10_000), default=40, metavar="N")
    parser.add_argument("--chart", type=Path, help="an SVG file for the curves")
    args = parser.parse_args()
    if args.part == "learning" and not args.data:
        parser.error("learning needs --data")

    with tempfile.TemporaryDirectory() as scratch:
        (speed if args.part == "speed" else learning)(args, Path(scratch))


if __name__ == "__main__":
    main()
