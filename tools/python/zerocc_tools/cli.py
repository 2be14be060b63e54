"""The command lines of the tools. Each imports only the packages that it uses."""

import argparse
import dataclasses
import errno
import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from zerocc_tools import __version__, hub
from zerocc_tools.errors import Console, InputError, warn
from zerocc_tools.mixing import STRATEGIES, parse_mix
from zerocc_tools.model import ModelFolder
from zerocc_tools.optional import EXTRAS, require
from zerocc_tools.options import Options
from zerocc_tools.sources import open_datasets, open_path
from zerocc_tools.stages import EXAMPLES_OF_STAGE, examples_of
from zerocc_tools.tokenizing import Tokenizing

BOOLEANS = (
    "--train_on_prompt",
    "--mask_history",
    "--enable_thinking",
    "--attention_mask",
    "--meta",
    "--check",
)
# With the ends of their classes' names in transformers.
TASKS = {
    "causal-lm": "ForCausalLM",
    "masked-lm": "ForMaskedLM",
    "seq2seq": "ForSeq2SeqLM",
    "sequence-classification": "ForSequenceClassification",
    "token-classification": "ForTokenClassification",
    "image-classification": "ForImageClassification",
}
Words = Sequence[str] | None


def positive(word: str) -> int:
    if int(word) < 1:
        raise ValueError(word)
    return int(word)


def path(word: str) -> Path:
    """No shell expands the tilde of `--flag=~/file`."""
    return Path(os.path.expanduser(word))


def boolean(word: str) -> bool:
    return bool(("false", "true").index(word.lower()))


def normalized(words: list[str]) -> list[str]:
    """As in zerocc, `-` may stand for `_` in a flag's name, and a boolean may be bare."""
    result: list[str] = []
    for index, word in enumerate(words):
        if word == "--":
            return result + words[index:]
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            word = f"--{name.replace('-', '_')}{equals}{value}"
        has_value = "".join(words[index + 1 : index + 2]).lower() in ("true", "false")
        result.append(f"{word}=true" if word in BOOLEANS and not has_value else word)
    return result


def make_parser(name: str, description: str, *examples: str) -> argparse.ArgumentParser:
    epilog = "\n  ".join(["Examples:", *examples])
    parser = argparse.ArgumentParser(
        name, None, description, epilog, [], argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--version", action="version", version=f"zerocc {__version__}")
    # zerocc and its binaries read standard output, and report an error as their own.
    parser.add_argument("--for_zerocc", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--quiet", action="store_true", help="print no warnings")
    return parser


def run(parser: argparse.ArgumentParser, words: Words, command: Callable[[argparse.Namespace], str]) -> None:
    arguments = parser.parse_args(normalized(list(sys.argv[1:] if words is None else words)))
    Console.quiet = arguments.quiet
    try:
        sys.stdout.buffer.write(os.fsencode(command(arguments)))
        return
    except InputError as error:
        message = str(error)
    except BrokenPipeError:
        os._exit(1)  # the reader has seen enough, and a flush at exit would fail again
    except OSError as error:
        remedy = "free space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "path"
        message = f"{error.filename}: {error.strerror}; check the {remedy}"
    except ModuleNotFoundError as error:
        message = (
            f"{sys.executable} lacks the `{error.name}` package; install it with pip, or set "
            "ZEROCC_PYTHON to a Python that has it"
        )
    except KeyboardInterrupt:
        message = "interrupted"
    if not arguments.for_zerocc:
        sys.exit(f"error: {message}")
    sys.stdout.buffer.write(message.encode(errors="backslashreplace"))
    sys.exit(1)


def add_token_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--add_tokens", default="", help="tokens that the job adds, with commas")
    parser.add_argument("--add_special_tokens", default="", help="likewise, special ones")


def tokenize(words: Words = None) -> None:
    parser = make_parser(
        "zerocc-tokenize",
        "Writes a token file, which a training binary takes as --data without Python.",
        "zerocc-tokenize corpus.txt --tokenizer ./Qwen2.5-0.5B --output corpus.tokens",
        "zerocc-tokenize --dataset identity,alpaca --tokenizer Qwen/Qwen2.5-0.5B --output sft.tokens",
    )
    data = parser.add_mutually_exclusive_group(required=True)
    data.add_argument(
        "input", nargs="?", type=path, help="a .txt, .json, .jsonl, .csv, .tsv or .parquet file, or a folder"
    )
    data.add_argument("--dataset", help="names in dataset_info.json, with commas")
    add = parser.add_argument
    add("--dataset_dir", type=path, default="data", help="the folder with dataset_info.json (default data)")
    add("--tokenizer", metavar="MODEL", help="a folder with tokenizer.json, or a hub name")
    add(
        "-o", "--output", type=path, help="the token file (default: keep it in the cache, and print its path)"
    )
    add("--tokenized_path", type=path, help="the folder of that cache")
    add(
        "--stage",
        choices=EXAMPLES_OF_STAGE,
        help="pt for text, sft for answers, dpo or rm for pairs, kto for tagged answers (default: pt or sft)",
    )
    add("--template", help="a LLaMA-Factory name or a .jinja file (default: the model's own chat template)")
    add("--default_system", help="the system message of rows that have none")
    add("--enable_thinking", type=boolean, help="for the templates of reasoning models")
    add("--train_on_prompt", type=boolean, default=False, help="learn prompts as well as answers")
    add("--mask_history", type=boolean, default=False, help="learn only the last answer of a conversation")
    add("--cutoff_len", type=positive, help="shorten the prompts and answers of longer conversations")
    add("--max_samples", type=positive, help="take only the first rows of each data set")
    add(
        "--preprocessing_batch_size",
        type=positive,
        default=Options.preprocessing_batch_size,
        help="the rows among which kto mismatches prompts and answers (default %(default)s)",
    )
    add("--mix_strategy", choices=STRATEGIES, default="concat", help="how data sets are joined")
    add("--interleave_probs", default="", help="each one's share, such as 0.8,0.2 (default: they take turns)")
    add("--seed", type=int, default=42, help="for those shares (default 42)")
    add_token_flags(parser)
    add("--vocab_size", type=positive, default=Options.vocab_size, help="refuse 'input_ids' from this one up")

    def command(given: argparse.Namespace) -> str:
        if given.train_on_prompt and examples_of(given.stage):
            raise InputError(
                f"'--train_on_prompt' is given, but --stage {given.stage} scores answers; leave it out"
            )
        if given.train_on_prompt and given.mask_history:
            raise InputError("'--train_on_prompt' and '--mask_history' are both given; leave one out")
        if given.input:
            sources = [open_path(given.input, given.stage)]
        else:
            sources = open_datasets(given.dataset, given.dataset_dir, given.stage)
        options = Options(**{field.name: getattr(given, field.name) for field in dataclasses.fields(Options)})
        mix = parse_mix(given.mix_strategy, given.interleave_probs, given.seed, len(sources))
        job = Tokenizing(sources, hub.find(given.tokenizer) if given.tokenizer else None, options, mix)
        if given.output:
            for warning in job.write(given.output):
                warn(warning)
            return ""
        tokens = job.cached(given.tokenized_path)
        return str(tokens) if given.for_zerocc else f"{tokens}\n"

    run(parser, words, command)


def decode(words: Words = None) -> None:
    parser = make_parser(
        "zerocc-decode",
        "Shows as text the rows that `zerocc preview --json` prints. `zerocc preview` runs it.",
        "zerocc-decode rows.json --total 1000 --tokenizer ./Qwen2.5-0.5B",
    )
    parser.add_argument("rows", type=path, help="a JSON list of rows")
    parser.add_argument("--total", type=positive, required=True, help="the rows that the data has")
    parser.add_argument("--tokenizer", type=path, help="a folder with tokenizer.json (default: show numbers)")
    add_token_flags(parser)

    def command(given: argparse.Namespace) -> str:
        from zerocc_tools import previewing

        options = Options(add_tokens=given.add_tokens, add_special_tokens=given.add_special_tokens)
        model = given.tokenizer and ModelFolder(given.tokenizer, options.added_tokens)
        return previewing.show(given.rows, given.total, model)

    run(parser, words, command)


def report(words: Words = None) -> None:
    parser = make_parser(
        "zerocc-report",
        "Draws a run's losses, or sends them to wandb. A training binary runs it.",
        "zerocc-report --plot trainer_output",
    )
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("--plot", type=path, metavar="DIR", help="draw the logs in this output folder")
    task.add_argument("--wandb", metavar="NAME", help="send the lines of standard input, as this run")
    task.add_argument("--require", choices=EXTRAS, dest="package", help="fail if this package is missing")

    def command(given: argparse.Namespace) -> str:
        from zerocc_tools import reporting

        if given.package:
            require(given.package)
        elif given.plot:
            reporting.plot(given.plot)
        else:
            reporting.send_to_wandb(given.wandb, sys.stdin.buffer)
        return ""

    run(parser, words, command)


def doctor(words: Words = None) -> None:
    parser = make_parser("zerocc-doctor", "Does most of `zerocc doctor`, which runs it.", "zerocc doctor")
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("--machine", type=json.loads, metavar="JSON", help="what the compiler has found")
    task.add_argument("--nvidia_packages", action="store_true", help="print their folders")

    def command(given: argparse.Namespace) -> str:
        from zerocc_tools import doctoring

        if given.nvidia_packages:
            return "".join(f"{folder}\n" for folder in doctoring.nvidia_packages())
        sys.exit(0 if doctoring.examine(given.machine) else 1)

    run(parser, words, command)


def fetch(words: Words = None) -> None:
    parser = make_parser(
        "zerocc-fetch",
        "Fetches a model's config and tokenizer from the Hugging Face hub, and prints their folder.",
        "zerocc-fetch distilbert/distilgpt2 --weights",
    )
    parser.add_argument("name", help="as owner/name, or a name alone")
    parser.add_argument("--weights", action="store_true", help="fetch its safetensors too")
    parser.add_argument("--revision", help="a branch, tag or commit (default main)")

    def command(given: argparse.Namespace) -> str:
        if given.weights:
            return f"{hub.fetch_weights(given.name, given.revision)}\n"
        return f"{hub.fetch(given.name, revision=given.revision)}\n"

    run(parser, words, command)


def convert(words: Words = None) -> None:
    parser = make_parser(
        "zerocc-convert",
        "Converts pytorch_model.bin files or a DeepSpeed checkpoint's weights to a folder with safetensors.",
        "zerocc-convert ./opt-125m -o converted",
        "zerocc-convert saves/checkpoint-500 --model_name_or_path Qwen/Qwen2.5-0.5B -o converted",
    )
    parser.add_argument("source", help="a model's folder, file or hub name, or a checkpoint's folder")
    parser.add_argument("-o", "--output", type=path, required=True, help="the folder to write")
    parser.add_argument("--model_name_or_path", help="has the config and tokenizer, if the source lacks them")

    def command(given: argparse.Namespace) -> str:
        from zerocc_tools import converting

        model = hub.find(given.model_name_or_path) if given.model_name_or_path else None
        converting.convert(hub.find(given.source, hub.PICKLES), given.output, model)
        return ""

    run(parser, words, command)


def export(words: Words = None) -> None:
    parser = make_parser(
        "zerocc-export",
        "Exports a Hugging Face model, or any PyTorch module, as an archive for zerocc to compile.",
        "zerocc-export EleutherAI/pythia-160m --cutoff_len 1024 -o pythia.pt2",
        "zerocc-export my_model.py:build --check -o model.pt2",
    )
    add = parser.add_argument
    add("model", help="a Hugging Face folder or hub name, or FILE.py:FUNCTION that returns (model, example)")
    add("-o", "--output", type=path, required=True, help="the .pt2 file to write")
    switch: dict[str, Any] = {"type": boolean, "metavar": "[true|false]"}
    add("--check", **switch, default=False, help="compare zerocc's gradients with PyTorch's first")
    add = parser.add_argument_group("for a Hugging Face model").add_argument
    add("--task", choices=TASKS, help="what to train it for (default: as its config says)")
    add("--num_labels", type=positive, help="the classes of a new head")
    add("--per_device_train_batch_size", type=positive, default=1, help="the micro-batch (default 1)")
    add("--cutoff_len", type=positive, default=512, help="the tokens in a row (default 512)")
    add("--attention_mask", **switch, help="take that input (default: unless the task is causal-lm)")
    add("--meta", **switch, help="leave the weights in their folder (default: if it is large)")

    def command(given: argparse.Namespace) -> str:
        from zerocc_tools import exporting, gradients, subjects

        request = {field.name: getattr(given, field.name) for field in dataclasses.fields(subjects.Request)}
        file, _, function = given.model.rpartition(":")
        if given.model.endswith(".py"):
            raise InputError(f"give {given.model}:FUNCTION, where FUNCTION returns (model, example)")
        if file.endswith(".py"):
            for name, value in request.items():
                if value != parser.get_default(name):
                    raise InputError(f"'--{name}' is for a Hugging Face model; set it in {file} instead")
            subject = subjects.from_function(Path(file), function)
        else:
            subject = subjects.from_pretrained(given.model, subjects.Request(**request), TASKS)
        report = f"{gradients.check_gradients(subject.model, subject.example)}\n" if given.check else ""
        exporting.export(subject.model, subject.example, given.output, subject.source, subject.untrained)
        return report

    run(parser, words, command)
