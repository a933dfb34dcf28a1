"""Indexes the library's declarations in one compile for name lookup."""

from __future__ import annotations

import re
import string
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from cupola.lean.trimmer import grammar
from cupola.lean.trimmer.classify import OPERAND, DeclInfo, DeclKind, declares_in_another_scope
from cupola.lean.trimmer.members import Member, members_of, with_overrides
from cupola.lean.trimmer.namespaces import Namespaces, Scopes
from cupola.lean.trimmer.outline import NAME, Scope, skeleton
from cupola.lean.trimmer.parsing import non_std_decls
from cupola.lean.trimmer.text import TextSection

_TYPES = (DeclKind.CLASS, DeclKind.ENUM, DeclKind.ALIAS)
_CONDITIONAL = (DeclKind.OPERATOR, DeclKind.SPECIALIZATION, DeclKind.ASSERTION)
# `template struct Box<int>;`
_INSTANTIATION = re.compile(r"template(?<!extern template)\s+(?:class|struct|union)\b[^;{]*;")
_EXTERN_TEMPLATE = re.compile(r"extern\s+template\b")
_VIRTUAL = re.compile(r"virtual\b[^;{]*(?:\{\}[^;{]*)*")
_C_TYPE = re.compile(r"Py\w*Object|\w+_t")
_NOT_A_WORD = str.maketrans(dict.fromkeys(string.punctuation.replace("_", "") + "\0", " "))
_STATEMENTS = frozenset(
    "asm break case catch continue do else for goto if return switch throw try while".split()  # noqa: SIM905
)
_CALLED = re.compile(r"(\w+)\s*\(")


@dataclass(eq=False, slots=True)
class Declaration:
    scope: Scope
    code: str
    info: DeclInfo
    namespaces: Namespaces
    """These reflect only the using-directives that precede the declaration."""
    home: Scope | None = None
    """This is the namespace that a qualified name belongs to, if known."""

    @property
    def name(self) -> str:
        return self.info.names[0]

    @property
    def has_body(self) -> bool:
        return "{" in self.code

    @property
    def is_class(self) -> bool:
        if self.info.kind is DeclKind.SPECIALIZATION:
            return bool(grammar.CLASS.fullmatch(grammar.bare_skeleton(self.code)))
        return self.info.kind is DeclKind.CLASS

    @property
    def is_function(self) -> bool:
        """Tells whether it is surely a function: a using-declaration may name a type."""
        return self.info.kind is DeclKind.FUNCTION and not self.code.startswith("using")


class SpecialNames(NamedTuple):
    """Holds the names that a section makes special, wherever they are declared."""

    virtual: set[str]
    instantiated: set[str]
    external: set[str]


class SymbolTable:
    def __init__(
        self,
        declarations: Collection[Declaration],
        namespaces: Namespaces,
        special: Iterable[SpecialNames],
    ) -> None:
        """`special` covers the whole translation unit, inside the library and out."""
        self.namespaces = namespaces
        self.by_name: dict[str, list[Declaration]] = defaultdict(list)
        self.always_kept: list[Declaration] = []
        self.conditional: list[Declaration] = []
        self.outside: dict[tuple[Scope, str], list[Declaration]] = defaultdict(list)
        """This maps each class to the members that are defined outside it."""
        self.virtual: set[str] = set()
        self.instantiated: set[str] = set()
        """These names occur in explicit instantiations, which emit every member of a class."""
        self.external: set[str] = set()
        """`extern template` leaves these templates to another object file."""
        specializations = (d for d in declarations if d.info.kind is DeclKind.SPECIALIZATION)
        self.specialized = {each.name for each in specializations}
        self.members = cache(self._members)
        self.visible = cache(self._visible)
        for virtual, instantiated, external in special:
            self.virtual |= virtual
            self.external |= external
            self.instantiated |= instantiated
        self._index(declarations)

    def lookup(self, name: str, scopes: Scopes) -> list[Declaration]:
        return [each for each in self.by_name.get(name, ()) if each.scope in scopes]

    def _index(self, declarations: Collection[Declaration]) -> None:
        types = {each.name for each in declarations if each.info.kind in _TYPES}
        classes = types - self.namespaces.by_name.keys()
        # A constructor defined outside its class has the class's name, and is no free function.
        functions = {
            each.name
            for each in declarations
            if each.is_function and classes.isdisjoint(each.info.qualifiers)
        }
        homes: dict[str, set[Scope]] = defaultdict(set)
        qualified = []
        for each in declarations:
            if each.info.kind is DeclKind.AMBIGUOUS:
                typed = any(_is_type(operand, each, homes) for operand in each.info.operands)
                kind = DeclKind.FUNCTION if typed else DeclKind.ALWAYS
                each.info = each.info._replace(kind=kind, operands=())
            using = each.info.kind is DeclKind.FUNCTION and not each.is_function
            if each.name in types and (using or each.info.kind in _TYPES):
                homes[each.name].add(each.scope)
                if using and each.name not in functions and "std" not in each.code:
                    each.info = each.info._replace(kind=DeclKind.ALIAS)
            kind = each.info.kind
            if kind is DeclKind.ALWAYS:
                self.always_kept.append(each)
            elif each.info.qualifiers:
                qualified.append(each)
            elif kind in _CONDITIONAL:
                self.conditional.append(each)
            else:
                for name in each.info.names:
                    self.by_name[name].append(each)
        for each in sorted(qualified, key=lambda each: each.info.kind is not DeclKind.CLASS):
            self._index_qualified(each)

    def _index_qualified(self, declaration: Declaration) -> None:
        scope = declaration.scope
        for qualifier in declaration.info.qualifiers:
            found = self.lookup(qualifier, frozenset([scope]))
            if found and all(each.info.kind is DeclKind.CLASS for each in found):
                declaration.home = scope
                self.outside[scope, qualifier].append(declaration)
                return
            if (*scope, qualifier) in self.namespaces.all:
                scope = (*scope, qualifier)
            elif qualifier in scope:
                scope = scope[: len(scope) - scope[::-1].index(qualifier)]
            else:
                self.always_kept.append(declaration)
                return
        declaration.scope = scope
        declaration.info = declaration.info._replace(qualifiers=())
        if declaration.info.kind in _CONDITIONAL:
            self.conditional.append(declaration)
        else:
            self.by_name[declaration.name].append(declaration)

    def _members(self, declaration: Declaration) -> list[Member]:
        members = members_of(declaration.code, declaration.name)
        return with_overrides(members, declaration.code, self.virtual)

    def _visible(self, declaration: Declaration) -> Scopes:
        """Returns the namespaces in which the declaration's unqualified names are looked up."""
        around = declaration.namespaces.around
        if declaration.home is not None:
            return around(declaration.home)
        if declaration.info.kind is DeclKind.ALWAYS:
            if not declares_in_another_scope(declaration.code):
                return around(declaration.scope)
        elif not declaration.info.qualifiers:
            return around(declaration.scope)
        head = NAME.findall(skeleton(declaration.code))
        scopes = {declaration.scope}
        scopes.update(*(self.namespaces.by_name.get(name, ()) for name in head))
        scopes.update(each.scope for name in head for each in self.by_name.get(name, ()))
        return frozenset().union(*map(around, scopes))


def _is_type(operand: str, where: Declaration, homes: dict[str, set[Scope]]) -> bool:
    """`homes` has the namespaces that declare each type: `ScalarType::Half` is not the class."""
    match = OPERAND.fullmatch(operand)
    if match is None:
        return False
    name, qualifier = match.group("name", "qualifier")
    if qualifier == "std" and name in homes:
        return True
    view = where.namespaces
    scopes = view.named(qualifier) if qualifier else view.around(where.scope)
    return bool(_C_TYPE.fullmatch(name)) or not scopes.isdisjoint(homes.get(name, ()))


@cache
def special_names(section: TextSection) -> SpecialNames:
    code = section.code
    virtual = _CALLED.findall(" ".join(_VIRTUAL.findall(code))) if "virtual" in code else ()
    instantiations = _INSTANTIATION.findall(code) if "template" in code else ()
    external = {
        name
        for decl in (non_std_decls(section) if "extern" in code and "template" in code else ())
        if _EXTERN_TEMPLATE.search(decl.code)
        for name in _instantiated_names(decl.code)
    }
    return SpecialNames(set(virtual), set(NAME.findall(" ".join(instantiations))), external)


def _instantiated_names(code: str) -> list[str]:
    outer = skeleton(_EXTERN_TEMPLATE.sub("", code))
    if match := grammar.CLASS.fullmatch(outer):
        return [match["name"]]
    if match := grammar.FUNCTION.fullmatch(outer):
        return [grammar.function_name(match)]
    return NAME.findall(outer)


@cache
def words_of(section: TextSection) -> set[str]:
    """Returns every word in the section that could be a name."""
    return set(section.code.translate(_NOT_A_WORD).split()) - _STATEMENTS
