"""The IR that docs/internals/following-a-gradient.md shows is what the passes print."""

import re
import shlex
import subprocess

from harness import ROOT, TOOLS


def test_each_excerpt_is_in_the_ir_after_its_pass():
    page = (ROOT / "docs/internals/following-a-gradient.md").read_text()
    tool, *arguments = shlex.split(re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].replace("\\\n", ""))
    printed = subprocess.run([TOOLS / tool, *arguments], cwd=ROOT, check=True, capture_output=True, text=True)

    _, *parts = re.split(r"// -+// IR Dump After \w+ \(([\w-]+)\).*", printed.stderr)
    after = dict(zip(parts[::2], parts[1::2], strict=True))

    excerpts = re.findall(r"```mlir\n// After ([\w-]+)\n(.*?)```", page, re.DOTALL)
    assert len(excerpts) == page.count("```mlir") > 0
    for name, excerpt in excerpts:
        lines = (line.strip() for line in after[name].splitlines())
        for shown in excerpt.splitlines():
            assert any(line.startswith(shown) for line in lines), f"after {name}: {shown}"
