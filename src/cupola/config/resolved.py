"""Resolves some of a workspace's targets into a `Project`."""

from __future__ import annotations

import sysconfig
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from cupola.compat.translation import own_folders
from cupola.config import keys
from cupola.config.checks import check_target
from cupola.config.dependencies import TORCHES, has_python
from cupola.config.document import target_key
from cupola.config.parsing import ConfigError
from cupola.config.shipping import Shipping
from cupola.config.usage import Usages
from cupola.config.workspace import Workspace
from cupola.model.errors import CupolaError
from cupola.model.project import (
    Destination,
    Kind,
    LanguageFlags,
    Library,
    Profile,
    Project,
    Sanitizer,
    Target,
)
from cupola.model.settings import words
from cupola.plan import hip
from cupola.plan.nvcc import is_relocatable


class ResolvedProject:
    def __init__(
        self, workspace: Workspace, destination: Destination, names: Iterable[str] | None = None
    ) -> None:
        """Resolves the named targets, or by default those that are shipped."""
        self.workspace = workspace
        self.graph = graph = workspace.graph
        self.layout = layout = workspace.layout(destination)
        self.stage = workspace.build_folder / destination.value
        """The staging folder holds the outputs in the layout that they are installed in."""
        self.outputs = {name: self.stage / place for name, place in layout.places.items()}
        commands = (name for name in graph.targets if graph.kind(name) is Kind.COMMAND)
        self.outputs |= {name: workspace.build_folder / "generated" / name for name in commands}
        self.used = graph.needed(layout.chosen if names is None else names)
        self.names = [name for name in self.used if name in graph.targets]
        self._targets = dict(graph.targets)
        if "nanobind" in self.used:
            self._targets["nanobind"] = self._nanobind()
        self.usages = Usages(workspace, self._targets, self.outputs)
        self.shipping = Shipping(workspace, destination, layout, self.usages, self.names)
        for name in self.names:
            check_target(name, workspace, self.usages, layout.module(name))
        targets = tuple(self._target(name) for name in self.names if name in self.outputs)
        if any(each.kind is not Kind.COMMAND for each in targets):
            workspace.facts.check_compiler()
        self.project = Project(workspace.root, workspace.build_folder, targets, destination)

    def torch_use(self, name: str) -> str:
        """Returns the ABI that the target needs at run time: `torch`, `torch.stable` or ""."""
        return min(TORCHES.intersection(self.graph.loaded(name)), default="")

    def sanitizers(self, names: Collection[str]) -> list[Sanitizer]:
        """Returns the sanitizers that any of these targets is built with."""
        profiles = (each.profile for each in self.project.targets if each.name in names)
        return list(dict.fromkeys(one for each in profiles if each for one in each.sanitizers))

    def _target(self, name: str) -> Target:
        workspace, graph, usages = self.workspace, self.graph, self.usages
        given, kind = self._targets[name], graph.kind(name)
        assert kind is not None
        if kind is Kind.COMMAND:
            return self._command(name)
        sources, usage = usages.sources(name), usages.of(name)
        linked, loaded = graph.linked(name), graph.loaded(name)
        libraries = graph.files_among(linked) if kind is not Kind.STATIC else []
        if not (sources.compiled or sources.objects or libraries):
            fix = "give it `sources`, or another `kind`"
            raise ConfigError(target_key(name), "has nothing to compile", fix)
        shared = [each for each in loaded if graph.kind(each) is Kind.SHARED]
        beside = [self.layout.places[each].parent for each in libraries if each in shared]
        run_folders = [
            *(self.shipping.rpath_to(name, each) for each in beside),
            *self.shipping.run_folders(name, usage),
        ]
        indirect = [self.outputs[each].parent for each in shared]
        indirect += [folder for each in shared for folder in usages.of(each).library_folders]
        statics = {each for each in linked if graph.kind(each) is Kind.STATIC}
        needs_python = kind is Kind.EXTENSION or has_python(loaded)
        takes_any_symbol = kind is Kind.PLUGIN and not self.torch_use(name)
        hipified = sources.has_hip and not TORCHES.isdisjoint(graph.visible(name))
        environ, last = workspace.request.environ, self.layout.module(name).rpartition(".")[2]
        return Target(
            name=name,
            output=self.outputs[name],
            sources=sources.compiled,
            usage=replace(usage, run_folders=tuple(run_folders)),
            inherited=LanguageFlags(link=(*words(environ, "CXXFLAGS"), *words(environ, "LDFLAGS"))),
            objects=sources.objects,
            kind=kind,
            has_loader=kind is Kind.EXTENSION,
            links_by_name=True,
            conforming_msvc=True,
            for_all_python_cpus=False,
            profile=Profile(
                debug=workspace.request.debug,
                hidden=given.visibility == "hidden" if given.visibility else kind is Kind.EXTENSION,
                openmp="openmp" in linked,
                relocatable=self._is_relocatable(name),
                sanitizers=self._sanitizers_for(name, loaded),
            ),
            files=sources.files,
            archs=workspace.facts.own_archs(given.archs, f"the archs of {name}")
            or workspace.facts.own_archs(workspace.config.archs, "tool.cupola.archs"),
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
            host_symbols="any" if takes_any_symbol else ("python" if needs_python else "none"),
            entry=f"PyInit_{last}" if kind is Kind.EXTENSION and last.isascii() else "",
            translated=tuple(own_folders(workspace.root, usage.includes)) if hipified else None,
            depth=len(self.layout.places[name].parents) - 1,
        )

    def _command(self, name: str) -> Target:
        given, usages = self._targets[name], self.usages
        sources = tuple(map(Path, self.workspace.finder.inputs(name, given)))
        used = [each for each in self.graph.needed(self.graph.uses(name)) if each in self._targets]
        # A command that does not list its outputs may have changed any of them.
        commands = (each for each in used if self.graph.kind(each) is Kind.COMMAND)
        is_known = sources and all(map(usages.products, (name, *commands)))
        return Target(
            name=name,
            output=self.outputs[name],
            sources=sources,
            depends=tuple(path for each in used for path in self._readable_files(each)),
            kind=Kind.COMMAND,
            command=usages.placeholders(name).fill_command(given.command, sources),
            products=usages.products(name),
            always_runs=not is_known,
        )

    def _readable_files(self, name: str) -> Iterator[Path]:
        """Yields the files of a target that a command which uses it could read."""
        finder = self.workspace.finder
        if name in self.outputs:
            yield from (self.outputs[name], *self.usages.products(name))
        else:
            yield from map(Path, finder.inputs(name, self._targets[name]))
        yield from self.shipping.own_headers(name)

    def _is_relocatable(self, name: str) -> bool:
        """Returns whether it, or a static library that it links, has relocatable device code."""
        sources = self.usages.sources(name)
        if not (sources.has_cuda or sources.has_hip):
            return False
        statics = (each for each in self.graph.linked(name) if self.graph.kind(each) is Kind.STATIC)
        return any(
            self._targets[each].device_link
            or (sources.has_cuda and is_relocatable(flags.cuda))
            or (sources.has_hip and hip.is_relocatable(flags.hip))
            for each in (name, *statics)
            for flags in (
                self.usages.of(each).flags,
                *(file.flags for file in self.usages.sources(each).files.values()),
            )
        )

    def _sanitizers_for(self, name: str, loaded: Iterable[str]) -> tuple[Sanitizer, ...]:
        own = (self._targets[each].sanitize for each in (name, *loaded) if each in self._targets)
        wanted = {*self.workspace.request.sanitizers, *(each for part in own for each in part)}
        if Sanitizer.THREAD in wanted and wanted & {Sanitizer.ADDRESS, Sanitizer.LEAK}:
            raise CupolaError(
                f"{name} would have the thread sanitizer with the address or leak one",
                fix="use them in separate builds",
            )
        return tuple(each for each in Sanitizer if each in wanted)

    def _nanobind(self) -> keys.TargetTable:
        home = self.workspace.dependencies.package("nanobind")
        public = self._targets["nanobind"].public
        if sysconfig.get_config_var("Py_GIL_DISABLED"):
            # Without it, importing the module would turn the GIL on for the whole process.
            public = replace(public, defines={"NB_FREE_THREADED": True})
        return replace(
            self._targets["nanobind"],
            public=public,
            sources=(str(home / "src/nb_combined.cpp"),),
            include=(str(home / "include"), str(home / "ext/robin_map/include")),
            defines={} if self.workspace.request.debug else {"NB_COMPACT_ASSERTIONS": True},
            flags=keys.Flags(
                cxx=("-fno-strict-aliasing", "-ffunction-sections", "-fdata-sections")
            ),
        )
