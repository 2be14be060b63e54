"""Compiles models of real widths for a GPU. Two layers hold every kernel that more would."""

import json
import re

import pytest
from harness import TOOLS, assert_refused, attempt, command, long, scratch, succeed

pytestmark = pytest.mark.skipif(
    not (TOOLS.parent / "lib/zerocc/runner-cuda").exists(),
    reason="zerocc was built without the CUDA toolkit",
)

LLAMA = dict(
    model_type="llama",
    vocab_size=128256,
    hidden_size=2048,
    intermediate_size=8192,
    num_attention_heads=32,
    num_key_value_heads=8,
)
QWEN = dict(
    model_type="qwen2",
    vocab_size=151936,
    hidden_size=896,
    intermediate_size=4864,
    num_attention_heads=14,
    num_key_value_heads=2,
)
GPT2 = dict(model_type="gpt2")


def compile_line(model: dict, **flags: object) -> list[str]:
    folder = scratch()
    shared = dict(num_hidden_layers=2, max_position_embeddings=2048, tie_word_embeddings=True)
    (folder / "config.json").write_text(json.dumps(model | shared))
    return command(
        "zerocc",
        "compile",
        folder / "config.json",
        target="cuda",
        hardware="h100-sxm",
        bf16=True,
        output=folder / "train",
        **flags,
    )


@pytest.mark.parametrize("model", [LLAMA, long(QWEN), long(GPT2)], ids=lambda model: model["model_type"])
def test_no_generated_kernel_spills(model):
    done = attempt(compile_line(model))
    assert done.returncode == 0, done.stderr
    assert "ptxas" not in done.stderr


def test_a_head_that_no_kernel_takes_is_refused_when_compiling():
    assert_refused(compile_line(QWEN | {"head_dim": 264}, plan_only=True), "264", "--target cpu")


def test_nvrtc_compiles_where_only_the_binary_knows_the_toolkits_folder():
    program = TOOLS.parent / "test/zerocc-cuda-link-test"
    headers = attempt(["readelf", "--program-headers", program]).stdout
    (loader,) = re.findall(r"interpreter: (.*)\]", headers)
    line = [loader, "--inhibit-cache", program, "--gtest_filter=*NvrtcCompile"]
    succeed(["env", "--unset=LD_LIBRARY_PATH", *line])
