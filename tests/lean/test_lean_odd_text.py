"""Large or odd text is trimmed or refused, in time that grows only with its size."""

import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cupola.lean.trimmer.outline import MAX_NESTING
from cupola.lean.trimmer.text import Reader, UnsureError
from cupola.lean.trimmer.translation_unit import TranslationUnit

LIBRARY = (
    "namespace at { inline int used(int) { return 1; }\ninline int unrelated() { return 0; } }"
)


def trim(user: str, library: str = LIBRARY, flags: str = "") -> str:
    text = f'# 1 "/library/lib.h" 1\n{library}\n# 2 "/project/main.cpp" 2{flags}\n{user}\n'
    unit = TranslationUnit([list(Reader(["/library"]).sections(text.encode()))])
    return next(unit.edited(unit.plan(cut_bodies=True))).decode()


COUNT = 20_000
LARGE = {
    "array": "const char data[] = {" + "0x00, " * 10 * COUNT + "};",
    "list": "at::T list[] = {" + "at::T{a, b}, " * COUNT + "};",
    "string": 'template <class T> const char* text = "' + "x" * 20 * COUNT + '";',
    "sum": "int n = " + "a::b + " * COUNT + "1;",
    "sum_of_braces": "int n = " + "T{1} / " * COUNT + "1;",
    "arguments": "a::T x(" + "a::b, " * COUNT + "1);",
    "declarators": "a::T " + "*x, " * COUNT + "y;",
    "type_list": "using L = a::list<" + "a::b<c>, " * COUNT + "d>;",
    "nested_angles": "a::T<" * COUNT + "int" + ">" * COUNT + " x;",
    "qualifiers": "int " + "a::" * COUNT + "x;",
    "parameters": "template <" + "class T, " * COUNT + "class U> struct S;",
    "parentheses_in_a_body": "void f() { " + "(a" * COUNT + ")" * COUNT + "; }",
    "long_name": "namespace a = " + "x" * COUNT + "::y;",
}


@pytest.mark.parametrize("flags", ["", " 3"], ids=["user", "system"])
@pytest.mark.parametrize("user", LARGE.values(), ids=LARGE)
def test_large_text_is_quick(user: str, flags: str) -> None:
    start = time.process_time()
    try:
        assert user in trim(user, flags=flags)
    except UnsureError:
        assert not user.startswith(("const", "at::T", "template")), "ordinary data was refused"
    assert time.process_time() - start < 5


@pytest.mark.parametrize(
    "user",
    [
        "int n = " + "(" * COUNT + "1" + ")" * COUNT + ";",
        "void f() " + "{ a; " * (MAX_NESTING + 1) + "}" * (MAX_NESTING + 1),
        "namespace a { " * COUNT + "}" * COUNT,
        "namespace at <% int n = used(0); %> int m;",
        "void f() {",
        'auto s = R"(\n# 1 "/library/lib.h" 1\n)";',
        "int n = __builtin_COLUMN();",
    ],
    ids=["parentheses", "braces", "namespaces", "digraphs", "open", "marker_in_string", "column"],
)
def test_text_that_cannot_be_vouched_for_is_refused(user: str) -> None:
    with pytest.raises(UnsureError):
        trim(user)


SPACE = st.sampled_from(["", " ", "\t", "\n", "\n\n  ", '\n# 9 "/project/main.cpp"\n'])
TOKENS = ("int n", "=", "::", "at", "::", "used", "(", "1'0", ")", ";")


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(SPACE, min_size=len(TOKENS), max_size=len(TOKENS)))
def test_spacing_changes_neither_what_stays_nor_any_line(spaces: list[str]) -> None:
    user = "".join(token + space for token, space in zip(TOKENS, spaces, strict=True))
    lines = trim(user).split("\n")
    assert "int used(int) { return 1; }" in lines[1]
    assert "unrelated" not in lines[2]
    assert "\n".join(lines[4:]) == user + "\n"
