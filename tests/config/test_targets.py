"""Each kind of target, and what passes between them, with real builds."""

import json

import pytest
from described import Described, exported, module, needed, printing
from projects import require, run

from cupola.binary.dynamic import run_paths

LAYERS = """
    options.shared = true
    [tool.cupola.targets.show]
    kind = "executable"
    sources = ["show.cpp"]
    uses = ["low", "high"]

    [tool.cupola.targets.tiny]
    sources = ["tiny.cpp"]
    uses = ["high"]

    [tool.cupola.targets.high]
    kind = "static"
    sources = ["high.cpp", "registers.cpp"]
    uses = ["low"]
    defines = { PRIVATE = true }
    public = { include = ["include"], defines = { PUBLIC = 3 }, uses = ["constants"] }
    when = [{ if = { options.shared = true }, kind = "shared" }]

    [tool.cupola.targets.low]
    kind = "static"
    sources = ["vendor/low.c"]
    public = { include = ["vendor"] }

    [tool.cupola.targets.constants]
    kind = "headers"
    defines = { CONSTANT = 4 }
"""
LAYER_FILES = {
    "vendor/low.h": 'extern "C" int count();',
    "vendor/low.c": "static int calls; int count(void) { return ++calls; }",
    "include/high.h": "int high();",
    "high.cpp": '#include "low.h"\nint high() { return PRIVATE * count(); }',
    "registers.cpp": '#include "low.h"\nstatic int registered = count();',
    "show.cpp": printing(
        "%d %d %d", "(high(), count()), PUBLIC, CONSTANT", '#include "low.h"\n#include "high.h"'
    ),
    "tiny.cpp": module(
        "tiny",
        'high() == 2 ? "two" : "other"',
        '#include "high.h"\n#if defined PRIVATE || __has_include("low.h")\n#error leaked\n#endif',
    ),
}


@pytest.mark.parametrize("shared", ["on", "off"])
@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
def test_libraries_behave_alike_shared_and_static(described, shared, compiler):
    described.describe(LAYERS, LAYER_FILES).build(
        f"-Coptions.shared={shared}", CXX=require(compiler)
    )
    # An initializer that nothing names has run, and the vendored library's counter exists once.
    assert described.output("show") == "3 3 4"
    assert described.answer() == "two"
    [built] = described.folder.glob("tiny.*.so")
    assert {name for name in exported(built) if not name.startswith("_")} == {"PyInit_tiny"}
    assert ("libtiny_high.so" in needed(built)) == (shared == "on")
    assert run_paths(built) == (["$ORIGIN/tiny/lib"] if shared == "on" else [])


def test_only_what_changed_is_built_again(described):
    described.describe(LAYERS, LAYER_FILES).build()
    assert len(described.build().output.splitlines()) == 1
    described.write({"vendor/low.c": "static int calls = 10; int count(void) { return ++calls; }"})
    assert described.build().compiled() == ["vendor/low.c"]
    assert described.output("show") == "13 3 4"
    described.describe(LAYERS.replace(', "registers.cpp"', ""))
    assert described.build("-Coptions.shared=0").compiled() == []
    assert described.output("show") == "12 3 4"
    assert not (described.folder / "tiny/lib").exists()


def test_archives_are_linked_before_those_that_they_use(described):
    described.describe(
        """
        defaults = { kind = "static", whole-archive = false }
        targets.show = { kind = "executable", sources = ["show.c"], uses = ["c", "b", "a"] }
        targets.a = { sources = ["a.c", "unused.c"], uses = ["b"] }
        targets.b = { sources = ["b.c"], uses = ["c"] }
        targets.c = { sources = ["c.c"], libraries = ["m"] }
        """,
        {
            "show.c": printing("%d", "a()", "int a(void);"),
            "a.c": "int b(void); int a(void) { return b(); }",
            "b.c": "int c(void); int b(void) { return c(); }",
            "c.c": "#include <math.h>\nvolatile float x = 9; int c(void) { return sqrt(x); }",
            "unused.c": "int nowhere(void); int unused(void) { return nowhere(); }",
        },
    ).build()
    assert described.output("show") == "3"
    assert "libstdc++.so.6" not in needed(described.folder / "build/bin/show")


def test_a_program_finds_the_libraries_of_its_libraries(described):
    described.describe(
        """
        targets.show = { kind = "executable", sources = ["show.c"], uses = ["a"] }
        targets.a = { kind = "shared", sources = ["a.c"], uses = ["b"] }
        targets.b = { kind = "shared", sources = ["b.c"], install.wheel = "far/away" }
        """,
        {
            "show.c": printing("%d", "a()", "int a(void);"),
            "a.c": "int b(void); int a(void) { return b(); }",
            "b.c": "int b(void) { return 8; }",
        },
    ).build("show")
    assert described.output("show") == "8"


def test_a_library_fails_on_an_undefined_symbol_but_a_plugin_leaves_it_to_its_host(described):
    source = {"a.c": "int of_the_host(void); int entry(void) { return of_the_host(); }"}
    described.describe('targets.a = { kind = "shared", sources = ["a.c"] }', source)
    assert "undefined: of_the_host" in described.failure()
    described.describe('targets.a = { kind = "plugin", sources = ["a.c"] }').build()
    assert "entry" in exported(next(described.folder.glob("build/*/*/tiny/a.so")))


def test_one_source_is_built_for_each_target_with_options_for_each_file(described):
    described.describe(
        """
        [tool.cupola.defaults]
        kind = "executable"
        sources = ["show.c", "other.txt"]
        files = [{ match = "*.txt", language = "cxx", flags = ["-DFILE=10"] }]
        [tool.cupola.targets]
        one.defines.N = 1
        two.defines.N = 2
        """,
        {
            "show.c": printing("%d", "other()", "int other(void);\n#define FILE 0"),
            "other.txt": 'extern "C" int other() { return FILE + N; }',
        },
    ).build(CFLAGS="-Werror")
    assert (described.output("one"), described.output("two")) == ("11", "12")


@pytest.mark.parametrize("source", ["show.c", "show.cu"])
def test_a_macro_holds_the_projects_path_as_text(tmp_path, source):
    # nvcc refuses a double quote in a source's path, so for it that comes in an option.
    odd = """a $b 'c' \\d,é??/""" + ('"' if source.endswith(".c") else "")
    described = Described(tmp_path / odd.replace("/", ""))
    described.describe(
        f"""
        options.text = ""
        [tool.cupola.targets.show]
        kind = "executable"
        sources = ["{source}"]
        defines = {{ DATA = '"{{root}}/data {{options.text}} {{version}} {{other}}"' }}
        """,
        {source: printing("%s", "DATA")},
    ).build("-C", f'options.text={odd}"x')
    assert described.output("show") == f'{described.folder}/data {odd}"x 1.0 {{other}}'


GENERATED = """
    [tool.cupola.targets.writer]
    kind = "executable"
    sources = ["writer.c"]
    install = false

    [tool.cupola.targets.tables]
    kind = "command"
    uses = ["writer"]
    sources = ["value.txt"]
    command = ["{targets.writer}", "{sources}", "{output}/value.c", "{output}/in/value.h"]
    outputs = ["value.c", "in/value.h"]

    [tool.cupola.targets.show]
    kind = "executable"
    sources = ["show.c", "other.c"]
    uses = ["tables"]
"""
WRITER = r"""
    #include <stdio.h>
    int main(int count, char** names) {
      int value = fgetc(fopen(names[1], "r")) - '0';
      fprintf(fopen(names[2], "w"), "int value = %d;", value * FACTOR);
      fprintf(fopen(names[3], "w"), "extern int value;\n#define VALUE %d\n", value);
    }
"""


def test_generated_sources_follow_their_inputs_and_their_generator(described):
    files = {"value.txt": "2", "other.c": "", "writer.c": WRITER.replace("FACTOR", "1")}
    files["show.c"] = printing("%d %d", "VALUE, value", '#include "in/value.h"')
    described.describe(GENERATED, files).build()
    assert described.output("show") == "2 2"
    assert len(described.build().output.splitlines()) == 1
    assert "other.c" not in described.write({"value.txt": "3"}).build().compiled()
    assert described.output("show") == "3 3"
    described.write({"writer.c": WRITER.replace("FACTOR", "5")}).build()
    assert described.output("show") == "3 15"
    next(described.folder.glob("build/*/generated/tables/value.c")).write_text("int value = 9;")
    described.build()
    assert described.output("show") == "3 15"
    described.write({"writer.c": "int main() {}"})
    assert "the command tables did not write value.c" in described.failure()
    described.write({"writer.c": '#include <stdio.h>\nint main() { puts("no good"); return 1; }'})
    assert "the command tables failed\n  no good" in described.failure()


def test_a_command_without_sources_runs_every_time_but_only_if_it_is_wanted(described):
    described.describe(
        """
        [tool.cupola.targets]
        all = { kind = "group", uses = ["docs", "absent"], default = false }
        absent = { if.platform = "macos" }
        docs = { kind = "command", default = false, command = ["sh", "-c", "printf x >>runs"] }
        """
    )
    for arguments in ([], ["docs"], ["all"]):
        described.build(*arguments)
    assert (described.folder / "runs").read_text() == "xx"
    assert "did you mean 'docs'" in described.failure("dosc")
    assert "its `if` does not hold" in described.failure("absent")


def test_a_debug_build_keeps_assertions_and_each_type_keeps_its_objects(described):
    source = printing("%d", "n", "#include <assert.h>\nint n;").replace("{", "{ assert(++n);")
    described.describe('targets.a = { kind = "executable", sources = ["a.c"] }', {"a.c": source})
    for build_type, expected, compiled in [
        ("Debug", "1", 1),
        ("release", "0", 1),
        ("debug", "1", 0),
    ]:
        assert len(described.build("--build-type", build_type).compiled()) == compiled
        assert described.output("a") == expected
    assert b".debug_info" in (described.folder / "build/bin/a").read_bytes()


def test_a_file_that_is_in_a_modules_place_is_not_lost(described):
    described.describe('targets.tiny.sources = ["a.cpp"]', {"a.cpp": module("tiny", '"a"')}).build()
    [built] = described.folder.glob("tiny.*.so")
    built.unlink()
    built.write_text("mine")
    assert "is in the way" in described.failure()
    assert built.read_text() == "mine"


def test_a_renamed_module_can_no_longer_be_imported(described):
    files = {"a.cpp": module("NAME", '"a"'), "src/tiny/__init__.py": ""}
    for name in ("old", "new"):
        keys = f'module = "tiny.{name}"\nsources = ["a.cpp"]\ndefines.NAME = "{name}"'
        described.describe(f"[tool.cupola.targets.a]\n{keys}", files).build()
    assert [each.name[:4] for each in described.folder.glob("src/tiny/*.so")] == ["new."]


def test_very_many_objects_reach_the_linker_in_a_file(described):
    described.describe(LAYERS, LAYER_FILES)
    lower = "from cupola.plan import linking; linking._MOST_OPERANDS = 0"
    described.python("-c", f"{lower}; from cupola.cli.main import main; main(['build'])")
    assert "objects.rsp" in next(described.folder.glob("build/*/build.log")).read_text()
    assert described.output("show") == "3 3 4"


def test_clangd_accepts_the_compile_commands(described):
    kernel = "#include <cuda_runtime.h>\n__global__ void k(int* x) { x[threadIdx.x] = PUBLIC; }\n"
    kernel += "void launch(int* x) { k<<<1, 2>>>(x); }"
    table = LAYERS.replace('["show.cpp"]', '["show.cpp", "k.cu"]')
    described.describe(table, LAYER_FILES | {"k.cu": kernel}).build()
    described.build("low")
    entries = json.loads((described.folder / "build/compile_commands.json").read_text())
    assert len(entries) == 6
    for entry in entries:
        command = [require("clangd-19", "clangd"), f"--check={entry['file']}", "--tweaks="]
        assert "All checks completed, 0 errors" in run(command, described.folder).output
