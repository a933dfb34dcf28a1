"""Refuses text whose meaning could depend on code that no lookup leads to, or on its own layout.

Such a file is compiled with full headers.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from cupola.headers import grammar, pragmas
from cupola.headers.contents import own_places
from cupola.headers.memory import INDEX
from cupola.headers.outline import ATTRIBUTE, NAME, PARENS, body_start, member_spans, skeleton
from cupola.headers.shapes import ON_DEVICE, inline_variables
from cupola.headers.text import Origin, Section, UnsureError
from cupola.headers.uses import template_header

_REFLECTS = re.compile(
    r"\bstd\s*::\s*source_location\b|\bsource_location\s*::|__builtin_COLUMN|\^\^"
)
# Torch's logger takes only the file and the line from a `SourceLocation`.
_NAMES_ITS_CALLER = re.compile(
    r"(?P<logger>MessageLogger\s*\([\s\w:]*)?SourceLocation\s*::\s*current\s*\(\s*\)"
    r"|__builtin_FUNCTION"
)
_NO_CODE_RUNS = re.compile(r"\b(?:constexpr|constinit|using|concept|friend)\b")
_RUNS_WHEN_EMITTED = re.compile(r"\b_*(?:constructor|destructor|section)_*\b")
# Making one of these has no effect beyond the variable: `static const int`, `T*`, `std::mutex`.
_HARMLESS_TYPE = re.compile(
    r"""(?: \s | \b(?:static|inline|extern|const|volatile|thread_local|typename)\b )*
        (?: (?: \s | \b(?:const|bool|char|short|int|long|float|double|signed|unsigned)\b )+
          | [\w:@\s]* (?: \* | _t | size_type | [Ll]ocale::id )
          | std::(?:mutex|once_flag|atomic@|string|vector@|map@|unordered_map@)
        ) (?: \s | \bconst\b )*""",
    re.VERBOSE,
)
_SIZE = re.compile(rf"\b(?:sizeof|alignof)\s*{PARENS.pattern}")
_LITERAL_WORDS = frozenset(["true", "false", "nullptr", "__null"])
# `template <class T> Registrar entry("name");` has the shape of a function's declaration.
_ARGUMENT = re.compile(r'""|\d|&|[\w:]+@? ?(?:\(\)|\{\})$')
_EVALUATED = re.compile(r"\b(?:auto|constexpr|consteval)\b")
_CLASS_NAME = re.compile(r"\b(?:struct|class|union) (?:\w+ ?@? ?:: ?)*(\w+)[^()]*$")


class Friends(NamedTuple):
    """Functions whose bodies the compiler itself may need, to deduce a type or for a constant."""

    declared: set[str]
    """Those that are declared without a body."""
    injected: set[str]
    """Those that a class template defines as friends, though they don't take that class."""


@cache
def checked(section: Section) -> Friends:
    """Refuses what the section alone shows to be unsafe, and returns what is left to check."""
    if any(map(pragmas.moves_functions_to_another_object, section.pragmas)):
        raise UnsureError("it uses #pragma interface")
    suspects = [
        place.code
        for place in own_places(section)
        if "template" in place.code or "auto" in place.code or "conste" in place.code
    ]
    if section.origin is not Origin.LIBRARY:
        for place in own_places(section):
            refuse_reflection(place.code)
            _refuse_callers_name(place.code)
    if not suspects:
        return Friends(set(), set())
    examine = _examine if section.origin is Origin.USER else _recall
    variable, declared, injected = examine(tuple(suspects))
    if variable:
        raise UnsureError(
            f"instantiating a template initializes a variable, {variable}, at start-up"
        )
    # Libraries define many operators as friends, of which none has a second declaration.
    ignored = set() if section.origin is Origin.USER else {"operator"}
    return Friends(set(declared) - ignored, set(injected) - ignored)


def refuse_reflection(code: str) -> None:
    may_reflect = "source_loc" in code or "_COLUMN" in code or "^^" in code
    if may_reflect and _REFLECTS.search(code):
        raise UnsureError("it uses std::source_location or reflection, which see the text itself")


def refuse_injected_friends(found: Iterable[Friends]) -> None:
    """Whether such a function has a body depends on what has been instantiated so far."""
    declared, injected = set[str](), set[str]()
    for each in found:
        declared |= each.declared
        injected |= each.injected
    if both := declared & injected:
        raise UnsureError(f"instantiating a template defines the friend {min(both)}")


def refuse_lossy_pragmas(sections: Iterable[Section]) -> None:
    for section in sections:
        for pragma in section.pragmas:
            is_system = section.origin is not Origin.USER
            if not pragmas.survives_preprocessing(pragma, in_system_header=is_system):
                raise UnsureError(f"`{pragma.strip()}` may mean something else once preprocessed")


def _refuse_callers_name(code: str) -> None:
    if "SourceLocation" not in code and "__builtin_FUNCTION" not in code:
        return
    if not all(match["logger"] for match in _NAMES_ITS_CALLER.finditer(code)):
        raise UnsureError("it asks for a function's name, which depends on what came before")


def _examine(declarations: tuple[str, ...]) -> tuple[str, list[str], list[str]]:
    """Returns a variable whose initialization runs code, if any, and the fields of `Friends`."""
    variables, declared, injected = list[str](), list[str](), list[str]()
    for code in declarations:
        if "template" in code:
            variables += _variables_that_run_code(code)
        for function, owner in _evaluated_functions(code, ""):
            name = grammar.function_name(function)
            if function["body"] == ";":
                declared.append(name)
            elif owner and "template" in code:
                injected.append(name)
    return "".join(variables[:1]), declared, injected


_recall = INDEX.keeps(tuple)(_examine)


def _variables_that_run_code(code: str) -> Iterator[str]:
    """Removed code may be all that instantiates one, as in a class that registers itself."""
    if "__attribute__" in code or "[[" in code:
        yield from _RUNS_WHEN_EMITTED.findall(grammar.attributes(code))[:1]
    parameters = template_header(code)
    head = skeleton(code[: body_start(code)])
    candidates = list(inline_variables(code))
    if parameters.strip() and not _NO_CODE_RUNS.search(head) and not _CLASS_NAME.search(head):
        candidates.append(code)
    for each in candidates:
        if name := _name_if_it_runs_code(each, parameters):
            yield name


def _name_if_it_runs_code(code: str, template_parameters: str) -> str:
    head = code[: body_start(code)]
    if ON_DEVICE.search(grammar.attributes(head)):
        return ""
    outer = grammar.without_templates(re.sub(r"^\w+ ?:(?!:) ?", "", skeleton(head)))
    if "()" in outer.partition("=")[0]:
        function = grammar.FUNCTION.fullmatch(f"{outer};")
        if function is None or code[len(head) :].lstrip() != ";":
            return ""
        # A member function can't be declared again outside its class.
        has_arguments = any(map(_ARGUMENT.match, grammar.parameters(code)))
        return function["name"] if function["qualifiers"] or has_arguments else ""
    declarator, equals, _ = outer.partition("=")
    variable = grammar.VARIABLE.fullmatch(f"{declarator};")
    if variable is None:
        return ""
    if "extern" in variable["type"] and not equals and "{" not in code:
        return ""
    after_name = re.split(rf"\b{variable['name']}\b", ATTRIBUTE.sub(" ", code), maxsplit=1)[-1]
    initializer = "".join(re.split(r"[={]", after_name, maxsplit=1)[1:])
    names = set(NAME.findall(_SIZE.sub("", initializer))) - _LITERAL_WORDS
    is_constant = "(" not in _SIZE.sub("", initializer) and names <= set(
        NAME.findall(template_parameters)
    )
    return "" if is_constant and _HARMLESS_TYPE.fullmatch(variable["type"]) else variable["name"]


def _evaluated_functions(code: str, owner: str) -> Iterator[tuple[re.Match[str], str]]:
    """Yields each `auto` or `constexpr` function that belongs to a namespace.

    With it comes the class that defines it as a friend, unless it takes that class.
    """
    opening = body_start(code)
    head = skeleton(code[:opening])
    if (named := _CLASS_NAME.search(head)) and code.startswith("{", opening):
        if "friend" in code and "enum" not in head:
            for start, end in member_spans(code, opening):
                if "friend" in code[start:end]:
                    yield from _evaluated_functions(code[start:end], named[1])
    elif _EVALUATED.search(head):
        body = ";" if code.startswith(";", opening) else "{}"
        if function := grammar.FUNCTION.fullmatch(grammar.without_templates(head) + body):
            takes_owner = owner in NAME.findall(grammar.parameter_text(code) or "")
            yield function, "" if takes_owner else owner
