"""One step compiles with a context alone: no project, plan or scheduler."""

import os
from dataclasses import replace

import pytest
from projects import clean_environment, require

from cupola.engine.context import Context
from cupola.engine.step import run_step
from cupola.model.errors import StepError, UndefinedSymbolError
from cupola.model.settings import Settings
from cupola.model.steps import DEPFILE, Action, Dialect, Step


def compile_of(root, text):
    root.mkdir()
    (root / "a.cpp").write_text(text)
    written = str(root / "a.o.part")
    argv = (require("g++"), "-MD", "-MT", "object", "-MF", DEPFILE, "-c", "a.cpp", "-o", written)
    step = Step(Action.COMPILE, "a", "a.cpp", argv, root / "a.o", written, tools_identity="g++")
    return replace(step, inputs=(root / "a.cpp",), search=(root,), dialect=Dialect.GNU)


def ran(step):
    root = step.output.parent
    environ = clean_environment(CUPOLA_CACHE=1, CUPOLA_CACHE_DIR=root.parent / "cache")
    with Context(root, root / "build", Settings.from_variables(environ), environ, print) as context:
        return run_step(step, context)


def test_a_lone_step_is_compiled_then_fresh_then_cached(tmp_path):
    step = compile_of(tmp_path / "work", "int answer() { return 42; }")
    first = ran(step)
    assert (first.fresh, first.cached) == (False, False)
    made = step.output.read_bytes()
    assert ran(step).fresh
    os.remove(step.output)
    assert ran(step).cached
    assert step.output.read_bytes() == made


def test_a_failed_compile_carries_its_diagnostics_and_its_log(tmp_path):
    with pytest.raises(StepError) as caught:
        ran(compile_of(tmp_path / "work", "int one = first_error;\nint two = second_error;"))
    assert caught.value.evidence[0].startswith("a.cpp:1:")
    assert "second_error" in caught.value.log.read_text()


@pytest.mark.parametrize(("flag", "is_undefined"), [("-O0", True), ("-lno_such_library", False)])
def test_a_failed_link_says_by_its_type_whether_a_symbol_is_missing(tmp_path, flag, is_undefined):
    # The folder's name is in the error's text, where it must not count.
    compile_ = compile_of(tmp_path / "undefined", "int absent(); int main() { return absent(); }")
    ran(compile_)
    output = compile_.output.with_name("program")
    argv = (require("g++"), "a.o", flag, "-o", str(output))
    with pytest.raises(StepError) as caught:
        ran(Step(Action.LINK, "a", "a", argv, output, str(output), tools_identity="g++"))
    assert isinstance(caught.value, UndefinedSymbolError) == is_undefined
