"""Works out which namespaces a name lookup searches."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from cupola.lean.trimmer.outline import Scope

Scopes = frozenset[Scope]

# `using namespace at::native;` or `namespace py = pybind11;`
_USING_DIRECTIVE = re.compile(r"\bnamespace\b\s*(?:(\w+)\s*=)?[\w\s:]*?\b(\w+)\s*;")


class UsingDirective(NamedTuple):
    """Records a using-directive. A namespace alias counts as a namespace that holds just one."""

    scope: Scope
    target: str


def using_directives(scope: Scope, code: str) -> Iterator[UsingDirective]:
    """A directive inside a function counts for the whole namespace around it."""
    for alias, target in _USING_DIRECTIVE.findall(code):
        yield UsingDirective((*scope, alias) if alias else scope, target)


class Namespaces:
    """Takes a qualifier to mean every namespace of that name, so it finds more than C++ does."""

    def __init__(
        self, scopes: Iterable[Scope], inline: set[Scope], directives: Iterable[UsingDirective]
    ) -> None:
        self._inline = inline
        self._directives: dict[Scope, set[str]] = defaultdict(set)
        for scope, target in directives:
            self._directives[scope].add(target)
        known = {*scopes, *inline, *self._directives}
        self.all = frozenset(scope[:n] for scope in known for n in range(len(scope) + 1))
        self.by_name: dict[str, set[Scope]] = defaultdict(set)
        for scope in self.all - {()}:
            self.by_name[scope[-1]].add(scope)
        self._within = cache(self._search_within)
        self.named = cache(self._search_named)
        self.around = cache(self._search_around)

    def home(self, scope: Scope) -> Scope:
        """Returns the namespace that argument-dependent lookup treats this one as part of."""
        while scope in self._inline:
            scope = scope[:-1]
        return scope

    def _search_within(self, scope: Scope) -> Scopes:
        found, queue = {scope}, [scope]
        while queue:
            current = queue.pop()
            more = {each for each in self._inline if each[:-1] == current}
            more.update(*(self.by_name.get(name, ()) for name in self._directives.get(current, ())))
            queue += more - found
            found |= more
        return frozenset(found)

    def _search_named(self, qualifier: str) -> Scopes:
        """Returns where `qualifier::name` is looked up. An empty qualifier means `::name`."""
        scopes = self.by_name.get(qualifier, ()) if qualifier else [()]
        return frozenset().union(*map(self._within, scopes))

    def _search_around(self, scope: Scope) -> Scopes:
        """Returns where an unqualified name is looked up from inside the scope."""
        return frozenset().union(*(self._within(scope[:n]) for n in range(len(scope) + 1)))
