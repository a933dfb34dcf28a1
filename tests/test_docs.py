"""The manual's examples work, and its links lead somewhere."""

import re
from importlib.metadata import version

import pytest
from described import module
from projects import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs" / page).read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / (file or page.name)).read_text())
        assert anchor in ["", *(each.lower().replace(" ", "-") for each in headings)], file


def test_the_pyproject_examples_build(described):
    first, sources, generated, _ = blocks("pyproject.md", "toml")
    tables = "import sys; open(sys.argv[1], 'w').write('int table;')"
    files = {
        "csrc/core/a.cpp": "",
        "csrc/core/a.cu": "",
        "kernels/hopper/h.cpp": "",
        "include/a.h": "",
    }
    files |= {"csrc/bindings.cpp": module("_native", '"bound"'), "tools/tables.py": tables}
    output = described.write(files | {"pyproject.toml": first + sources + generated}).build().output
    assert "note:" not in output
    assert described.answer("align._native") == "bound"


def test_the_version_is_shown(project):
    assert project.cupola("--version").output == f"cupola {version('cupola')}\n"
