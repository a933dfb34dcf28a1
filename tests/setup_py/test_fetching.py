"""A build gets the requirements that its script forgot, and the environment stays as it is."""

import shutil
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from scripts import make_index, printed, repairs, run_script

from cupola.installer.build_pins import loosened, why_outdated

PROGRAM = "#!python\nimport cmake; print('>', cmake.NAME)"
CYTHONIZE = """
def cythonize(extensions, build_dir):
    open("translated.c", "w").close()
    extensions[0].sources = ["translated.c"]
    return extensions
"""


@pytest.fixture
def index(tmp_path):
    return make_index(
        tmp_path / "index",
        ("py-cpuinfo", "1", {"cpuinfo.py": "NAME = 'known'"}),
        ("cpuinfo", "1", {"cpuinfo.py": "NAME = 'squatter'"}),
        ("unknown", "1", {"unknown.py": ""}),
        ("tool", "2", {"tool.py": "NAME = 'tool 2'"}),
        ("cmake", "3", {"cmake.py": "NAME = 'cmake'", "cmake-3.data/scripts/cmake": PROGRAM}),
        ("Cython", "3", {"Cython/Build.py": CYTHONIZE}),
    )


def test_a_known_package_is_fetched_once_and_not_installed(project, index):
    script = "import setuptools\nimport cpuinfo\nsetuptools.setup(name=cpuinfo.NAME, py_modules=[])"
    result = project.write({"setup.py": script}).cupola("wheel", ".", **index)
    assert [place for place, _ in repairs(result)] == ["setup.py:2"]
    assert [each.name for each in project.folder.glob("dist/*")] == ["known-0.0.0-py3-none-any.whl"]
    assert project.python("-c", "import cpuinfo", check=False).status == 1


@pytest.mark.parametrize(
    ("module", "words"), [("unknown", "install that module"), ("skbuild", "'scikit-build'")]
)
def test_any_other_missing_module_is_an_error_with_its_line(project, index, module, words):
    project.write({"setup.py": f"import setuptools\nimport {module}"})
    error = run_script(project, check=False, **index).error
    assert "setup.py:2" in error
    assert words in error


def test_a_missing_cmake_is_fetched(project, index):
    script = """\
    import os, subprocess  # for setuptools
    try:
        subprocess.check_call(["cmake"], env=dict(os.environ))
    except OSError:
        raise RuntimeError("CMake must be installed")
    """
    result = run_script(project.write({"setup.py": script}), PATH=project.folder, **index)
    assert (printed(result), len(repairs(result))) == (["cmake"], 1)


def test_cython_is_fetched_only_for_a_source_that_has_no_translation(project, index):
    script = "from setuptools import *\nsetup(name='a', ext_modules=[Extension('a', ['a.pyx'])])"
    project.write({"setup.py": script, "a.pyx": ""})
    assert len(repairs(run_script(project, "setup.py", "build_ext", **index))) == 1
    assert list(project.folder.glob("build/*/translated.o"))
    shutil.rmtree(project.folder / "build")
    assert repairs(run_script(project.write({"a.c": ""}), "setup.py", "build_ext", **index)) == []


def test_a_script_that_fetches_for_itself_gets_no_other_torch_and_no_bygone_release(project, index):
    script = """\
    from setuptools import dist
    dist.Distribution().fetch_build_eggs(["torch==1.4",
                                          "tool==1"])
    import tool; print(">", tool.NAME)
    """
    result = run_script(project.write({"setup.py": script}), **index)
    assert printed(result) == ["tool 2"]
    assert [place for place, _ in repairs(result)] == ["setup.py:2", "setup.py:3"]


def test_declared_pins_are_loosened_where_they_would_fail(project, index):
    table = '[build-system]\nrequires = [\n"oldest-supported-numpy",\n"tool==1",\n"unknown<2"]'
    script = "import setuptools, tool, unknown\nsetuptools.setup(name='a', py_modules=[])"
    project.write({"pyproject.toml": table, "setup.py": script})
    places = [place for place, _ in repairs(project.cupola("wheel", ".", **index))]
    assert places == ["pyproject.toml:3", "pyproject.toml:4"]


@pytest.mark.parametrize(
    ("pin", "loose", "is_outdated"),
    [
        ("numpy>=1.17,<1.24", "numpy>=1.17", True),
        ("numpy==2.1.*", "numpy>=2.1", False),
        ("setuptools==59.5.0", "setuptools>=59.5.0", True),
        ("setuptools<79", "setuptools", False),
        ("Cython~=0.29; os_name == 'posix'", "Cython>=0.29; os_name == 'posix'", False),
    ],
)
def test_a_pin_loses_only_its_upper_bound(pin, loose, is_outdated):
    assert loosened(Requirement(pin)) == Requirement(loose)
    assert bool(why_outdated(Requirement(pin))) == is_outdated


def test_the_script_runs_this_environments_programs_though_it_is_not_activated(project):
    script = f"""
    import os, setuptools, shutil
    assert os.path.dirname(shutil.which("python")) == {str(Path(sys.executable).parent)!r}
    setuptools.setup(name="a", py_modules=[])
    """
    assert "wrote " in project.write({"setup.py": script}).cupola("wheel", ".", PATH="/bin").output
