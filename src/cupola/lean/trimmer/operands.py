"""Decides whether anything in the used code could fit a parameter or template argument."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cache

from cupola.lean.trimmer import grammar
from cupola.lean.trimmer.classify import OPERAND, DeclKind
from cupola.lean.trimmer.members import MemberRole
from cupola.lean.trimmer.namespaces import Scopes
from cupola.lean.trimmer.outline import NAME
from cupola.lean.trimmer.symbol_table import Declaration, SymbolTable
from cupola.lean.trimmer.uses import template_header, template_parameters


class Operands:
    def __init__(
        self, symbols: SymbolTable, used: Collection[Declaration], outer_names: Collection[str]
    ) -> None:
        """`outer_names` may mean something that the library doesn't declare."""
        self._symbols = symbols
        self._used = used
        self._outer_names = outer_names

    def is_unused(self, name: str, scopes: Scopes) -> bool:
        """Tells whether the name means a class or enum that no expression can have."""
        found = self._symbols.lookup(name, scopes)
        return bool(found) and all(
            each.info.kind in (DeclKind.CLASS, DeclKind.ENUM)
            and each.name == name
            and each not in self._used
            for each in found
        )

    def fits_no_argument(self, operand: str, declaration: Declaration) -> bool:
        """Tells whether a specialization's template argument certainly matches nothing."""
        return bool(self._unused_type(operand, declaration))

    def fits_no_value(self, operand: str, function: Declaration) -> bool:
        """Tells whether the code is unlikely to pass anything for a function's parameter.

        This is only an estimate: a braced list or a conversion template may still fit.
        """
        found = self._unused_type(operand, function)
        if not found or not _allows_conversion(operand, function.code):
            return bool(found)
        # A specialization may have constructors that the primary template lacks.
        specialized = found[0].name in self._symbols.specialized
        return not specialized and not any(map(self.conversions, found))

    def conversions(self, declaration: Declaration) -> list[str]:
        """Returns the members through which a class may be constructed without being named."""
        if declaration.info.kind is not DeclKind.CLASS:
            return []
        name = declaration.name
        return [
            member.code
            for member in self._symbols.members(declaration)
            if (member.role is MemberRole.CONSTRUCTOR and _converts(member.code, name))
            or (member.role is MemberRole.OTHER and ("using" in member.code or name in member.code))
        ]

    def _unused_type(self, operand: str, declaration: Declaration) -> list[Declaration]:
        match = OPERAND.fullmatch(operand)
        if match is None or match["name"] in NAME.findall(template_header(declaration.code)):
            return []
        name, qualifier = match.group("name", "qualifier")
        if qualifier:
            scopes = self._symbols.namespaces.named(qualifier)
        elif name in self._outer_names:
            return []
        else:
            scopes = self._symbols.visible(declaration)
        return self._symbols.lookup(name, scopes) if self.is_unused(name, scopes) else []


@cache
def takes_no_arguments(function: str) -> bool:
    first = grammar.parameters(function)[0]
    return first in ("", "void", "?") or "=" in first or "..." in first


@cache
def _allows_conversion(operand: str, function: str) -> bool:
    match = OPERAND.fullmatch(operand)
    assert match is not None
    constant = match["const"] or match["also_const"]
    if "*" in match["indirect"] or (match["indirect"] == "&" and not constant):
        return False
    # A parameter from which template arguments are deduced must match exactly too.
    pattern = rf"\b{match['name']}\b\s*(?:<\s*(\w+)\s*[,>])?"
    arguments = re.findall(pattern, grammar.parameter_text(function) or match["name"])
    return not set(arguments) <= set(template_parameters(function))


@cache
def _converts(constructor: str, class_name: str) -> bool:
    if re.search(r"\bexplicit\b(?!\s*\()", constructor.partition("{")[0]):
        return False
    first, *rest = grammar.parameters(constructor)
    copies = re.match(rf"(?:const )?{class_name}\b ?(?:const ?)?&", first)
    return bool(first) and not copies and all("=" in other or "..." in other for other in rest)
