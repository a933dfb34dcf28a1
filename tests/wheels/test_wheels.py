"""What wheels and sdists hold, through the backend's own hooks."""

import os
import shutil
import sys
import sysconfig
import tarfile
import zipfile

import pytest
from described import Described, module, names_in, printing, unpacked

from cupola.probe.torch import find_torch

PLATFORM = sysconfig.get_platform().replace("-", "_")
PYTHON = "cp{}{}".format(*sys.version_info)
NATIVE = 'targets.a = { module = "tiny.native", sources = ["a.cpp"] }\n'
FILES = {"a.cpp": module("native", '"a"'), "src/tiny/__init__.py": "", "b.c": printing("%d", "1")}


@pytest.mark.parametrize(
    ("table", "tag", "built"),
    [
        ("", "py3-none-any", None),
        ('targets.b = { kind = "executable", sources = ["b.c"] }', f"py3-none-{PLATFORM}", "bin/b"),
        (
            NATIVE,
            f"{PYTHON}-{PYTHON}-{PLATFORM}",
            "native" + sysconfig.get_config_var("EXT_SUFFIX"),
        ),
        (NATIVE + "wheel.abi3 = true", f"cp310-abi3-{PLATFORM}", "native.abi3.so"),
    ],
)
def test_the_tag_follows_what_the_wheel_holds(described, table, tag, built):
    wheel = described.describe(table, FILES).wheel()
    assert wheel.name == f"tiny-1.0-{tag}.whl"
    inside = [name for name in names_in(wheel) if name.startswith("tiny/")]
    assert inside == ["tiny/__init__.py", *([f"tiny/{built}"] if built else [])]


def test_abi3_keeps_code_to_the_stable_api(described):
    source = module("native", "PyUnicode_AsUTF8(0) + sizeof(PyTypeObject)")
    described.describe(NATIVE + 'wheel.abi3 = "3.10"', FILES | {"a.cpp": source})
    assert "compiling a.cpp failed" in described.failure()


def test_a_wheel_holds_the_package_and_nothing_left_over(described):
    files = ["data.txt", "ignored.txt", "wanted.txt", "secret/a.txt", "native.abi3.so", "sub/a.log"]
    table = """
        wheel = { exclude = ["secret"], include = ["src/tiny/wanted.txt"] }
        [tool.cupola.targets]
        a = { module = "tiny.native", sources = ["a.cpp"] }
        old = { module = "tiny.old", sources = ["old.cpp"], install = false }
        check = { kind = "test", sources = ["b.c"] }
        [tool.cupola.targets.made]
        kind = "command"
        command = ["touch", "{output}/made.py"]
        outputs = ["made.py"]
        install = { wheel = true }
    """
    described.describe(
        table,
        FILES
        | {"old.cpp": module("old", '"old"')}
        | {f"src/tiny/{name}": "" for name in files}
        | {".gitignore": "ignored.txt\nwanted.txt\n", "src/tiny/sub/.gitignore": "*"},
    ).build()
    assert [name.partition(".cpython")[0] for name in names_in(described.wheel())] == [
        "tiny/__init__.py",
        "tiny/data.txt",
        "tiny/made.py",
        "tiny/native",
        "tiny/wanted.txt",
    ]


def test_metadata_is_the_same_whether_prepared_or_built(described):
    project = """
        version = "1.0"
        readme = "README.md"
        dependencies = ["numpy>=2"]
        scripts = { tiny-py = "tiny:main" }
    """
    described.describe(
        "", FILES | {"README.md": "Héllo", "LICENSE": "free"}, name="Tiny", project=project
    )
    info = described.result_of("prepare_metadata_for_build_wheel", "meta")
    archive = zipfile.ZipFile(described.wheel())
    for name, text in {
        "METADATA": "Héllo",
        "entry_points.txt": "tiny-py = tiny:main",
        "licenses/LICENSE": "free",
    }.items():
        assert (
            archive.read(f"{info}/{name}") == (described.folder / "meta" / info / name).read_bytes()
        )
        assert text in archive.read(f"{info}/{name}").decode()


def test_the_same_input_gives_the_same_bytes_in_any_folder(tmp_path):
    table = """
        [tool.cupola.targets]
        a = { module = "tiny.native", sources = ["a.cpp", "k.cu"], uses = ["core", "apart"] }
        core = { kind = "shared", sources = ["k.cu", "private.cu"], install.wheel-headers = true }
        apart = { kind = "static", sources = ["r.cu"], device-link = true }
    """
    kernel = """
        namespace { __global__ void k(const char** x) { *x = __FILE__; } }
        static __device__ int n;
    """
    files = {
        "k.cu": kernel + "void launch() { k<<<1, 1>>>(0); }",
        "r.cu": kernel + "void other() { k<<<1, 1>>>(0); }",
        "private.cu": kernel + "static void* kept = new int(cudaFuncGetAttributes(0, k));",
        "a.cpp": module("native", "__FILE__"),
    }
    results = []
    for folder, mask in (("one", 0o022), ("in/another one", 0o077)):
        former = os.umask(mask)
        try:
            described = Described(tmp_path / folder).describe(table, FILES | files)
            results.append([described.wheel().read_bytes(), described.sdist().read_bytes()])
        finally:
            os.umask(former)
    assert results[0][1] == results[1][1]
    assert results[0][0] == results[1][0]


def test_two_packages_may_each_have_a_library_of_one_name(tmp_path):
    for name in ("one", "two"):
        described = Described(tmp_path / name).describe(
            f"""
            targets.core = {{ kind = "shared", sources = ["core.c"] }}
            targets.a = {{ module = "{name}.native", sources = ["a.cpp"], uses = ["core"] }}
            """,
            {
                "core.c": f'const char* core(void) {{ return "{name}"; }}',
                "a.cpp": module("native", "core()", 'extern "C" const char* core();'),
            },
            name=name,
        )
        installed = unpacked(described.wheel(), tmp_path / "installed")
    code = "import one.native as a, two.native as b; print(a.answer(), b.answer())"
    assert installed.python("-c", code).last_line == "one two"


def from_sdist(sdist, folder):
    with tarfile.open(sdist) as archive:
        archive.extractall(folder, filter="data")
    return Described(folder / sdist.name.removesuffix(".tar.gz"))


def test_an_sdist_holds_headers_submodules_and_the_sources_of_other_machines(described, tmp_path):
    library = Described(tmp_path / "library").write({"include/far.h": '#define FAR "far"'})
    library.commit()
    described.describe(
        """
        sdist.exclude = ["notes"]
        [tool.cupola.targets.a]
        module = "tiny.native"
        sources = ["a.cpp"]
        include = ["vendor/include", "made"]
        when = [{ if.platform = "macos", sources = ["mac/*.cpp"] }]
        """,
        FILES
        | {"a.cpp": module("native", "FAR NEAR", "#include <far.h>\n#include <near.h>")}
        | {"made/near.h": '#define NEAR "near"', "mac/m.cpp": "", "notes/a": "", "a.log": ""}
        | {".gitignore": "made\nmac\n*.log\n", "env/pyvenv.cfg": ""},
    )
    described.git("init")
    described.git("submodule", "add", library.folder, "vendor")
    described.build()
    copy = from_sdist(described.sdist(), tmp_path / "copy")
    found = {
        str(each.relative_to(copy.folder)) for each in copy.folder.rglob("*") if each.is_file()
    }
    assert found == {
        *(".gitignore", ".gitmodules", "PKG-INFO", "pyproject.toml", "mac/m.cpp", "made/near.h"),
        *("vendor/include/far.h", *FILES),
    }
    assert unpacked(copy.wheel(), tmp_path / "installed").answer("tiny.native") == "farnear"
    shutil.rmtree(described.folder / "vendor")
    assert "git submodule update" in described.hook("build_sdist", "dist", check=False).error


DYNAMIC = 'dynamic = ["version"]'


@pytest.mark.parametrize(
    ("text", "more"),
    [
        ('api_version = "7"\n__version__: str = "2.3.1"\n', ""),
        ("v2.3.1\r\n", ""),
        ('#define TINY_VERSION "2.3.1"\n', ""),
        (
            "major 2\nminor 3\npatch 1",
            r"version.pattern = 'major (\d+)\s+minor (\d+)\s+patch (\d+)'",
        ),
    ],
)
def test_the_version_comes_from_a_file(described, text, more):
    described.describe(f'version.file = "v.txt"\n{more}', {"v.txt": text}, project=DYNAMIC)
    assert described.wheel().name.startswith("tiny-2.3.1-")


def test_the_version_comes_from_git_and_then_from_the_sdist(described, tmp_path):
    described.describe("version.git = true", FILES, project=DYNAMIC)
    assert "not in a repository" in described.hook("build_sdist", "dist", check=False).error
    described.commit()
    described.git("tag", "v1.4.0")
    assert described.sdist().name == "tiny-1.4.0.tar.gz"
    described.commit()
    copy = from_sdist(described.sdist(), tmp_path / "copy")
    assert copy.wheel().name.startswith("tiny-1.4.1.dev1-")


def test_a_local_part_is_added_only_on_request_and_to_a_dynamic_version(described, cuda, tmp_path):
    asked = {"local-version": "gpu,torch,git"}
    described.describe("", FILES | {"v.txt": "1.0"})
    assert (
        "needs a dynamic version" in described.hook("build_wheel", "dist", asked, check=False).error
    )
    described.describe('version.file = "v.txt"', project=DYNAMIC).commit()
    commit = described.git("rev-parse", "HEAD")[:7]
    assert described.wheel().name.startswith("tiny-1.0-")
    version = "1.0+cu{}{}.torch{}.{}.git{}".format(*cuda.version, *find_torch().release, commit)
    sdist = described.sdist(asked)
    assert sdist.name == f"tiny-1.0+git{commit}.tar.gz"
    for source in (described, from_sdist(sdist, tmp_path / "copy")):
        wheel = source.wheel(asked)
        assert wheel.name == f"tiny-{version}-py3-none-any.whl"
        metadata = zipfile.ZipFile(wheel).read(f"tiny-{version}.dist-info/METADATA").decode()
        assert f"\nVersion: {version}\n" in metadata
    assert described.wheel({"local-version": "gpu", "gpu": "none"}).name.startswith("tiny-1.0+cpu-")


def test_an_empty_list_of_headers_ships_none(described):
    table = """
        [tool.cupola.targets]
        a = { kind = "headers", include = ["a"], install.wheel-headers = true }
        b = { kind = "headers", include = ["b"], install = { wheel-headers = true, headers = [] } }
    """
    described.describe(table, {"a/a.h": "", "b/b.h": ""})
    assert names_in(described.wheel()) == ["tiny/include/a.h"]


@pytest.mark.parametrize("name", ["HIPFLAGS", "ROCM_PATH"])
def test_a_rebuild_on_import_has_the_variables_of_the_install(described, tmp_path, name):
    code = f"import os; open('seen', 'w').write(os.environ.get('{name}', ''))"
    table = f'targets.c = {{ kind = "command", command = ["{{python}}", "-c", "{code}"] }}'
    described.describe(table, {"tiny/__init__.py": ""})
    wheel = described.result_of("build_editable", "dist", {"editable.rebuild": "1"}, **{name: "-g"})
    installed = unpacked(described.folder / "dist" / wheel, tmp_path / "site")
    installed.python("-c", "import site; site.addsitedir('.'); import tiny", **{name: None})
    assert (described.folder / "seen").read_text() == "-g"
