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
from cupola.lean.trimmer.code_uses import CodeUses
from cupola.lean.trimmer.library import Declaration, Library
from cupola.lean.trimmer.members import Member, Role, roles_by_name
from cupola.lean.trimmer.namespaces import Scopes
from cupola.lean.trimmer.operands import takes_no_arguments
from cupola.lean.trimmer.outline import NAME, body_start
from cupola.lean.trimmer.shapes import OPERAND, Kind
from cupola.lean.trimmer.uses import Form, Use, template_parameters, variables
from cupola.lean.trimmer.walk import AFTER_OBJECT, CALLED, NAMED, Walk, called_in

_CALLED_EMPTY = "called without arguments"
_MADE = "made"
_DERIVED_FROM = "derived from"
_BASES = re.compile(r"\b(?:struct|class)\b[^;{}()]{0,200}?[^:]:([^:][^;{}]*)\{")
_COLON = re.compile(r"(?<!:):(?!:)")
_POINTED_AT = re.compile(r"\b\w+\b(?:\s+const)?\s*(?:[*&]|::)|[pP]tr<[\w\s:]*>(?!\s*::)", re.ASCII)
_NULLABLE = re.compile(r"\*|(?:ptr|optional|vector|function|Ref|list)\s*<|Ptr\b")
_TYPE_NAME = re.compile(r"(?:(\w+)\s*::\s*)?\b([A-Za-z_]\w*)\b(?!\s*::)")
_LIST_MARK = re.compile(r"[<({]|[>)}]|,|=")
_PARAMETER_NAME = re.compile(r"(?<=[\w>&*])(?<!const)(?:\s+|(?<=[>&*]))\w+$")
_MAYBE_VARIABLE = (Form.BARE, Form.BEFORE_ANGLE, Form.DECLARED)
_CONVERSION_STEPS = 2
_COMPOUND_ASSIGNMENT = re.compile(r"[^{]*\boperator\s*(?:[-+*/%^&|]|<<|>>)=")
_CONDITION = re.compile(r"\b(?:enable_if|enable_if_t|void_t)\b")
_AS_MEMBER = {
    Form.BARE: NAMED,
    Form.FIELD: NAMED,
    Form.CALL: CALLED,
    Form.BEFORE_ANGLE: CALLED,
    Form.MEMBER_CALL: CALLED,
    Form.EMPTY_CALL: _CALLED_EMPTY,
    Form.EMPTY_MEMBER_CALL: _CALLED_EMPTY,
}


class Hints(NamedTuple):
    """What code outside the library shows of the way in which it uses names."""

    variables: frozenset[str] = frozenset()
    made: frozenset[str] = frozenset()
    bases: frozenset[str] = frozenset()


def hints(code: str, words: Collection[str]) -> Hints:
    """Only about those words."""
    groups = variables(code), _named_by_value(code), _bases(code)
    return Hints(*(frozenset(name for name in group if name in words) for group in groups))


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

    def __init__(self, library: Library) -> None:
        super().__init__(library)
        self._running: set[tuple[Declaration, str]] = set()
        self._lacking_arguments: dict[_Function, None] = {}
        self._answered: set[tuple[object, str]] = set()
        self._answered_exactly: set[tuple[object, str]] = set()
        self._made: set[str] = set()

    def cut(self, declaration: Declaration, member: Member | None) -> Cut | None:
        code = member.code if member else declaration.code
        if (declaration, code) in self._running or "" in declaration.scope:
            return None
        names = declaration.name, *declaration.shape.qualifiers
        if not self.library.instantiated.isdisjoint(names):
            return None
        if member is None and declaration.shape.kind not in (Kind.FUNCTION, Kind.OPERATOR):
            return None
        if member and member.role in (Role.TYPE, Role.FIELD, Role.OTHER):
            return None
        is_constructor = member is not None and member.role is Role.CONSTRUCTOR
        cut = cut_body(code, constructor_in_class=is_constructor)
        # What `extern template` names is never emitted here, so a wrong guess would not show.
        is_template = "template" in code or declaration.code.startswith("template")
        if cut and is_template and not self.library.external.isdisjoint((cut.name, *names)):
            return None
        return cut

    def start_from_code(
        self, shown: Hints, found: Collection[Use], visible: Scopes, *, system: bool
    ) -> None:
        """A variable is often called like one of torch's functions, such as `index` or `grad`."""
        if names := shown.variables:
            found = {
                Use(Form.TYPE, use.name)
                if use.name in names and use.form in _MAYBE_VARIABLE
                else use
                for use in found
            }
        self.start_from(found, visible, system=system)
        self._note_made(shown.made)
        self._note_bases(shown.bases)

    def _note_made(self, names: frozenset[str]) -> None:
        new = names - self._made
        self._made |= new
        for name in new:
            self._establish(_MADE, name)

    def _note_bases(self, names: Collection[str]) -> None:
        for name in names:
            self._establish(_MADE, name)
            self._establish(_DERIVED_FROM, name)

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
        generic, visible = template_parameters(each.code), self.library.visible(each)
        return not each.is_function or any(
            not self.used.isdisjoint(self._types(operand["qualifier"], operand["name"], visible))
            for operand in operands
            if operand and operand["qualifier"] != "std" and operand["name"] not in generic
        )

    def _is_needed(self, declaration: Declaration) -> bool:
        if not super()._is_needed(declaration):
            return False
        kind, _, _, operands = declaration.shape
        code = declaration.code
        if kind is Kind.OPERATOR:
            # Neither `a += {1, 2}` nor `a == nullptr` names the type on its right.
            named = operands[:1] if _COMPOUND_ASSIGNMENT.match(code) else operands
            return not any(
                "*" not in each and self._operands.fits_no_value(each, declaration)
                for each in named
            )
        if kind is not Kind.SPECIALIZATION:
            return True
        generic = frozenset([*template_parameters(code), declaration.name])
        head = _COLON.split(code[: body_start(code)])[0]
        # No value need have the types that a condition names.
        arguments = _CONDITION.split(head)[0]
        return self._can_pass(arguments, self.library.visible(declaration), generic, 0)

    def _uses_in(self, reading: CodeUses) -> frozenset[Use]:
        return reading.uses | {Use(Form.TYPE, each.name) for each in reading.probable_variables}

    def _follow(self, use: Use, visible: Scopes, *, system: bool = False) -> None:
        # System headers name their own things, whatever functions of that name torch has.
        if system and use.form in _MAYBE_VARIABLE:
            use = use._replace(form=Form.TYPE)
        super()._follow(use, visible, system=system)

    def _may_be_class(self, qualifier: str, *, has_name: bool) -> bool:
        return not has_name or qualifier in self.library.by_name

    def _note_member(self, use: Use, *, system: bool) -> None:
        if use.form in AFTER_OBJECT or not system:
            self._establish(_AS_MEMBER[use.form], use.name)

    def _read(self, code: str, where: Declaration, owner: Declaration | None = None) -> None:
        rest = _without_declarator(code, owner.name) if owner else code
        self._note_made(_named_by_value(rest))
        self._note_bases(_bases(rest))
        super()._read(code, where, owner)

    def _enter(self, declaration: Declaration, owner: Declaration | None) -> None:
        if declaration.is_function or declaration.shape.kind is Kind.OPERATOR:
            self._consider(_Function(declaration.code, declaration, owner, declaration.name))
        elif declaration.shape.kind is not Kind.ASSERTION:
            self._read(declaration.code, declaration, owner)

    def _enter_class(self, declaration: Declaration) -> None:
        code, name = declaration.code, declaration.name
        self._read_head(declaration)
        made = _how_made(code)
        bases = "".join(_COLON.split(code[: body_start(code)])[1:])
        self._when(made, name, partial(self._note_bases, NAME.findall(bases)))
        outside = self.library.outside.get((declaration.scope, name), ())
        defined_outside = {each.name for each in outside}
        for member in self.library.members(declaration):
            function = _Function(member.code, declaration, declaration, member.name)
            self._await(function, member.role)
            if member.role is Role.VIRTUAL and (
                "{" in member.code or member.name in defined_outside
            ):
                self._when(made, name, partial(self._run, function))
        roles = roles_by_name(code, name)
        for each in outside:
            reach = partial(self._reach_member, each, declaration)
            if each.name in roles or each.name == name:
                self._when([f"run in {name}"], each.name * (each.name != name), reach)
            elif declaration.has_body:
                reach()

    def _await(self, member: _Function, role: Role) -> None:
        class_name = member.where.name
        calls = [CALLED, called_in(class_name)]
        if role in (Role.METHOD, Role.STATIC, Role.VIRTUAL):
            hows = [*calls, NAMED] if role is Role.STATIC else calls
            self._when(hows, member.name, partial(self._consider, member))
            self._when([_CALLED_EMPTY], member.name, partial(self._consider_empty, member))
        elif (role is Role.CONSTRUCTOR and not _copies(member.code, class_name)) or (
            role is Role.IMPLICIT and "operator()" in member.code.partition("{")[0]
        ):
            self._when(_how_made(member.where.code), class_name, partial(self._consider, member))
        elif role in (Role.CONSTRUCTOR, Role.IMPLICIT):
            self._consider(member)
        elif role is Role.TYPE:
            self._when([*calls, NAMED], member.name, partial(self._run, member))
        elif role is not Role.FRIEND_CLASS:
            self._run(member)

    def _consider_empty(self, function: _Function) -> None:
        if takes_no_arguments(function.code):
            self._consider(function)

    def _consider(self, function: _Function) -> None:
        if self._has_arguments(function, nullable=False, converted=not function.is_unary):
            self._run(function)
            if function.is_unary:
                self._answered_exactly.add(function.overloads)
        else:
            self._lacking_arguments[function] = None

    def _run(self, function: _Function) -> None:
        code, where, owner, name = function
        if (where, code) not in self._running:
            self._running.add((where, code))
            self._lacking_arguments.pop(function, None)
            self._answered.add(function.overloads)
            if owner is where:
                self._establish(f"run in {where.name}", name)
            self._queue.append(partial(self._read, code, where, owner))

    def _stalled(self) -> bool:
        waiting = [
            each for each in self._lacking_arguments if (each.where, each.code) not in self._running
        ]
        # A call that no overload can answer may be passing a null pointer or an empty container.
        ready = [each for each in waiting if self._is_ready(each)] or [
            each
            for each in waiting
            if each.overloads not in self._answered
            and each.name not in ("", "operator")
            and self._has_arguments(each, nullable=True)
        ]
        for each in ready:
            self._run(each)
        return bool(ready)

    def _is_ready(self, function: _Function) -> bool:
        """Where one overload takes the only argument as it is, few calls mean another."""
        rivalled = function.is_unary and function.overloads in self._answered_exactly
        return self._has_arguments(function, nullable=False, converted=not rivalled)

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
        visible = self.library.visible(where)
        return all(
            (nullable and _NULLABLE.search(each)) or self._can_pass(each, visible, generic, steps)
            for each in parameters
        )

    def _can_pass(
        self, parameter: str, visible: Scopes, generic: frozenset[str], steps: int
    ) -> bool:
        for qualifier, name in _type_names(parameter):
            if qualifier and qualifier not in self.library.namespaces.by_name:
                qualifier, name = "", qualifier
            if name in self.library.by_name and name not in generic:
                found = self._types(qualifier, name, visible)
                if found and not any(
                    self._can_have(each, generic | {name}, steps) for each in found
                ):
                    return False
        return True

    def _types(self, qualifier: str | None, name: str, visible: Scopes) -> list[Declaration]:
        scopes = self.library.namespaces.named(qualifier) if qualifier else visible
        return [each for each in self.library.lookup(name, scopes) if not each.is_function]

    def _can_have(self, declaration: Declaration, generic: frozenset[str], steps: int) -> bool:
        kind = declaration.shape.kind
        if declaration in self.used or kind in (Kind.CONSTANT, Kind.FUNCTION):
            return True
        generic = generic.union(template_parameters(declaration.code))
        visible = self.library.visible(declaration)
        if kind is Kind.ALIAS:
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
def _how_made(class_code: str) -> list[str]:
    abstract = re.search(r"\)[\w\s]*=\s*0\s*;", class_code)
    return [_DERIVED_FROM] if abstract else [_MADE]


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
    for mark in _LIST_MARK.finditer(text):
        depth += (mark[0] in "<({") - (mark[0] in ">)}")
        if depth == 0 and mark[0] == "=":
            break
        if depth == 0 and mark[0] == ",":
            found.append(_PARAMETER_NAME.sub("", text[start : mark.start()].strip()))
            start = mark.end()
    return list(filter(None, found))
