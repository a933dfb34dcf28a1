"""A command parses by the table of options, and prints back as it was."""

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from cupola.command.arguments import option_values, parse, unparse
from cupola.command.flags import as_flags
from cupola.command.options import INCLUDE_FOLDERS, OPTIONS, Arity, spellings
from cupola.model.steps import Dialect

NAMES = [each.name for each in OPTIONS]
SPELLINGS = st.sampled_from([*spellings(*NAMES), "-Xptxas", "--nvlink-options", ""])
TEXT = st.text("-=/, @aIl\n", max_size=5)
WORDS = st.lists(SPELLINGS | st.builds("{}{}".format, SPELLINGS, TEXT))


@seed(13)
@given(WORDS, st.sampled_from(Dialect), st.none() | st.sets(st.sampled_from(NAMES)))
def test_a_command_prints_back_unchanged(words, dialect, only):
    arguments = parse(words, dialect, only)
    assert unparse(arguments) == words
    assert [each.with_value(each.value) for each in arguments] == arguments


def test_every_spelling_gives_its_option_and_value():
    for option in (each for each in OPTIONS if each.arity is not Arity.NONE):
        dialect = Dialect.NVCC if option.nvcc_only else Dialect.GNU
        forms = [[f"{option.name}v"]] if option.arity is Arity.JOINED else []
        for spelling in spellings(option.name):
            forms += [[spelling, "v"], [f"{spelling}=v"]]
        for words in forms:
            assert parse(words, dialect) == [(tuple(words), option, "v")]


@pytest.mark.parametrize(
    ("word", "dialect", "name"),
    [
        ("-lineinfo", Dialect.NVCC, "-lineinfo"),
        ("-link", Dialect.GNU, "-l"),
        ("-isystemdir", Dialect.NVCC, ""),
        ("-isystem-afterdir", Dialect.GNU, "-isystem-after"),
        ("-include-pch", Dialect.GNU, "-include-pch"),
        ("-O", Dialect.GNU, ""),
    ],
)
def test_words_that_look_alike_are_told_apart(word, dialect, name):
    assert parse([word], dialect)[0].name == name


def test_a_forwarded_flag_is_a_value_unless_it_is_sought():
    words = ["-Xcompiler", "-Ia", "-isystem=b", "--include-path", "c"]
    assert [each.name for each in parse(words)] == ["-Xcompiler", "-isystem", "-I"]
    assert list(option_values(words, INCLUDE_FOLDERS)) == ["a", "b", "c"]


def test_an_item_is_split_only_after_an_option_that_awaits_a_value():
    items = [" -iquote my dir ", "--threads 2", "-DA=b c", "-Imy dir", ""]
    assert as_flags(items) == ("-iquote", "my dir", "--threads", "2", "-DA=b c", "-Imy dir")
