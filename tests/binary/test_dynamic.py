"""Undefined symbols are found as the loader would find them, and nothing is ever loaded."""

import subprocess

import pytest

from cupola.binary.dynamic import demangle, run_paths, undefined_symbols
from cupola.model.errors import CupolaError

USER = "int given(void), absent(void); int f(void) { return given() + absent(); }"
GIVER = "int given(void) { return 1; }"


@pytest.fixture
def link(tmp_path, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)

    def link(name, text, *flags, soname=None, kind="-shared"):
        output = tmp_path / name
        output.parent.mkdir(exist_ok=True)
        command = ["gcc", kind, "-fPIC", "-xc", "-", "-xnone", "-Wl,--no-as-needed", *flags]
        command += [f"-Wl,-soname,{soname or output.name}", "-o", output]
        subprocess.run(command, input=text, text=True, check=True)
        return output

    return link


def undefined(library, search=(), providers=()):
    return undefined_symbols(library, search=search, providers=providers)


def test_only_what_nothing_defines_is_listed(link):
    source = """
        int puts(const char*), absent(void); __attribute__((weak)) int optional(void);
        int f(void) { return puts("") + absent() + optional(); }
    """
    assert undefined(link("user.so", source)) == ["absent"]


@pytest.mark.parametrize("style", ["gnu", "sysv"])
@pytest.mark.parametrize("tags", ["--enable-new-dtags", "--disable-new-dtags"])
def test_needed_library_is_found_from_origin(link, tags, style):
    giver = link("lib/libgiver.so", GIVER, f"-Wl,--hash-style={style}")
    user = link("user.so", USER, giver, f"-Wl,{tags},-rpath,$ORIGIN/lib:/elsewhere")
    assert undefined(user) == ["absent"]
    assert run_paths(user) == ["$ORIGIN/lib", "/elsewhere"]


def test_needed_library_is_found_in_search_or_ld_library_path(link, monkeypatch):
    giver = link("lib/libgiver.so", GIVER)
    user = link("user.so", USER, giver)
    assert run_paths(user) == []
    assert undefined(user, search=[giver.parent]) == ["absent"]
    monkeypatch.setenv("LD_LIBRARY_PATH", str(giver.parent))
    assert undefined(user) == ["absent"]


def test_nothing_is_claimed_while_a_needed_library_is_missing(link):
    assert undefined(link("user.so", USER, link("lib/libgiver.so", GIVER))) == []


def test_stub_stands_in_for_a_missing_driver(link):
    stub = link("stubs/libdriver.so", GIVER, soname="libdriver.so.1")
    assert undefined(link("user.so", USER, stub), search=[stub.parent]) == ["absent"]


def test_library_for_another_machine_is_passed_over(link):
    giver = link("lib/libgiver.so", GIVER)
    foreign = link("lib32/libgiver.so", "int absent;")
    foreign.write_bytes(b"\x7fELF\x01" + foreign.read_bytes()[5:])
    user = link("user.so", USER, giver)
    assert undefined(user, search=[foreign.parent, giver.parent]) == ["absent"]


def test_rpath_also_serves_indirect_dependencies(link):
    middle = link("lib/libmiddle.so", "", link("lib/libgiver.so", GIVER))
    user = link("user.so", USER, middle, "-Wl,--disable-new-dtags,-rpath,$ORIGIN/lib")
    assert undefined(user) == ["absent"]


def test_providers_and_what_they_need_define_symbols(link):
    provider = link("libprovider.so", "", link("lib/libgiver.so", GIVER), "-Wl,-rpath,$ORIGIN/lib")
    program = link("python", "int absent; int main(void) {}", "-rdynamic", kind="-no-pie")
    user = link("user.so", USER)
    assert undefined(user) == ["absent", "given"]
    assert undefined(user, providers=[provider]) == ["absent"]
    assert undefined(user, providers=[provider, program]) == []


def test_provider_satisfies_a_need_for_its_soname(link):
    giver = link("lib/libgiver.so", GIVER)
    assert undefined(link("user.so", USER, giver), providers=[giver]) == ["absent"]


def test_hidden_definition_does_not_count(link):
    giver = link("libgiver.so", GIVER, "-fvisibility=hidden")
    assert undefined(link("user.so", USER), providers=[giver]) == ["absent", "given"]


def test_cut_off_library_is_an_error(link):
    user = link("user.so", USER)
    user.write_bytes(user.read_bytes()[:4096])
    with pytest.raises(CupolaError, match="cut off"):
        undefined(user)


def test_names_are_demangled_in_order():
    assert demangle(["_ZN2at5zerosEi", "", "plain"]) == ["at::zeros(int)", "", "plain"]


def test_names_stay_as_they_are_without_cxxfilt(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert demangle(["_Z1fv"]) == ["_Z1fv"]
