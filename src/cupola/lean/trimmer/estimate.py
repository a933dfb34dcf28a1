"""Guesses which of the library's functions the object file will contain.

This is only a guess, and may be wrong without harm: see `bodies`.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cache, partial
from typing import NamedTuple

from cupola.lean.trimmer import grammar
from cupola.lean.trimmer.bodies import Cut, cut_body
from cupola.lean.trimmer.classify import OPERAND, DeclKind
from cupola.lean.trimmer.code_uses import CodeUses
from cupola.lean.trimmer.members import Member, MemberRole, roles_by_name
from cupola.lean.trimmer.namespaces import Scopes
from cupola.lean.trimmer.operands import takes_no_arguments
from cupola.lean.trimmer.outline import NAME, body_start
from cupola.lean.trimmer.symbol_table import Declaration, SymbolTable
from cupola.lean.trimmer.uses import NameUse, UseForm, template_parameters, variables
from cupola.lean.trimmer.walk import AFTER_OBJECT, CALLED, NAMED, Walk, called_in

_CALLED_EMPTY = "called without arguments"
_CONSTRUCTED = "made"
_DERIVED_FROM = "derived from"
_BASES = re.compile(r"\b(?:struct|class)\b[^;{}()]{0,200}?[^:]:([^:][^;{}]*)\{")
_COLON = re.compile(r"(?<!:):(?!:)")
_POINTED_AT = re.compile(r"\b\w+\b(?:\s+const)?\s*(?:[*&]|::)|[pP]tr<[\w\s:]*>(?!\s*::)", re.ASCII)
_NULLABLE = re.compile(r"\*|(?:ptr|optional|vector|function|Ref|list)\s*<|Ptr\b")
_TYPE_NAME = re.compile(r"(?:(\w+)\s*::\s*)?\b([A-Za-z_]\w*)\b(?!\s*::)")
_LIST_TOKEN = re.compile(r"[<({]|[>)}]|,|=")
_PARAMETER_NAME = re.compile(r"(?<=[\w>&*])(?<!const)(?:\s+|(?<=[>&*]))\w+$")
_MAYBE_VARIABLE = (UseForm.BARE, UseForm.BEFORE_ANGLE, UseForm.DECLARED)
_CONVERSION_STEPS = 2
_COMPOUND_ASSIGNMENT = re.compile(r"[^{]*\boperator\s*(?:[-+*/%^&|]|<<|>>)=")
_CONDITION = re.compile(r"\b(?:enable_if|enable_if_t|void_t)\b")
_AS_MEMBER = {
    UseForm.BARE: NAMED,
    UseForm.FIELD: NAMED,
    UseForm.CALL: CALLED,
    UseForm.BEFORE_ANGLE: CALLED,
    UseForm.MEMBER_CALL: CALLED,
    UseForm.EMPTY_CALL: _CALLED_EMPTY,
    UseForm.EMPTY_MEMBER_CALL: _CALLED_EMPTY,
}


class UsageHints(NamedTuple):
    """What code outside the library shows of the way in which it uses names."""

    variables: frozenset[str] = frozenset()
    constructed: frozenset[str] = frozenset()
    bases: frozenset[str] = frozenset()


def hints(code: str, words: Collection[str]) -> UsageHints:
    """Only about those words."""
    groups = variables(code), _named_by_value(code), _bases(code)
    return UsageHints(*(frozenset(name for name in group if name in words) for group in groups))


class _Function(NamedTuple):
    code: str
    where: Declaration
    owner: Declaration | None
    name: str

    @property
    def overloads(self) -> tuple[object, str]:
        """Equal for all the functions that one call chooses among."""
        return self.owner.name if self.owner else self.where.scope, self.name

    @property
    def is_unary(self) -> bool:
        """Whether it stands outside any class, and needs one argument."""
        return self.owner is None and len(_required_parameters(self.code)) == 1


class UsedFunctionEstimate(Walk):
    """A class counts as used once some expression may have its type. A function runs once it is
    called by name and the program has something to pass for each of its parameters.
    """

    def __init__(self, symbols: SymbolTable) -> None:
        super().__init__(symbols)
        self._emitted: set[tuple[Declaration, str]] = set()
        self._lacking_arguments: dict[_Function, None] = {}
        self._resolved: set[tuple[object, str]] = set()
        self._resolved_exactly: set[tuple[object, str]] = set()
        self._constructed: set[str] = set()

    def cut(self, declaration: Declaration, member: Member | None) -> Cut | None:
        code = member.code if member else declaration.code
        if (declaration, code) in self._emitted or "" in declaration.scope:
            return None
        names = declaration.name, *declaration.info.qualifiers
        if not self.symbols.instantiated.isdisjoint(names):
            return None
        if member is None and declaration.info.kind not in (DeclKind.FUNCTION, DeclKind.OPERATOR):
            return None
        if member and member.role in (MemberRole.TYPE, MemberRole.FIELD, MemberRole.OTHER):
            return None
        is_constructor = member is not None and member.role is MemberRole.CONSTRUCTOR
        cut = cut_body(code, constructor_in_class=is_constructor)
        # What `extern template` names is never emitted here, so a wrong guess would not show.
        is_template = "template" in code or declaration.code.startswith("template")
        if cut and is_template and not self.symbols.external.isdisjoint((cut.name, *names)):
            return None
        return cut

    def add_root_with_hints(
        self, hints: UsageHints, found: Collection[NameUse], visible: Scopes, *, system: bool
    ) -> None:
        """A variable is often called like one of torch's functions, such as `index` or `grad`."""
        if names := hints.variables:
            found = {
                NameUse(UseForm.TYPE, use.name)
                if use.name in names and use.form in _MAYBE_VARIABLE
                else use
                for use in found
            }
        self.add_root(found, visible, system=system)
        self._note_constructed(hints.constructed)
        self._note_bases(hints.bases)

    def _note_constructed(self, names: frozenset[str]) -> None:
        new = names - self._constructed
        self._constructed |= new
        for name in new:
            self._record(_CONSTRUCTED, name)

    def _note_bases(self, names: Collection[str]) -> None:
        for name in names:
            self._record(_CONSTRUCTED, name)
            self._record(_DERIVED_FROM, name)

    def _is_associated(self, each: Declaration) -> bool:
        """Most calls that might lead here are really of the standard library's own members."""
        if not super()._is_associated(each):
            return False
        parameters = grammar.parameters(each.code)
        if each.is_function and all(
            not parameter or self._operands.fits_no_value(parameter, each)
            for parameter in parameters
        ):
            return False
        operands = map(OPERAND.fullmatch, parameters)
        generic, visible = template_parameters(each.code), self.symbols.visible(each)
        return not each.is_function or any(
            not self.used.isdisjoint(self._types(operand["qualifier"], operand["name"], visible))
            for operand in operands
            if operand and operand["qualifier"] != "std" and operand["name"] not in generic
        )

    def _is_needed(self, declaration: Declaration) -> bool:
        if not super()._is_needed(declaration):
            return False
        kind, _, _, operands = declaration.info
        code = declaration.code
        if kind is DeclKind.OPERATOR:
            # Neither `a += {1, 2}` nor `a == nullptr` names the type on its right.
            named = operands[:1] if _COMPOUND_ASSIGNMENT.match(code) else operands
            return not any(
                "*" not in each and self._operands.fits_no_value(each, declaration)
                for each in named
            )
        if kind is not DeclKind.SPECIALIZATION:
            return True
        generic = frozenset([*template_parameters(code), declaration.name])
        head = _COLON.split(code[: body_start(code)])[0]
        # No value need have the types that a condition names.
        arguments = _CONDITION.split(head)[0]
        return self._can_pass(arguments, self.symbols.visible(declaration), generic, 0)

    def _uses_in(self, code_uses: CodeUses) -> frozenset[NameUse]:
        return code_uses.uses | {
            NameUse(UseForm.TYPE, each.name) for each in code_uses.probable_variables
        }

    def _follow(self, use: NameUse, visible: Scopes, *, system: bool = False) -> None:
        # System headers name their own things, whatever functions of that name torch has.
        if system and use.form in _MAYBE_VARIABLE:
            use = use._replace(form=UseForm.TYPE)
        super()._follow(use, visible, system=system)

    def _may_be_class(self, qualifier: str, *, has_name: bool) -> bool:
        return not has_name or qualifier in self.symbols.by_name

    def _note_member(self, use: NameUse, *, system: bool) -> None:
        if use.form in AFTER_OBJECT or not system:
            self._record(_AS_MEMBER[use.form], use.name)

    def _read(self, code: str, where: Declaration, owner: Declaration | None = None) -> None:
        rest = _without_declarator(code, owner.name) if owner else code
        self._note_constructed(_named_by_value(rest))
        self._note_bases(_bases(rest))
        super()._read(code, where, owner)

    def _enter(self, declaration: Declaration, owner: Declaration | None) -> None:
        if declaration.is_function or declaration.info.kind is DeclKind.OPERATOR:
            self._consider(_Function(declaration.code, declaration, owner, declaration.name))
        elif declaration.info.kind is not DeclKind.ASSERTION:
            self._read(declaration.code, declaration, owner)

    def _enter_class(self, declaration: Declaration) -> None:
        code, name = declaration.code, declaration.name
        self._read_head(declaration)
        constructed = _how_constructed(code)
        bases = "".join(_COLON.split(code[: body_start(code)])[1:])
        self._when(constructed, name, partial(self._note_bases, NAME.findall(bases)))
        outside = self.symbols.outside.get((declaration.scope, name), ())
        defined_outside = {each.name for each in outside}
        for member in self.symbols.members(declaration):
            function = _Function(member.code, declaration, declaration, member.name)
            self._schedule_member(function, member.role)
            if member.role is MemberRole.VIRTUAL and (
                "{" in member.code or member.name in defined_outside
            ):
                self._when(constructed, name, partial(self._emit, function))
        roles = roles_by_name(code, name)
        for each in outside:
            reach = partial(self._reach_member, each, declaration)
            if each.name in roles or each.name == name:
                self._when([f"run in {name}"], each.name * (each.name != name), reach)
            elif declaration.has_body:
                reach()

    def _schedule_member(self, member: _Function, role: MemberRole) -> None:
        class_name = member.where.name
        calls = [CALLED, called_in(class_name)]
        if role in (MemberRole.METHOD, MemberRole.STATIC, MemberRole.VIRTUAL):
            ways = [*calls, NAMED] if role is MemberRole.STATIC else calls
            self._when(ways, member.name, partial(self._consider, member))
            self._when([_CALLED_EMPTY], member.name, partial(self._consider_empty, member))
        elif (role is MemberRole.CONSTRUCTOR and not _copies(member.code, class_name)) or (
            role is MemberRole.IMPLICIT and "operator()" in member.code.partition("{")[0]
        ):
            self._when(
                _how_constructed(member.where.code), class_name, partial(self._consider, member)
            )
        elif role in (MemberRole.CONSTRUCTOR, MemberRole.IMPLICIT):
            self._consider(member)
        elif role is MemberRole.TYPE:
            self._when([*calls, NAMED], member.name, partial(self._emit, member))
        elif role is not MemberRole.FRIEND_CLASS:
            self._emit(member)

    def _consider_empty(self, function: _Function) -> None:
        if takes_no_arguments(function.code):
            self._consider(function)

    def _consider(self, function: _Function) -> None:
        if self._has_arguments(function, nullable=False, converted=not function.is_unary):
            self._emit(function)
            if function.is_unary:
                self._resolved_exactly.add(function.overloads)
        else:
            self._lacking_arguments[function] = None

    def _emit(self, function: _Function) -> None:
        code, where, owner, name = function
        if (where, code) not in self._emitted:
            self._emitted.add((where, code))
            self._lacking_arguments.pop(function, None)
            self._resolved.add(function.overloads)
            if owner is where:
                self._record(f"run in {where.name}", name)
            self._queue.append(partial(self._read, code, where, owner))

    def _resolve_remaining(self) -> bool:
        waiting = [
            each for each in self._lacking_arguments if (each.where, each.code) not in self._emitted
        ]
        # A call that no overload can answer may be passing a null pointer or an empty container.
        ready = [each for each in waiting if self._is_ready(each)] or [
            each
            for each in waiting
            if each.overloads not in self._resolved
            and each.name not in ("", "operator")
            and self._has_arguments(each, nullable=True)
        ]
        for each in ready:
            self._emit(each)
        return bool(ready)

    def _is_ready(self, function: _Function) -> bool:
        """Where one overload takes the only argument as it is, few calls mean another."""
        has_exact_match = function.is_unary and function.overloads in self._resolved_exactly
        return self._has_arguments(function, nullable=False, converted=not has_exact_match)

    def _has_arguments(
        self, function: _Function, *, nullable: bool, converted: bool = True
    ) -> bool:
        code, where, owner, name = function
        parameters = _required_parameters(code)
        if not parameters:
            return True
        generic = _local_names(code, owner.code if owner else "", owner.name if owner else "")
        # An operator found by conversions alone, with no operand of its own, is hardly ever used.
        steps = _CONVERSION_STEPS if converted and (owner or name != "operator") else 0
        visible = self.symbols.visible(where)
        return all(
            (nullable and _NULLABLE.search(each)) or self._can_pass(each, visible, generic, steps)
            for each in parameters
        )

    def _can_pass(
        self, parameter: str, visible: Scopes, generic: frozenset[str], steps: int
    ) -> bool:
        for qualifier, name in _type_names(parameter):
            if qualifier and qualifier not in self.symbols.namespaces.by_name:
                qualifier, name = "", qualifier
            if name in self.symbols.by_name and name not in generic:
                found = self._types(qualifier, name, visible)
                if found and not any(
                    self._can_have(each, generic | {name}, steps) for each in found
                ):
                    return False
        return True

    def _types(self, qualifier: str | None, name: str, visible: Scopes) -> list[Declaration]:
        scopes = self.symbols.namespaces.named(qualifier) if qualifier else visible
        return [each for each in self.symbols.lookup(name, scopes) if not each.is_function]

    def _can_have(self, declaration: Declaration, generic: frozenset[str], steps: int) -> bool:
        kind = declaration.info.kind
        if declaration in self.used or kind in (DeclKind.CONSTANT, DeclKind.FUNCTION):
            return True
        generic = generic.union(template_parameters(declaration.code))
        visible = self.symbols.visible(declaration)
        if kind is DeclKind.ALIAS:
            return self._can_pass(declaration.code, visible, generic, steps)
        return steps > 0 and any(
            self._can_pass(parameter, visible, generic.union(template_parameters(code)), steps - 1)
            for code in self._operands.conversions(declaration)
            for parameter in _required_parameters(code)[:1] or [""]
        )


_type_names = cache(_TYPE_NAME.findall)


@cache
def _local_names(code: str, class_code: str, class_name: str) -> frozenset[str]:
    members = roles_by_name(class_code, class_name) if class_code else ()
    return frozenset(
        [*template_parameters(code), *template_parameters(class_code), *members, class_name]
    )


@cache
def _named_by_value(code: str) -> frozenset[str]:
    """The classes that the code names other than through a pointer count as constructed."""
    return frozenset(NAME.findall(_POINTED_AT.sub(" ", code)))


@cache
def _bases(code: str) -> list[str]:
    found = _BASES.findall(code) if "struct" in code or "class" in code else ()
    return NAME.findall(" ".join(found))


@cache
def _how_constructed(class_code: str) -> list[str]:
    abstract = re.search(r"\)[\w\s]*=\s*0\s*;", class_code)
    return [_DERIVED_FROM] if abstract else [_CONSTRUCTED]


@cache
def _without_declarator(member: str, class_name: str) -> str:
    """A constructor or destructor names its class without making one."""
    head = member[: body_start(member)].partition("(")[0]
    return member[len(head) :] if head.rstrip().endswith(class_name) else member


@cache
def _copies(constructor: str, class_name: str) -> bool:
    return grammar.parameters(constructor)[0].removeprefix("const ").startswith(class_name)


@cache
def _required_parameters(function: str) -> list[str]:
    """The types of the parameters that have no default."""
    text = (grammar.parameter_text(function) or "") + ","
    found, depth, start = [], 0, 0
    for token in _LIST_TOKEN.finditer(text):
        depth += (token[0] in "<({") - (token[0] in ">)}")
        if depth == 0 and token[0] == "=":
            break
        if depth == 0 and token[0] == ",":
            found.append(_PARAMETER_NAME.sub("", text[start : token.start()].strip()))
            start = token.end()
    return list(filter(None, found))
