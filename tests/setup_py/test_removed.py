"""What Python and its packages have removed is supplied, where the script would stop without it."""

import sys
import sysconfig

import pytest
from projects import run
from scripts import in_backend, printed, repairs, run_on_latest_python, run_script

from cupola.setup_py.modules import MODULES
from cupola.setup_py.names import NAMES

WHEEL, RUN = ("wheel", "."), ("run", sys.executable, "setup.py")
FILES = {
    "version.py": "__version__ = '1.2'",
    "setup.cfg": "[versioneer]\nstyle = pep440",
    "requirements.txt": "# for training\ntqdm>=4\n",
}
# Each of these lines fails without its repair. A line that starts with a space continues one.
PYTHON = """\
import imp; assert imp.load_source("v", "version.py").__version__ == "1.2"
 assert imp.load_module("w", *imp.find_module("version", ["."])).__version__ == "1.2"
import pipes; assert pipes.quote("a b") == "'a b'"
from distutils.version import LooseVersion; assert LooseVersion("1.10") > LooseVersion("1.9")
from collections import Mapping; assert isinstance({}, Mapping)
import configparser; parser = configparser.SafeConfigParser(); parser.readfp(open("setup.cfg"))
parser = configparser.ConfigParser(); parser.readfp(open("setup.cfg")); parser["versioneer"]
import importlib; assert importlib.find_loader("json") and not importlib.find_loader("absent")
import inspect; assert inspect.getargspec(lambda a, *b: 0)[:2] == (["a"], "b")
import os; assert os.errno.EEXIST == 17
import platform; assert len(platform.linux_distribution()) == 3
import time; assert time.clock() > 0
assert open("version.py", "rU").read().startswith("__version__")
def version(): exec(open("version.py").read()); return locals()["__version__"]
 assert version() == "1.2"
"""
PACKAGES = """\
import pkg_resources as p; assert p.parse_version(p.get_distribution("pytest").version).major > 6
 assert [each.name for each in p.parse_requirements(open("requirements.txt"))] == ["tqdm"]
 from pkg_resources import packaging; assert packaging.version.parse("1.0").major == 1
 from pkg_resources.extern.packaging.version import Version
from setuptools.extern.packaging import version; assert version.parse("2.1").minor == 1
from setuptools.dep_util import newer_group
from setuptools import convert_path; assert convert_path("a/b") == "a/b"
from setuptools.command.upload import upload; type("Mine", (upload,), {})
from distutils.command.bdist_wininst import bdist_wininst
from distutils.msvccompiler import MSVCCompiler
from distutils.dir_util import mkpath; mkpath("made", dry_run=0); open("made/file", "w")
import distutils.cmd, setuptools as s; assert not distutils.cmd.Command.dry_run
from wheel.bdist_wheel import get_platform; assert "_" in get_platform(None)
from pip.req import parse_requirements as r
 assert [str(e.req) for e in r("requirements.txt")] == ["tqdm>=4"]
from pip.download import PipSession
 from pip._internal.req import parse_requirements as r
assert next(r("requirements.txt", PipSession())).req.name == "tqdm"
import pip; assert "pytest" in [each.key for each in pip.get_installed_distributions()]
import numpy; assert numpy.zeros(1, numpy.int).dtype == int
from numpy.distutils.misc_util import get_numpy_include_dirs as dirs
 assert dirs() == [numpy.get_include()]
 from numpy.distutils.core import Extension; assert Extension is s.Extension
"""
TORCH = """\
 import torch.utils.cpp_extension as module  # for setuptools
assert module._get_glibcxx_abi_build_flags() == ["-D_GLIBCXX_USE_CXX11_ABI=1"]
from torch.utils.cpp_extension import check_compiler_abi_compatibility as check; assert check("g++")
assert module.packaging.version.parse("1.0") and True
import torch; assert torch._C._PYBIND11_STDLIB is None
from torch._six import string_classes; assert str in string_classes
 from cupola.cpp_extension import _torch; assert not _torch.replaced_functions()
"""


def check_each_line_is_repaired(project, lines, runner):
    text = "\n".join(each.strip() for each in lines.splitlines())
    result = runner(project.write(FILES | {"setup.py": text}))
    starts = [n for n, line in enumerate(lines.splitlines(), 1) if not line.startswith(" ")]
    assert [place for place, _ in repairs(result)] == [f"setup.py:{n}" for n in starts]


def test_what_python_has_removed_is_supplied(project):
    check_each_line_is_repaired(project, PYTHON, run_on_latest_python)


def test_what_the_packaging_tools_and_numpy_have_removed_is_supplied(project):
    check_each_line_is_repaired(project, PACKAGES, run_script)


def test_what_torch_has_removed_is_supplied_and_cupola_still_builds(project):
    check_each_line_is_repaired(project, TORCH, run_script)


def test_a_script_that_manages_without_gets_no_repair(project):
    script = """
    import collections, contextlib, importlib.util, setuptools
    def load():
        import pkg_resources
    try:
        load()
    except (OSError, ImportError):
        print("> caught")
    with contextlib.suppress(AttributeError):
        collections.Mapping
        print("> not suppressed")
    import probing
    print(">", importlib.util.find_spec("pkg_resources"), hasattr(collections, "Mapping"))
    """
    source = """
    #include <Python.h>
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "probing"};
    PyMODINIT_FUNC PyInit_probing() {
      if (!PyImport_ImportModule("pkg_resources")) PyErr_Clear();
      return PyModule_Create(&module);
    }
    """
    project.write({"setup.py": script, "probing.c": source})
    headers = f"-I{sysconfig.get_path('include')}"
    run(["gcc", "-shared", "-fPIC", headers, "probing.c", "-o", "probing.so"], project.folder)
    result = run_script(project)
    assert (printed(result), repairs(result)) == (["caught", "None False"], [])


@pytest.mark.parametrize("handler", ["raise RuntimeError('no')", "print('no'); sys.exit(1)"])
def test_a_script_that_catches_the_error_only_to_give_up_is_repaired(project, handler):
    script = f"""\
    import collections, sys  # for setuptools
    try:
        from collections import Mapping
    except ImportError:
        {handler}
    """
    result = run_script(project.write({"setup.py": script}))
    assert [place for place, _ in repairs(result)] == ["setup.py:3"]


def test_blas_is_found_where_numpy_distutils_looked(project):
    script = """
    import setuptools, numpy.distutils.system_info as info
    found = info.get_info("mkl")
    print(">", found["libraries"], found["library_dirs"], found["include_dirs"], info.get_info("x"))
    setuptools.setup(name="a", ext_modules=[setuptools.Extension("a", ["a.c"], libraries=[])])
    """
    files = {"mkl/lib/libmkl_rt.so": "", "mkl/include/mkl.h": "", "a.c": "", "setup.py": script}
    result = run_script(project.write(files), "setup.py", "build_ext", MKLROOT="mkl")
    assert printed(result) == ["['mkl_rt'] ['mkl/lib'] ['mkl/include'] {}"]


def test_a_backend_runs_the_script_as_python_itself_would(project):
    script = """\
    import setuptools, version
    __builtins__.__NUMPY_SETUP__ = False
    def read():
        exec(open("version.py").read())
        return locals()["__version__"]
    setuptools.setup(name="a", version=read(), py_modules=[])
    """
    project.write({"version.py": FILES["version.py"], "setup.py": script})
    result = run_on_latest_python(project, "-P", *in_backend("prepare_metadata_for_build_wheel"))
    assert [place for place, _ in repairs(result)] == ["setup.py:2", "setup.py:1", "setup.py:4"]
    assert (project.folder / "a-1.2.dist-info").is_dir()


def test_every_replacement_in_the_tables_exists(project):
    """The few in torch are left to the test that imports it."""
    replacements = [each.replacement for each in (*MODULES.values(), *NAMES.values())]
    wanted = [each for each in replacements if not each.startswith("torch")]
    code = f"import setuptools, pkgutil; [pkgutil.resolve_name(each) for each in {wanted}]"
    project.write({"setup.py": code}).python("setup.py")


@pytest.mark.parametrize(
    ("command", "line", "variables", "words"),
    [
        (RUN, "from torch.utils.ffi import create_extension", {}, "use torch 0.4.1"),
        (RUN, "import setuptools, torch.utils.absent", {}, "the release of torch"),
        (WHEEL, "import pkg_resources", {"CUPOLA_REPAIR": 0}, "unless CUPOLA_REPAIR is 0"),
    ],
)
def test_no_one_is_told_to_install_what_was_removed(small_torch, command, line, variables, words):
    small_torch.write({"setup.py": line, "../packages/torch/utils/__init__.py": ""})
    error = small_torch.cupola(*command, check=False, **variables).error
    assert "setup.py:1: " in error
    assert words in error
    assert "install" not in error


def test_a_numpy_configuration_gives_its_packages_data_and_extensions(project):
    script = """
    from numpy.distutils.core import setup
    from numpy.distutils.misc_util import Configuration
    def configuration(parent_package="", top_path=None):
        config = Configuration(None, parent_package, top_path)
        config.add_subpackage("a")
        return config
    setup(name="a", configuration=configuration)
    """
    inner = """
    from numpy.distutils.misc_util import Configuration
    def configuration(parent_package="", top_path=None):
        config = Configuration("a", parent_package, top_path)
        config.add_subpackage("b")
        config.add_data_dir("tables")
        config.add_extension("fast", ["src/*.c"])
        return config
    """
    files = dict.fromkeys(["a/__init__.py", "a/b/__init__.py", "a/tables/t.txt"], "")
    source = {"a/src/fast.c": "#include <numpy/numpyconfig.h>"}
    project.write({"setup.py": script, "a/setup.py": inner, **files, **source})
    run_script(project, "setup.py", "build", "--build-lib=out")
    built = [each for each in project.folder.glob("out/**/*.*") if each.is_file()]
    names = [str(each.relative_to(project.folder / "out")).partition(".")[0] for each in built]
    assert sorted(names) == ["a/__init__", "a/b/__init__", "a/fast", "a/setup", "a/tables/t"]


def test_a_script_that_finds_no_blas_is_told_where_to_get_one(project):
    project.write({"setup.py": "raise ImportError('BLAS not found from numpy.distutils')"})
    assert "libopenblas-dev" in project.cupola(*WHEEL, check=False).error
