"""A module that was built ahead of time is served only if a build here would give the same."""

import hashlib
import json
import os
import shutil
import sys
import sysconfig

import pytest
from described import Described
from projects import script

from cupola.jit.prebuilt.archs import has_archs

SOURCE = """
#include <Python.h>
{preamble}
static struct PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "m"}};
PyMODINIT_FUNC PyInit_m(void) {{
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "value", VALUE);
  return module;
}}
"""
CALL = """
import cupola, os
here = os.path.dirname(__file__)
m = cupola.load("m", here + "/m.c", **{{"uses": ["python-headers"], {keys}}})
print(m.value, "prebuilt" if "cupola_prebuilt" in m.__file__ else "built")
"""
DEFAULT = "#ifndef VALUE\n#define VALUE 1\n#endif"
NO_TOOLS = {"PATH": "/nowhere", "CUPOLA_CACHE_DIR": "/dev/null/cache", "HOME": "/dev/null"}


class Package(Described):
    def __init__(self, folder, preamble=DEFAULT, keys="", files=()):
        super().__init__(folder / "app", CUPOLA_CACHE_DIR=folder / "cache", CUPOLA_ARCHS=None)
        self.variables["PYTHONDONTWRITEBYTECODE"] = 1
        source, call = SOURCE.format(preamble=preamble), CALL.format(keys=keys)
        self.write({"pkg/m.c": source, "pkg/__init__.py": call, **dict(files)})

    def prebuild(self, **variables):
        self.python("-c", "import pkg", _CUPOLA_PREBUILD="pkg/cupola_prebuilt", **variables)
        return self

    def load(self, **variables):
        return self.python("-c", "import pkg", **variables).last_line

    def refuses(self, **variables):
        """Loads with no compiler, so that nothing is built, and tells if the module is refused."""
        result = self.python("-c", "import pkg", check=False, **NO_TOOLS | variables)
        return "is not used" in result.output

    def manifests(self):
        return sorted(self.folder.glob("pkg/cupola_prebuilt/m/*/manifest.json"))


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return Package(tmp_path_factory.mktemp("plain")).prebuild(CFLAGS="-DKEY=hunter2 -O1")


@pytest.mark.parametrize(
    ("variables", "is_refused"),
    [
        ({}, False),
        ({"CFLAGS": " -DKEY=hunter2   -O1", "CUPOLA_BUILD_TYPE": "Release"}, False),
        ({"CUPOLA_SANITIZE": "off", "CUPOLA_GPU": "cuda", "CUPOLA_ARCHS": "9.0"}, False),
        ({"CC": "/bin/false", "CUDA_HOME": "/nowhere", "LIBRARY_PATH": "/stubs"}, False),
        ({"CFLAGS": "-DKEY=other -O1"}, True),
        ({"CUPOLA_BUILD_TYPE": "debug"}, True),
        ({"CUPOLA_SANITIZE": "undefined"}, True),
    ],
)
def test_only_settings_that_reach_the_binary_count(plain, variables, is_refused):
    assert plain.refuses(**variables) == is_refused


def test_another_working_compiler_counts(plain):
    assert plain.load(CC="gcc -DVALUE=2") == "2 built"


def test_what_a_compilers_wrapper_reads_counts(tmp_path):
    package = Package(tmp_path)
    package.variables["CC"] = script(tmp_path / "cc", 'exec gcc $SITE_FLAGS "$@"')
    assert package.prebuild(SITE_FLAGS="-DVALUE=2").load(SITE_FLAGS="-DVALUE=2") == "2 prebuilt"
    assert package.load(SITE_FLAGS="-DVALUE=3") == "3 built"


def test_a_manifest_holds_no_variables_value(plain):
    assert "hunter2" not in plain.manifests()[0].read_text()


def test_a_debug_module_is_not_served_by_default_and_each_variant_is_found(tmp_path):
    package = Package(tmp_path).prebuild(CUPOLA_BUILD_TYPE="debug", CFLAGS="-DVALUE=2")
    assert package.refuses()
    package.prebuild(CFLAGS="-DVALUE=3").prebuild()
    assert package.load(**NO_TOOLS) == "1 prebuilt"
    assert package.load(**NO_TOOLS, CUPOLA_BUILD_TYPE="debug") == "2 prebuilt"


def test_a_module_without_gpu_support_is_not_served_where_it_would_have_some(tmp_path):
    keys = '"when": [{"if": {"gpu": "cuda"}, "defines": {"VALUE": 2}}]'
    package = Package(tmp_path, keys=keys).prebuild(CUPOLA_GPU="none")
    assert package.load(**NO_TOOLS) == package.load(CUPOLA_GPU="none") == "1 prebuilt"
    assert package.refuses(CUPOLA_GPU="cuda")
    assert package.load() == "2 built"


def test_another_packages_header_counts_wherever_that_is_installed(tmp_path):
    files = {"dep/__init__.py": "", "dep/include/dep.h": "#define VALUE 1"}
    first, second = (Described(tmp_path / x / "site-packages").write(files) for x in "ab")
    package = Package(tmp_path, "#include <dep.h>", '"uses": ["python-headers", "python:dep"]')
    package.prebuild(PYTHONPATH=first.folder)
    assert package.load(PYTHONPATH=second.folder) == package.load(**NO_TOOLS) == "1 prebuilt"
    second.write({"dep/include/dep.h": "#define VALUE 2"})
    assert package.load(PYTHONPATH=second.folder) == "2 built"


@pytest.fixture(scope="module")
def searching(tmp_path_factory):
    folder = tmp_path_factory.mktemp("searching")
    preamble = '#include <v.h>\n#define NAME "extra.h"\n#if __has_include(NAME)\n#endif'
    keys = '"flags": {"c": ["-I../near", "-I../far"]}'
    files = {"../far/v.h": "#define VALUE 1", "../near/.keep": "", "pkg/.keep": ""}
    (folder / "app").mkdir()
    compiler = script(folder / "bin/cc", 'exec gcc "$@"')
    return Package(folder, preamble, keys, files).prebuild(CC=compiler)


@pytest.mark.parametrize(
    "name", ["../far/v.h", "../near/v.h", "../near/stdio.h", "pkg/extra.h", "../bin/cc"]
)
def test_a_file_that_a_build_would_now_read_counts(searching, name):
    path = searching.folder / name
    before = path.read_bytes() if path.exists() else None
    path.write_text("#define VALUE 2")
    is_new_elsewhere = "near" in name
    is_refused = searching.refuses(**{"PATH": os.environ["PATH"]} if is_new_elsewhere else {})
    path.unlink() if before is None else path.write_bytes(before)
    assert is_refused


def test_a_serving_machine_may_have_other_headers_than_the_builder(searching):
    (searching.folder / "../far").rename(hidden := searching.folder / "../hidden")
    (own := searching.folder / "../near/time.h").touch()
    served = searching.load(**NO_TOOLS)
    own.unlink()
    hidden.rename(searching.folder / "../far")
    assert served == "1 prebuilt"


def test_embedded_data_counts_however_it_is_named(tmp_path):
    preamble = r"""
#define TEXT(x) #x
#define EMBED(name) asm(".section .rodata\ndata: .incbin \"" "pkg/" TEXT(name) "\"\n.text");
EMBED(data.bin)
extern const char data[] __attribute__((visibility("hidden")));
#define VALUE data[0] - '0'
"""
    package = Package(tmp_path, preamble, files={"pkg/data.bin": "1"}).prebuild()
    package.folder = shutil.move(package.folder, tmp_path / "served")
    assert package.load(**NO_TOOLS) == "1 prebuilt"
    assert package.write({"pkg/data.bin": "2"}).load() == "2 built"


@pytest.mark.parametrize(
    ("built", "asked", "is_met"),
    [
        ("sm_80 sm_90", "9.0", True),
        ("sm_90a", "9.0", True),
        ("sm_90", "9.0a", False),
        ("sm_90", "9.0+PTX", False),
        ("sm_90 compute_90", "9.0+PTX", True),
        ("sm_90", "all", False),
        ("sm_90", "9.O", False),
        ("gfx90a", "gfx942", False),
    ],
)
def test_the_archs_that_are_asked_for_must_be_there(built, asked, is_met):
    assert has_archs(built.split(), asked) == is_met


def test_gpu_code_is_served_only_to_a_gpu_that_can_run_it(tmp_path):
    kernel = r'__global__ void k() {} asm(".incbin \"pkg/data.bin\"");'
    files = {"pkg/k.cu": kernel, "pkg/data.bin": "1"}
    package = Package(tmp_path, keys='"optional_sources": here + "/k.cu"', files=files)
    package.prebuild(CUPOLA_ARCHS="8.0 8.9", CUPOLA_LEAN=0)
    for gpu, is_refused in (("8.6", False), ("9.0", True)):
        path = script(tmp_path / "driver/nvidia-smi", f"echo {gpu}").parent
        assert package.refuses(PATH=path) == is_refused
    assert package.refuses(CUPOLA_GPU="none")
    assert package.write({"pkg/data.bin": "2"}).refuses()


def as_first_format(package):
    """Writes the manifest that the first release did."""
    [manifest] = package.manifests()
    module = next(manifest.parent.glob("*.so"))

    def digest(path):
        return hashlib.sha256(path.read_bytes()).hexdigest()

    source = digest(package.folder / "pkg/m.c")
    said = json.dumps({"uses": ["python-headers"], "sources": ["<0>/m.c"]})
    key = json.dumps(["m", [["m.c", source]], {}, said, sysconfig.get_config_var("SOABI"), ""])
    facts = {
        "format": 1,
        "key": hashlib.sha256(key.encode()).hexdigest()[:24],
        "headers": [[0, "m.c", source], [0, "v.h", digest(package.folder / "pkg/v.h")]],
        "others": [],
        "variables": {"CFLAGS": "-O1"},
        "archs": [],
        "file": module.name,
        "digest": digest(module),
    }
    manifest.write_text(json.dumps(facts))
    os.rename(manifest.parent, manifest.parent.with_name("0" * 16))


def test_a_folder_of_the_first_format_loads_unless_more_is_set_than_it_recorded(tmp_path):
    package = Package(tmp_path, '#include "v.h"', files={"pkg/v.h": "#define VALUE 1"})
    as_first_format(package.prebuild(CFLAGS="-O1"))
    assert package.load(**NO_TOOLS) == package.load(CFLAGS="-O1", CUPOLA_GPU="auto") == "1 prebuilt"
    for name, value in (("GPU", "cuda"), ("BUILD_TYPE", "debug"), ("SANITIZE", "address")):
        assert package.refuses(**{f"CUPOLA_{name}": value})
    assert package.write({"pkg/v.h": "#define VALUE 2"}).refuses()
    command = ["--prebuild", "pkg/cupola_prebuilt", "--", sys.executable, "-c", "import pkg"]
    package.cupola("run", *command, CFLAGS="-O1")
    assert [json.loads(each.read_text())["format"] for each in package.manifests()] == [2]
