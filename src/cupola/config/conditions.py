"""Evaluates `if` and `when`, which decide the targets and keys that apply on this machine."""

from __future__ import annotations

import platform
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from cupola.config import keys
from cupola.config.dependencies import BUILT_IN, TORCHES, Dependencies, built_in_name
from cupola.config.document import TABLE, target_key
from cupola.config.facts import in_range
from cupola.config.forms import CPUS
from cupola.config.keys import listed
from cupola.config.parsing import ConfigError, KeyPath, is_table
from cupola.config.request import same_value
from cupola.model.arch import supported_as
from cupola.model.errors import nearest
from cupola.plan import hip

MAX_TARGETS = 2000


def target_tables(
    config: keys.Config,
) -> Iterator[tuple[KeyPath, keys.TargetTable | keys.WhenTable]]:
    """Yields every table of a target's keys, whether or not its condition holds."""
    named = [(("targets", name), target) for name, target in config.targets.items()]
    for place, target in [(("defaults",), config.defaults), *named]:
        yield (*TABLE, *place), target
        for index, when in enumerate(target.when):
            yield (*TABLE, *place, "when", index), when


def names_torch(config: keys.Config) -> bool:
    names = (
        name for _, table in target_tables(config) for name in (*table.uses, *table.public.uses)
    )
    return any(built_in_name(name) in TORCHES for name in names)


def check_names(config: keys.Config) -> None:
    """Refuses a misspelt name, even under a condition that does not hold here."""
    if len(config.targets) > MAX_TARGETS:
        raise ConfigError((*TABLE, "targets"), f"has more than {MAX_TARGETS} targets", "merge some")
    for name in config.targets:
        if built_in_name(name):
            problem = "has the name of a built-in dependency"
            raise ConfigError(target_key(name), problem, "rename the target")
    for at, table in target_tables(config):
        for key, names in ((("uses",), table.uses), (("public", "uses"), table.public.uses)):
            for name in names:
                if name not in config.targets and not built_in_name(name):
                    problem = f"names {name!r}, which is neither a target nor a built-in dependency"
                    fix = nearest(name, [*config.targets, *BUILT_IN])
                    raise ConfigError((*at, *key), problem, fix)
        if table.if_:
            _check_condition(table.if_, (*at, "if"), config)


def _check_condition(condition: keys.Condition, place: KeyPath, config: keys.Config) -> None:
    for name, values in condition.options.items():
        at = (*place, "options", name)
        if name not in config.options:
            raise ConfigError(at, "is not an option of this project", nearest(name, config.options))
        option = config.options[name]
        choices = option.choices if isinstance(option, keys.OptionTable) else ()
        for value in listed(values):
            if choices and not any(same_value(choice, value) for choice in choices):
                raise ConfigError(at, f"can never be {value!r}", nearest(str(value), choices))
    for name in listed(condition.found or ()):
        if not built_in_name(name):
            problem = f"names {name!r}, which is not a built-in dependency"
            raise ConfigError((*place, "found"), problem, nearest(name, BUILT_IN))
    if condition.not_:
        _check_condition(condition.not_, (*place, "not"), config)
    for key, inner in (("any", condition.any or ()), ("all", condition.all)):
        for index, each in enumerate(inner):
            _check_condition(each, (*place, key, index), config)


def active_targets(config: keys.Config, dependencies: Dependencies) -> dict[str, keys.TargetTable]:
    """Returns the targets that exist, each with the defaults and its `when` tables merged in."""

    def layers(target: keys.TargetTable) -> list[keys.BaseTargetTable]:
        return [target, *(each for each in target.when if _holds(each.if_, dependencies))]

    defaults = layers(config.defaults) if _holds(config.defaults.if_, dependencies) else []
    # A library that every target uses does not use itself.
    return {
        name: _merged([*(_without_use(name, each) for each in defaults), *layers(target)])
        for name, target in config.targets.items()
        if _holds(target.if_, dependencies)
    }


def _holds(condition: keys.Condition | None, dependencies: Dependencies) -> bool:
    return condition is None or all(_key_results(condition, dependencies))


def _key_results(condition: keys.Condition, dependencies: Dependencies) -> Iterator[bool]:
    """Yields each key's result, cheapest first, so that a probe that can't matter is not run."""
    facts = dependencies.facts
    for name, values in condition.options.items():
        yield any(same_value(facts.request.options[name], each) for each in listed(values))
    if condition.platform is not None:
        yield facts.system.value in listed(condition.platform)
    if condition.build_type is not None:
        yield facts.request.debug == (condition.build_type == "debug")
    if condition.python is not None:
        yield in_range(platform.python_version().rstrip("+"), condition.python)
    if condition.compiler is not None:
        family = "msvc" if facts.compiler.has_msvc_dialect else facts.compiler.family
        yield family in listed(condition.compiler)
    if condition.torch is not None:
        yield bool(facts.torch and in_range(facts.torch.version, condition.torch))
    if condition.found is not None:
        yield any(map(dependencies.is_found, listed(condition.found)))
    if isinstance(condition.gpu, bool):
        yield (facts.gpu != "none") == condition.gpu
    elif condition.gpu is not None:
        yield facts.gpu in listed(condition.gpu)
    if condition.cuda is not None:
        yield bool(facts.cuda and in_range(facts.cuda.release, condition.cuda))
    if condition.hip is not None:
        yield bool(facts.rocm and in_range(facts.rocm.release, condition.hip))
    if condition.arch is not None:
        names = listed(condition.arch)
        on_gpu = [name for name in names if name not in CPUS]
        amd = [name for name in on_gpu if "gfx" in name.lower()]
        yield (
            facts.cpu in names
            or bool(amd and hip.restricted(facts.amd_archs, amd))
            or bool(on_gpu and any(supported_as(arch, on_gpu) for arch in facts.archs))
        )
    if condition.not_ is not None:
        yield not _holds(condition.not_, dependencies)
    if condition.any is not None:
        yield any(_holds(each, dependencies) for each in condition.any)
    yield from (_holds(each, dependencies) for each in condition.all)


def _without_use(name: str, table: keys.BaseTargetTable) -> keys.BaseTargetTable:
    public = replace(table.public, uses=tuple(each for each in table.public.uses if each != name))
    return replace(table, uses=tuple(each for each in table.uses if each != name), public=public)


def _merged(layers: list[keys.BaseTargetTable]) -> keys.TargetTable:
    values = vars(keys.BaseTargetTable())
    for layer in layers:
        values = {name: _combined(value, getattr(layer, name)) for name, value in values.items()}
    return keys.TargetTable(**values)


def _combined(old: Any, new: Any) -> Any:
    """Lists append, tables merge, and single values replace."""
    if isinstance(old, tuple) and isinstance(new, tuple):
        return old + new
    if isinstance(old, Mapping):
        return {**old, **new}
    if not is_table(type(new)):
        return old if new is None or (new == () and old is not None) else new
    if type(old) is type(new):
        merged = {name: _combined(value, getattr(new, name)) for name, value in vars(old).items()}
        return replace(old, **merged)
    return old if new == type(new)() else new
