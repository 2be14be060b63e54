"""Archives and tensor files that zerocc cannot use are refused with the cause and the remedy."""

import inspect
import json
import zipfile

import pytest
import torch
from exported import save_plainly, save_tensors
from harness import assert_refused, command, launch, scratch, succeed
from torch import nn

F = nn.functional
X, Y = torch.linspace(-1, 1, 32).view(8, 4), torch.arange(8) % 3


class Classifier(nn.Module):
    def __init__(self, between=lambda self, x: x, **members):
        super().__init__()
        self.between, self.inner, self.head = between, nn.Linear(4, 4), nn.Linear(4, 3)
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, x, y):
        return F.cross_entropy(self.head(self.between(self, self.inner(x))), y)


def example():
    return dict(x=X[:2].clone(), y=Y[:2].clone())


def compile_line(path, **flags):
    return command("zerocc", "compile", path, "-o", scratch() / "plan", target="cpu", plan_only=True, **flags)


def repacked(path, changes=None, compression=zipfile.ZIP_STORED):
    """`changes` has, by the end of a member's name, a function of its bytes; None leaves it out."""
    result = scratch() / "renamed.PT2"
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(result, "w", compression) as target:
        for name in source.namelist():
            change = next((each for end, each in (changes or {}).items() if name.endswith(end)), bytes)
            if change:
                target.writestr(name, change(source.read(name)))
    return result


def setting(*keys, value):
    def change(text):
        document = place = json.loads(text)
        for key in keys[:-1]:
            place = place[key]
        place[keys[-1]] = value
        return json.dumps(document)

    return change


@pytest.fixture(scope="module")
def archive():
    return save_plainly(Classifier(), example())


@pytest.fixture(scope="module")
def binary(archive):
    path = scratch() / "train"
    succeed(command("zerocc", "compile", archive, "-o", path, target="cpu"))
    return path


def test_all_unknown_operators_are_listed_with_their_lines():
    class Odd(Classifier):
        def forward(self, x, y):
            x = torch.special.bessel_j0(x)
            return super().forward(self.recurrent(x.lgamma())[0], y)

    line = inspect.getsourcelines(Odd.forward)[1]
    assert_refused(compile_line(save_plainly(Odd(recurrent=nn.GRU(4, 4)), example())), "operators.md",
                   f"aten.special_bessel_j0.default\n    at {__file__}:{line + 1}: x = torch.special",
                   f"aten.lgamma.default\n    at {__file__}:{line + 2}: return super()",
                   f"aten.gru.input\n    at {__file__}:{line + 2}: return super()")


@pytest.mark.parametrize(("model", "mentions"), [
    (Classifier(lambda _, x: x * x[x > 0].sum()), ["dynamic", "torch.where"]),
    (Classifier(lambda self, x: self.norm(x), norm=nn.BatchNorm1d(4)), ["track_running_stats=False"]),
    (Classifier(lambda self, x: x + self.calls.add_(1), calls=nn.Buffer(torch.zeros(()))),
     ["buffer 'calls'"]),
    (Classifier(lambda self, x: x * self.wide.float(), wide=nn.Parameter(torch.ones(4).double())),
     ["'wide' is float64", "model.float()"]),
], ids=["data-dependent shape", "statistics", "written buffer", "float64"])
def test_a_model_that_has_no_plan(model, mentions):
    assert_refused(compile_line(save_plainly(model, example())), *mentions)


def test_a_dynamic_shape():
    rows = {0: torch.export.Dim("rows")}
    path = save_plainly(Classifier(), example(), dynamic_shapes=dict(x=rows, y=rows))
    assert_refused(compile_line(path), "'x' has a dynamic shape", "without dynamic_shapes")


def test_a_model_with_no_loss():
    assert_refused(compile_line(save_plainly(nn.Linear(4, 3), dict(input=X))), "return the mean loss")


@pytest.mark.long
def test_a_decomposed_graph():
    path = scratch() / "model.pt2"
    torch.export.save(torch.export.export(Classifier(), (), example()).run_decompositions(), path)
    assert_refused(compile_line(path), "without run_decompositions")


WEIGHT = ("config", "head.weight")


@pytest.mark.parametrize(("member", "change", "mentions"), [
    ("model.json", setting("schema_version", "major", value=9), ["schema version 9", "PyTorch 2.13"]),
    ("archive_version", lambda _: "7", ["version 7", "PyTorch 2.13"]),
    ("weights_config.json", setting(*WEIGHT, "use_pickle", value=True),
     ["'head.weight' is pickled", "plain"]),
    ("weights_config.json", setting(*WEIGHT, "tensor_meta", "storage_offset", value={"as_int": 1}),
     ["damaged", "'head.weight' reaches outside", "save it again"]),
    ("weight_0", None, ["damaged", "weight_0"]),
    ("model.json", lambda text: text[:-9], ["damaged", "model.json"]),
    ("model.json", lambda _: "[" * 100_000, ["damaged", "levels"]),
    ("model.json", setting("graph_module", "graph", "nodes", 0, "inputs", value=[]), ["aten.linear"]),
    ("model.json", None, ["no exported program", "torch.export.save"]),
], ids=["schema", "container", "pickled", "offset", "no storage", "cut", "deep", "no operands", "no graph"])
def test_an_edited_archive(archive, member, change, mentions):
    assert_refused(compile_line(repacked(archive, {member: change})), "renamed.PT2", *mentions)


def test_a_file_that_is_cut_short_or_of_another_kind(archive):
    path = scratch() / "model.pt2"
    for contents in (archive.read_bytes()[:-100], b"", b"version https://git-lfs"):
        path.write_bytes(contents)
        assert_refused(compile_line(path), "damaged", "copy it again")
    torch.save(nn.Linear(2, 2).state_dict(), path)
    assert_refused(compile_line(path), "not with torch.save")


def test_a_flipped_bit_in_a_weight(archive, binary):
    contents, path = bytearray(archive.read_bytes()), scratch() / "model.pt2"
    with zipfile.ZipFile(archive) as source:
        contents[contents.index(source.read("model/data/weights/weight_0"))] ^= 1
    path.write_bytes(contents)
    assert_refused(command(binary, data=save_tensors(dict(x=X, y=Y)), model_name_or_path=path,
                           output_dir=scratch()), "checksum")


def test_flags_that_contradict_the_archive(archive):
    assert_refused(compile_line(archive, per_device_train_batch_size=4), "per_device_train_batch_size", 2)
    assert_refused(compile_line(archive, neat_packing=True), "--packing")


def test_other_number_types_and_a_repacked_archive_give_the_same_run(archive, binary):
    x = X.half().float()
    first = launch(binary, data=save_tensors(dict(x=x, y=Y)))
    second = launch(binary, data=save_tensors(dict(X=x.half(), y=Y.to(torch.uint8), z=Y.clone())),
                    model_name_or_path=repacked(archive))
    first.assert_same_bits(second)
    assert "'z' is not read" in second.stderr


@pytest.mark.parametrize(("tensors", "mentions"), [
    (dict(x=X, label=Y), ["no tensor 'y'", "'x', 'y'"]),
    (dict(x=X[:, :3], y=Y), ["'x' has shape [8, 3]", "[rows, 4]"]),
    (dict(x=X, y=Y[:7]), ["8 rows", "has 7"]),
    (dict(x=X, y=Y.float()), ["'y' has type F32", "integers"]),
    (dict(x=X, y=Y + 1), ["holds 3 in row 2", "0 to 2, or -100"]),
    (dict(x=X[:0], y=Y[:0]), ["no rows"]),
], ids=["name", "shape", "rows", "type", "label", "empty"])
def test_tensors_that_do_not_fit(binary, tensors, mentions):
    assert_refused(command(binary, data=save_tensors(tensors), output_dir=scratch()), *mentions)


def test_tokens_for_a_model_that_takes_none(binary):
    path = scratch() / "rows.jsonl"
    path.write_text('{"input_ids": [1, 2]}')
    assert_refused(command(binary, data=path, output_dir=scratch()), ".safetensors", "'x', 'y'")
