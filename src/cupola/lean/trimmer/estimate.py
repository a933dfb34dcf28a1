"""Guesses which of the library's functions the object file will contain.

This is only a guess, and may be wrong without harm: see `bodies`.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cache, partial

from cupola.lean.trimmer import grammar
from cupola.lean.trimmer.arguments import ArgumentEstimate, Function
from cupola.lean.trimmer.bodies import Cut, cut_body
from cupola.lean.trimmer.classify import OPERAND, DeclKind
from cupola.lean.trimmer.code_uses import CodeUses
from cupola.lean.trimmer.hints import UsageHints, base_names, named_by_value, without_declarator
from cupola.lean.trimmer.members import Member, MemberRole, roles_by_name
from cupola.lean.trimmer.namespaces import Scopes
from cupola.lean.trimmer.operands import takes_no_arguments
from cupola.lean.trimmer.outline import NAME, head_of
from cupola.lean.trimmer.symbol_table import Declaration, SymbolTable
from cupola.lean.trimmer.uses import NameUse, UseForm, template_parameters
from cupola.lean.trimmer.walk import AFTER_OBJECT, CALLED, NAMED, Walk, called_in

_CALLED_EMPTY = "called without arguments"
_CONSTRUCTED = "constructed"
_DERIVED_FROM = "derived from"
_MAYBE_VARIABLE = (UseForm.BARE, UseForm.BEFORE_ANGLE, UseForm.DECLARED)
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


class UsedFunctionEstimate(Walk):
    """A class counts as used once some expression may have its type. A function is emitted once it
    is called by name and the program has something to pass for each of its parameters.
    """

    def __init__(self, symbols: SymbolTable) -> None:
        super().__init__(symbols)
        self._arguments = ArgumentEstimate(symbols, self.used, self._operands)
        self._emitted: set[tuple[Declaration, str]] = set()
        self._lacking_arguments: dict[Function, None] = {}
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
        """Discounts variables, which often share a name with a torch function such as `index`."""
        if names := hints.variables:
            variables = {use for use in found if use.name in names and use.form in _MAYBE_VARIABLE}
            found = {NameUse(UseForm.TYPE, use.name) if use in variables else use for use in found}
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
        """Is stricter than real lookup: most such calls are of the standard library's members."""
        if not super()._is_associated(each):
            return False
        parameters = grammar.parameters(each.code)
        if each.is_function and all(
            not parameter or self._operands.fits_no_value(parameter, each)
            for parameter in parameters
        ):
            return False
        generic, visible = template_parameters(each.code), self.symbols.visible(each)
        names = (m.group("qualifier", "name") for m in map(OPERAND.fullmatch, parameters) if m)
        return not each.is_function or any(
            not self.used.isdisjoint(self._arguments.types(qualifier, name, visible))
            for qualifier, name in names
            if qualifier != "std" and name not in generic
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
        head = grammar.SINGLE_COLON.split(head_of(code))[0]
        # No value need have the types that a condition names.
        arguments = _CONDITION.split(head)[0]
        return self._arguments.can_pass(arguments, self.symbols.visible(declaration), generic, 0)

    def _uses_in(self, code_uses: CodeUses) -> frozenset[NameUse]:
        as_types = {NameUse(UseForm.TYPE, each.name) for each in code_uses.probable_variables}
        return code_uses.uses | as_types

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
        rest = without_declarator(code, owner.name) if owner else code
        self._note_constructed(named_by_value(rest))
        self._note_bases(base_names(rest))
        super()._read(code, where, owner)

    def _enter(self, declaration: Declaration, owner: Declaration | None) -> None:
        if declaration.is_function or declaration.info.kind is DeclKind.OPERATOR:
            self._consider(Function(declaration.code, declaration, owner, declaration.name))
        elif declaration.info.kind is not DeclKind.ASSERTION:
            self._read(declaration.code, declaration, owner)

    def _enter_class(self, declaration: Declaration) -> None:
        code, name = declaration.code, declaration.name
        self._read_head(declaration)
        constructed = _how_constructed(code)
        bases = "".join(grammar.SINGLE_COLON.split(head_of(code))[1:])
        self._when(constructed, name, partial(self._note_bases, NAME.findall(bases)))
        outside = self.symbols.outside.get((declaration.scope, name), ())
        defined_outside = {each.name for each in outside}
        for member in self.symbols.members(declaration):
            function = Function(member.code, declaration, declaration, member.name)
            self._schedule_member(function, member.role)
            is_defined = "{" in member.code or member.name in defined_outside
            if member.role is MemberRole.VIRTUAL and is_defined:
                self._when(constructed, name, partial(self._emit, function))
        roles = roles_by_name(code, name)
        for each in outside:
            reach = partial(self._reach_member, each, declaration)
            if each.name in roles or each.name == name:
                member_name = "" if each.name == name else each.name  # Constructors have none.
                self._when([f"emitted in {name}"], member_name, reach)
            elif declaration.has_body:
                reach()

    def _schedule_member(self, member: Function, role: MemberRole) -> None:
        class_name = member.where.name
        calls = [CALLED, called_in(class_name)]
        if role in (MemberRole.METHOD, MemberRole.STATIC, MemberRole.VIRTUAL):
            ways = [*calls, NAMED] if role is MemberRole.STATIC else calls
            self._when(ways, member.name, partial(self._consider, member))
            self._when([_CALLED_EMPTY], member.name, partial(self._consider_empty, member))
        elif (role is MemberRole.CONSTRUCTOR and not _copies(member.code, class_name)) or (
            role is MemberRole.IMPLICIT and "operator()" in member.code.partition("{")[0]
        ):
            ways = _how_constructed(member.where.code)
            self._when(ways, class_name, partial(self._consider, member))
        elif role in (MemberRole.CONSTRUCTOR, MemberRole.IMPLICIT):
            self._consider(member)
        elif role is MemberRole.TYPE:
            self._when([*calls, NAMED], member.name, partial(self._emit, member))
        elif role is not MemberRole.FRIEND_CLASS:
            self._emit(member)

    def _consider_empty(self, function: Function) -> None:
        if takes_no_arguments(function.code):
            self._consider(function)

    def _consider(self, function: Function) -> None:
        if self._arguments.exist_for(function, nullable=False, converted=not function.is_unary):
            self._emit(function)
            if function.is_unary:
                self._resolved_exactly.add(function.overloads)
        else:
            self._lacking_arguments[function] = None

    def _emit(self, function: Function) -> None:
        code, where, owner, name = function
        if (where, code) not in self._emitted:
            self._emitted.add((where, code))
            self._lacking_arguments.pop(function, None)
            self._resolved.add(function.overloads)
            if owner is where:
                self._record(f"emitted in {where.name}", name)
            self._queue.append(partial(self._read, code, where, owner))

    def _resolve_remaining(self) -> bool:
        lacking = self._lacking_arguments
        waiting = [each for each in lacking if (each.where, each.code) not in self._emitted]
        # A call that no overload can answer may be passing a null pointer or an empty container.
        ready = [each for each in waiting if self._is_ready(each)] or [
            each
            for each in waiting
            if each.overloads not in self._resolved
            and each.name not in ("", "operator")
            and self._arguments.exist_for(each, nullable=True)
        ]
        for each in ready:
            self._emit(each)
        return bool(ready)

    def _is_ready(self, function: Function) -> bool:
        """Allows no conversion of a lone argument that another overload takes as it is."""
        has_exact_match = function.is_unary and function.overloads in self._resolved_exactly
        return self._arguments.exist_for(function, nullable=False, converted=not has_exact_match)


@cache
def _how_constructed(class_code: str) -> list[str]:
    abstract = re.search(r"\)[\w\s]*=\s*0\s*;", class_code)
    return [_DERIVED_FROM] if abstract else [_CONSTRUCTED]


@cache
def _copies(constructor: str, class_name: str) -> bool:
    return grammar.parameters(constructor)[0].removeprefix("const ").startswith(class_name)
