"""The declarations of torch's headers in one compile, indexed for lookup."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache

from cupola.headers.members import Member, members_of
from cupola.headers.namespaces import Namespaces, Scopes
from cupola.headers.outline import NAME, Scope
from cupola.headers.shapes import OPERAND, Kind, Shape

_TYPES = (Kind.CLASS, Kind.ENUM, Kind.ALIAS)
_CONDITIONAL = (Kind.OPERATOR, Kind.SPECIALIZATION, Kind.ASSERTION)
_INSTANTIATION = re.compile(r"template(?<!extern template)\s+(?:class|struct|union)\b[^;{]*;")
_VIRTUAL = re.compile(r"virtual\b[^;{]*(?:\{\}[^;{]*)*")
_CALLED = re.compile(r"(\w+)\s*\(")


@dataclass(eq=False, slots=True)
class Declaration:
    scope: Scope
    code: str
    shape: Shape
    home: Scope | None = None
    """The namespace that a qualified name belongs to, where that is known."""

    @property
    def name(self) -> str:
        return self.shape.names[0]

    @property
    def has_body(self) -> bool:
        return "{" in self.code

    @property
    def is_function(self) -> bool:
        """Whether it surely is one: a using-declaration may name a type."""
        return self.shape.kind is Kind.FUNCTION and not self.code.startswith("using")


class Library:
    def __init__(
        self, declarations: Collection[Declaration], namespaces: Namespaces, code: Iterable[str]
    ) -> None:
        """`code` is all of the program, inside the library and out."""
        self.namespaces = namespaces
        self.by_name: dict[str, list[Declaration]] = defaultdict(list)
        self.roots: list[Declaration] = []
        self.conditional: list[Declaration] = []
        self.outside: dict[tuple[Scope, str], list[Declaration]] = defaultdict(list)
        """Members defined outside their class, by the class."""
        self.virtual: set[str] = set()
        self.instantiated: set[str] = set()
        """Names in explicit instantiations, which emit every member of a class."""
        self.members = cache(self._members)
        self.visible = cache(self._visible)
        for text in code:
            if "virtual" in text:
                self.virtual.update(_CALLED.findall(" ".join(_VIRTUAL.findall(text))))
            if "template" in text:
                self.instantiated.update(NAME.findall(" ".join(_INSTANTIATION.findall(text))))
        self._index(declarations)

    def lookup(self, name: str, scopes: Scopes) -> list[Declaration]:
        return [each for each in self.by_name.get(name, ()) if each.scope in scopes]

    def _index(self, declarations: Collection[Declaration]) -> None:
        types = {each.name for each in declarations if each.shape.kind in _TYPES}
        qualified = []
        for each in declarations:
            if each.shape.kind is Kind.AMBIGUOUS:
                operands = map(OPERAND.fullmatch, each.shape.operands)
                typed = any(operand and operand["name"] in types for operand in operands)
                each.shape = each.shape._replace(
                    kind=Kind.FUNCTION if typed else Kind.ALWAYS, operands=()
                )
            kind = each.shape.kind
            if kind is Kind.ALWAYS:
                self.roots.append(each)
            elif each.shape.qualifiers:
                qualified.append(each)
            elif kind in _CONDITIONAL:
                self.conditional.append(each)
            else:
                for name in each.shape.names:
                    self.by_name[name].append(each)
        for each in sorted(qualified, key=lambda each: each.shape.kind is not Kind.CLASS):
            self._place(each)

    def _place(self, declaration: Declaration) -> None:
        scope = declaration.scope
        for qualifier in declaration.shape.qualifiers:
            found = self.lookup(qualifier, frozenset([scope]))
            if found and all(each.shape.kind is Kind.CLASS for each in found):
                declaration.home = scope
                self.outside[scope, qualifier].append(declaration)
                return
            if (*scope, qualifier) in self.namespaces.all:
                scope = (*scope, qualifier)
            elif qualifier in scope:
                scope = scope[: len(scope) - scope[::-1].index(qualifier)]
            else:
                self.roots.append(declaration)
                return
        declaration.scope = scope
        declaration.shape = declaration.shape._replace(qualifiers=())
        if declaration.shape.kind in _CONDITIONAL:
            self.conditional.append(declaration)
        else:
            self.by_name[declaration.name].append(declaration)

    def _members(self, declaration: Declaration) -> list[Member]:
        return members_of(declaration.code, declaration.name, self.virtual)

    def _visible(self, scope: Scope, qualifiers: tuple[str, ...]) -> Scopes:
        """Where unqualified names look, from a declaration whose own name has those qualifiers."""
        scopes = {scope}
        for qualifier in qualifiers:
            scopes.update(self.namespaces.by_name.get(qualifier, ()))
            scopes.update(each.scope for each in self.by_name.get(qualifier, ()))
        return frozenset().union(*map(self.namespaces.around, scopes))
