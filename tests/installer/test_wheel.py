import shutil
import zipfile

import pytest
from projects import answering, run

from cupola.binary.dynamic import run_paths

FILES = {"a.cpp": answering("at::first()", "#include <ATen/ATen.h>")}


@pytest.mark.parametrize("kind", ["folder", "sdist", "requirement"])
def test_a_wheel_is_built_from_any_kind_of_source(small_torch, tmp_path, kind):
    small_torch.extension(FILES, kind="CppExtension").python(
        "setup.py", "sdist", "-d", tmp_path / "index"
    )
    spec = {
        "folder": ".",
        "sdist": tmp_path / "index/tiny-1.0.tar.gz",
        "requirement": "Tiny == 1.0",
    }[kind]
    result = small_torch.cupola(
        "wheel", spec, "-o", "out", PIP_NO_INDEX=1, PIP_FIND_LINKS=tmp_path / "index"
    )
    assert (result.report.compiled, result.report.lean) == (2, 1)
    [wheel] = (small_torch.folder / "out").iterdir()
    assert wheel.name.startswith("tiny-1.0-cp3")


def test_a_wheel_moves_to_another_environment_and_imports_before_torch(small_torch, tmp_path):
    small_torch.write({**FILES, "pkg/sub/__init__.py": ""})
    small_torch.setup(
        'CppExtension("pkg.sub.tiny", ["module.cpp", "a.cpp"], '
        'extra_link_args=["-Wl,--no-as-needed", "-lc10"])'
    )
    small_torch.build()
    small_torch.cupola("wheel", ".")
    elsewhere = tmp_path / "elsewhere"
    [wheel] = (small_torch.folder / "dist").iterdir()
    zipfile.ZipFile(wheel).extractall(elsewhere)
    shutil.move(small_torch.torch, elsewhere)
    shutil.rmtree(small_torch.folder)
    [module] = elsewhere.glob("pkg/sub/*.so")
    assert run_paths(module) == ["$ORIGIN/../../torch/lib"]
    code = "import pkg.sub.tiny as m; print(m.answer())"
    assert run([shutil.which("python3"), "-c", code], elsewhere).last_line == "first"


def test_missing_build_requirements_are_fetched_without_being_installed(project, tmp_path):
    tool = tmp_path / "tool"
    tool.mkdir()
    (tool / "setup.py").write_text(
        "from setuptools import setup; setup(name='lent-tool', version='1', py_modules=['lent'])"
    )
    (tool / "lent.py").write_text("TEXT = '\"lent\"'")
    project.python("-m", "pip", "wheel", "--no-build-isolation", "-w", tmp_path / "index", tool)
    project.extension(
        {"a.cpp": answering("TEXT")}, "define_macros=[('TEXT', lent.TEXT)]", prelude="import lent"
    )
    project.write(
        {"pyproject.toml": '[build-system]\nrequires = ["setuptools", "lent-tool", "torch==1.0"]'}
    )
    result = project.cupola("wheel", ".", PIP_NO_INDEX=1, PIP_FIND_LINKS=tmp_path / "index")
    assert "the project asks for torch==1.0; building against" in result.output
    assert result.report.modules == 1
    assert project.python("-c", "import lent", check=False).status == 1


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("./nowhere", "does not exist"),
        ("./empty", "has no setup.py or pyproject.toml"),
        ("cut.tar.gz", "can't be unpacked"),
        ("built.whl", "is already built"),
        ("tiny=1", "is not a folder, an sdist or a requirement"),
        ("unheard-of", "pip found no source distribution of unheard-of"),
        ("./raises", "RuntimeError: no luck"),
        ("./killed", "was ended by signal 9"),
        ("./malformed", "can't be built"),
        ("./misspelt", "numpy >> 1"),
        ("~nobody-here/a", "does not exist"),
        (".", "int a = fault;"),
    ],
)
def test_bad_input_gets_its_cause_and_no_traceback(project, spec, expected):
    project.extension({"a.cpp": "int a = fault;"})
    project.write(
        {
            "empty/x": "",
            "cut.tar.gz": b"\x1f\x8b\x08\x00",
            "built.whl": "",
            "raises/setup.py": "raise RuntimeError('no luck')",
            "killed/setup.py": "import os; os.kill(os.getpid(), 9)",
            "malformed/pyproject.toml": "[build-system",
            "misspelt/pyproject.toml": '[build-system]\nrequires = ["numpy >> 1"]',
        }
    )
    assert expected in project.cupola("wheel", spec, check=False, PIP_NO_INDEX=1).error


def test_a_module_of_an_earlier_build_stays_out_of_the_wheel(project):
    project.write({"a.cpp": answering('""')})
    for names in (["cpu", "gpu"], ["cpu"]):
        project.setup(
            ", ".join(f'PyCPUExtension("{name}", ["module.cpp", "a.cpp"])' for name in names)
        )
        project.cupola("wheel", ".")
    [wheel] = (project.folder / "dist").iterdir()
    modules = [name for name in zipfile.ZipFile(wheel).namelist() if name.endswith(".so")]
    assert [name.partition(".")[0] for name in modules] == ["cpu"]


def test_a_build_requirement_in_a_subdirectory_is_fetched(project, tmp_path):
    with zipfile.ZipFile(tmp_path / "tools.zip", "w") as archive:
        archive.writestr("README", "")
        archive.writestr("inner/lent.py", "")
        archive.writestr(
            "inner/setup.py",
            "from setuptools import setup; setup(name='lent', version='1', py_modules=['lent'])",
        )
    url = f"{(tmp_path / 'tools.zip').as_uri()}#subdirectory=inner"
    project.setup("", prelude="import lent")
    project.write({"pyproject.toml": f'[build-system]\nrequires = ["lent @ {url}"]'})
    # pip reads this variable backwards: 0 turns isolation off.
    assert "wrote " in project.cupola("wheel", ".", PIP_NO_INDEX=1, PIP_NO_BUILD_ISOLATION=0).output


def test_a_wheel_that_cannot_be_written_is_named(described):
    described.describe("", {"dist/tiny-1.0-py3-none-any.whl/x": ""})
    assert "could not write dist/tiny-1.0" in described.cupola("wheel", ".", check=False).error
    assert not list(described.folder.glob("dist/.*"))
