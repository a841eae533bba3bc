"""The docs show only code that is built and run."""

import re
import textwrap

import pytest
from support.lab import ROOT

EXAMPLES = ROOT / "docs/examples"
SUFFIXES = {"c": ".c", "cpp": ".cpp", "c++": ".cpp", "python": ".py", "py": ".py"}
FENCED_BLOCK = re.compile(r"^[ \t]*```(\S*)[^\n]*\n(.*?)^[ \t]*```", re.M | re.S)


def snippets():
    for page in sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")]):
        text = page.read_text()
        for block in FENCED_BLOCK.finditer(text):
            if block[1] in SUFFIXES:
                line = text.count("\n", 0, block.start()) + 1
                yield pytest.param(SUFFIXES[block[1]], block[2], id=f"{page.name}:{line}")


def is_excerpt(snippet, source):
    """Whole consecutive lines, which may be indented differently, but all by the same amount."""
    wanted, lines = textwrap.dedent(snippet).splitlines(), source.splitlines()
    windows = ("\n".join(lines[start : start + len(wanted)]) for start in range(len(lines)))
    return any(textwrap.dedent(window).splitlines() == wanted for window in windows)


@pytest.mark.parametrize(("suffix", "snippet"), list(snippets()))
def test_snippet_comes_from_an_example(suffix, snippet):
    assert any(is_excerpt(snippet, path.read_text()) for path in EXAMPLES.glob(f"*{suffix}")), snippet


def test_the_check_finds_snippets_and_tells_an_excerpt_from_an_edit():
    assert list(snippets())
    source = "def f():\n    if a:\n        b()\n    c()\n"
    assert is_excerpt("if a:\n    b()\n", source)
    assert not any(is_excerpt(edit, source) for edit in ["if a:\nb()\n", "if a:\n    c()\n", "if a\n"])


def test_every_example_is_started_by_a_test():
    tests = "".join(
        path.read_text() for name in ("examples", "python") for path in ROOT.glob(f"tests/{name}/test_*.py")
    )
    names = [path.name for path in EXAMPLES.iterdir() if path.suffix in SUFFIXES.values()]
    assert [name for name in names if f'example("{name}"' not in tests] == []
