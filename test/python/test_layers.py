"""The folders are layers: every include and every linked library points downwards in LAYERS."""

import graphlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

# Each folder, with those right below it. It may use them, and whatever they may use.
# A subfolder needs a row of its own. A row may also set one file apart from its folder.
LAYERS = {
    "llvm":                            "",
    "mlir":                            "llvm",
    "lld":                             "llvm",

    "kernels":                         "",
    "kernels/calls":                   "kernels",
    "kernels/cpu":                     "kernels",
    "kernels/cpu/vector":              "kernels/cpu",
    "kernels/cpu/calls":               "kernels/cpu kernels/calls",
    "kernels/cuda":                    "kernels",
    "kernels/cuda/calls":              "kernels/cuda kernels/calls",

    # All that the compiler sees of the runtime.
    "runtime/base":                    "kernels",
    "runtime/formats":                 "runtime/base",

    # The rest of a training binary. `runtime` itself holds the interfaces of a target.
    "runtime":                         "runtime/formats",
    "runtime/flags":                   "runtime/formats",
    "runtime/profile":                 "runtime/formats",
    "runtime/exec":                    "runtime runtime/profile",
    "runtime/launch":                  "runtime/exec runtime/flags kernels/cpu",
    "runtime/cpu":                     "runtime/launch",
    "runtime/cuda":                    "runtime/launch kernels/cuda",
    "runtime/calibrate":               "runtime/launch",
    "runtime/data":                    "runtime/launch",
    "runtime/weights":                 "runtime/data",
    "runtime/checkpoint":              "runtime/weights",
    "runtime/train":                   "runtime/checkpoint",
    "runtime/main":                    "runtime/train runtime/calibrate",

    "dialects":                        "mlir runtime/formats",
    "dialects/graph":                  "dialects",
    "dialects/graph/calls":            "dialects/graph",
    "dialects/zero":                   "dialects/graph",
    "dialects/sched":                  "dialects/zero",

    # `passes` itself holds what the passes share: options, pipelines and the cost model.
    "passes":                          "dialects/sched",
    "passes/planner":                  "passes",
    "passes/graph":                    "passes",
    "passes/sched":                    "passes",
    "passes/zero":                     "passes/planner",
    "passes/codegen":                  "passes",
    "passes/Passes.td":                "passes/graph passes/zero passes/sched passes/codegen",

    "compiler/Options.h":              "passes/Passes.td",
    "compiler/config":                 "compiler/Options.h",
    "compiler/emit":                   "compiler/Options.h",
    "compiler/link":                   "passes/Passes.td lld",
    "compiler/import/torch":           "passes/Passes.td",
    "compiler/import/torch/operators": "compiler/import/torch",
    "compiler/import":                 "compiler/import/torch compiler/config",
    "compiler":                        "compiler/import compiler/emit compiler/link",

    "tools/dump":                      "runtime/flags runtime/profile",
    "tools/driver":                    "compiler runtime/train runtime/calibrate",
    "tools":                           "compiler",
    "tools/bench":                     "kernels/cpu test/passes",
    "tools/wheel":                     "",
    "test/passes":                     "passes/planner",
}

# The tests may use anything, so their folder is not among these.
CHECKED = ("kernels", "runtime", "dialects", "passes", "compiler", "tools")
SOURCE_SUFFIXES = (".h", ".cpp", ".cu", ".cuh", ".td", ".in")
# The libraries that are not made by `add_library`, and the functions that link one.
FOREIGN_LIBRARIES = {"ZeroccLlvmLibraries": "llvm", "ZeroccMlirLibraries": "mlir", "ZeroccLld": "lld"}
LINKING_FUNCTIONS = {"zerocc_use_base": "ZeroccBase", "zerocc_use_mlir": "ZeroccMlirLibraries"}


def usable_layers(layers: dict[str, str]) -> dict[str, set[str]]:
    """For each layer, itself and all below it. Raises `CycleError` if there is no such order."""
    below = {layer: names.split() for layer, names in layers.items()}
    usable: dict[str, set[str]] = {}
    for layer in graphlib.TopologicalSorter(below).static_order():
        usable[layer] = {layer}.union(*(usable[lower] for lower in below[layer]))
    return usable


def files_of(root: Path) -> list[Path]:
    return sorted(path.relative_to(root) for top in CHECKED for path in (root / top).rglob("*"))


def layer_of(file: Path, layers: dict[str, str]) -> str:
    if file.parts[0] in FOREIGN_LIBRARIES.values():
        return file.parts[0]
    return str(file if str(file) in layers else file.parent)


def includes_of(root: Path, file: Path) -> Iterator[Path]:
    """Those of C++ and of TableGen, without the system's headers."""
    for bracket, name in re.findall(r'^\s*#?\s*include\s*(["<])([^">]+)', (root / file).read_text(), re.M):
        if (root / file.parent / name).is_file():
            yield Path(os.path.normpath(file.parent / name))
        elif bracket == '"' or Path(name).parts[0] in (*CHECKED, *FOREIGN_LIBRARIES.values()):
            yield Path(name)


def include_faults(root: Path, layers: dict[str, str]) -> Iterator[str]:
    usable = usable_layers(layers)
    for file in files_of(root):
        if file.suffix not in SOURCE_SUFFIXES:
            continue
        layer = layer_of(file, layers)
        if layer not in layers:
            yield f"{file}: {layer} is not among the layers"
            continue
        for included in includes_of(root, file):
            if layer_of(included, layers) not in usable[layer]:
                yield f"{file}: may not include {included}"


def commands_of(script: Path) -> list[tuple[str, list[str]]]:
    text = re.sub(r"#.*", "", script.read_text())
    return [(name, words.split()) for name, words in re.findall(r"(\w+)\(([^()]*)\)", text)]


def link_faults(root: Path, layers: dict[str, str]) -> Iterator[str]:
    """A library belongs to the folder whose CMakeLists.txt makes it."""
    usable = usable_layers(layers)
    scripts = {file.parent: commands_of(root / file) for file in files_of(root)
               if file.name == "CMakeLists.txt"}

    homes = dict(FOREIGN_LIBRARIES)
    for folder, commands in scripts.items():
        homes |= {words[0]: str(folder) for name, words in commands if name == "add_library"}
        homes |= {f"Zerocc{words[0]}": str(folder) for name, words in commands if name == "zerocc_dialect"}

    for folder, commands in scripts.items():
        # A script also builds the subfolders that have none of their own.
        allowed = set()
        for layer in layers:
            if next((above for above in Path(layer, "file").parents if above in scripts), None) == folder:
                allowed |= usable[layer]

        linked = [word for name, words in commands if name == "target_link_libraries" for word in words[1:]]
        linked += [LINKING_FUNCTIONS[name] for name, _ in commands if name in LINKING_FUNCTIONS]
        for library in linked:
            if library in homes and homes[library] not in allowed:
                yield f"{folder}/CMakeLists.txt: may not link {library}"


def faults(root: Path, layers: dict[str, str] = LAYERS) -> list[str]:
    return [*include_faults(root, layers), *link_faults(root, layers)]


def test_the_project_keeps_to_its_layers():
    assert faults(ROOT) == []


def test_the_table_keeps_the_parts_apart():
    usable = usable_layers(LAYERS)

    def used_by(*tops):
        return set().union(*(usable[layer] for layer in LAYERS if Path(layer).parts[0] in tops))

    assert all(layer.startswith("kernels") for layer in used_by("kernels"))
    assert not used_by("runtime") & {"llvm", "mlir", "lld"}
    assert {layer for layer in used_by("dialects", "passes", "compiler") if layer.startswith("runtime")} == {
        "runtime/base", "runtime/formats"}


def test_a_cycle_is_refused():
    with pytest.raises(graphlib.CycleError):
        faults(ROOT, LAYERS | {"runtime/flags": "runtime/data"})


@pytest.mark.parametrize(("file", "text", "fault"), [
    ("compiler/config/A.cpp", '#include "runtime/launch/B.h"', "may not include runtime/launch/B.h"),
    ("runtime/data/A.h", '#include "runtime/train/Job.h"', "may not include runtime/train/Job.h"),
    ("runtime/data/A.h", '#include "../train/Job.h"', "may not include runtime/train/Job.h"),
    ("runtime/exec/A.cpp", "#include <llvm/ADT/APInt.h>", "may not include llvm/ADT/APInt.h"),
    ("dialects/graph/A.td", 'include "dialects/zero/B.td"', "may not include dialects/zero/B.td"),
    ("runtime/misc/A.h", "", "runtime/misc is not among the layers"),
    ("compiler/config/CMakeLists.txt", "target_link_libraries(A\n  PRIVATE Flags)", "may not link Flags"),
    ("runtime/exec/CMakeLists.txt", "zerocc_use_mlir(A)", "may not link ZeroccMlirLibraries"),
])
def test_a_fault_in_a_made_up_tree_is_named(tmp_path, file, text, fault):
    def write(name, contents):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(contents)

    write("runtime/train/Job.h", '#include "runtime/base/Error.h"\n#include <vector>')
    write("runtime/flags/CMakeLists.txt", "add_library(Flags STATIC Flags.cpp)")
    assert faults(tmp_path) == []

    write(file, text)
    assert faults(tmp_path) == [f"{file}: {fault}"]
