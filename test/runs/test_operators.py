"""Each ATen operator against PyTorch in float64, forward and backward."""

import copy
import re

import pytest
import torch
from harness import ROOT, long, scratch
from operator_cases import FAMILIES, RANDOM, Cases
from zerocc_tools import exporting, gradients

EXAMPLE = {"one": torch.ones(2)}


def gradients_in_zerocc(model):
    _, stepped = gradients.step_in_zerocc(model, EXAMPLE, scratch())
    return {name: (weight.detach().double() - stepped[name]) / gradients.RATE
            for name, weight in model.named_parameters()}


def gradients_in_float64(model):
    model = copy.deepcopy(model).double()
    torch.set_default_dtype(torch.float64)
    try:
        model(**EXAMPLE).backward()
    finally:
        torch.set_default_dtype(torch.float32)
    return {name: torch.zeros_like(p) if p.grad is None else p.grad for name, p in model.named_parameters()}


@pytest.mark.parametrize("family", [name if name == "writes" else long(name) for name in FAMILIES])
def test_operators_give_the_values_and_gradients_of_pytorch(family):
    model = Cases(FAMILIES[family])
    found, expected = gradients_in_zerocc(model), gradients_in_float64(model)
    wrong = [f"{model.cases[int(name.split('.')[1])].code}: {name}"
             for name, wanted in expected.items()
             if not torch.allclose(found[name], wanted, rtol=1e-5, atol=1e-5 * max(1, wanted.abs().max()))]
    assert not wrong, "\n".join(wrong)


@pytest.mark.long
def test_random_operators_have_their_distributions():
    found = gradients_in_zerocc(Cases(RANDOM))
    for index, (code, (mean, deviation)) in enumerate(RANDOM.items()):
        drawn = found[f"cases.{index}.probes.0"]
        assert float(drawn.mean()) == pytest.approx(mean, abs=4 * deviation / 64), code
        assert float(drawn.std()) == pytest.approx(deviation, rel=0.06), code


@pytest.mark.long
def test_the_cases_use_every_listed_operator():
    program = exporting.trace(Cases([*sum(FAMILIES.values(), []), *RANDOM]), EXAMPLE)
    used = set(re.findall(r"aten\.(\w+)", " ".join(str(node.target) for node in program.graph.nodes)))
    rows = re.findall(r"^\|.*", (ROOT / "docs/reference/operators.md").read_text(), re.MULTILINE)
    listed = set(re.findall(r"`(\w+)`", "".join(rows)))
    assert len(listed) > 200
    assert not listed - used - {name.removesuffix("_") for name in used}
