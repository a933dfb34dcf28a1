"""Ignored files, credentials and files outside the project stay out of all that is published."""

import os
import shutil
import sys
import tarfile
import zipfile

import pytest
from described import Described, names_in, printing

from cupola.installer.unpacking import unpack_tar

SECRET = "do-not-publish"
PACKAGE = {"src/tiny/__init__.py": ""}
KEY = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{SECRET}\n"
PROGRAM = 'targets.app = {{ kind = "executable", sources = ["*.c"], include = {} }}\n'


def contents(archive):
    if archive.suffix == ".whl":
        with zipfile.ZipFile(archive) as opened:
            return {name: opened.read(name) for name in opened.namelist()}
    with tarfile.open(archive) as opened:
        files = (each for each in opened if each.isfile())
        return {each.name.partition("/")[2]: opened.extractfile(each).read() for each in files}


def leaked(project, **variables):
    archives = (project.sdist(**variables), project.wheel(**variables))
    files = (pair for each in archives for pair in contents(each).items())
    return [name for name, data in files if SECRET.encode() in data]


def unpacked_sdist(project, folder):
    """Unpacks an sdist without the files' dates, as some installers do."""
    unpack_tar(project.sdist(), folder)
    for path in folder.rglob("*"):
        os.utime(path)
    return Described(folder / "tiny-1.0")


@pytest.mark.parametrize("git", ["working", "missing", "distrustful", "broken", "no repository"])
def test_every_ignore_rule_holds_whether_or_not_git_answers(tmp_path, git):
    home = Described(tmp_path / "home")
    home.write({".gitconfig": "[core]\nexcludesFile = ~/mine\n", "mine": "*.global\n"})
    outer = Described(tmp_path / "outer").write({".gitignore": "\ufeff*.above\r\n"})
    project = Described(outer.folder / "python", HOME=home.folder, XDG_CONFIG_HOME=None)
    project.describe("", PACKAGE | {"PKG-INFO": "", ".gitignore": "*.own\n!sub/\n"})
    outer.commit()
    outer.write({".git/info/exclude": "*.excluded"})
    kinds = ["own", "above", "global", "excluded"]
    if git == "missing":
        project.variables["PATH"] = os.path.dirname(sys.executable)
    elif git == "distrustful":
        project.variables["GIT_TEST_ASSUME_DIFFERENT_OWNER"] = "1"
    elif git == "broken":
        outer.write({".git/index": "damaged"})
    elif git == "no repository":
        shutil.rmtree(outer.folder / ".git")
        (project.folder / "PKG-INFO").unlink()
        kinds.remove("excluded")
    project.write({f"src/tiny/sub/a.{each}": SECRET for each in kinds} | {"src/tiny/new.py": ""})
    assert leaked(project) == []
    assert names_in(project.wheel()) == ["tiny/__init__.py", "tiny/new.py"]
    said = project.hook("build_sdist", "dist").output
    assert ("git can't read" in said) == (git in ("missing", "distrustful", "broken"))


def test_the_rules_of_a_repository_inside_the_project_hold(described):
    described.describe("", PACKAGE).commit()
    inner = Described(described.folder / "src/tiny/vendor").write({"a.py": ""})
    inner.commit()
    inner.write({".git/info/exclude": "notes", "notes": SECRET})
    assert leaked(described) == []
    assert "tiny/vendor/a.py" in names_in(described.wheel())


@pytest.mark.parametrize("committed", [False, True])
def test_credentials_stay_behind_though_nothing_ignores_them(described, committed):
    names = [".env", ".env.production", ".pypirc", ".netrc", ".aws/config", "credentials.json"]
    private = {**dict.fromkeys(names, SECRET), "deploy": KEY, "tls.pem": KEY}
    public = {".env.example": "", "credentials/__init__.py": "", "secrets.py": ""}
    public["ca.pem"] = "-----BEGIN CERTIFICATE-----"
    described.describe("", {f"src/tiny/{name}": text for name, text in (private | public).items()})
    if committed:
        described.commit()
    described.write({"src/tiny/server.key": SECRET, "secrets.yaml": SECRET, "LICENSE.key": SECRET})
    assert leaked(described) == []
    assert names_in(described.wheel()) == sorted(f"tiny/{name}" for name in public)
    assert "src/tiny/.env" in described.hook("build_wheel", "dist").output


def test_only_an_include_that_names_a_key_ships_it(described):
    files = {"src/tiny/a/.env": SECRET, "src/tiny/a/data": "", "src/tiny/b/test.pem": KEY}
    described.describe('wheel.include = ["src/tiny/a", "**/*.pem"]', PACKAGE | files)
    assert leaked(described) == ["src/tiny/b/test.pem", "tiny/b/test.pem"]
    assert "tiny/a/data" in names_in(described.wheel())


@pytest.mark.parametrize("committed", [False, True])
def test_no_link_leads_to_a_private_file(tmp_path, committed):
    outside = Described(tmp_path / "outside").write({"a.h": SECRET, "b.txt": SECRET}).folder
    project = Described(tmp_path / "project").describe(
        'targets.h = { kind = "headers", include = ["include", "far"] }\n'
        "defaults.install.wheel-headers = true",
        PACKAGE | {".gitignore": "notes", "notes": SECRET, "include/own.h": ""},
        project='version = "1.0"\nreadme = "README.md"',
    )
    links = {"far": outside, "include/far": outside, "src/tiny/far": outside, "up": tmp_path}
    links |= dict.fromkeys(["README.md", "LICENSE", "src/tiny/b", "include/b.h"], outside / "b.txt")
    links |= {"src/tiny/near": "../../notes", "src/tiny/self": "self", "src/tiny/dead": "nowhere"}
    for name, target in links.items():
        (project.folder / name).symlink_to(target)
    if committed:
        project.commit()
    assert leaked(project) == []
    assert "outside the project: " in project.hook("build_sdist", "dist").output
    expected = ["tiny/__init__.py", "tiny/include/own.h"]
    assert names_in(unpacked_sdist(project, tmp_path / "copy").wheel()) == expected
    project.build("--prefix", tmp_path / "tree")
    assert [each.name for each in tmp_path.glob("tree/include/**/*")] == ["own.h"]


def test_a_readme_and_licence_outside_the_project_are_left_out(tmp_path):
    Described(tmp_path).write({"README.md": SECRET, "terms": SECRET})
    table = f'version = "1.0"\nreadme = "../README.md"\nlicense.file = "{tmp_path}/terms"'
    project = Described(tmp_path / "project").describe("", PACKAGE, project=table)
    assert leaked(project) == []
    assert "../README.md" in project.hook("build_sdist", "dist").output
    assert names_in(unpacked_sdist(project, tmp_path / "copy").wheel()) == ["tiny/__init__.py"]


def test_a_committed_link_takes_what_the_same_repository_tracks(tmp_path):
    outer = Described(tmp_path / "outer").write({"core/v.h": "#define V 7"})
    main = {"main.c": printing("%d", "V", "#include <v.h>")}
    project = Described(outer.folder / "python").describe(PROGRAM.format('["core"]'), main)
    (project.folder / "core").symlink_to("../core")
    outer.commit()
    outer.write({"core/untracked.h": SECRET})
    assert leaked(project) == []
    copy = unpacked_sdist(project, tmp_path / "copy")
    copy.build()
    assert copy.output("app") == "7"


def test_a_module_behind_a_link_is_an_error_until_it_is_named(tmp_path):
    Described(tmp_path).write({"shared/__init__.py": "", "shared/.env": SECRET})
    project = Described(tmp_path / "project").describe("", PACKAGE)
    (project.folder / "src/tiny/shared").symlink_to(tmp_path / "shared")
    assert "wheel.include" in project.hook("build_wheel", "dist", check=False).error
    project.describe('wheel.include = ["src/tiny/shared"]')
    assert names_in(project.wheel()) == ["tiny/__init__.py", "tiny/shared/__init__.py"]


def test_an_ignored_header_is_shipped_only_if_code_includes_it(described, tmp_path):
    table = (
        PROGRAM.format('["include"]') + 'targets.h = { kind = "headers", include = ["include"] }'
    )
    described.describe(
        table,
        {
            ".gitignore": "*.gen.h\nDense\ncore\n",
            "main.c": printing("%d", "A + B", '#include <api.h>\n#include "near.gen.h"'),
            "near.gen.h": "#define A 1",
            "include/api.h": """
                #include <Dense>
                #if __has_include("mine.gen.h")
                #include "mine.gen.h"
                #endif
            """,
            "include/Dense": '#define DEEP "deep.gen.h"\n#include DEEP\n// #include "mine.gen.h"',
            "include/deep.gen.h": "#define B 2",
            "include/mine.gen.h": f"// {SECRET}",
            "include/core": SECRET,
        },
    )
    assert leaked(described) == []
    copy = unpacked_sdist(described, tmp_path / "copy")
    copy.build()
    assert copy.output("app") == "3"
    assert "include/mine.gen.h" in described.build("--prefix", tmp_path / "tree").output
    assert sorted(os.listdir(tmp_path / "tree/include")) == ["Dense", "api.h", "deep.gen.h"]


def test_a_wheel_from_the_sdist_has_what_git_tracked_and_no_more(described, tmp_path):
    files = {"src/tiny/data/table.bin": "", "src/tiny/mesh.key": "", "src/tiny/a.txt": ""}
    described.describe("", PACKAGE | files).commit()
    described.write({".gitignore": "data\n*.log"})
    copy = unpacked_sdist(described, tmp_path / "copy").write({"src/tiny/a.log": SECRET})
    Described(tmp_path).write({"settings/git/ignore": "*.txt"})
    wheel = copy.wheel(XDG_CONFIG_HOME=tmp_path / "settings")
    assert names_in(wheel) == names_in(described.wheel())
    assert len(names_in(wheel)) == 4


def test_a_project_that_an_outer_repository_ignores_is_packed_by_its_own_rules(tmp_path):
    Described(tmp_path).write({".gitignore": "*"}).git("init")
    files = {".gitignore": "*.log", "src/tiny/a.log": SECRET, "src/tiny/.env": SECRET}
    project = Described(tmp_path / "a/project").describe("", PACKAGE | files)
    assert leaked(project) == []
    assert names_in(project.wheel()) == ["tiny/__init__.py"]


def test_a_prebuilt_module_goes_with_its_manifest(described, tmp_path):
    code = "import cupola; cupola.load('m', __path__[0] + '/m.c', uses=['python-headers'])"
    source = """
        #include <Python.h>
        static struct PyModuleDef m = {PyModuleDef_HEAD_INIT, "m"};
        PyMODINIT_FUNC PyInit_m(void) { return PyModule_Create(&m); }
    """
    files = {
        "tiny/__init__.py": code,
        "tiny/m.c": source,
        ".gitignore": "*.so",
        "tiny/x.so": SECRET,
    }
    described.describe("", files).variables["CUPOLA_CACHE_DIR"] = tmp_path / "cache"
    described.cupola(
        "run", "--prebuild", "tiny/cupola_prebuilt", sys.executable, "-c", "import tiny"
    )
    for source in (described, unpacked_sdist(described, tmp_path / "copy")):
        [binary] = [name for name in names_in(source.wheel()) if name.endswith(".so")]
        assert binary.startswith("tiny/cupola_prebuilt/m/")


def test_links_that_point_up_compile_once_and_survive_the_sdist(described, tmp_path):
    described.describe(
        """
        targets.l = { kind = "static", sources = ["c/**/*.c"], public.include = ["c/include"] }
        targets.app = { kind = "executable", sources = ["main.c"], uses = ["l"] }
        """,
        {
            "c/f.h": "int f(void);",
            "c/real/f.c": "int f(void) { return 5; }",
            "c/include/x.h": "",
            "main.c": printing("%d", "f()", "#include <p/f.h>"),
        },
    )
    links = {"include/p": "..", "include/q": "..", "alias": "real", "real/back": "../include"}
    for name, target in links.items():
        (described.folder / "c" / name).symlink_to(target)
    assert described.build().compiled() == ["c/real/f.c", "main.c"]
    described.build("--prefix", tmp_path / "tree")
    assert (tmp_path / "tree/include/p/f.h").is_file()
    copy = unpacked_sdist(described, tmp_path / "copy")
    copy.build()
    assert copy.output("app") == "5"


def test_an_sdist_has_metadata_that_installers_may_trust(described):
    assert contents(described.describe("").sdist())["PKG-INFO"].startswith(b"Metadata-Version: 2.2")


@pytest.mark.parametrize("name", ["VERSION", "README.md", "terms", "pyproject.toml", "c.py"])
def test_a_utf16_file_is_refused_with_the_encoding_named(described, name):
    described.describe(
        'version.file = "VERSION"\nconfigure = "c.py:f"',
        {"VERSION": "1.2", "README.md": "a", "terms": "a", "c.py": "def f(p): pass"},
        project='dynamic = ["version"]\nreadme = "README.md"\nlicense.file = "terms"',
    )
    described.write({name: (described.folder / name).read_text().encode("utf-16")})
    error = described.cupola("wheel", ".", check=False).error
    assert name in error
    assert "save it as UTF-8" in error


@pytest.mark.parametrize("include", ["", 'sdist.include = ["**/*.json"]'])
def test_what_builds_left_in_the_project_stays_behind(described, include):
    files = {"main.c": printing("%d", "1"), "mine/notes.txt": "", "build/old.txt": ""}
    described.describe(PROGRAM.format("[]") + include, files)
    described.build(CUPOLA_BUILD_DIR="mine", CUPOLA_CACHE_DIR="kept", CUPOLA_CACHE=1)
    described.build()
    (described.folder / "compile_commands.json").symlink_to("build/compile_commands.json")
    expected = ["PKG-INFO", "main.c", "mine/notes.txt", "pyproject.toml"]
    assert sorted(contents(described.sdist())) == expected


def test_backups_of_credentials_and_keys_under_any_name_stay_behind(described):
    names = ["..env.swp", "#.env#", ".netrc~", ".pypirc.bak", "secrets.yaml.orig"]
    files = dict.fromkeys([*names, ".docker/config.json"], SECRET)
    files |= dict.fromkeys(["deploy.prod", "id_rsa.work", "server.rsa"], KEY)
    files |= {"quoted.py": 'KEY = """\n-----BEGIN PRIVATE KEY-----\n"""', "notes.bak": ""}
    described.describe("", PACKAGE | {f"src/tiny/{name}": text for name, text in files.items()})
    assert leaked(described) == []
    assert names_in(described.wheel()) == ["tiny/__init__.py", "tiny/notes.bak", "tiny/quoted.py"]


def test_an_ignored_include_folder_is_shipped_however_it_is_named(described, tmp_path):
    flags = '["-isystem", "got/a", "-I", "got/b", "-iquote{root}/got/c"]'
    table = f'targets.app = {{ kind = "executable", sources = ["main.c"], flags.c = {flags} }}'
    preamble = "#define TEXT(x) #x\n#include <a.h>\n#include TEXT(b.txx)\n#include TEXT(c.c)"
    files = {"got/a/a.h": "#define A 1", "got/b/b.txx": "#define B 2", "got/c/c.c": "#define C 4"}
    files |= {".gitignore": "got/", "got/a/notes.txt": SECRET}
    described.describe(table, files | {"main.c": printing("%d", "A + B + C", preamble)})
    unpacked = unpacked_sdist(described, tmp_path / "unpacked")
    assert not (unpacked.folder / "got/a/notes.txt").exists()
    unpacked.build()
    assert unpacked.output("app") == "7"
