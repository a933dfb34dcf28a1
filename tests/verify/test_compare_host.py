"""A change in host code is named; what cannot change behaviour is not."""

import itertools
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cupola.model.errors import CupolaError
from cupola.verify.compare import Difference, compare

VARIED = [
    'extern "C" int puts(const char*); struct A {}; struct B {}; void risky(); void use(int);',
    'const char* first() { return "first"; }',
    "float scaled(float x) { return x * 0.7f + 1.25f; }",
    "double shifted(double x) { puts(__func__); return x + 3.5; }",
    """int lookup(unsigned i) { switch (i) {
        case 0: return 7; case 1: return 3; case 2: return 9; case 3: return 1; case 4: return 8;
    } return 0; }""",
    """int lookup2(unsigned i) { switch (i) {
        case 0: return 2; case 1: return 13; case 2: return 4; case 3: return 6; case 4: return 5;
    } return 0; }""",
    """void jump(int i) { switch (i) {
        case 0: puts("a"); break; case 1: risky(); break; case 2: use(5); break;
        case 3: puts("d"); use(1); break; case 4: use(9); risky();
    } }""",
    'int guarded() { try { risky(); } catch (A&) { return puts("caught"); } return 0; }',
    "int next() { static int n; return ++n; }",
    "struct Shape { virtual int sides(); virtual ~Shape() {} }; int Shape::sides() { return 3; }",
]
UNUSED = """
    template <class T> T twice(T x) { return x + x; }
    struct Dead { virtual ~Dead() {} };
    static const char unused_name[] = "unused";
    static const char* unused_text() { return "never seen"; }
    static float unused() { Dead dead; return twice(2.75f); }
"""


@pytest.fixture(params=["-O0", "-O2"])
def level(request):
    return request.param


@pytest.fixture
def build(tmp_path):
    numbers = itertools.count()

    def build(text, *flags, name="unit.cpp"):
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        (folder / name).write_text(text)
        sections = ["-ffunction-sections", "-fdata-sections"]
        command = ["g++", "-c", "-w", "-fPIC", *sections, *flags, folder / name, "-o", "unit.o"]
        subprocess.run(command, cwd=folder, check=True)
        return folder / "unit.o"

    return build


@pytest.fixture
def differences(build, level):
    return lambda left, right: compare(build(left, level), build(right, level)).differences


CHANGES = {
    "string": ('const char* f() { return "%s"; }', "abc", "abd", "host function", "f()"),
    "string after a NUL": (
        r'const char* f() { return "a\0%s"; }', "x", "y", "host function", "f()",
    ),
    "string whose tail is also used": (
        'const char* f() { return "abc%s"; } static const char* g() { return "abc%s" + 2; }',
        "d", "e", "host function", "f()",
    ),
    "wide string": ('const wchar_t* f() { return L"a%s"; }', "b", "c", "host function", "f()"),
    "float": ("float f(float x) { return x * %s; }", "1.5f", "1.75f", "host function", "f(float)"),
    "callee": ("void a(); void b(); void f() { %s(); }", "a", "b", "host function", "f()"),
    "static callee's body": (
        "__attribute__((noipa)) static int g() { return %s; } int f() { return g(); }",
        "1", "2", "host function", "g()",
    ),
    "variable with the same content": (
        """static int a, b; int* pa() { return &a; } int* pb() { return &b; }
        int* f() { return &%s; }""",
        "a", "b", "host function", "f()",
    ),
    "caught type": (
        """struct A { virtual ~A(); }; struct B { virtual ~B(); }; void g();
        int f() { try { g(); } catch (%s&) { return 1; } return 0; }""",
        "A", "B", "host function", "f()",
    ),
    "switch table": (
        """int f(unsigned i) { switch (i) { case 0: return 7; case 1: return %s; case 2: return 9;
        case 3: return 1; case 4: return 8; } return 0; }""",
        "3", "4", "host function", "f(unsigned int)",
    ),
    "visibility": (
        '__attribute__((visibility("%s"))) void f() {}',
        "default", "hidden", "host function", "f()",
    ),
    "table": ("int table[] = {1, %s};", "2", "3", "data", "table"),
    "size of zeroed data": ("char buffer[%s];", "8", "9", "data", "buffer"),
    "string in a table": ('const char* names[] = {"a", "%s"};', "b", "c", "data", "names"),
    "local static": (
        "int f() { static int n = %s; return n++; }", "1", "2", "data", "f()::n",
    ),
    "vtable": (
        """struct B { virtual void g(); }; struct D : B { virtual void key(); %s };
        void D::key() {}""",
        "", "void g();", "data", "vtable for D",
    ),
    "entry in a registry section": (
        '__attribute__((used, section("registry"))) static int entry = %s;',
        "1", "2", "data", "entry",
    ),
}  # fmt: skip


@pytest.mark.parametrize("change", CHANGES)
def test_one_change_is_one_named_difference(differences, change):
    source, before, after, kind, name = CHANGES[change]
    found = differences(source.replace("%s", before), source.replace("%s", after))
    assert [(each.kind, each.name) for each in found] == [(kind, name)]


def test_losing_the_float_overload_of_exp_is_caught(differences):
    user = 'extern "C" double exp(double); float f(float x) { return exp(x); }'
    overload = "inline float exp(float x) { return __builtin_expf(x); }"
    found = differences(overload + user, user)[0]
    assert (found.kind, found.name) == ("host function", "f(float)")
    assert found.detail.endswith("only the second uses exp")


def test_a_function_that_loses_its_cold_part_is_one_difference(build):
    source = "struct Guard { ~Guard(); }; void g() %s; void f() { Guard guard; g(); }"
    throwing, safe = build(source % "", "-O2"), build(source % "noexcept", "-O2")
    [found] = compare(throwing, safe).differences
    assert found.name == "f()"
    assert found.detail.startswith("code differs")


def test_missing_explicit_instantiation_is_caught(differences):
    source = "template <class T> T depth(T n) { return n ? depth(n / 2) + depth(n / 3) : 1; }"
    assert differences(source + "template int depth(int);", source) == (
        Difference("host function", "int depth<int>(int)", "only in the first"),
    )


def test_inline_function_that_lost_its_definition_is_caught(differences):
    user = "int (*f())() { return g; }"
    assert differences("int g();" + user, "inline int g() { return 1; }" + user) == (
        Difference("host function", "g()", "only in the second"),
    )


def test_weak_definition_on_both_sides_is_compared_even_if_only_dead_code_uses_it(build):
    source = "inline int g() { return %d; } static int dead() { return g(); }"
    assert compare(build(source % 1), build(source % 2)).differences == (
        Difference("host function", "g()", "code differs"),
    )


def test_added_and_removed_initializers_are_caught(differences):
    source = "void use(int); __attribute__((constructor)) static void start() { use(1); }"
    assert differences(source, "") == (Difference("initializer", "start()", "only in the first"),)
    assert differences("", source) == (Difference("initializer", "start()", "only in the second"),)


def test_reordered_constructor_functions_are_caught(differences):
    a, b = (f"void {x}(); __attribute__((constructor)) void run_{x}() {{ {x}(); }}" for x in "ab")
    assert {(each.kind, each.detail) for each in differences(a + b, b + a)} == {
        ("initializer", "runs in another order")
    }


def test_reordered_initialization_of_globals_is_caught(differences):
    a, b = (f"int make_{x}(); int {x} = make_{x}();" for x in "ab")
    assert [each.kind for each in differences(a + b, b + a)] == ["initializer"]


@pytest.mark.parametrize("other", ["constructor(300)", "destructor(200)"])
def test_running_at_another_time_is_caught(differences, other):
    source = "void use(int); __attribute__((%s)) static void hook() { use(1); }"
    found = differences(source % "constructor(200)", source % other)
    assert {(each.kind, each.name) for each in found} == {("initializer", "hook()")}


def test_reordered_definitions_are_no_difference(differences):
    assert differences("\n".join(VARIED), "\n".join([VARIED[0], *VARIED[:0:-1]])) == ()


def test_with_labels_kept_a_string_used_from_its_middle_may_move(build):
    whole = 'const char* whole() { return "whole"; }'
    tail = 'const char* tail() { static const char* p = "head, tail" + 6; return p; }'
    left = build(whole + tail, "-Wa,-L")
    assert compare(left, build(tail + whole, "-Wa,-L")).differences == ()
    assert compare(left, build(tail.replace("head", "HEAD") + whole, "-Wa,-L")).differences == (
        Difference("data", "tail()::p", "a string or constant differs"),
    )


def test_unused_static_code_is_no_difference(differences):
    assert differences(UNUSED + "\n".join(VARIED), "\n".join(VARIED)) == ()


def test_debug_information_is_no_difference(build, level):
    source = "\n".join(VARIED)
    assert compare(build(source, level, "-g"), build(source, level)).differences == ()


def test_numbers_that_the_compiler_gives_out_are_no_difference(differences):
    source = """
        #include <typeinfo>
        static struct { int x; } unnamed;
        const char* type() { return typeid(unnamed).name(); }
        void use(int);
        __attribute__((noinline)) static void clone(int a, int b) { use(a * b); }
        void caller(int a) { clone(a, 5); clone(a + 1, 5); }
        struct Guard { ~Guard(); }; static Guard guards[2];
    """
    assert differences("enum { kOne }; struct { int y; } extern *other;\n" + source, source) == ()


def test_a_file_name_in_a_string_is_a_difference(build, level):
    source = '#line 1 "%s"\nconst char* where() { return "at " __FILE__; }'
    left, right = build(source % "src/a.cpp", level), build(source % "/tmp/x/src/a.cpp", level)
    assert [each.name for each in compare(left, right).differences] == ["where()"]


def test_counts_say_what_was_compared(build):
    unit = build("void a() {} void b() {} __attribute__((constructor)) void c() {}" + UNUSED, "-O2")
    result = compare(unit, unit)
    assert (result.kernels, result.functions, result.initializers) == (0, 2, 1)


def test_more_sections_than_the_file_header_can_count_are_read(build):
    source = "".join(f'.section .rodata.{n},"a"\n.byte 0\n' for n in range(66000))
    source += '.section .data.last,"aw"\n.globl last\nlast: .long %d\n'
    result = compare(build(source % 1, name="unit.s"), build(source % 2, name="unit.s"))
    assert result.differences == (Difference("data", "last", "content differs"),)


def test_object_without_machine_code_is_refused(build):
    unit = build("int f() { return 1; }", "-flto")
    with pytest.raises(CupolaError, match="no machine code"):
        compare(unit, unit)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda image: b"", "not a 64-bit little-endian ELF"),
        (lambda image: image[:4] + b"\1" + image[5:], "not a 64-bit little-endian ELF"),
        (lambda image: image[:16] + b"\3" + image[17:], "not a relocatable object"),
        (lambda image: image[:18] + b"\xf3" + image[19:], "neither x86-64 nor aarch64"),
        (lambda image: image[:20], "cut off"),
        (lambda image: image[:-1], "cut off"),
    ],
)
def test_unusable_file_is_an_error(build, tmp_path, damage, message):
    unit, damaged = build("void f() {}"), tmp_path / "damaged.o"
    damaged.write_bytes(damage(unit.read_bytes()))
    with pytest.raises(CupolaError, match=message):
        compare(unit, damaged)


def test_absent_file_is_an_error(tmp_path):
    with pytest.raises(CupolaError, match="cannot read"):
        compare(tmp_path / "a.o", tmp_path / "b.o")


def test_any_damage_gives_a_result_or_an_error_that_names_the_file(build, tmp_path):
    unit = build("\n".join(VARIED), "-O2")
    image, numbers = unit.read_bytes(), itertools.count()

    @settings(deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(st.dictionaries(st.integers(0, len(image) - 1), st.integers(0, 255), max_size=8))
    def check(changes):
        damaged = tmp_path / f"damaged{next(numbers)}.o"
        damaged.write_bytes(bytes(changes.get(at, byte) for at, byte in enumerate(image)))
        try:
            result = compare(unit, damaged)
        except CupolaError as error:
            assert str(damaged) in str(error)
        else:
            assert changes or result.differences == ()

    check()
