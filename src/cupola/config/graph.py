"""Derives usage requirements, link order and what must be built from the targets' `uses`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from cupola.config import keys
from cupola.config.dependencies import built_in_name
from cupola.config.document import target_key
from cupola.config.parsing import ConfigError
from cupola.model.project import Kind

LIBRARIES = (Kind.SHARED, Kind.STATIC)
TRANSPARENT = (Kind.HEADERS, Kind.GROUP)
"""Targets of these kinds have no file of their own, so they pass on all that they use."""


class TargetGraph:
    """Its methods take and return the names of targets and of built-in dependencies alike."""

    def __init__(self, targets: Mapping[str, keys.TargetTable], declared: Collection[str]) -> None:
        self.targets = targets
        self._public = {
            name: self._checked_uses(name, each.public.uses, declared)
            for name, each in targets.items()
        }
        self._uses = {
            name: [*self._checked_uses(name, each.uses, declared), *self._public[name]]
            for name, each in targets.items()
        }
        try:
            order = list(TopologicalSorter(self._uses).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            raise ConfigError(
                target_key(cycle[0]),
                f"is in a cycle: {' -> '.join(cycle[:30])}",
                "remove one of those uses, or move what they share into a target of its own",
            ) from None
        self._rank = {name: rank for rank, name in enumerate(order)}
        self._embedded: dict[str, set[str]] = {}
        for name in order:
            if self.kind(name) is Kind.SHARED:
                libraries = self.files_among(self.linked(name))
                self._embedded[name] = set(filter(self._is_embedded_whole, libraries))

    def kind(self, name: str) -> Kind | None:
        """Returns None for a built-in dependency."""
        return (self.targets[name].kind or Kind.EXTENSION) if name in self.targets else None

    def uses(self, name: str) -> list[str]:
        return self._uses.get(name, [])

    def needed(self, names: Iterable[str]) -> list[str]:
        """Returns these and all that they use, each after what it uses."""
        return sorted(_reachable(names, self.uses), key=self._rank.__getitem__)

    def visible(self, name: str) -> list[str]:
        """Returns the dependencies whose public usage it is compiled with, nearest first."""
        return _reachable(self.uses(name), self._passed_on)

    def exported(self, name: str) -> list[str]:
        """Returns the target and the dependencies whose public usage it passes on."""
        return _reachable([name], self._passed_on)

    def linked(self, name: str) -> list[str]:
        """Returns the dependencies that affect the target's link, each before what it uses."""
        return self._in_link_order(self.uses(name))

    def exported_links(self, name: str) -> list[str]:
        """Returns the target and the dependencies that it adds to a dependent's link."""
        return self._in_link_order([name])

    def files_among(self, linked: Iterable[str]) -> list[str]:
        """Returns the libraries, less static ones inside a shared one, to avoid two copies."""
        libraries = [each for each in linked if self.kind(each) in LIBRARIES]
        held = {each for library in libraries for each in self._embedded.get(library, ())}
        return [each for each in libraries if each not in held]

    def loaded(self, name: str) -> list[str]:
        """Returns the target's direct and indirect dependencies at run time."""

        def through(each: str) -> list[str]:
            return self.uses(each) if self.kind(each) in (*LIBRARIES, *TRANSPARENT) else []

        return _reachable(self.uses(name), through)

    def _in_link_order(self, names: Iterable[str]) -> list[str]:
        def through(name: str) -> list[str]:
            return self.uses(name) if self.kind(name) is Kind.STATIC else self._passed_on(name)

        # Among those that don't use one another, the order in which they were written stays.
        reached = _reachable(names, through)
        depth = dict.fromkeys(reached, 0)
        for name in sorted(reached, key=self._rank.__getitem__, reverse=True):
            for used in through(name):
                depth[used] = max(depth[used], depth[name] + 1)
        return sorted(reached, key=depth.__getitem__)

    def _passed_on(self, name: str) -> list[str]:
        kind = self.kind(name)
        if kind in LIBRARIES:
            return self._public[name]
        return self.uses(name) if kind in TRANSPARENT else []

    def _is_embedded_whole(self, name: str) -> bool:
        target = self.targets[name]
        exports = target.whole_archive is not False and target.visibility != "hidden"
        return self.kind(name) is Kind.STATIC and exports

    def _checked_uses(
        self, user: str, names: Iterable[str], declared: Collection[str]
    ) -> list[str]:
        found = []
        for name in names:
            if name in self.targets or name not in declared:
                found.append(built_in_name(name) or name)
            elif self.kind(user) is not Kind.GROUP:
                problem = f"uses {name}, whose `if` does not hold on this machine"
                fix = f"give {user} the same `if`, or move that use into a `when` that has it"
                raise ConfigError(target_key(user), problem, fix)
        return found


def _reachable(starts: Iterable[str], following: Callable[[str], Iterable[str]]) -> list[str]:
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for name in found:
        new = [each for each in dict.fromkeys(following(name)) if each not in seen]
        seen.update(new)
        found += new
    return found
