"""A build with nothing to do reads no project, and any change at all is still seen."""

import shutil

import pytest
from described import module, printing
from projects import meddler, require

TABLE = """
    configure = "conf.py:more"
    options.word = { default = "plain", env = "WORD" }
    [tool.cupola.targets]
    m = { module = "tiny.m", sources = ["m.cpp"] }
    [tool.cupola.targets.a]
    kind = "executable"
    sources = ["csrc/**/*.c"]
    optional-sources = ["extra/one.c"]
    include = ["near", "far"]
    defines.WORD = '"{options.word}"'
"""
CONFIGURE = """
    def more(project):
        outside = (project.root.parent / "switch").exists()
        project.targets["a"]["defines"]["SWITCH"] = outside + project.found("openmp")
"""
EARLY = '#include <stdio.h>\n__attribute__((constructor)) static void f() { printf("new "); }'
FILES = {
    "conf.py": CONFIGURE,
    "csrc/a.c": printing("%s %d %d", "WORD, SWITCH, V", "#include <sub/v.h>"),
    "csrc/deep/er/.keep": "",
    "far/sub/v.h": "#define V 1",
    "near/sub/.keep": "",
    "m.cpp": module("m", '"m"'),
    "src/tiny/__init__.py": "",
}
BUILD = "import sys; from cupola.cli.main import main; main(['build']); print(*sys.modules)"


def is_short(described, **variables):
    return "cupola.config.document" not in described.python("-c", BUILD, **variables).output


@pytest.fixture
def settled(described):
    described.describe(TABLE, FILES)
    assert [is_short(described) for _ in range(3)] == [False, False, True]
    return described


@pytest.mark.parametrize(
    ("files", "variables", "shown"),
    [
        ({"far/sub/v.h": "#define V 2"}, {}, "plain 1 2"),
        ({"near/sub/v.h": "#define V 3"}, {}, "plain 1 3"),
        ({"csrc/deep/er/new.c": EARLY}, {}, "new plain 1 1"),
        ({"extra/one.c": EARLY}, {}, "new plain 1 1"),
        ({"../switch": ""}, {}, "plain 2 1"),
        ({}, {"WORD": "other"}, "other 1 1"),
    ],
)
def test_a_change_is_seen(settled, files, variables, shown):
    settled.write(files).build(**variables)
    assert settled.output("a") == shown


def test_an_edit_is_followed_by_a_short_build_at_once(settled):
    settled.write({"far/sub/v.h": "#define V 2"})
    assert [is_short(settled), is_short(settled)] == [False, True]
    report = settled.build().report
    assert (report.compiled, report.lean, report.cached, report.fresh) == (0, 0, 0, 2)


@pytest.mark.parametrize("gone", ["src/tiny/m.*", "build/bin/a", "build/*/in-place/tiny/bin"])
def test_an_output_that_is_gone_is_made_again(settled, gone):
    [path] = settled.folder.glob(gone)
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    settled.build()
    assert (settled.output("a"), settled.answer("src.tiny.m")) == ("plain 1 1", "m")


def test_another_kind_of_build_in_between_is_undone(settled):
    settled.wheel({"options.word": "wheel"})
    settled.build("a", "-Coptions.word=other", "--build-type=debug")
    settled.build()
    assert settled.output("a") == "plain 1 1"


@pytest.mark.parametrize(
    "target",
    [
        'c = { kind = "command", command = ["true"] }',
        'c = { kind = "group", if.found = "pkg-config:not-installed-yet" }',
    ],
)
def test_what_files_do_not_decide_is_asked_each_time(described, target):
    described.describe(f"targets.{target}")
    assert not any(is_short(described) for _ in range(3))


def test_a_header_that_the_configure_function_writes_is_seen(described):
    function = """
        def more(project):
            text, header = (project.root.parent / "value").read_text(), project.root / "far/sub/v.h"
            if header.read_text() != text:
                header.write_text(text)
            project.targets["a"]["defines"]["SWITCH"] = 0
    """
    described.describe(TABLE, FILES | {"conf.py": function, "../value": "#define V 1"})
    assert [is_short(described) for _ in range(3)][-1]
    described.write({"../value": "#define V 2"}).build()
    assert described.output("a") == "plain 0 2"


@pytest.mark.parametrize(
    ("link", "text", "shown"),
    [("near/sub/v.h", "#define V 2", "plain 1 2"), ("csrc/b.c", EARLY, "new plain 1 1")],
)
def test_a_link_that_comes_to_life_is_seen(settled, tmp_path, link, text, shown):
    (settled.folder / link).symlink_to(tmp_path / "outside/file")
    assert [is_short(settled), is_short(settled)] == [False, True]
    settled.write({"../outside/file": text}).build()
    assert settled.output("a") == shown


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
def test_a_header_with_a_backslash_in_its_name_is_never_stale(described, compiler):
    table = 'targets.a = { kind = "executable", sources = ["a.cpp"] }'
    described.describe(table, {"a.cpp": printing("%d", "V", '#include "h\\ .h"')})
    for value in "1234":
        described.write({"h\\ .h": f"#define V {value}"}).build(CXX=require(compiler))
        assert described.output("a") == value


def test_a_link_that_another_build_folder_took_is_taken_back(described):
    table = """
        options.word = "plain"
        targets.m = { module = "space.m", sources = ["m.cpp"], defines.WORD = '"{options.word}"' }
    """
    described.describe(table, {"m.cpp": module("m", "WORD"), "other/.keep": ""})
    assert [is_short(described) for _ in range(3)][-1]
    described.build("--build-dir=other", "-Coptions.word=other")
    described.build()
    assert described.answer("space.m") == "plain"


@pytest.mark.parametrize("given", ["", "~/elsewhere"])
def test_the_stamp_is_found_however_the_build_folder_is_written(described, tmp_path, given):
    described.describe('targets.g.kind = "group"')
    assert [is_short(described, CUPOLA_BUILD_DIR=given, HOME=tmp_path) for _ in range(3)][-1]


@pytest.mark.parametrize(
    "replace", ["mv vendor old; mv next vendor", "ln -sfn next now", "mv vendor old", "rm now"]
)
def test_a_folder_that_is_replaced_after_the_compile_is_seen(described, tmp_path, replace):
    outside = tmp_path / "outside"
    for value, name in enumerate(["vendor", "next"], 1):
        (outside / name / "inc").mkdir(parents=True)
        (outside / name / "inc/v.h").write_text(f"#define V {value}")
    (outside / "now").symlink_to("vendor")
    table = f"""
        [tool.cupola.targets.a]
        kind = "executable"
        sources = ["a.c"]
        include = ["{outside}/now/inc", "later"]
    """
    files = {"a.c": printing("%d", "V", "#include <v.h>"), "later/v.h": "#define V 2"}
    described.describe(table, files)
    racing = meddler(
        tmp_path / "link",
        "gcc",
        f"""
        case "$*" in *.o\\ *) case "$*" in *" -c "*) ;; *)
            (cd {outside}; rmdir go 2>/dev/null && {{ {replace}; }});; esac;; esac
        exec gcc "$@"
        """,
    )
    variables = {"CC": racing, "CXX": racing, "CUPOLA_CACHE": "0"}
    described.build(**variables)
    described.write({"a.c": printing("%d", "V + 10", "#include <v.h>")})
    (outside / "go").mkdir()
    described.build(**variables)
    assert not (outside / "go").exists()
    described.build(**variables)
    assert described.output("a") == "12"
