"""The manual's examples work, and its links lead somewhere."""

import re
import shlex
from importlib.metadata import version

import pytest
from described import module
from projects import ROOT

from cupola.cli.main import _parser

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs" / page).read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / (file or page.name)).read_text())
        anchors = (re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings)
        assert anchor in ["", *anchors], file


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


def test_the_moved_setup_py_builds(described):
    [table] = blocks("moving.md", "toml")
    files = {
        "ops/__init__.py": "",
        "csrc/a.cu": "",
        "csrc/a.cpp": module("_C", 'WITH_CUDA ? "gpu" : 0'),
    }
    described.write(files | {"pyproject.toml": table}).build()
    assert described.answer("ops._C") == "gpu"


def test_every_command_in_the_manual_is_one_that_cupola_takes():
    text = "\n".join(page.read_text() for page in PAGES)
    lines = re.findall(r"(?m)^cupola \w.*", "".join(re.findall(r"(?s)```sh\n(.*?)```", text)))
    assert len(lines) > 5
    for line in lines:
        assert _parser().parse_args(shlex.split(line, comments=True)[1:]).command == line.split()[1]


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_version_is_shown(project):
    assert project.cupola("--version").output == f"cupola {version('cupola')}\n"
