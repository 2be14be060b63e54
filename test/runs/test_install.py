"""Each way of installing trains the example where the checkout and its build cannot be seen.

pip's builds take their objects from the ccache that the checkout's build has filled.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOT, TOOLS, Run

pytestmark = pytest.mark.long

ENVIRONMENT = Path(sys.prefix).resolve()
# cuDNN's headers would come from pip's own folder, and their user would be compiled again.
PIP_OPTIONS = ["--config-settings", "cmake.define.ZEROCC_CUDA=OFF"]


def run(*words: object, **options: object) -> str:
    return subprocess.run(list(map(str, words)), check=True, stdout=subprocess.PIPE, text=True,
                          **options).stdout


def assert_trains_the_example(prefix: Path, folder: Path, **variables: str) -> None:
    def hidden(*words: object) -> str:
        script = 'mount -t tmpfs none "$0" && exec "$@"'
        return run("unshare", "--map-root-user", "--mount", "sh", "-c", script, ROOT, *words, cwd=folder,
                   env={"PATH": "/usr/bin:/bin", "HOME": str(folder), **variables})

    examples = prefix / "share/zerocc/examples"
    hidden(prefix / "bin/zerocc", "compile", examples / "tiny-llama", "-o", "train", "--target=cpu",
           "--deepspeed", examples / "zero3.json", "--world_size=2", "--cutoff_len=64")
    hidden("./train", "--data", examples / "lighthouse.txt", "--train_from_scratch", "--max_steps=40",
           "--learning_rate=5e-3")
    losses = Run(folder / "trainer_output").column("loss")
    assert losses[-1] < 0.75 * losses[0]
    assert json.loads(hidden(prefix / "bin/zerocc-dump", "train", "--json"))["stage"] == 3
    assert hidden(prefix / "bin/zerocc-opt", "--version") == run(TOOLS / "zerocc", "--version")
    assert hidden(prefix / "bin/zerocc-tokenize", "--version") == run(TOOLS / "zerocc", "--version")


@pytest.fixture
def source(tmp_path):
    """A repository of the checkout's files as they are now, committed or not."""
    folder = tmp_path / "source"
    for name in run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "all", cwd=folder)
    return folder


@pytest.fixture
def venv(tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    return tmp_path / "venv"


def test_cmake_install(tmp_path):
    run("cmake", "--install", TOOLS.parent, "--prefix", tmp_path / "first")
    os.rename(tmp_path / "first", tmp_path / "moved elsewhere")
    assert_trains_the_example(tmp_path / "moved elsewhere", tmp_path,
                              ZEROCC_PYTHON=str(ENVIRONMENT / "bin/python"))


def test_pip_install_from_a_wheel(tmp_path, source, venv):
    run(venv / "bin/pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, *PIP_OPTIONS, source)
    shutil.rmtree(source)
    (wheel,) = tmp_path.glob("*.whl")
    assert run(TOOLS / "zerocc", "--version").split() == wheel.name.split("-")[:2]
    run(venv / "bin/pip", "install", "--no-compile", wheel)
    assert_trains_the_example(venv, tmp_path)

    # The environment's own Python imports the same files that the commands do.
    module = run(venv / "bin/python", "-c", "import zerocc_tools; print(zerocc_tools.__file__)")
    assert Path(module.strip()).samefile(venv / "lib/zerocc/python/zerocc_tools/__init__.py")


def test_the_portable_wheel_needs_only_an_old_glibc(tmp_path, venv):
    run(ROOT / "tools/build-wheel", "--wheel-dir", tmp_path, *PIP_OPTIONS)
    (wheel,) = tmp_path.glob("*-manylinux_2_28_*.whl")
    assert wheel.stat().st_size < 100e6
    run(venv / "bin/pip", "install", "--no-compile", wheel)
    assert_trains_the_example(venv, tmp_path)

    # That glibc's own loader resolves every symbol, with no library of this machine.
    (old,) = (TOOLS.parent / "portable/toolchain").glob("*/sysroot/lib64")
    (runtime,) = (TOOLS.parent / "portable/toolchain").glob("lib/gcc/*/*")
    loader = [old / "ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path", f"{old}:{runtime}"]
    installed = [venv / "bin" / name for name in ("zerocc", "zerocc-dump", "zerocc-opt")]
    for program in (tmp_path / "train", *installed):
        assert run(*loader, program, "--version", env={"LD_BIND_NOW": "1"}).startswith("zerocc")
        assert " => /lib" not in run(*loader, "--list", program)


def test_pip_install_from_git(tmp_path, source, venv):
    run(venv / "bin/pip", "install", "--no-compile", *PIP_OPTIONS, f"git+{source.as_uri()}")
    shutil.rmtree(source)
    assert_trains_the_example(venv, tmp_path)
