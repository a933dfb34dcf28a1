"""Follows names from the user's code into the library, until nothing new is found.

Lookup is modelled generously: it finds every declaration that a compiler could consider, and
many that it would not.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial

from cupola.headers import grammar
from cupola.headers.library import Declaration, Library
from cupola.headers.namespaces import Scopes
from cupola.headers.operands import Operands
from cupola.headers.outline import NAME, Scope, body_start
from cupola.headers.reading import Class, Reading, read
from cupola.headers.shapes import Kind
from cupola.headers.uses import Form, Use

Action = Callable[[], None]

# The ways in which a member's name may have been seen.
CALLED = "called"
CALLED_EMPTY = "called without arguments"
NAMED = "named"

# The language calls these for loops, structured bindings and coroutines without naming them.
_CALLED_IMPLICITLY = """begin end get size data await_ready await_suspend await_resume
    await_transform initial_suspend final_suspend get_return_object return_value return_void
    get_return_object_on_allocation_failure yield_value unhandled_exception""".split()  # noqa: SIM905
_MAY_DECLARE_TYPE = re.compile(r"\b(?:struct|class|union|enum|auto)\b", re.ASCII)
_COMPOUND_ASSIGNMENT = re.compile(r"[^{]*\boperator\s*(?:[-+*/%^&|]|<<|>>)=")
_STRING_LITERAL = re.compile(r'^[^({]*operator\s*""\s*(\w+)\s*\([^,()]*,')
_AS_MEMBER = {
    Form.BARE: NAMED,
    Form.FIELD: NAMED,
    Form.CALL: CALLED,
    Form.BEFORE_ANGLE: CALLED,
    Form.MEMBER_CALL: CALLED,
    Form.EMPTY_CALL: CALLED_EMPTY,
    Form.EMPTY_MEMBER_CALL: CALLED_EMPTY,
}
_AFTER_OBJECT = frozenset({Form.FIELD, Form.MEMBER_CALL, Form.EMPTY_MEMBER_CALL})


def called_in(class_name: str) -> str:
    return f"{CALLED} in {class_name}"


class Walk(ABC):
    def __init__(self, library: Library) -> None:
        self.library = library
        self.used: set[Declaration] = set()
        self._mentioned = set(_CALLED_IMPLICITLY)
        self._outer_names: set[str] = set()
        self._operands = Operands(library, self.used, self._outer_names)
        self._waiting = list(library.conditional)
        self._queue: list[Action] = []
        self._followed: dict[Scopes, set[Use]] = defaultdict(set)
        self._called_on_arguments = set(_CALLED_IMPLICITLY)
        self._associated: set[Scope] = {()}
        self._facts = {(CALLED, name) for name in _CALLED_IMPLICITLY}
        self._upon: dict[tuple[str, str], list[Action]] = defaultdict(list)

    def start_from(self, found: Collection[Use], visible: Scopes, *, foreign: bool) -> None:
        """Counts code from outside the library, with those namespaces open to its names.

        `foreign` code names nothing of the library, so none of its classes derives from one.
        """
        for use in found:
            self._follow(use, visible, foreign=foreign)
            if use.form in (Form.TYPE, Form.BARE, Form.DECLARED, Form.BEFORE_ANGLE):
                self._outer_names.add(use.name)

    def settle(self) -> None:
        for root in self.library.roots:
            self._reach(root)
        while True:
            while self._queue:
                self._queue.pop()()
            for name in self._called_on_arguments & self.library.by_name.keys():
                for each in filter(self._is_associated, self.library.by_name[name]):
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
        if _MAY_DECLARE_TYPE.search(declaration.code):
            self._associated.add(self.library.namespaces.home(declaration.scope))
        if declaration.is_class:
            self._queue.append(partial(self._enter_class, declaration))
        else:
            self._queue.append(partial(self._enter, declaration, owner))

    def _reach_member(self, outside: Declaration, owner: Declaration) -> None:
        """Reaches a member defined outside its class: at once, unless it is a specialization."""
        if outside.shape.operands and outside.shape.kind is not Kind.OPERATOR:
            self._waiting.append(outside)
        else:
            # The names of the class are known only for the direct members of a primary template.
            direct = outside.shape.qualifiers[-1] == owner.name and owner.has_body
            self._reach(
                outside, owner if direct and owner.name not in self.library.specialized else None
            )

    def _establish(self, how: str, name: str) -> None:
        fact = how, name
        if fact not in self._facts:
            self._facts.add(fact)
            self._queue += self._upon.pop(fact, ())

    def _when(self, hows: Collection[str], name: str, action: Action) -> None:
        """Acts once or more, as soon as the name has been seen in any of those ways."""
        for how in hows:
            if (how, name) in self._facts:
                self._queue.append(action)
                return
            self._upon[how, name].append(action)

    def _read_head(self, declaration: Declaration) -> None:
        head = declaration.code[: body_start(declaration.code)]
        primary = declaration.shape.kind is Kind.CLASS and ":" not in head
        self._take(read(head, None, inside=False, declares=declaration.name * primary), declaration)

    def _read(self, code: str, where: Declaration, owner: Declaration | None = None) -> None:
        """Follows code of the declaration `where`, which may be a member of the class `owner`."""
        reading = read(code, owner and Class(owner.name, owner.code), inside=owner is where)
        if owner:
            for name in reading.own:
                self._establish(called_in(owner.name), name)
        self._take(reading, where)

    def _take(self, reading: Reading, where: Declaration) -> None:
        visible = self.library.visible(where)
        followed = self._followed[visible]
        new = reading.uses - followed
        followed |= new
        for use in new:
            self._follow(use, visible)

    def _follow(self, use: Use, visible: Scopes, *, foreign: bool = False) -> None:
        form, name, qualifier = use
        self._mentioned.add(name)
        if form is Form.QUALIFIED:
            scopes = self.library.namespaces.named(qualifier)
            if not qualifier:
                # In a system header, a space may have parted the name from its qualifier.
                scopes = visible if foreign else scopes & visible
            found = self._find(name, scopes)
            if qualifier not in ("", "std") and (not found or qualifier in self.library.by_name):
                self._establish(CALLED, name)
            return
        if form not in _AFTER_OBJECT:
            self._find(name, visible, types_only=form is Form.TYPE)
            if form in (Form.CALL, Form.BEFORE_ANGLE):
                self._called_on_arguments.add(name)
        if form in _AS_MEMBER and (form in _AFTER_OBJECT or not foreign):
            self._establish(_AS_MEMBER[form], name)

    def _find(self, name: str, scopes: Scopes, *, types_only: bool = False) -> bool:
        found = False
        for each in self.library.by_name.get(name, ()):
            if each.scope in scopes and not (types_only and each.is_function):
                self._reach(each)
                found = True
        return found

    def _is_associated(self, each: Declaration) -> bool:
        """Whether a call's arguments could lead to this function, and one of them fit it."""
        if each.shape.kind is not Kind.FUNCTION or each in self.used:
            return False
        if self.library.namespaces.home(each.scope) not in self._associated:
            return False
        return not each.is_function or not all(
            not parameter or self._operands.fits_no_value(parameter, each)
            for parameter in grammar.parameters(each.code)
        )

    def _is_needed(self, declaration: Declaration) -> bool:
        """Whether an operator, specialization or assertion has all its subjects in use."""
        kind, _, qualifiers, operands = declaration.shape
        if kind is Kind.ASSERTION:
            everywhere = self.library.namespaces.all
            names = NAME.findall(declaration.code)
            return not any(self._operands.is_unused(name, everywhere) for name in names)
        if kind is Kind.OPERATOR and (literal := _STRING_LITERAL.search(declaration.code)):
            return literal[1] in self._mentioned
        if kind is Kind.OPERATOR:
            # Neither `a += {1, 2}` nor `a == nullptr` names the type on its right.
            named = operands[:1] if _COMPOUND_ASSIGNMENT.match(declaration.code) else operands
            return not any(
                "*" not in each and self._operands.fits_no_value(each, declaration)
                for each in named
            )
        if not qualifiers:
            primaries = self.library.lookup(declaration.name, frozenset([declaration.scope]))
            if (
                self.used.isdisjoint(primaries)
                if primaries
                else declaration.name not in self._mentioned
            ):
                return False
        return not any(self._operands.fits_no_argument(each, declaration) for each in operands)
