"""Options, conditions, defaults and `configure`."""

import platform
from pathlib import Path

import pytest
from described import printing

SOURCE = {"a.c": printing("%d", "1")}
OPTION = """
    options.fast = { default = %s, env = "FORCE_FAST" }
    [tool.cupola.targets.a]
    sources = ["a.c"]
    when = [{ if = { options.fast = true }, defines.FAST = true }]
"""


def macros(target):
    return dict(target.usage.macros)


@pytest.mark.parametrize(
    ("text", "on"),
    [*((each, False) for each in ("OFF", "off", "0", "false", " No ")), ("ON", True), ("1", True)],
)
def test_a_switch_is_understood_however_it_is_written(described, text, on):
    described.describe(OPTION % str(not on).lower(), SOURCE)
    assert ("FAST" in macros(described.targets({"options.fast": text})["a"])) == on
    assert ("FAST" in macros(described.targets(FORCE_FAST=text)["a"])) == on
    described.describe(OPTION % repr(text))
    assert ("FAST" in macros(described.targets()["a"])) == on


def test_a_setting_overrides_a_variable(described):
    described.describe(OPTION % "false", SOURCE)
    assert not macros(described.targets({"Options.FAST": "0"}, FORCE_FAST="1")["a"])


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ('platform = ["Linux", "darwin"]', True),
        ('platform = "windows"', False),
        ('compiler = "gcc"', True),
        ('compiler = "clang"', False),
        (f'arch = "{platform.machine()}"', True),
        ('arch = "s390x"', False),
        ('arch = ">=9.0"', True),
        ('arch = ["8.0", "gfx90a"]', False),
        ('gpu = ["cuda", "hip"]', True),
        ('gpu = "hip"', False),
        ("gpu = false", False),
        ('cuda = ">=12"', True),
        ('cuda = "<12"', False),
        ('hip = ">=5"', False),
        ('python = ">=3.10"', True),
        ('torch = "<2"', False),
        ('found = "torch"', True),
        ('found = "pkg-config:no-such"', False),
        ('build-type = "debug"', False),
        ('not = { platform = "windows" }', True),
        ('any = [{ platform = "windows" }, { options.level = [2, 3] }]', True),
        ("any = []", False),
        ('all = [{ platform = "linux" }, { options.level = 4 }]', False),
        ('platform = "linux", options.level = 4', False),
    ],
)
def test_conditions(described, condition, holds):
    table = f'options.level = 3\ntargets.a = {{ sources = ["a.c"], if = {{ {condition} }} }}'
    assert ("a" in described.describe(table, SOURCE).targets()) == holds


def test_lists_append_and_single_values_replace(described):
    described.describe(
        """
        [tool.cupola.defaults]
        kind = "static"
        flags.c = ["-Wall"]
        defines = { A = 1, B = 1, C = 1 }
        uses = ["base"]
        [tool.cupola.targets.base]
        kind = "headers"
        flags.c = ["-Wshadow"]
        [tool.cupola.targets.a]
        sources = ["a.c"]
        flags.c = ["-Wextra"]
        defines = { B = "two", C = false }
        when = [{ if = {}, kind = "shared", sources = ["b.c"], flags.c = ["-Werror"] }]
        """,
        SOURCE | {"b.c": ""},
    )
    [target] = described.targets().values()
    assert (target.kind.value, target.sources) == ("shared", (Path("a.c"), Path("b.c")))
    assert target.usage.flags.c[-3:] == ("-Wall", "-Wextra", "-Werror")
    assert macros(target) == {"A": "1", "B": "two", "C": None}


def test_keys_for_hip_are_accepted_in_a_build_that_is_not_for_it(described):
    table = """
        archs = { cuda = ["8.0"], hip = ["gfx90a:xnack-"] }
        [tool.cupola.targets.a]
        sources = ["a.c"]
        flags.hip = ["-munsafe-fp-atomics"]
        when = [{ if = { gpu = "%s" }, sources = ["k.hip"] }]
    """
    assert (
        described.describe(table % "hip", SOURCE | {"k.hip": ""}).targets()["a"].archs.value
        == "8.0"
    )
    assert "has HIP code, k.hip" in described.describe(table % "cuda").refusal()


def test_a_function_adds_and_changes_targets(described):
    script = """
        def configure(project):
            project.targets["a"]["defines"] = {"N": project.options["n"]}
            for source in project.root.glob("tool_*.c"):
                project.targets[source.stem] = {"kind": "executable", "sources": [source]}
            assert (project.gpu, project.archs, project.found("torch")) == ("cuda", ["9.0"], True)
    """
    described.describe(
        """
        configure = "build.py:configure"
        options.n = 1
        targets.a = { kind = "executable", sources = ["a.c"] }
        """,
        {"build.py": script, "a.c": printing("%d", "N"), "tool_b.c": printing("%s", '"b"')},
    ).build("-C", "options.n=5")
    assert (described.output("a"), described.output("tool_b")) == ("5", "b")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('project.targets["a"] = {"source": []}', "(after build.py:configure)\nfix: did you mean"),
        ("1 / 0", "ZeroDivisionError: division by zero\n  {}/build.py:2: 1 / 0"),
        ('t = project.targets["a"] = {"if": {}}; t["if"]["not"] = t["if"]', "levels deep"),
    ],
)
def test_a_fault_of_the_function_is_named(described, body, expected):
    script = {"build.py": f"def configure(project):\n    {body}\n"}
    refusal = described.describe('configure = "build.py:configure"', script).refusal()
    assert expected.format(described.folder) in refusal


def test_a_standard_is_a_minimum(described):
    described.describe(
        """
        targets.new = { kind = "headers", std.cxx = 20 }
        targets.a = { sources = ["a.c"], std = { cxx = "c++14", c = 11 } }
        targets.b = { sources = ["a.c"], std.cxx = 14, uses = ["new"] }
        targets.c = { sources = ["a.c"], std.cxx = 23 }
        """,
        SOURCE,
    )
    flags = {name: target.usage.flags for name, target in described.targets().items()}
    assert flags["a"].c == ("-std=gnu11",)
    assert [flags[name].cxx[-1][-2:] for name in "abc"] == ["14", "20", "23"]
    assert [flags[name].cuda[-1][-2:] for name in "abc"] == ["14", "20", "20"]


def test_one_list_of_sources_is_split_by_pattern(described):
    described.describe(
        """
        defaults = { kind = "static", sources = ["csrc/**"] }
        targets.cpu.exclude = ["*_gpu.c"]
        targets.gpu.exclude = ["*.c", "!*_gpu.c"]
        """,
        dict.fromkeys(["csrc/a.c", "csrc/in/b_gpu.c", "csrc/a.h", "csrc/notes.txt"], ""),
    )
    found = {name: list(map(str, each.sources)) for name, each in described.targets().items()}
    assert found == {"cpu": ["csrc/a.c"], "gpu": ["csrc/in/b_gpu.c"]}


def test_no_wildcard_leads_into_the_build_folder_or_an_environment(described):
    files = dict.fromkeys(["a.c", "build/b.c", "env/pyvenv.cfg", "env/c.c"], "")
    described.describe('targets.a = { sources = ["**/*.c"], optional-sources = ["*.cc"] }', files)
    assert described.targets()["a"].sources == (Path("a.c"),)
