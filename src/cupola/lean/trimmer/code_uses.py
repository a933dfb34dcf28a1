"""Finds the names that library code uses, except those that a nearer declaration hides."""

from __future__ import annotations

import re
from functools import cache
from typing import Any, NamedTuple

from cupola.lean.trimmer.hints import variables
from cupola.lean.trimmer.index import INDEX
from cupola.lean.trimmer.members import MemberRole, roles_by_name
from cupola.lean.trimmer.uses import NameUse, UseForm, decode_uses, template_parameters, uses

_UNQUALIFIED = (UseForm.BARE, UseForm.CALL, UseForm.EMPTY_CALL, UseForm.BEFORE_ANGLE)
_NEED_A_CALL = (MemberRole.METHOD, MemberRole.VIRTUAL)
_ENUMERATOR = re.compile(r"(?<=[{,])\s*\w+\s*(?=[,}=])")
# A using-declaration, or an inner class's base, can bring a hidden name back into view.
_UNHIDES = re.compile(
    r"""\busing \s+ (?!\w+\s*=)                            # using Base::f
      | \b(?:struct|class) \s+ \w+ [^;{(>,]* : [^;]* \{    # struct Inner : Base {""",
    re.VERBOSE | re.ASCII,
)


class OwnerClass(NamedTuple):
    name: str
    code: str


class CodeUses(NamedTuple):
    uses: frozenset[NameUse]
    probable_variables: frozenset[NameUse]
    """The same code declares these names as variables, but they may still mean functions."""
    own: frozenset[str]
    """The code may call these members of its own class."""


def _decode(stored: Any) -> CodeUses:
    return CodeUses(decode_uses(stored[0]), decode_uses(stored[1]), frozenset(stored[2]))


@cache
@INDEX.memoize(_decode)
def read(code: str, owner: OwnerClass | None, *, inside: bool, declares: str = "") -> CodeUses:
    """Reads `code` of the class `owner`, which stands `inside` its braces or after them.

    `declares` is the class whose head this is.
    """
    roles = roles_by_name(owner.code, owner.name) if owner else {}
    hides = not _UNHIDES.search(code)
    local = {*template_parameters(code), declares}
    if owner and inside:
        local.update((*template_parameters(owner.code), owner.name))
    if code.lstrip().startswith("enum"):
        code = _ENUMERATOR.sub("", code)
    found, probable_variables, own = set(), set(), set()
    for form, name, qualifier in uses(code):
        if form is UseForm.DECLARED and "friend" not in code:
            continue
        if name in local and (form in _UNQUALIFIED or form is UseForm.TYPE):
            continue
        if owner and (role := roles.get(name)):
            hidden = form in _UNQUALIFIED or (form is UseForm.TYPE and role is MemberRole.TYPE)
            is_other = form is UseForm.BARE and role in _NEED_A_CALL
            if qualifier == owner.name or (hidden and not is_other):
                own.add(name)
            # The return type of a member defined outside its class is not in the class's scope.
            if hides and hidden and (inside or form in (UseForm.CALL, UseForm.EMPTY_CALL)):
                continue
        if form in (UseForm.BARE, UseForm.BEFORE_ANGLE) and name in variables(code):
            probable_variables.add(NameUse(form, name))
        else:
            found.add(NameUse(form, name, qualifier))
    return CodeUses(frozenset(found), frozenset(probable_variables), frozenset(own))
