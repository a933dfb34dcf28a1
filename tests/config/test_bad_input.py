"""What is wrong with a config is named, with its place, before anything is built."""

import pytest
from described import printing
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cupola.config import keys
from cupola.config.parsing import ConfigError, keys_of, parse

SOURCE = {"a.c": printing("%d", "1")}


def test_a_misspelt_key_gets_its_line_and_the_nearest_valid_one(described):
    described.describe(
        """
        [tool.cupola.targets.one]
        defines = { soruces = 1 }
        [[tool.cupola.targets.one.when]]
        if = { gpu = true }
        [[tool.cupola.targets.one.when]]
        if = { gpu = false }
        soruces = ["a.c"]
        """
    )
    assert described.failure().splitlines() == [
        "error: tool.cupola.targets.one.when[1].soruces is not a key that Cupola knows",
        f'  {described.folder}/pyproject.toml:17: soruces = ["a.c"]',
        "fix: did you mean 'sources'?",
    ]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ('targets.a = { sources = "a.c" }', ["sources must be a list", "['a.c']", "toml:10"]),
        ("targets.a = { sources = [3] }", ["sources[0] must be text, but is 3"]),
        ('targets.a = { kind = "shard" }', ["did you mean 'shared'"]),
        ('targets.a = { Output_Name = "b" }', ["did you mean 'output-name'"]),
        ('targets.a = { lean = "perhaps" }', ["must be true or false"]),
        ("targets.a.when = { if = {} }", ["[[two brackets]]"]),
        ("targets.a.when = [{ lean = false }]", ["lacks the key 'if'"]),
        ('targets."../a" = {}', ["is not a valid name"]),
        ("targets.torch = {}", ["has the name of a built-in dependency"]),
        ('targets.a = { uses = ["pybind"] }', ["a.uses names 'pybind'", "mean 'pybind11'"]),
        ('targets.a.when = [{ if.platform = "macos", uses = ["cuda.blas"] }]', ["cuda.cublas"]),
        ('targets = { a.uses = ["b"], b.public.uses = ["c"], c.uses = ["a"] }', ["a -> b -> c"]),
        ('targets.a.uses = ["a"]', ["is in a cycle: a -> a"]),
        ('targets = { a.uses = ["b"], b.if.platform = "macos" }', ["uses b, whose `if`"]),
        ('targets = { a.module = "m", b.module = "m" }', ["b and the target a both make"]),
        (
            'defaults = { kind = "executable", output-name = "x" }\ntargets = { a = {}, b = {} }',
            ["both make the file tiny/bin/x"],
        ),
        ("targets.my-module = {}", ["its name can't be imported"]),
        ("targets.a = {}", ["has nothing to compile"]),
        ('targets.a.sources = ["b.c"]', ["names b.c, which does not exist", "mean 'a.c'"]),
        ('targets.a.sources = ["*.cpp"]', ["matches nothing", "optional-sources"]),
        ('targets.a.sources = ["pyproject.toml"]', ["is not a C, C++ or CUDA file"]),
        ('targets.a = { command = ["true"] }', ['add kind = "command"']),
        ('targets.a = { kind = "command" }', ["has no `command`"]),
        ('targets.a = { kind = "headers", sources = ["a.c"] }', ["its kind compiles none"]),
        ('targets.a = { sources = ["a.c"], defines.A = "{options.b}" }', ["{options.b}"]),
        ('targets.a.defines."A B" = 1', ["the name of a macro"]),
        ('targets.a.install.wheel = "../out"', ["stays inside its folder"]),
        ("targets.a.std.cxx = 18", ["one of 11, 14, 17, 20, 23, 26"]),
        ("options.fast = true\ntargets.a.if.options.fats = true", ["did you mean 'fast'"]),
        ('targets.a.if.found = "troch"', ["did you mean 'torch'"]),
        ('archs.hip = ["8.0"]', ["an AMD arch"]),
        ('archs.cuda = ["gfx90a"]', ["an NVIDIA arch"]),
        ('requires.gcc = "new"', ["a range of versions"]),
        ('requires = { gcc = ">=99", clang = ">=99" }\ntargets.a.sources = ["a.c"]', [">=99, but"]),
        ('minimum-version = "99"\nkey-of-the-future = 1', ['pip install "cupola>=99"']),
        ('packages = ["nowhere"]', ["names nowhere"]),
        ('targets.a = { sources = ["a.c"], uses = ["pkg-config:no-such"] }', ["PKG_CONFIG_PATH"]),
        ('targets.a = { sources = ["a.c"], uses = ["python:no_such"] }', ["[build-system]"]),
        (
            'targets.a = { sources = ["a.c"], sanitize = ["thread", "address"] }',
            ["separate builds"],
        ),
        (
            'wheel.abi3 = true\ntargets.a = { sources = ["a.c"], uses = ["pybind11"] }',
            ["can't be used with pybind11"],
        ),
        ('targets.a.sources = ["csrc\\main.c"]', ["not valid TOML", "write paths with /"]),
    ],
)
def test_each_config_error_is_named(described, table, expected):
    refusal = described.describe(table, SOURCE).refusal()
    assert [each for each in expected if each not in refusal] == [], refusal
    assert "\nfix: " in refusal


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("targets.a.if = " + "{ not = " * 40 + "{}" + " }" * 40, "more than 32 levels"),
        ("targets.a.sources = " + "[" * 100_000, "more than 32 levels"),
        ("a." * 500_000 + "a = 1", "more than 32 levels"),
        ("#" * (4 << 20), "limit of 4 MiB"),
        ("".join(f"targets.t{n} = {{}}\n" for n in range(2001)), "more than 2000 targets"),
    ],
    ids=["conditions", "brackets", "dots", "bytes", "targets"],
)
def test_input_past_a_limit_is_refused(described, table, expected):
    assert expected in described.describe(table).refusal()


def test_a_long_chain_of_targets_is_within_the_limits(described):
    links = (f'targets.t{n} = {{ kind = "headers", uses = ["t{n + 1}"] }}\n' for n in range(1500))
    ends = 'targets.t1500 = { kind = "headers", defines.FAR = 1 }\n'
    ends += 'targets.a = { sources = ["a.c"], uses = ["t0"] }'
    assert described.describe("".join(links) + ends, SOURCE).targets()["a"].usage.macros == (
        ("FAR", "1"),
    )


def test_a_file_from_windows_means_the_same(described):
    table = """
        [tool.cupola.targets.show]
        kind = "Executable"
        sources = ['.\\csrc\\**\\*.c']
        exclude = ['csrc\\old']
        include = ['csrc\\include']
        lean = "OFF"
    """
    files = {"csrc/in/a.c": printing("%d", "N", '#include "n.h"'), "csrc/old/b.c": "#error"}
    described.describe(table, files | {"csrc/include/n.h": "#define N 7"})
    path = described.folder / "pyproject.toml"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    described.build()
    assert described.output("show") == "7"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"options.fats": "1"}, "did you mean 'options.fast'"),
        ({"fast": "1"}, "did you mean 'options.fast'"),
        ({"options.fast": "maybe"}, "on or off"),
        ({"options.blas": "atlas"}, "one of mkl, openblas"),
        ({"build-type": "fast"}, "release or debug"),
        ({"sanitize": "memory"}, "address or leak"),
        ({"build-dir": "."}, "holds the project itself"),
    ],
)
def test_a_wrong_setting_is_named(described, given, expected):
    table = 'options = { fast = true, blas = { default = "mkl", choices = ["mkl", "openblas"] } }'
    assert expected in described.describe(table).refusal(given)


def test_the_backend_shows_an_error_without_a_traceback(described):
    described.describe("target = {}")
    assert "did you mean 'targets'" in described.hook("build_wheel", "dist", check=False).error


NAMES = sorted(
    {
        name
        for table in (keys.Config, keys.TargetTable, keys.Condition, keys.FilesTable)
        for name in keys_of(table)
    }
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.dates(),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(max_examples=400, suppress_health_check=list(HealthCheck))
@given(st.sampled_from([keys.Config, keys.TargetTable, keys.Condition]), st.data())
def test_any_value_of_any_key_is_either_understood_or_refused_at_its_place(table, data):
    name = data.draw(st.sampled_from(sorted(keys_of(table))))
    try:
        assert isinstance(parse(table, {name: data.draw(VALUES)}, ()), table)
    except ConfigError as error:
        assert error.place[0] == name
        assert error.fix
