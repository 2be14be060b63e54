"""Holds ZeRO++ and offload against their targets and prints Markdown tables. It needs no GPU.

traffic   bytes between nodes for Qwen2.5-7B on 4 nodes of 8, as planned
offload   Llama-3.1-70B on one node of eight H100s, as planned
learning  a pretrained model (--model) on a text (--data), with and without ZeRO++, on 4 CPU ranks
"""

from __future__ import annotations

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from planner import GIB, MODELS, Json, batch, build, line, output_of

QUANTIZED = {"zero_quantized_weights": True, "zero_quantized_gradients": True}
PAPER = {"stage3_max_reuse_distance": 0, "zero_hpz_partition_size": 1}
H100 = {"plan_only": True, "target": "cuda", "hardware": "h100-sxm", "bf16": True}
WINDOW = 20


def stage3(keys: Json) -> Json:
    return {"zero_optimization": {"stage": 3} | keys}


def traffic(folder: Path, _: argparse.Namespace) -> None:
    layouts: dict[str, Json] = {
        "Stage 3 as in the ZeRO paper": PAPER,
        "Stage 3 as planned": {},
        "qwZ, qgZ and hpZ": PAPER | QUANTIZED | {"zero_hpz_partition_size": 8},
    }
    sent = {
        name: build(folder, MODELS["Qwen2.5-7B"], stage3(keys), world_size=32, **H100, **batch()).dump[
            "inter_node_bytes_per_step"
        ]
        for name, keys in layouts.items()
    }
    print("| | GiB out of a node a step | Times ZeRO++'s |\n|---|---|---|")
    for name, size in sent.items():
        print(f"| {name} | {size / GIB:.1f} | {size / sent['qwZ, qgZ and hpZ']:.2f} |")


def offload(folder: Path, _: argparse.Namespace) -> None:
    print("| Offload device | Device GiB | Host GiB | Predicted step, s |\n|---|---|---|---|")
    for device in ("cpu", "auto"):
        keys = {name: {"device": device} for name in ("offload_optimizer", "offload_param")}
        plan = build(folder, MODELS["Llama-3.1-70B"], stage3(keys), world_size=8, **H100, **batch())
        sizes = " | ".join(f"{plan.dump[key] / GIB:.1f}" for key in ("device_bytes", "host_bytes"))
        print(f"| `{device}` | {sizes} | {plan.step:.2f} |")


def train(folder: Path, keys: Json, args: argparse.Namespace) -> list[float]:
    config = folder / "ds.json"
    config.write_text(json.dumps(stage3(keys)))
    layout = {"target": "cpu", "world_size": 4, "ranks_per_node": 2, "bf16": True} | batch(length=128)
    recipe = {"data": args.data, "max_steps": args.steps, "learning_rate": 3e-4, "threads": 1}
    recipe |= {"overwrite_output_dir": True}
    output_of(line("zerocc", "train", args.model, deepspeed=config, output_dir=folder, **layout, **recipe))
    return [json.loads(row)["loss"] for row in (folder / "metrics.jsonl").read_text().splitlines()]


def learning(folder: Path, args: argparse.Namespace) -> None:
    plain = train(folder, {"zero_hpz_partition_size": 1}, args)
    lossy = train(folder, PAPER | QUANTIZED | {"zero_hpz_partition_size": 2}, args)
    print("| Steps | Plain | qwZ, qgZ and hpZ |\n|---|---|---|")
    print(f"| 1 | {plain[0]:.4f} | {lossy[0]:.4f} |")
    for start in range(0, args.steps, WINDOW):
        means = (statistics.mean(losses[start : start + WINDOW]) for losses in (plain, lossy))
        print(f"| {start + 1} to {start + WINDOW} | {' | '.join(f'{mean:.4f}' for mean in means)} |")
    falls = [plain[0] - statistics.mean(losses[-WINDOW:]) for losses in (plain, lossy)]
    print(f"\nFrom the plain run's first loss, it falls by {falls[1] / falls[0]:.1%} of the plain fall.")


def main() -> None:
    parts = {part.__name__: part for part in (traffic, offload, learning)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=list(parts))
    parser.add_argument("--model", type=Path, help="a Hugging Face folder with a tokenizer")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--steps", type=int, default=200)
    args = parser.parse_args()
    if args.part == "learning" and not (args.model and args.data):
        parser.error("learning needs --model and --data")
    with tempfile.TemporaryDirectory() as folder:
        parts[args.part](Path(folder), args)


if __name__ == "__main__":
    main()
