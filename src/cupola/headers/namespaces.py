"""Which namespaces a lookup searches."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from cupola.headers.outline import Scope

Scopes = frozenset[Scope]

_NOMINATION = re.compile(r"\bnamespace\b\s*(?:(\w+)\s*=)?[\w\s:]*?(\w+)\s*;")


class Namespaces:
    """A qualifier stands for every namespace of its name, and a using-directive inside a function
    counts for the whole namespace around it, so a lookup here finds at least what a compiler's does.
    """

    def __init__(self, code: Iterable[tuple[Scope, str]], inline: set[Scope]) -> None:
        self._inline = inline
        self._nominated: dict[Scope, set[str]] = defaultdict(set)
        scopes = set(inline)
        for scope, text in code:
            scopes.add(scope)
            if "namespace" in text:
                for alias, target in _NOMINATION.findall(text):
                    self._nominated[(*scope, alias) if alias else scope].add(target)
        scopes.update(self._nominated)
        self.all = frozenset(scope[:n] for scope in scopes for n in range(len(scope) + 1))
        self.by_name: dict[str, set[Scope]] = defaultdict(set)
        for scope in self.all - {()}:
            self.by_name[scope[-1]].add(scope)
        self._within = cache(self._search_within)
        self.named = cache(self._search_named)
        self.around = cache(self._search_around)

    def home(self, scope: Scope) -> Scope:
        """The namespace that argument-dependent lookup treats this one as part of."""
        while scope in self._inline:
            scope = scope[:-1]
        return scope

    def _search_within(self, scope: Scope) -> Scopes:
        found, queue = {scope}, [scope]
        while queue:
            current = queue.pop()
            more = {each for each in self._inline if each[:-1] == current}
            more.update(*(self.by_name.get(name, ()) for name in self._nominated.get(current, ())))
            queue += more - found
            found |= more
        return frozenset(found)

    def _search_named(self, qualifier: str) -> Scopes:
        """Where `qualifier::name` looks. The empty qualifier is the global namespace."""
        scopes = self.by_name.get(qualifier, ()) if qualifier else [()]
        return frozenset().union(*map(self._within, scopes))

    def _search_around(self, scope: Scope) -> Scopes:
        """Where an unqualified name looks from inside the scope."""
        return frozenset().union(*(self._within(scope[:n]) for n in range(len(scope) + 1)))
