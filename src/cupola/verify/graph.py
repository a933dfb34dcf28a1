"""Compiled code as a graph that holds no addresses: host objects, cubins and PTX all become one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple


class AtomRole(Enum):
    CODE = auto()
    INITIALIZER = auto()
    DATA = auto()
    EXTERNAL = auto()


@dataclass(eq=False, slots=True)
class Atom:
    """A function, variable or constant: something that may move, but only as a whole."""

    label: str
    """Its symbol as the file has it or, if it has no names, what sort of thing it is."""
    role: AtomRole
    body: bytes = b""
    names: frozenset[str] = frozenset()
    """Stable spellings of its symbol and aliases. With none, it is part of whatever uses it."""
    traits: tuple[object, ...] = ()
    """Whatever else must be equal, such as linkage and alignment."""
    writable: bool = False
    references: list[Reference] = field(default_factory=list)


class Reference(NamedTuple):
    site: int
    type: int
    addend: int
    target: Atom


@dataclass
class ObjectGraph:
    atoms: list[Atom] = field(default_factory=list)
    """Everything that it defines under a name, dead or alive."""
    required: list[Atom] = field(default_factory=list)
    """What is used from outside, and so must be on the other side too."""
    optional: list[Atom] = field(default_factory=list)
    """What may be absent if nothing uses it, but must be equal if both sides have it."""
    init_arrays: dict[str, list[Atom]] = field(default_factory=dict)
    """The functions that each initializer or finalizer array runs, in order."""


def reachable(roots: Iterable[Atom]) -> set[Atom]:
    seen = set(roots)
    stack = list(seen)
    while stack:
        for reference in stack.pop().references:
            if reference.target not in seen:
                seen.add(reference.target)
                stack.append(reference.target)
    return seen


def named_targets(atom: Atom) -> list[Atom]:
    """The named things that `atom` uses, directly or through its nameless parts."""
    seen = {atom}
    stack = [atom]
    found: list[Atom] = []
    while stack:
        for reference in stack.pop().references:
            if reference.target not in seen:
                seen.add(reference.target)
                (found if reference.target.names else stack).append(reference.target)
    return found
