"""Holds the pieces of patterns that several tables use: compilers' wordings, and bits of C++."""

from __future__ import annotations

QUOTE = "['\"\u2018\u2019]"
"""Matches what any compiler puts around a name."""

NO_NAMESPACE = r'name\ followed\ by\ "::"'
"""Matches nvcc's error for an unknown namespace or class, which does not name it."""

_NOT_FOUND = r"""(?: not\ (?:been\ )?declared | undeclared | undefined | not\ a\ member | not\ found
    | does\ not\ name | has\ no\ member | no\ (?:member|type|template)\ named | unknown\ type
    | incomplete | implicit\ declaration | not\ a\ template | no\ arguments\ to )"""

ARGUMENTS = r"(?: [^();] | \( (?: [^();] | \( [^();]* \) )* \) )*"
"""Matches what stands between a pair of parentheses, with up to two more levels inside."""

OBJECT = rf"""(?<! [\w.] ) (?<! -> | :: ) (?: \w+ :: )* (?! return\b ) \w+
    (?: \( {ARGUMENTS} \) | \[ [^\[\];]* \] | (?: \. | -> ) \w+ )*"""
"""Matches a whole operand of `.` or `->`, such as `all[i].first()`."""


def any_of(names: str) -> str:
    """Matches one of the names, which spaces separate, as a whole word."""
    return rf"\b(?:{'|'.join(names.split())})\b"


def undeclared(names: str, namespace: str = "std") -> str:
    """Matches the error for a name that is not declared, in this namespace or with none.

    For example, `'sort' is not a member of 'std'` or `identifier "FLT_MAX" is undefined`.
    """
    return rf"""^ (?= .* {_NOT_FOUND} )
        (?! .* \b (?: of | in | namespace | (?<! member\  ) (?: class | struct ) )
            \  {QUOTE} (?! {namespace}\b ) )
        (?: (?! did\ you\ mean ) . )* \  {QUOTE} (?: const\  )?
        (?: {namespace}:: )? {any_of(names)}
        | error:\ {any_of(names)} \ is\ not\ a\ template"""


def missing(header: str) -> str:
    """Matches the error for a header that is not found, whose name is given as a pattern."""
    return rf"(?: fatal | C1083 ) .* [\s'\"] (?: {header} )"


def include_of(header: str) -> str:
    """Matches the `#include` of a header, whose name is given as a pattern."""
    return rf"""\# [ \t]* include [ \t]* ["<] (?: {header} ) [">]"""


def provision_of(names: str) -> str:
    """Matches `#define NAME`, `#ifdef NAME`, `struct NAME {` and a function's `NAME(int first,`."""
    return rf"""
          \# [ \t]* (?: define | ifn?def ) [ \t]+ {any_of(names)}
        | \b defined [ \t(]+ {any_of(names)}
        | \b (?: struct | class | using ) \s+ {any_of(names)} \s* [{{:=]
        | {any_of(names)} \s* \( \s* (?: const \s+ )? \w+ \s+ \w+ \s* [,)]
    """
