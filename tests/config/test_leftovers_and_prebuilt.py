"""Generated files, ready-made libraries and leftovers: where a wrong output would go unseen."""

import shlex
import shutil
import tarfile

import pytest
from described import Described, module, names_in, printing, unpacked
from projects import require, run

PACKAGE = {"src/tiny/__init__.py": ""}
SHOW = {"show.c": printing("%d", "v()", "int v(void);")}


def make(folder, script):
    run(["sh", "-ec", script], folder)


@pytest.mark.parametrize(
    ("used", "read"),
    [
        ('{ kind = "command", command = ["cp", "in/v.h", "{output}"] }', "{targets.one}/v.h"),
        ('{ kind = "headers", include = ["in"] }', "in/v.h"),
    ],
)
def test_a_command_runs_again_when_what_it_uses_changes(described, used, read):
    described.describe(
        f"""
        [tool.cupola.targets]
        one = {used}
        show = {{ kind = "executable", sources = ["show.c"], uses = ["two"] }}
        [tool.cupola.targets.two]
        kind = "command"
        uses = ["one"]
        sources = ["show.c"]
        command = ["cp", "{read}", "{{output}}/copy.h"]
        outputs = ["{{output}}/copy.h"]
        """,
        {"show.c": printing("%d", "V", '#include "copy.h"')},
    )
    for value in "12":
        described.write({"in/v.h": f"#define V {value}"}).build()
        assert described.output("show") == value


@pytest.mark.parametrize(
    ("file", "command"), [("libv.a", "ar rc libv.a v.o"), ("libv.so", "gcc -shared v.o -o libv.so")]
)
def test_a_library_given_by_path_is_that_very_file(described, file, command):
    keys = f'sources = ["show.c"], library-folders = ["old"], libraries = ["new/{file}"]'
    described.describe(f'targets.show = {{ kind = "executable", {keys} }}', SHOW)
    for name, value in (("old", 1), ("new", 2)):
        described.write({f"{name}/v.c": f"int v(void) {{ return {value}; }}"})
        make(described.folder / name, f"gcc -c -fPIC v.c; {command}")
    described.build()
    assert described.output("show") == "2"


def test_binaries_that_a_command_makes_are_linked_and_shipped_by_a_clean_build(described, tmp_path):
    described.describe(
        """
        [tool.cupola.targets.made]
        kind = "command"
        command = ["sh", "make.sh", "{output}"]
        outputs = ["libw.so", "v.o"]
        [tool.cupola.targets.a]
        module = "tiny.a"
        sources = ["a.cpp"]
        uses = ["made"]
        libraries = ["{targets.made}/libw.so"]
        """,
        PACKAGE
        | {
            "make.sh": 'gcc -c -fPIC v.c -o "$1/v.o"\n'
            'gcc -shared -Wl,-soname,libw.so.1 w.c -o "$1/libw.so"',
            "v.c": "const char* w(void); const char* v(void) { return w(); }",
            "w.c": 'const char* w(void) { return "made"; }',
            "a.cpp": module("a", "v()", 'extern "C" const char* v();'),
        },
    ).build()
    assert described.answer("src.tiny.a") == "made"
    installed = unpacked(described.wheel(), tmp_path / "installed")
    shutil.rmtree(described.folder)
    assert installed.answer("tiny.a") == "made"


def test_a_ready_made_library_brings_its_neighbours(described, tmp_path):
    described.describe(
        """
        [tool.cupola.targets.a]
        module = "tiny.a"
        sources = ["a.cpp"]
        library-folders = ["vendor"]
        libraries = ["v"]
        """,
        PACKAGE
        | {
            ".gitignore": "*.so",
            "vendor/v.c": "const char* w(void); const char* v(void) { return w(); }",
            "vendor/w.c": 'const char* w(void) { return "far"; }',
            "a.cpp": module("a", "v()", 'extern "C" const char* v();'),
        },
    )
    both = "gcc -shared w.c -o libw.so; gcc -shared v.c -L. -lw '-Wl,-rpath,$ORIGIN' -o libv.so"
    make(described.folder / "vendor", both)
    with tarfile.open(described.sdist()) as archive:
        assert "tiny-1.0/vendor/libw.so" in archive.getnames()
    installed = unpacked(described.wheel(), tmp_path / "installed")
    shutil.rmtree(described.folder)
    assert installed.answer("tiny.a") == "far"


def test_an_install_tree_has_ready_made_archives_and_headers_of_any_name(described):
    keys = 'sources = ["s.c"], libraries = ["vendor/libw.a"], public.include = ["."]'
    files = {"s.c": "int w(void); int v(void) { return w(); }", "Dense": "", "ops.def": ""}
    files |= {"vendor/w.c": "int w(void) { return 7; }", "LICENSE": "", "Makefile": ""}
    described.describe(f'targets.s = {{ kind = "static", {keys} }}', files | SHOW)
    make(described.folder / "vendor", "gcc -c w.c; ar rc libw.a w.o")
    for _ in range(2):
        described.build("--prefix", "out")
    tree = described.folder / "out"
    assert sorted(each.name for each in tree.glob("include/**/*")) == ["Dense", "ops.def"]
    shutil.rmtree(described.folder / "vendor")
    asked = [require("pkg-config"), "--libs", "s"]
    flags = shlex.split(run(asked, tree, PKG_CONFIG_PATH=tree / "lib/pkgconfig").output)
    run(["gcc", "../show.c", *flags], tree)
    assert run([tree / "a.out"], tree).output == "7"


def test_a_test_command_never_meets_an_old_module(described):
    described.describe(
        """
        targets.a = { module = "tiny.a", sources = ["a.cpp"] }
        targets.t = { kind = "test", sources = ["t.py"], command = ["{python}", "{sources}"] }
        """,
        PACKAGE | {"a.cpp": module("a", '"1"'), "t.py": "import tiny.a as a; 1 / int(a.answer())"},
    ).build()
    described.write({"a.cpp": module("a", '"0"')})
    assert "ZeroDivisionError" in described.cupola("test", "t", check=False).output


def test_what_git_ignores_by_any_rule_is_not_published(tmp_path):
    outer = Described(tmp_path).write({".gitignore": ".env"})
    outer.git("init")
    outer.write({".git/info/exclude": "private/"})
    files = {"src/tiny/.env": "", "src/tiny/private/key": "", "src/tiny/new.py": ""}
    described = Described(tmp_path / "python").describe("", PACKAGE | files)
    assert names_in(described.wheel()) == ["tiny/__init__.py", "tiny/new.py"]
    outer.write({".gitignore": "python"})
    assert "tiny/new.py" in names_in(described.wheel())


def test_the_package_is_found_from_a_modules_name(described):
    files = {"src/other/__init__.py": "", "a.cpp": module("a", '"a"')}
    described.describe('targets.a = { module = "other.a", sources = ["a.cpp"] }', files)
    assert "other/__init__.py" in names_in(described.wheel())


def test_any_binary_makes_a_wheel_one_for_this_platform(described):
    described.describe("", PACKAGE | {"v.c": "int v;"})
    make(described.folder, "gcc -shared v.c -o src/tiny/libv.so")
    assert "-py3-none-linux" in described.wheel().name


def test_a_build_in_another_folder_unlinks_a_renamed_module(described):
    for name, folder in (("old", "build"), ("new", "~/other")):
        table = f'targets.a = {{ module = "tiny.{name}", sources = ["a.cpp"] }}'
        described.describe(table, PACKAGE | {"a.cpp": module(name, '"a"')})
        described.build("--build-dir", folder, HOME=described.folder.parent)
    assert [each.name[:4] for each in described.folder.glob("src/tiny/*.so")] == ["new."]
    assert (described.folder.parent / "other/.gitignore").is_file()


def test_an_option_that_the_last_build_had_is_mentioned(described):
    described.describe("options.fast = false").build("-Coptions.fast=on")
    assert "the last build had -C options.fast=on" in described.build().output


def test_only_tags_that_are_versions_count(described, tmp_path):
    described.describe("version.git = true", PACKAGE, project='dynamic = ["version"]').commit()
    described.git("tag", "v1.4.0")
    for tag in ("before-cuda12", "2026-12-01"):
        described.commit()
        described.git("tag", tag)
    assert described.sdist().name == "tiny-1.4.1.dev2.tar.gz"
    described.git("clone", "--depth=1", described.folder.as_uri(), tmp_path / "shallow")
    failed = Described(tmp_path / "shallow").hook("build_sdist", "dist", check=False)
    assert "git fetch --unshallow" in failed.error


def test_a_configure_file_imports_its_neighbours(described):
    files = {"tools/c.py": "import near\ndef f(p): p.targets[near.NAME] = {'kind': 'group'}"}
    described.describe('configure = "tools/c.py:f"', files | {"tools/near.py": "NAME = 'g'"})
    assert described.build("g").last_line.startswith("cupola: built")


MADE = 'kind = "command", command = ["touch", "{output}/u.py"], outputs = ["u.py"]'


@pytest.mark.parametrize(
    ("table", "project", "said"),
    [
        ('targets.tiny.sources = ["a.cpp"]', "", "which the package of that name would hide"),
        ('targets.b.sources = ["a.cpp"]', "", "does not define PyInit_b"),
        (f'targets.m = {{ {MADE}, install.wheel = "tiny" }}', "", "installed as tiny/u.py"),
        ('targets.s = { kind = "static", sources = ["v.a"], install.wheel = true }', "", "list it"),
        ("[tool.cupla.targets.a]", "", "write tool.cupola"),
        ("", "dynamic = 3", "project.dynamic must be a list"),
        ('version.file = "v.h"', 'dynamic = ["version"]', "which has several: 11.8, 2.0"),
        (
            'targets.t = { kind = "executable", sources = ["t.c"] }',
            'version = "1"\nscripts.t = "tiny:main"',
            "both an executable and one of the project's scripts",
        ),
    ],
)
def test_a_wheel_that_would_be_wrong_is_refused(described, table, project, said):
    files = {"a.cpp": module("a", '"a"'), "src/tiny/u.py": "", "v.a": "", "t.c": "int main() {}"}
    files["v.h"] = '#define MIN_CUDA_VERSION "11.8"\n#define TINY_VERSION "2.0"'
    described.describe(table, PACKAGE | files, project=project or 'version = "1"')
    if "cupla" in table:
        text = (described.folder / "pyproject.toml").read_text()
        described.write({"pyproject.toml": text.replace("[tool.cupola]", "")})
    assert said in described.hook("build_wheel", "dist", check=False).error


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ('command = ["sh", "{sources}"]', "but no sources"),
        ('command = ["true"], sources = ["t.c"]', "its code is not compiled"),
    ],
)
def test_a_test_that_would_test_nothing_is_refused(described, keys, said):
    described.describe(f'targets.t = {{ kind = "test", {keys} }}', {"t.c": ""})
    assert said in described.refusal()


def test_an_install_never_writes_over_the_project(described):
    described.describe('targets.h = { kind = "headers", include = ["api"] }', {"api/a.h": ""})
    assert "the project's own folder" in described.failure("--prefix", ".")
