# RUN: %pytest %s
"""The manual's links, paths and quotations of code agree with the tree."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
FOLDERS = (
    "arch-tables cmake compiler dialects docs examples passes runtime simulator support test tools"
)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """Each link within the tree, as a file and an anchor."""
    for link in re.findall(r"\]\((?!https:)([^)]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in links_of(page):
        assert file.exists()
        assert not anchor or anchor in anchors_of(file), file


@each_page
def test_paths_exist(page):
    start = "|".join(FOLDERS.split())
    for path in re.findall(rf"(?<![\w/.-])(?:{start})/[\w./*-]*[\w*]", page.read_text()):
        assert "CARD" in path or any(ROOT.glob(path)), path
    for module in re.findall(r"-m (tools\.\w+\.[a-z_]+)", page.read_text()):
        stem = ROOT / module.replace(".", "/")
        assert stem.with_suffix(".py").exists() or (stem / "__main__.py").exists(), module


@pytest.mark.parametrize("index", ["README.md", "docs/README.md"])
def test_every_page_is_listed(index):
    listed = {file for file, _ in links_of(ROOT / index)}
    assert set(ROOT.glob("docs/*/*.md")) <= listed


def test_the_pages_that_sources_name_exist():
    files = [file for folder in FOLDERS.split() for file in (ROOT / folder).rglob("*")]
    named = {
        (str(file.relative_to(ROOT)), page.decode())
        for file in [ROOT / "Makefile", *files]
        if file.is_file() and file.suffix not in (".pyc", ".onnx", ".npy")
        for page in re.findall(rb"\bdocs/[\w/-]+\.md", file.read_bytes())
    }
    assert named
    assert not {(file, page) for file, page in named if not (ROOT / page).exists()}


@each_page
def test_quoted_code_is_in_its_file(page):
    """A block of C++ follows `<!-- from: FILE -->`, and `// ...` stands for what it leaves out."""
    blocks = re.findall(r"(?:<!-- from: (\S+) -->\n)?```cpp\n(.*?)```", page.read_text(), re.DOTALL)
    for file, code in blocks:
        source = " ".join((ROOT / file).read_text().split())
        for piece in code.split("// ..."):
            assert " ".join(piece.split()) in source


def test_every_pass_is_described():
    declared = "".join(file.read_text() for file in ROOT.glob("passes/*/Passes.td"))
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*/*.md"))
    passes = re.findall(r'Pass<\s*"([\w-]+)"', declared)
    assert passes
    assert [name for name in passes if f"--{name}" not in manual] == []
