"""Guesses whether the used code has a value to pass for each parameter of a function."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from cupola.lean.trimmer import grammar
from cupola.lean.trimmer.classify import DeclKind
from cupola.lean.trimmer.members import roles_by_name
from cupola.lean.trimmer.namespaces import Scopes
from cupola.lean.trimmer.operands import Operands
from cupola.lean.trimmer.symbol_table import Declaration, SymbolTable
from cupola.lean.trimmer.uses import template_parameters

_NULLABLE = re.compile(r"\*|(?:ptr|optional|vector|function|Ref|list)\s*<|Ptr\b")
_TYPE_NAME = re.compile(r"(?:(\w+)\s*::\s*)?\b([A-Za-z_]\w*)\b(?!\s*::)")
_LIST_TOKEN = re.compile(r"[<({]|[>)}]|,|=")
_PARAMETER_NAME = re.compile(r"(?<=[\w>&*])(?<!const)(?:\s+|(?<=[>&*]))\w+$")
_CONVERSION_STEPS = 2
_type_names = cache(_TYPE_NAME.findall)


class Function(NamedTuple):
    code: str
    where: Declaration
    owner: Declaration | None
    name: str

    @property
    def overloads(self) -> tuple[object, str]:
        """Returns a key that is equal for all the functions that one call chooses among."""
        return self.owner.name if self.owner else self.where.scope, self.name

    @property
    def is_unary(self) -> bool:
        """Tells whether it is a free function that needs exactly one argument."""
        return self.owner is None and len(required_parameters(self.code)) == 1


class ArgumentEstimate:
    def __init__(self, symbols: SymbolTable, used: set[Declaration], operands: Operands) -> None:
        self._symbols, self._used, self._operands = symbols, used, operands

    def exist_for(self, function: Function, *, nullable: bool, converted: bool = True) -> bool:
        code, where, owner, name = function
        parameters = required_parameters(code)
        if not parameters:
            return True
        generic = _local_names(code, owner.code if owner else "", owner.name if owner else "")
        # An operator found by conversions alone, with no operand of its own, is hardly ever used.
        steps = _CONVERSION_STEPS if converted and (owner or name != "operator") else 0
        visible = self._symbols.visible(where)
        return all(
            (nullable and _NULLABLE.search(each)) or self.can_pass(each, visible, generic, steps)
            for each in parameters
        )

    def can_pass(
        self, parameter: str, visible: Scopes, generic: frozenset[str], steps: int
    ) -> bool:
        for qualifier, name in _type_names(parameter):
            if qualifier and qualifier not in self._symbols.namespaces.by_name:
                qualifier, name = "", qualifier
            if name in self._symbols.by_name and name not in generic:
                found = self.types(qualifier, name, visible)
                inner = generic | {name}
                if found and not any(self._can_have(each, inner, steps) for each in found):
                    return False
        return True

    def types(self, qualifier: str | None, name: str, visible: Scopes) -> list[Declaration]:
        scopes = self._symbols.namespaces.named(qualifier) if qualifier else visible
        return [each for each in self._symbols.lookup(name, scopes) if not each.is_function]

    def _can_have(self, declaration: Declaration, generic: frozenset[str], steps: int) -> bool:
        kind = declaration.info.kind
        if declaration in self._used or kind in (DeclKind.CONSTANT, DeclKind.FUNCTION):
            return True
        generic = generic.union(template_parameters(declaration.code))
        visible = self._symbols.visible(declaration)
        if kind is DeclKind.ALIAS:
            return self.can_pass(declaration.code, visible, generic, steps)
        return steps > 0 and any(
            self.can_pass(parameter, visible, generic.union(template_parameters(code)), steps - 1)
            for code in self._operands.conversions(declaration)
            for parameter in required_parameters(code)[:1] or [""]
        )


@cache
def _local_names(code: str, class_code: str, class_name: str) -> frozenset[str]:
    members = roles_by_name(class_code, class_name) if class_code else ()
    parameters = [*template_parameters(code), *template_parameters(class_code)]
    return frozenset([*parameters, *members, class_name])


@cache
def required_parameters(function: str) -> list[str]:
    """Returns the types of the parameters that have no default."""
    text = (grammar.parameter_text(function) or "") + ","
    found, depth, start = [], 0, 0
    for token in _LIST_TOKEN.finditer(text):
        if token[0] in "<({":
            depth += 1
        elif token[0] in ">)}":
            depth -= 1
        elif depth == 0 and token[0] == "=":
            break
        elif depth == 0:
            found.append(_PARAMETER_NAME.sub("", text[start : token.start()].strip()))
            start = token.end()
    return list(filter(None, found))
