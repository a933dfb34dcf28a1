"""Follows names from the user's code into the library, until nothing new is found.

Lookup is modelled generously: it finds every declaration that a compiler could consider, and
many that it would not.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache

from cupola.headers import grammar
from cupola.headers.library import Declaration, Library
from cupola.headers.members import Role
from cupola.headers.namespaces import Scopes
from cupola.headers.outline import NAME, Scope
from cupola.headers.shapes import OPERAND, Kind
from cupola.headers.uses import Form, Use, template_parameters, uses, variables

Action = Callable[[], None]
Fact = tuple[str, str]
"""How a member's name has been seen, and the name."""

CALLED = "called"
CALLED_EMPTY = "called without arguments"
NAMED = "named"

# The language calls these for loops, structured bindings and coroutines without naming them.
_CALLED_IMPLICITLY = """begin end get size data await_ready await_suspend await_resume
    await_transform initial_suspend final_suspend get_return_object return_value return_void
    get_return_object_on_allocation_failure yield_value unhandled_exception""".split()  # noqa: SIM905
_TYPE_KEY = re.compile(r"\b(?:struct|class|union|enum)\b")
_USING_DECLARATION = re.compile(r"\busing\s+(?!\w+\s*=)")
_ENUMERATOR = re.compile(r"(?<=[{,])\s*\w+\s*(?=[,}=])")
_UNQUALIFIED = (Form.BARE, Form.CALL, Form.EMPTY_CALL)


class Walk(ABC):
    def __init__(self, library: Library) -> None:
        self.library = library
        self.used: set[Declaration] = set()
        self.mentioned = set(_CALLED_IMPLICITLY)
        self._waiting = list(library.conditional)
        self._queue: list[Action] = []
        self._followed: set[tuple[Use, Scopes]] = set()
        self._called_on_arguments = set(_CALLED_IMPLICITLY)
        self._associated: set[Scope] = {()}
        self._facts = {(CALLED, name) for name in _CALLED_IMPLICITLY}
        self._upon: dict[Fact, list[Action]] = defaultdict(list)
        self._own = cache(self._own_names)

    def start_from(self, found: Iterable[Use], visible: Scopes, *, foreign: bool) -> None:
        """Counts code from outside the library, with those namespaces open to its names.

        `foreign` code names nothing of the library, so none of its classes derives from one.
        """
        for use in found:
            self._follow(use, visible, foreign=foreign)

    def settle(self) -> None:
        for root in self.library.roots:
            self._reach(root)
        while True:
            while self._queue:
                self._queue.pop()()
            for name in self._called_on_arguments & self.library.by_name.keys():
                for each in self.library.by_name[name]:
                    if each.shape.kind is Kind.FUNCTION and self._is_associated(each):
                        self._reach(each)
            for each in filter(self._is_needed, self._waiting):
                self._reach(each)
            self._waiting = [each for each in self._waiting if each not in self.used]
            if not self._queue and not self._stalled():
                return

    @abstractmethod
    def _enter_class(self, declaration: Declaration) -> None:
        """Follows a class that has been reached, with its members inside and out."""

    @abstractmethod
    def _enter(self, declaration: Declaration, owner: Declaration | None) -> None:
        """Follows any other declaration that has been reached."""

    def _stalled(self) -> bool:
        """A last chance to find more, once all else is done."""
        return False

    def _reach(self, declaration: Declaration, owner: Declaration | None = None) -> None:
        if declaration in self.used:
            return
        self.used.add(declaration)
        kind, code = declaration.shape.kind, declaration.code
        if kind in (Kind.CLASS, Kind.ENUM, Kind.ALWAYS) and _TYPE_KEY.search(code):
            self._associated.add(self.library.namespaces.home(declaration.scope))
        if kind is Kind.CLASS or (kind is Kind.SPECIALIZATION and code.endswith("};")):
            self._queue.append(lambda: self._enter_class(declaration))
        else:
            self._queue.append(lambda: self._enter(declaration, owner))

    def _reach_member(self, outside: Declaration, owner: Declaration | None) -> None:
        """Reaches a member defined outside its class: at once, unless it is a specialization."""
        if outside.shape.operands and outside.shape.kind is not Kind.OPERATOR:
            self._waiting.append(outside)
        else:
            self._reach(outside, owner)

    def _is_associated(self, function: Declaration) -> bool:
        """Whether a call's arguments could lead to it, and one of them fit a parameter."""
        if (
            function in self.used
            or self.library.namespaces.home(function.scope) not in self._associated
        ):
            return False
        if not function.is_function:
            return True
        parameters = grammar.split(grammar.parameter_text(function.code))
        return not all(not each or self._fits_nothing(each, function) for each in parameters)

    def _visible(self, declaration: Declaration) -> Scopes:
        if declaration.home is not None:
            return self.library.namespaces.around(declaration.home)
        return self.library.visible(declaration.scope, declaration.shape.qualifiers)

    def _establish(self, how: str, name: str) -> None:
        if (how, name) not in self._facts:
            self._facts.add((how, name))
            self._queue += self._upon.pop((how, name), ())

    def _when(self, hows: Collection[str], name: str, action: Action) -> None:
        """Acts once or more, as soon as the name has been seen in any of those ways."""
        if any((how, name) in self._facts for how in hows):
            self._queue.append(action)
        else:
            for how in hows:
                self._upon[how, name].append(action)

    def _follow(self, use: Use, visible: Scopes, *, foreign: bool = False) -> None:
        form, name, qualifier = use
        form = Form.CALL if form is Form.BEFORE_ANGLE else form
        self.mentioned.add(name)
        namespaces = self.library.namespaces
        if form is Form.QUALIFIED:
            self._find(name, namespaces.named(qualifier))
            if qualifier and (
                qualifier in self.library.by_name or qualifier not in namespaces.by_name
            ):
                self._establish(CALLED, name)
            return
        if form in (*_UNQUALIFIED, Form.TYPE, Form.DECLARED):
            self._find(name, visible, types_only=form is Form.TYPE)
            if form is Form.CALL:
                self._called_on_arguments.add(name)
            if foreign or form in (Form.TYPE, Form.DECLARED):
                return
        if form in (Form.EMPTY_CALL, Form.EMPTY_MEMBER_CALL):
            self._establish(CALLED_EMPTY, name)
        else:
            self._establish(NAMED if form in (Form.BARE, Form.FIELD) else CALLED, name)

    def _find(self, name: str, scopes: Scopes, *, types_only: bool = False) -> None:
        for each in self.library.by_name.get(name, ()):
            if each.scope in scopes and not (types_only and each.is_function):
                self._reach(each)

    def _read(self, code: str, where: Declaration, owner: Declaration | None = None) -> None:
        """Follows library code, in which members and local variables hide outer names."""
        visible = self._visible(where)
        own = self._own(owner) if owner else {}
        hides = "using" not in code or not _USING_DECLARATION.search(code)
        parameters = {*template_parameters(where.code), *template_parameters(code)}
        if where.shape.kind is Kind.CLASS and (owner or not where.has_body or ":" not in code):
            parameters.add(where.name)
        if "enum" in code and code.lstrip().startswith("enum"):
            code = _ENUMERATOR.sub("", code)
        for use in uses(code):
            form, name, qualifier = use
            if form is Form.DECLARED and "friend" not in code:
                continue
            if form is Form.BEFORE_ANGLE:
                form = Form.BARE if name in variables(code) else Form.CALL
                use = Use(form, name)  # noqa: PLW2901
            if name in parameters and (form in _UNQUALIFIED or form is Form.TYPE):
                continue
            if owner and name in own:
                hidden = form in _UNQUALIFIED or (form is Form.TYPE and own[name] is Role.TYPE)
                bare_method = form is Form.BARE and own[name] in (Role.METHOD, Role.VIRTUAL)
                if (hidden and not bare_method) or qualifier == owner.name:
                    self._establish(f"{CALLED} in {owner.name}", name)
                # The return type of a member defined outside its class is not in the class's scope.
                if hides and hidden and (owner is where or form is not Form.BARE):
                    continue
            if form is Form.BARE and name in self.library.by_name and name in variables(code):
                use = Use(Form.TYPE, name)  # noqa: PLW2901
            if (use, visible) not in self._followed:
                self._followed.add((use, visible))
                self._follow(use, visible)

    def _own_names(self, owner: Declaration) -> Mapping[str, Role]:
        return {member.name: member.role for member in self.library.members(owner) if member.name}

    def _is_needed(self, declaration: Declaration) -> bool:
        """Whether an operator, specialization or assertion has all its subjects in use."""
        kind, _, qualifiers, operands = declaration.shape
        if kind is Kind.ASSERTION:
            everywhere = self.library.namespaces.all
            return not any(
                self._is_unused(name, everywhere) for name in NAME.findall(declaration.code)
            )
        if kind is not Kind.OPERATOR and declaration.name not in self.mentioned:
            return False
        if kind is Kind.SPECIALIZATION and not qualifiers:
            primaries = self.library.lookup(declaration.name, frozenset([declaration.scope]))
            if primaries and self.used.isdisjoint(primaries):
                return False
        return not any(self._fits_nothing(operand, declaration) for operand in operands)

    def _fits_nothing(self, operand: str, declaration: Declaration) -> bool:
        """Whether no type of the remaining program fits this parameter or template argument."""
        match = OPERAND.fullmatch(operand)
        if match is None or match["name"] in template_parameters(declaration.code):
            return False
        name, qualifier, indirect = match.group("name", "qualifier", "indirect")
        scopes = (
            self.library.namespaces.named(qualifier) if qualifier else self._visible(declaration)
        )
        if not self._is_unused(name, scopes):
            return False
        temporary = "*" not in indirect and (
            indirect != "&" or match["const"] or match["also_const"]
        )
        if (
            declaration.shape.operands
            and declaration.shape.kind is not Kind.OPERATOR
            or not temporary
        ):
            return True
        arguments = re.findall(
            rf"\b{name}\s*(?:<\s*(\w+)\s*[,>])?", grammar.parameter_text(declaration.code) or name
        )
        if set(arguments) <= set(template_parameters(declaration.code)):
            return True  # Deducing a template's arguments allows no conversion.
        return not any(map(self._conversions, self.library.lookup(name, scopes)))

    def _conversions(self, declaration: Declaration) -> list[str]:
        """The constructors by which a class may be made without being named."""
        if declaration.shape.kind is not Kind.CLASS:
            return []
        return [
            member.code
            for member in self.library.members(declaration)
            if (member.role is Role.CONSTRUCTOR and _converts(member.code, declaration.name))
            or (
                member.role is Role.OTHER
                and ("using" in member.code or declaration.name in member.code)
            )
        ]

    def _is_unused(self, name: str, scopes: Scopes) -> bool:
        """Whether the name means a class or enum that no expression can have."""
        found = self.library.lookup(name, scopes)
        return bool(found) and all(
            each.shape.kind in (Kind.CLASS, Kind.ENUM)
            and each.name == name
            and each not in self.used
            for each in found
        )


@cache
def _converts(constructor: str, class_name: str) -> bool:
    if re.search(r"\bexplicit\b(?!\s*\()|=\s*delete\b", constructor.partition("{")[0]):
        return False
    first, *rest = grammar.split(grammar.parameter_text(constructor))
    copies = re.match(rf"(?:const )?{class_name} ?@? ?(?:const ?)?&", first)
    return bool(first) and not copies and all("=" in other or "..." in other for other in rest)


@cache
def takes_no_arguments(function: str) -> bool:
    first = grammar.split(grammar.parameter_text(function))[0]
    return first in ("", "void", "?") or "=" in first or "..." in first
