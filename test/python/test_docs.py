"""Every relative link and every repository path that the docs name exists."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
FOLDERS = "compiler|dialects|docs|examples|kernels|passes|python|runtime|test|tools"

# The files that docs/internals/adding-a-pass.md has its reader write, and one that the build writes.
NOT_COMMITTED = {"passes/graph/DropDropout.cpp", "test/lit/graph/drop-dropout.mlir", "passes/Passes.h.inc"}


def outside_code_blocks(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", outside_code_blocks(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\(([^):\s]+)\)", outside_code_blocks(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    return broken


def missing_paths(text):
    """A path starts with one of the repository's folders, and may hold a `*`."""
    paths = re.findall(rf"(?<![\w/.$-])(?:{FOLDERS})/[\w./*-]*[\w*]", text)
    return [path for path in paths if path not in NOT_COMMITTED and not any(ROOT.glob(path))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_names_only_what_exists(page):
    assert broken_links(page) == []
    # The changelog may name what has since moved.
    if page.name != "CHANGELOG.md":
        assert missing_paths(page.read_text()) == []


def test_a_missing_page_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `--flag`\n[a](#a---flag) [b](page.md#gone) [c](gone.md) [d](https://example.org)\n")
    assert broken_links(page) == ["page.md#gone", "gone.md"]


def test_a_missing_path_is_noticed():
    text = "Run `tools/test` on kernels/*.h, build/test/Built and tools/gone.py."
    assert missing_paths(text) == ["tools/gone.py"]
