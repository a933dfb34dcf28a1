"""Tiny real projects that are described in a pyproject.toml."""

import json
import shutil
import subprocess
import textwrap
import zipfile
from pathlib import Path

import pytest
from projects import MODULE, ROOT, Project, answering, clean_environment, require, run

from cupola.binary.elf import Elf
from cupola.binary.fatbin import read_images
from cupola.config.document import Document
from cupola.config.resolved import ResolvedProject
from cupola.config.workspace import Workspace
from cupola.model.errors import CupolaError
from cupola.model.project import Destination

HEAD = """\
[build-system]
requires = ["cupola"]
build-backend = "cupola.backend"

[project]
name = "{name}"
{project}

[tool.cupola]
"""
UNCOMPRESSED = {"CUDAFLAGS": "-Xfatbin -compress=false"}
"""Variables with which `archs_in` can read a binary."""


def module(name, expression, preamble=""):
    """Returns the source of a module whose `answer()` gives the text of this expression."""
    return (
        f"#undef TORCH_EXTENSION_NAME\n#define TORCH_EXTENSION_NAME {name}\n{MODULE}"
        + answering(expression, preamble)
    )


def printing(form, expression, preamble=""):
    return f'#include <stdio.h>\n{preamble}\nint main() {{ printf("{form}", {expression}); }}\n'


class Described(Project):
    def __init__(self, folder, **variables):
        self.folder = folder
        self.variables = variables

    def describe(self, table, files=(), *, name="tiny", project='version = "1.0"'):
        text = HEAD.format(name=name, project=textwrap.dedent(project)) + textwrap.dedent(table)
        return self.write({"pyproject.toml": text, **dict(files)})

    def build(self, *arguments, **variables):
        return self.cupola("build", *arguments, **variables)

    def failure(self, *arguments, **variables):
        return self.build(*arguments, check=False, **variables).error

    def output(self, program):
        return run([self.folder / "build/bin" / program], self.folder).output

    def hook(self, name, *arguments, **variables):
        """Calls the backend as an installer does."""
        code = f"import json, cupola.backend as b; print(json.dumps(b.{name}(*{arguments!r})))"
        return self.python("-c", code, **variables)

    def result_of(self, name, *arguments, **variables):
        return json.loads(self.hook(name, *arguments, **variables).last_line)

    def wheel(self, settings=None, **variables):
        return self.folder / "dist" / self.result_of("build_wheel", "dist", settings, **variables)

    def sdist(self, settings=None, **variables):
        return self.folder / "dist" / self.result_of("build_sdist", "dist", settings, **variables)

    def targets(self, settings=(), **variables):
        """Returns the model's targets by name, with nothing built."""
        document = Document(self.folder)
        environ = clean_environment(**self.variables | variables)
        with document.locating_errors():
            workspace = Workspace(document, dict(settings), environ)
            names = workspace.graph.targets.keys() - {"nanobind"}
            project = ResolvedProject(workspace, Destination.IN_PLACE, names).project
        return {each.name: each for each in project.targets}

    def refusal(self, settings=(), **variables):
        with pytest.raises(CupolaError) as caught:
            self.targets(settings, **variables)
        assert not (self.folder / "build").exists()
        return str(caught.value)

    def commit(self):
        if not (self.folder / ".git").exists():
            self.git("init")
        self.git("add", ".")
        self.git("commit", "--allow-empty", "-m", "all")

    def git(self, *arguments):
        options = ["user.name=test", "user.email=test@example.com", "protocol.file.allow=always"]
        flags = (word for each in options for word in ("-c", each))
        return run([require("git"), *flags, *arguments], self.folder).output.strip()


def example(name, folder):
    ignored = shutil.ignore_patterns("build", "dist", "*.so", "__pycache__", "_ops")
    return Described(shutil.copytree(ROOT / "examples" / name, folder / name, ignore=ignored))


def names_in(wheel):
    return sorted(name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name)


def unpacked(wheel, folder):
    zipfile.ZipFile(wheel).extractall(folder)
    return Described(folder)


def exported(library):
    listed = subprocess.check_output(["nm", "-DC", "--defined-only", library], text=True)
    return {line.split(maxsplit=2)[2] for line in listed.splitlines()}


def needed(library):
    listed = subprocess.check_output(["objdump", "-p", library], text=True)
    return [line.split()[1] for line in listed.splitlines() if "NEEDED" in line]


def archs_in(binary):
    return sorted(name.rstrip("'") for name in read_images(Elf.open(Path(binary))))
