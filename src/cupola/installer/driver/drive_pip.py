"""Runs `pip install` in this process, and leaves every source project to the process above it.

pip reads the requirements, resolves, downloads, clones and installs. It has no interface for
another builder, so this script replaces a few of its functions. No other file of Cupola touches
pip's internals. `installer/pip.py` is the other end of the conversation.

The first line of input holds the marker and pip's arguments. A question is a line of output with
the marker and then JSON, and its answer is a line of input.
"""

import builtins
import json
import sys
from collections.abc import Callable, Collection, Iterator
from importlib import import_module
from typing import Any


def _internal(name: str) -> Any:
    return import_module(f"pip._internal.{name}")


def _replace(owner: Any, name: str, function: Callable[..., Any]) -> None:
    """Fails if pip no longer has that function, since it would then quietly go its own way."""
    if not hasattr(owner, name):
        raise AttributeError(f"{owner.__name__} has no {name}")
    # A bound method would not be given the instance of pip's class.
    setattr(owner, name, lambda *arguments, **options: function(*arguments, **options))


_canonical = import_module("pip._vendor.packaging.utils").canonicalize_name


class Driver:
    def __init__(self, marker: str) -> None:
        self._marker = marker
        self._installed: dict[str, Any] = {}
        """The resolver's own table of what is installed."""
        self._hidden: set[str] = set()
        self._versions: dict[str, str] = {}
        """The version under which an index lists each file, by the file's URL."""
        self._kept: list[str] = []

    def attach(self) -> None:
        resolver = _internal("resolution.resolvelib.resolver").Resolver
        source = _internal("distributions.sdist").SourceDistribution
        command = _internal("commands.install")
        cache = _internal("cache").WheelCache
        self._pips_resolve, self._pips_install = resolver.resolve, command.install_given_reqs
        _replace(resolver, "resolve", self._resolve)
        _replace(source, "prepare_distribution_metadata", self._describe)
        # pip would build everything before it installs anything.
        _replace(command, "build", lambda *_, **__: ([], []))
        _replace(command, "install_given_reqs", self._install)
        # A wheel that pip once built may be for another torch.
        _replace(cache, "get_cache_entry", lambda *_, **__: None)
        # pip forbids imports once it installs, and `zipfile` would load this for a built wheel.
        import_module("encodings.cp437")
        vars(builtins)["input"] = lambda text: self._ask("prompt", text=text)

    def _ask(self, question: str, **fields: object) -> Any:
        print(self._marker + json.dumps([question, fields]), flush=True)
        answer = sys.stdin.readline()
        if not answer:
            raise KeyboardInterrupt
        return json.loads(answer)

    def _resolve(self, resolver: Any, listed: list[Any], **options: Any) -> Any:
        finder, self._installed = resolver.factory._finder, resolver.factory._installed_dists
        named = [each for each in listed if each.req and each.match_markers()]
        changes = self._ask(
            "listed",
            requirements=[_as_listed(each) for each in named],
            index_options=list(_index_options(finder)),
        )
        parse = _internal("req.constructors").install_req_from_line
        for old, text in zip(named, changes["replacements"], strict=True):
            if text == "" or (text and old.constraint):
                listed.remove(old)
            elif text:
                listed[listed.index(old)] = parse(text, old.comes_from, user_supplied=True)
        listed += [parse(text, constraint=True) for text in changes["constraints"]]
        self._prefer_sources(finder, changes["from_source"])
        for name in changes["reinstall"]:
            self._hide(name)
        chosen = self._pips_resolve(resolver, listed, **options)
        needed = resolver._result.mapping.keys() - chosen.requirements.keys()
        self._kept = sorted(needed & self._installed.keys())
        return chosen

    def _prefer_sources(self, finder: Any, names: Collection[str]) -> None:
        """Hides the wheels of these projects' releases that have an sdist too."""
        pips_find = finder.find_all_candidates

        def find(name: str) -> list[Any]:
            files = pips_find(name)
            self._versions |= {each.link.url: str(each.version) for each in files}
            if _canonical(name) not in names:
                return list(files)
            sources = {each.version for each in files if not each.link.is_wheel}
            return [each for each in files if not (each.link.is_wheel and each.version in sources)]

        finder.find_all_candidates = find
        for name in self._installed.keys() & names:
            if any(not each.link.is_wheel for each in find(name)):
                self._hide(name)

    def _hide(self, name: str) -> None:
        """Keeps the resolver from being content with what is installed."""
        if self._installed.pop(name, None):
            self._hidden.add(name)

    def _describe(self, source: Any, *_: object, **__: object) -> None:
        requirement = source.req
        version = self._versions.get(requirement.link.url, "")
        requirement.metadata_directory = self._ask(
            "metadata",
            folder=requirement.unpacked_source_directory,
            url=requirement.link.url,
            name=requirement.name or "",
            version=version,
            extras=sorted(requirement.extras),
            needed_by="" if requirement.user_supplied else _dependent(requirement),
            editable=requirement.editable,
            settings=requirement.config_settings or {},
        )
        if not requirement.name:
            requirement._set_requirement()
        if not version:
            # A folder or a branch may have changed, whatever its version says.
            self._hide(_canonical(requirement.name))

    def _install(self, chosen: list[Any], *arguments: Any, **options: Any) -> list[Any]:
        """Installs the wheels, and then builds and installs each source after its dependencies."""
        wheels = [each for each in chosen if each.is_wheel]
        sources = [each for each in chosen if not each.is_wheel]
        for each in chosen:
            each.should_reinstall = each.should_reinstall or _canonical(each.name) in self._hidden
        self._ask(
            "resolved",
            wheels={_canonical(each.name): each.local_file_path for each in wheels},
            sources=[each.unpacked_source_directory for each in sources],
            kept=self._kept,
        )
        done: list[Any] = []

        def install(batch: list[Any]) -> None:
            done.extend(self._pips_install(batch, *arguments, **options))
            self._ask("installed", wheels=[each.local_file_path for each in batch])

        install(wheels)
        for each in sources:
            each.local_file_path = self._ask("build", folder=each.unpacked_source_directory)
            url = _internal("utils.urls").path_to_url(each.local_file_path)
            each.link = _internal("models.link").Link(url)
            install([each])
        return done


def _as_listed(requirement: Any) -> dict[str, object]:
    extras = f"[{','.join(requirement.extras)}]" if requirement.extras else ""
    wanted = f" @ {requirement.link.url}" if requirement.link else requirement.specifier
    return {
        "text": f"{requirement.name}{extras}{wanted}",
        "origin": requirement.comes_from or "",
        "is_constraint": requirement.constraint,
    }


def _index_options(finder: Any) -> Iterator[str]:
    """Yields where pip looks, now that it has read the option lines of requirements files."""
    urls = finder.index_urls
    yield f"--index-url={urls[0]}" if urls else "--no-index"
    yield from (f"--extra-index-url={each}" for each in urls[1:])
    yield from (f"--find-links={each}" for each in finder.find_links)
    yield from (f"--trusted-host={each}" for each in finder.trusted_hosts)


def _dependent(requirement: Any) -> str:
    """Returns the name of the project that depends on this one."""
    above = requirement.comes_from
    while getattr(above, "name", None) == requirement.name:
        above = above.comes_from
    return getattr(above, "name", "")


if __name__ == "__main__":
    marker, pip_arguments = json.loads(sys.stdin.readline())
    main = _internal("cli.main").main
    Driver(marker).attach()
    sys.exit(main(["install", *pip_arguments]))
