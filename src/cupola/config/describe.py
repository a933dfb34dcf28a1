"""Turns some of a checkout's targets into a `Project`, and says what they leave to be shipped."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from cupola.config import keys, prebuilt
from cupola.config.checkout import Checkout
from cupola.config.dependencies import TORCHES, has_python
from cupola.config.document import TABLE
from cupola.config.graph import TRANSPARENT
from cupola.config.parsing import Fault
from cupola.config.sources import is_header
from cupola.config.usage import Usages
from cupola.model.errors import CupolaError
from cupola.model.project import (
    Destination,
    Kind,
    Language,
    LanguageFlags,
    Library,
    Profile,
    Project,
    Sanitizer,
    Target,
    Usage,
)
from cupola.model.settings import words
from cupola.plan.nvcc import is_relocatable


class Description:
    def __init__(
        self, checkout: Checkout, destination: Destination, names: Iterable[str] | None = None
    ) -> None:
        """Without `names`, of the targets that are shipped."""
        self.checkout = checkout
        self.graph = graph = checkout.graph
        self.layout = layout = checkout.layout(destination)
        self.stage = checkout.build_folder / destination.value
        """Its files lie as they will where they are installed."""
        self.outputs = {name: self.stage / place for name, place in layout.places.items()}
        commands = (name for name in graph.targets if graph.kind(name) is Kind.COMMAND)
        self.outputs |= {name: checkout.build_folder / "generated" / name for name in commands}
        self.used = graph.needed(layout.chosen if names is None else names)
        self.names = [name for name in self.used if name in graph.targets]
        self._destination = destination
        self._targets = dict(graph.targets)
        if "nanobind" in self.used:
            self._targets["nanobind"] = self._nanobind()
        self.usages = Usages(checkout, self._targets, self.outputs)
        self._prebuilt: dict[Path, None] = {}
        self._products = {path for name in self.names for path in self.usages.products(name)}
        for name in self.names:
            self._check_kind(name)
        targets = tuple(self._target(name) for name in self.names if name in self.outputs)
        if any(each.kind is not Kind.COMMAND for each in targets):
            checkout.facts.check_compiler()
        self.project = Project(checkout.root, checkout.build_folder, targets, destination)

    def files(self) -> dict[PurePosixPath, Path]:
        """What is shipped of these targets, by its place. It is complete once they are built."""
        layout = self.layout
        files: dict[PurePosixPath, Path] = {}
        shipped = [name for name in self.names if name in layout.shipped]
        with_headers = [
            each for name in shipped if name in layout.chosen for each in self._with_headers(name)
        ]
        claims = [
            pair
            for name, folder in dict(with_headers).items()
            for pair in self._headers(name, folder)
        ]
        for library in filter(Path.is_file, self._prebuilt):
            beside = prebuilt.with_neighbours(library)
            if self._destination is Destination.TREE:
                beside[library.name] = library
            claims += [(layout.library_folder / name, path) for name, path in beside.items()]
        for name in shipped:
            if name in layout.places:
                claims.append((layout.places[name], self.outputs[name]))
            if self.graph.kind(name) in (Kind.STATIC, Kind.HEADERS):
                claims += [
                    (layout.library_folder / each.name, each) for each in self._archives(name)
                ]
            for product in self.usages.products(name):
                folder = layout.folder(name) or self.checkout.home
                claims.append(
                    (PurePosixPath(folder, product.relative_to(self.outputs[name])), product)
                )
        for place, path in claims:
            if files.setdefault(place, path) != path:
                raise CupolaError(
                    f"two files would be installed as {place}",
                    evidence=[str(files[place]), str(path)],
                    fix="rename one, or give its target another folder in `install`",
                )
        return files

    def torch_use(self, name: str) -> str:
        """`torch`, `torch.stable` or nothing, whichever it is bound to when it runs."""
        return min(TORCHES.intersection(self.graph.loaded(name)), default="")

    def _target(self, name: str) -> Target:
        checkout, graph, usages = self.checkout, self.graph, self.usages
        given, kind = self._targets[name], graph.kind(name)
        assert kind is not None
        if kind is Kind.COMMAND:
            return self._command(name)
        sources, usage = usages.sources(name), usages.of(name)
        linked, loaded = graph.linked(name), graph.loaded(name)
        libraries = graph.files_among(linked) if kind is not Kind.STATIC else []
        if not (sources.compiled or sources.objects or libraries):
            raise Fault(
                _place(name), "has nothing to compile", "give it `sources`, or another `kind`"
            )
        shared = [each for each in loaded if graph.kind(each) is Kind.SHARED]
        beside = [self.layout.places[each].parent for each in libraries if each in shared]
        run_folders = [
            *(self._from(name, each) for each in beside),
            *self._run_folders(name, usage),
        ]
        indirect = [self.outputs[each].parent for each in shared]
        indirect += [folder for each in shared for folder in usages.of(each).library_folders]
        statics = {each for each in linked if graph.kind(each) is Kind.STATIC}
        python = kind is Kind.EXTENSION or has_python(loaded)
        environ, last = checkout.request.environ, self.layout.module(name).rpartition(".")[2]
        return Target(
            name=name,
            output=self.outputs[name],
            sources=sources.compiled,
            usage=replace(usage, run_folders=tuple(run_folders)),
            inherited=LanguageFlags(link=(*words(environ, "CXXFLAGS"), *words(environ, "LDFLAGS"))),
            objects=sources.objects,
            kind=kind,
            profile=Profile(
                debug=checkout.request.debug,
                hidden=(given.visibility or ("hidden" * (kind is Kind.EXTENSION))) == "hidden",
                openmp="openmp" in linked,
                relocatable=self._is_relocatable(name),
                sanitizers=self._sanitizers(name, loaded),
            ),
            files=sources.files,
            archs=checkout.facts.own_archs(given.archs, f"the archs of {name}")
            or checkout.facts.own_archs(checkout.config.archs, "tool.cupola.archs"),
            supported_archs=given.supported_archs,
            lean=given.lean is not False and "torch" in graph.visible(name),
            generated=tuple(
                path
                for each in graph.visible(name)
                if each in self._targets
                for path in usages.products(each)
            ),
            linked=tuple(
                Library(
                    self.outputs[each],
                    whole=each in statics and self._targets[each].whole_archive is not False,
                    relocatable=each in statics and self._is_relocatable(each),
                )
                for each in libraries
            ),
            indirect_folders=tuple(dict.fromkeys(indirect)),
            host_symbols="any"
            if kind is Kind.PLUGIN and not self.torch_use(name)
            else ("python" if python else "none"),
            entry=f"PyInit_{last}" if kind is Kind.EXTENSION and last.isascii() else "",
            depth=len(self.layout.places[name].parents) - 1,
        )

    def _command(self, name: str) -> Target:
        given, usages = self._targets[name], self.usages
        sources = tuple(map(Path, self.checkout.finder.inputs(name, given)))
        used = [each for each in self.graph.needed(self.graph.uses(name)) if each in self._targets]
        # A command that does not list its outputs may have changed any of them.
        commands = (each for each in used if self.graph.kind(each) is Kind.COMMAND)
        is_known = sources and all(map(usages.products, (name, *commands)))
        return Target(
            name=name,
            output=self.outputs[name],
            sources=sources,
            depends=tuple(path for each in used for path in self._offered(each)),
            kind=Kind.COMMAND,
            command=usages.placeholders(name).fill_command(given.command, sources),
            products=usages.products(name),
            always=not is_known,
        )

    def _offered(self, name: str) -> Iterator[Path]:
        """The files that a command could read of a target which it uses."""
        finder = self.checkout.finder
        if name in self.outputs:
            yield from (self.outputs[name], *self.usages.products(name))
        else:
            yield from map(Path, finder.inputs(name, self._targets[name]))
        yield from self._own_headers(name)

    def _check_kind(self, name: str) -> None:
        given, kind = self._targets[name], self.graph.kind(name)
        if kind is Kind.COMMAND and not given.command:
            raise Fault(_place(name), "has no `command`", "add the program and its arguments")
        if kind not in (Kind.COMMAND, Kind.TEST) and (given.command or given.outputs):
            raise Fault(_place(name), "has `command` or `outputs`", 'add kind = "command"')
        if kind in TRANSPARENT and given.sources and self.usages.sources(name).compiled:
            raise Fault(_place(name), "has sources, but its kind compiles none", 'make it "static"')
        if "{sources}" in given.command and not self.checkout.finder.inputs(name, given):
            raise Fault(_place(name), "has {sources} in its command, but no sources", "add them")
        if kind is Kind.TEST and given.command:
            if any(Language.of(Path(each)) for each in self.checkout.finder.inputs(name, given)):
                fix = "remove `command` to run the test's own program, with `args`"
                raise Fault(_place(name), "has a `command`, so its code is not compiled", fix)
        elif kind is Kind.STATIC:
            for path in (each for each in self.usages.sources(name).objects if each.suffix == ".a"):
                raise Fault(_place(name), f"has {path} among its sources", "list it in `libraries`")
        for folder in (*given.include, *given.public.include):
            if "{" not in folder and not (self.checkout.root / folder).is_dir():
                self.checkout.notes.append(f"{folder}, an include folder of {name}, does not exist")
        if kind not in (Kind.COMMAND, *TRANSPARENT) and not given.command:
            self._check_hip(name)
        if module := self.layout.module(name):
            self._check_not_hidden(name, module)

    def _check_hip(self, name: str) -> None:
        if not self.usages.sources(name).has_hip:
            return
        if not TORCHES.isdisjoint(self.graph.visible(name)):
            problem = "has HIP code that uses torch, which only a setup.py can build"
            raise Fault(_place(name), problem, "move the kernels into a library without torch")
        if self._targets[name].device_link:
            problem = "has `device-link`, which Cupola does not do for HIP"
            raise Fault(_place(name), problem, "define the device functions in headers")

    def _check_not_hidden(self, name: str, module: str) -> None:
        for package in self.checkout.packages:
            path = package.parent.joinpath(*module.split("."), "__init__.py")
            if path.is_relative_to(package) and path.is_file() and not path.is_symlink():
                raise Fault(
                    _place(name),
                    f"is the module {module}, which the package of that name would hide",
                    f'give it another `module`, such as "{module}._native"',
                )

    def _is_relocatable(self, name: str) -> bool:
        """Its device code may call that of a static library which was built for being called."""
        if not self.usages.sources(name).has_cuda:
            return False
        statics = (each for each in self.graph.linked(name) if self.graph.kind(each) is Kind.STATIC)
        return any(
            self._targets[each].device_link or is_relocatable(self.usages.of(each).flags.cuda)
            for each in (name, *statics)
        )

    def _sanitizers(self, name: str, loaded: Iterable[str]) -> tuple[Sanitizer, ...]:
        own = (self._targets[each].sanitize for each in (name, *loaded) if each in self._targets)
        wanted = {*self.checkout.request.sanitizers, *(each for part in own for each in part)}
        if Sanitizer.THREAD in wanted and wanted & {Sanitizer.ADDRESS, Sanitizer.LEAK}:
            raise CupolaError(
                f"{name} would have the thread sanitizer with the address or leak one",
                fix="use them in separate builds",
            )
        return tuple(each for each in Sanitizer if each in wanted)

    def _from(self, name: str, folder: PurePosixPath) -> str:
        way = os.path.relpath(folder, self.layout.places[name].parent)
        return "$ORIGIN" if way == "." else f"$ORIGIN/{way}"

    def _run_folders(self, name: str, usage: Usage) -> Iterator[str]:
        """Ready-made shared libraries inside the project are shipped beside its own."""
        checkout = self.checkout
        for text in usage.run_folders:
            folder = Path(text)
            if self._destination is Destination.WHEEL and any(folder.glob("libpython3*")):
                # A wheel's launcher finds the library of whichever Python it is installed for.
                continue
            if not checkout.owns(folder):
                yield text
                continue
            for path in prebuilt.files_in(folder, usage, ".so"):
                if path.is_file() or path in self._products:
                    self._prebuilt[path] = None
                    yield self._from(name, self.layout.library_folder)
                    yield from [text] * (self._destination is Destination.IN_PLACE)

    def _archives(self, name: str) -> Iterator[Path]:
        """The ready-made ones of the project's own, without which it can't be linked."""
        usage = self.usages.exported(name)
        for folder in filter(self.checkout.owns, map(Path, usage.run_folders)):
            yield from filter(Path.is_file, prebuilt.files_in(folder, usage, ".a"))

    def _with_headers(self, name: str) -> list[tuple[str, PurePosixPath]]:
        """Its headers may include those of what it passes on, so they go along."""
        folder = self.layout.header_folder(name)
        if folder is None or self.graph.kind(name) not in (Kind.SHARED, Kind.STATIC, Kind.HEADERS):
            return []
        own = (each for each in self.graph.exported(name) if each in self._targets)
        return [
            (each, self.layout.header_folder(each) or folder) for each in own if each != "nanobind"
        ]

    def _public_folders(self, name: str) -> list[Path]:
        given = self._targets[name]
        includes = (*given.public.include, *given.include * (self.graph.kind(name) is Kind.HEADERS))
        return [Path(os.path.normpath(self.checkout.root / each)) for each in includes]

    def _own_headers(self, name: str) -> list[Path]:
        root, finder = self.checkout.root, self.checkout.finder
        folders = (each for each in self._public_folders(name) if each.is_relative_to(root))
        found = (path for each in folders for path in finder.below(os.path.relpath(each, root)))
        return [root / path for path in found if is_header(path)]

    def _headers(self, name: str, to: PurePosixPath) -> Iterator[tuple[PurePosixPath, Path]]:
        given, root, folders = self._targets[name], self.checkout.root, self._public_folders(name)
        patterns = given.install.headers if isinstance(given.install, keys.Install) else None
        found = [each for each in self.usages.products(name) if is_header(each.name)]
        found += self._own_headers(name) if patterns is None else ()
        found += [
            root / path
            for each in patterns or ()
            for path in self.checkout.finder.required(name, each)
        ]
        for path in found:
            bases = [
                each
                for each in (*folders, *filter(None, [self.outputs.get(name)]))
                if path.is_relative_to(each)
            ]
            for base in bases or [path.parent]:
                yield to / path.relative_to(base).as_posix(), path

    def _nanobind(self) -> keys.Target:
        home = self.checkout.dependencies.nanobind()
        return replace(
            self._targets["nanobind"],
            sources=(str(home / "src/nb_combined.cpp"),),
            include=(str(home / "include"), str(home / "ext/robin_map/include")),
            defines={} if self.checkout.request.debug else {"NB_COMPACT_ASSERTIONS": True},
            flags=keys.Flags(
                cxx=("-fno-strict-aliasing", "-ffunction-sections", "-fdata-sections")
            ),
        )


def _place(name: str) -> tuple[str, ...]:
    return (*TABLE, "targets", name)
