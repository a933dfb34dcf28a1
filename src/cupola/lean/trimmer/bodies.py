"""Replaces a function's body by a reference to a symbol that nothing defines.

The declaration stays, so every lookup and overload resolves as before. If the function turns out
to be needed, the object file refers to `ABSENT`, and is thrown away.
"""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from cupola.lean.trimmer import ABSENT, grammar
from cupola.lean.trimmer.outline import PARENS, body_start, skeleton

# The compiler itself may need these bodies: to evaluate them, to deduce a type, or for the GPU.
_NEEDED_TO_COMPILE = re.compile(r"\b(?:constexpr|consteval|auto|decltype|requires)\b")
_FOR_GPU = re.compile(r"\b(?:device|global)\b")
# With these, the compiler may act on a body that it does not emit, or drop a call to it.
_MAY_LEAVE_NO_TRACE = re.compile(r"\b_*(?:gnu_inline|pure|const)_*\b")


class Cut(NamedTuple):
    start: int
    replacement: str
    name: str
    """This is the function's name, or `operator` for any operator."""


@cache
def cut_body(function: str, *, constructor_in_class: bool) -> Cut | None:
    """Returns where the body starts and what replaces it, or None if it must stay."""
    if "{" not in function or "<<<" in function:
        return None
    match = grammar.FUNCTION.fullmatch(grammar.bare_skeleton(function))
    start = body_start(function)
    if match is None or "{" not in match["body"]:
        return None
    if "{" in skeleton(function[: start + 1] + "}")[:-2]:
        return None
    head = function[:start]
    specifiers = match["type"].replace("auto", "") if match["trailing"] else match["type"]
    if _NEEDED_TO_COMPILE.search(f"{specifiers} {match['name']} {match['trailing']}"):
        return None
    attributes = grammar.attributes(head)
    if _FOR_GPU.search(attributes) or _MAY_LEAVE_NO_TRACE.search(attributes):
        return None
    if "<" in skeleton(head):
        return None
    name = grammar.function_name(match)
    label = ABSENT + re.sub(r"\W", "", match["name"])
    if constructor_in_class:
        # Even an empty constructor would instantiate those of its members.
        colon = grammar.SINGLE_COLON.search(PARENS.sub(lambda parens: " " * len(parens[0]), head))
        tag = f' __attribute__((abi_tag("{label}")));'
        return Cut(colon.start() if colon else start, tag, name)
    own_class = rf"\b{match['name'].strip()} ?@? ?:: ?$"
    if match["body"].startswith(":") or re.search(own_class, match["qualifiers"]):
        return None
    return Cut(start, f"{{ extern void {label}(); {label}(); __builtin_unreachable(); }}", name)
