"""A program behaves the same, plain and trimmed. Each promise has a miniature library."""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pytest

from cupola.lean.trimmer import ABSENT
from cupola.lean.trimmer.text import Reader
from cupola.lean.trimmer.translation_unit import TranslationUnit

UNRELATED = "namespace at { inline int unrelated() { return 0; } }\n"
PRINTF = 'extern "C" int printf(const char*, ...);\n'


class Case(NamedTuple):
    """`value` is an expression, in which 1 stands for the right meaning unless `expected` says."""

    library: str
    value: str
    user: str = ""
    expected: int = 1
    system: str = ""
    later_system: str = ""
    """A system header that comes after the library and the user's code."""


class Project:
    def __init__(self, root: Path) -> None:
        self.root = root

    def write(self, files: dict[str, str]) -> None:
        for name, text in files.items():
            (self.root / name).parent.mkdir(exist_ok=True)
            (self.root / name).write_text(text + "\n", encoding="utf-8")

    def write_case(self, case: Case) -> None:
        main = f'int main() {{ printf("%d", int({case.value})); }}'
        self.write(
            {
                "torch/lib.h": UNRELATED + case.library,
                "system/sys.h": case.system,
                "system/later.h": case.later_system,
                "main.cpp": f"{PRINTF}#include <sys.h>\n#include <lib.h>\n{case.user}\n"
                f"#include <later.h>\n{main}",
            }
        )

    def preprocess(self, *flags: str) -> bytes:
        folders = (f"-I{self.root / 'torch'}", f"-isystem{self.root / 'system'}")
        return self._run("g++", "-std=c++20", "-E", *folders, *flags, "main.cpp")

    def trim(self, passes: Sequence[bytes], *, cut_bodies: bool) -> list[bytes]:
        reader = Reader([str(self.root / "torch")])
        unit = TranslationUnit([list(reader.sections(each)) for each in passes])
        return list(unit.edited(unit.plan(cut_bodies=cut_bodies)))

    def compile(self, text: bytes) -> bytes:
        (self.root / "main.ii").write_bytes(text)
        self._run("g++", "-std=c++20", "-w", "-fno-rtti", "-c", "main.ii")
        return (self.root / "main.o").read_bytes()

    def link_and_run(self) -> str:
        # Without libstdc++, linking takes a third of the time.
        self._run("gcc", "main.o", "-o", "main")
        return self._run("./main").decode()

    def output(self, text: bytes) -> str:
        self.compile(text)
        return self.link_and_run()

    def assert_prints(self, expected: str, *flags: str) -> None:
        plain = self.preprocess(*flags)
        assert self.output(plain) == expected
        [whole] = self.trim([plain], cut_bodies=False)
        [cut] = self.trim([plain], cut_bodies=True)
        assert b"unrelated" in plain
        assert b"unrelated" not in whole + cut
        assert self.output(whole) == expected
        if cut != whole and ABSENT.encode() not in self.compile(cut):
            assert self.link_and_run() == expected

    def _run(self, *command: str) -> bytes:
        done = subprocess.run(command, cwd=self.root, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout


@pytest.fixture
def project(tmp_path: Path) -> Project:
    return Project(tmp_path)


SHADOWED = """
    namespace at { inline int zeros() { return 0; } }
    namespace torch { using namespace at; inline int zeros() { return 1; } }
"""
# A call of `pick(0)` prefers the library's function, and still compiles without it.
BETTER = "namespace at { inline int pick(int) { return 1; } }"
WORSE = "int pick(...) { return 0; }\n"
METHOD = "namespace at { struct Tensor { int dim(int) const { return 1; } }; }"
HIDING = "namespace at { struct B { %s }; struct D : B { int f(int); }; }"
COUNTER = "namespace c10 { inline int count; inline int bump() { return ++count; } }\n"
REGISTERER = COUNTER + "namespace c10 { struct Registerer { Registerer(int) { bump(); } }; }\n"


def detects(expression: str) -> str:
    """Defines `has<T>(0)`, which says whether the expression is valid for a `T t`."""
    return f"""
        template <class T> auto has(int, T t = {{}}) -> decltype((void)({expression}), 1) {{
            return 1;
        }}
        template <class T> int has(...) {{ return 0; }}
    """


LOOKUP = {
    "name_made_by_token_pasting": Case(
        SHADOWED, "torch::JOIN(ze, ros)()", "#define JOIN(a, b) a##b"
    ),
    "inner_namespace_shadows_one_from_a_using_directive": Case(
        """namespace at::cuda { inline int count() { return 0; } }
        namespace torch { using namespace at; namespace cuda { inline int count() { return 1; } } }
        """,
        "torch::cuda::count()",
    ),
    "tested_macro": Case(
        "#define VERSION 2",
        "branch",
        "#if VERSION > 1\nint branch = 1;\n#else\nint branch;\n#endif",
    ),
    "spaces_around_colons": Case(SHADOWED, ":: torch\n::\nzeros\n( )"),
    "global_name_from_inside_a_namespace": Case(
        BETTER + "using namespace at; namespace c10 { inline int f() { return ::pick(0); } }",
        "c10::f()",
    ),
    "global_name_after_greater_than": Case(
        """inline int pick(int) { return 1; }
        namespace c10 { inline int f() { return !(1>::pick(0)); } }""",
        "c10::f()",
        system=WORSE,
    ),
    "using_declaration": Case(BETTER, "pick(0)", WORSE + "using at::pick;"),
    "alias_of_an_alias": Case(
        BETTER, "pick(0)", WORSE + "namespace a = ::at; namespace b = a; using namespace b;"
    ),
    "alias_with_an_accent": Case(BETTER, "pick(0)", WORSE + "namespace é = at; using namespace é;"),
    "decrement_before_greater_than": Case(
        BETTER, "!(i-->pick(0))", "using namespace at; int i = 1;", system=WORSE
    ),
    "character_straight_after_a_keyword": Case(
        BETTER, "1'0 and'x' and pick(0) and'y'", "using namespace at;", system=WORSE
    ),
    "raw_string": Case(BETTER, 'R"x(")" }\n)x" and pick(0)', "using namespace at;", system=WORSE),
    "template_keyword_before_a_newline": Case(
        """namespace at { template <class T> int get() { return 0; } }
        namespace torch { using namespace at; template <class T> int get() { return 1; } }""",
        "torch::template\nget<int>() + 0 * at::get<int>()",
    ),
    "name_that_ends_in_template": Case(
        """namespace at { struct a_template { int n = 0; }; }
        namespace torch { using namespace at; struct a_template { int n = 1; }; }""",
        "x.n + at::a_template().n",
        "torch::a_template x;",
    ),
    "definition_of_a_library_function": Case(
        BETTER + "namespace at { int hook(); }",
        "at::hook()",
        WORSE + "int at::hook() { return pick(0); }",
    ),
    "definition_with_its_name_in_parentheses": Case(
        BETTER + "namespace at { int hook(); }",
        "at::hook()",
        WORSE + "int (at::hook)() { return pick(0); }",
    ),
    "argument_of_a_users_type_in_the_librarys_namespace": Case(
        "namespace at { template <typename T> int pick(T) { return 1; } }",
        "pick(at::Mine())",
        WORSE + "namespace at { struct Mine {}; }",
    ),
    "argument_that_is_a_library_lambda": Case(
        """namespace at { inline auto make() { return [] {}; }
        template <typename T> int pick(T) { return 1; } }""",
        "pick(at::make())",
        WORSE,
    ),
    "function_called_like_a_variable_in_another_block": Case(
        """namespace at { inline int pick(int) { return 1; }
        inline int f() { { int pick = 0; } int (*p)(int) = pick; return p(0); } }""",
        "at::f()",
        system="int pick(int) { return 0; }",
    ),
    "function_in_what_looks_like_a_declaration": Case(
        """namespace at { struct A {}; inline int operator*(A, int (*p)(int)) { return p(0); }
        inline int pick(int) { return 1; } inline int f(A a) { return (a * pick); } }""",
        "at::f(at::A())",
        system="int pick(int) { return 0; }",
    ),
    "system_header_after_a_decrement": Case(
        BETTER,
        "f(1)",
        "using namespace at;",
        system=WORSE,
        later_system="int f(int i) { return !(i-->pick(0)); }",
    ),
    "system_header_specializes_through_a_namespace_alias": Case(
        BETTER + "namespace at { template <class T> struct S; } namespace alias = at;",
        "at::S<int>().f()",
        system=WORSE,
        later_system="template <> struct alias::S<int> { int f() { return pick(0); } };",
    ),
    "declared_in_one_place_and_defined_inline_in_another": Case(
        """namespace at { int f(); struct T { int g() const; }; }
        namespace at { inline int T::g() const { return f(); } inline int f() { return 1; } }""",
        "at::T().g()",
    ),
}

MEMBERS = {
    "detected_method": Case(METHOD, "has<at::Tensor>(0)", detects("t.\ndim (0)")),
    "pointer_to_member": Case(METHOD, "has<at::Tensor>(0)", detects("&T::dim")),
    "method_in_parentheses": Case(METHOD, "has<at::Tensor>(0)", detects("(t.dim)(0)")),
    "inherited_method_in_parentheses": Case(
        METHOD,
        "Mine().f()",
        "int dim(int) { return 0; } struct Mine : at::Tensor { int f() { return (dim)(0); } };",
    ),
    "method_hides_one_without_parameters": Case(
        "namespace at { struct B { void f() {} }; struct D : B { void f(int) {} }; }",
        "!has<at::D>(0)",
        detects("t.f()"),
    ),
    "method_hides_a_field": Case(
        "namespace at { struct B { int n; }; struct D : B { void n(int) {} }; }",
        "!has<at::D>(0)",
        detects("t.n + 1"),
    ),
    "class_called_like_a_namespace": Case(
        """namespace at { namespace impl { inline void f() {} }
        struct S { static int f() { return 1; } }; }""",
        "has<at::S>(0)",
        """template <class impl> auto has(int) -> decltype(impl::f()) { return 1; }
        template <class impl> int has(...) { return 0; }""",
    ),
    "detected_by_a_system_header": Case(METHOD, "has<at::Tensor>(0)", system=detects("t.\ndim(0)")),
    "inherited_by_a_system_header_through_an_alias": Case(
        METHOD,
        "Layer().f()",
        "using Base = at::Tensor;",
        later_system="""int dim(int) { return 0; }
        struct Layer : Base { int f() { return dim(0); } };""",
    ),
    "called_by_a_system_header_through_an_alias": Case(
        HIDING % "int f(int) { return 0; }" + "namespace at { inline int D::f(int) { return 1; } }",
        "call()",
        "using Derived = at::D;",
        later_system="int call() { return Derived().f(0); }",
    ),
    "hiding_seen_by_a_system_template": Case(
        HIDING % "void f() {}", "!has<at::D>(0)", system=detects("t.f()")
    ),
    "hiding_seen_by_a_library_template": Case(
        HIDING % "int f;" + detects("t.f + 1"), "!has<at::D>(0)"
    ),
    "template_parameter_called_like_a_namespace": Case(
        """namespace at { namespace impl { inline void f() {} }
        struct S { static int f() { return 1; } }; }
        template <class impl> auto has(int) -> decltype(impl::f()) { return 1; }
        template <class impl> int has(...) { return 0; }""",
        "has<at::S>(0)",
    ),
    "member_template_called_like_a_variable": Case(
        """template <class T> int get_it() { return 0; }
        namespace at { struct S { template <class T> int get_it() { return 1; }
        int f() { { int get_it = 0; } return get_it<int>(); } }; }""",
        "at::S().f()",
    ),
    "uncalled_virtual_overrides_through_an_alias_template": Case(
        """namespace at { struct X; template <class T> struct Traits { using type = int; };
        struct X {}; template <> struct Traits<X> { using type = long; };
        template <class T> using Of = typename Traits<T>::type;
        struct B { virtual void a(long); };
        struct D : B { virtual void a(Of<X>); virtual void b(); };
        }""",
        "slot() == 1 + sizeof(void*)",
        "long slot() { union { void (at::D::*m)(); long n; } u{&at::D::b}; return u.n; }",
    ),
    "override_without_the_keyword": Case(
        """namespace at { struct B { virtual int f() const { return 0; } };
        struct D : B { int f() const; }; inline int D::f() const { return 1; } }""",
        "static_cast<const at::B&>(d).f()",
        "at::D d;",
    ),
    "uncalled_virtual_keeps_its_slot": Case(
        "namespace at { struct Other; struct B { virtual void a(Other*); virtual void b(); }; }",
        "slot() == 1 + sizeof(void*)",
        "long slot() { union { void (at::B::*m)(); long n; } u{&at::B::b}; return u.n; }",
    ),
}

SUM = """namespace at { struct A { operator int() const { return 0; } };
    struct B { int x, y; }; %s }"""
CANDIDATES = {
    "overload": Case(
        "namespace at { inline int f(long) { return 0; } inline int f(int) { return 1; } }",
        "at::f(0)",
    ),
    "operator": Case(SUM % "inline int operator+(A, int) { return 1; }", "at::A() + 0"),
    "operator_reached_by_conversion": Case(
        SUM % "struct C { C(const char*) {} }; inline int operator+(A, const C&) { return 1; }",
        "has<at::A>(0)",
        detects('operator+(t, "")'),
    ),
    "operator_given_a_null_pointer": Case(
        SUM % "inline int operator==(A, const B*) { return 1; }",
        "has<at::A>(0)",
        detects("t == nullptr"),
    ),
    "operator_given_a_braced_list": Case(
        SUM % "inline int operator+=(A&, B) { return 1; }",
        "has<at::A>(0)",
        detects("t += {1, 2}"),
    ),
    "operator_reached_by_a_conversion_template": Case(
        SUM % "inline int operator+(A, B) { return 1; }",
        "has<at::A>(0)",
        "struct Any { template <class T> requires(sizeof(T) == 8) operator T(); };"
        + detects("operator+(t, Any())"),
    ),
    "function_reached_by_a_conversion_template": Case(
        """namespace at { struct Any { template <class T> operator T() { return {}; } };
        struct B {}; inline int pick(B) { return 1; } }""",
        "pick(at::Any())",
        WORSE,
    ),
    "operator_called_with_a_braced_list": Case(
        SUM % "inline int operator+(A, B) { return 1; }",
        "has<at::A>(0)",
        detects("operator+(t, {1, 2})"),
    ),
    "operand_converted_by_a_specialization": Case(
        SUM
        % """template <class T> struct C; template <> struct C<int> { C(decltype(nullptr)) {} };
        inline int operator+(A, C<int>) { return 1; }""",
        "has<at::A>(0)",
        detects("t + nullptr"),
    ),
    "specialization": Case(
        """namespace c10 { struct Half {}; template <class T> struct Is { enum { value = 0 }; };
        template <> struct Is<Half> { enum { value = 1 }; }; inline Half half() { return {}; } }""",
        "c10::Is<decltype(c10::half())>::value",
    ),
    "specialization_whose_parameter_is_called_like_a_class": Case(
        """namespace c10 { struct Size {}; template <int, int> struct Is { enum { value = 0 }; };
        template <int Size> struct Is<Size, 0> { enum { value = 1 }; }; }""",
        "c10::Is<3, 0>::value",
    ),
    "specialization_of_a_system_template": Case(
        "namespace at { struct T {}; } template <> struct std::hash<at::T> { enum { n = 1 }; };",
        "std::hashed<at::T>",
        system="""namespace std { template <class T> struct hash { enum { n = 0 }; };
        template <class T> int hashed = hash<T>::n; }""",
    ),
    "deduction_guide": Case(
        """namespace at { template <class T> struct Box { Box(T) {} T n; };
        template <class T> Box(T) -> Box<char>;
        inline int f() { return sizeof(*new Box{0}); } }""",
        "at::f()",
    ),
}

EMITTED = {
    "initializer": Case(COUNTER + "static int once = c10::bump();", "c10::count"),
    "initializer_in_braces": Case(COUNTER + "static int once{c10::bump()};", "c10::count"),
    "inline_static_member": Case(
        COUNTER + "struct S { static inline int once = c10::bump(); };", "c10::count"
    ),
    "registerer_given_an_enumerator_called_like_a_class": Case(
        REGISTERER + "namespace c10 { struct Half {}; struct Type { enum { Half }; };"
        "static Registerer once(Type::Half); }",
        "c10::count",
    ),
    "constructor_attribute_on_an_earlier_declaration": Case(
        COUNTER + "__attribute__((constructor)) static void once();"
        "static void once() { c10::bump(); }",
        "c10::count",
    ),
    "explicit_instantiation": Case(
        "template <class T> struct S { static int f() { return 1; } };",
        "from_another_file()",
        'template struct S<int>; int from_another_file() asm("_ZN1SIiE1fEv");',
    ),
    "pragma_inside_what_goes": Case(
        "struct Gone {\n#pragma pack(1)\n}; struct S { char c; int n; };", "sizeof(S)", expected=5
    ),
    "line_numbers": Case(
        "struct S {\nvoid gone() {\n}\nint f() { return __builtin_LINE(); }\n};",
        "S().f() * 1000 + line",
        "#line 700\nint line = __builtin_LINE();",
        expected=5700,
    ),
}

CASES = LOOKUP | MEMBERS | CANDIDATES | EMITTED


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_trimming_keeps_the_meaning(project: Project, case: Case) -> None:
    project.write_case(case)
    project.assert_prints(str(case.expected))


@pytest.mark.parametrize(
    ("opening", "flags"),
    [
        ("#define WIDE\n#include <lib.h>", ()),
        ("#define HEADER <lib.h>\n#include HEADER", ("-DWIDE",)),
        ("", ("-DWIDE", "-include", "lib.h")),
    ],
    ids=["macro_before_it", "named_by_a_macro", "forced"],
)
def test_header_is_trimmed_however_it_is_included(
    project: Project, opening: str, flags: tuple[str, ...]
) -> None:
    library = (
        "inline int f(long) { return 0; }\n#ifdef WIDE\ninline int f(int) { return 1; }\n#endif"
    )
    main = 'int main() { printf("%d", f(0)); }'
    project.write({"torch/lib.h": UNRELATED + library, "main.cpp": f"{opening}\n{PRINTF}{main}"})
    project.assert_prints("1", *flags)


def test_wrongly_cut_body_leaves_an_absent_symbol(project: Project) -> None:
    # The guess is that nothing calls a function when the program has nothing to pass to it.
    library = "namespace at { struct Pair { int a, b; }; inline int f(Pair p) { return p.b; } }"
    project.write_case(Case(library, "at::f({0, 1})"))
    [cut] = project.trim([project.preprocess()], cut_bodies=True)
    assert ABSENT.encode() in project.compile(cut)
    project.assert_prints("1")


def test_a_member_of_a_template_keeps_no_namesake_in_the_namespace(project: Project) -> None:
    library = """namespace at { struct arg { int namesake; };
        template <class T> struct traits { template <int N> using arg = T; };
        template <class T> int f() { return typename traits<T>::template arg<0>(1); } }"""
    project.write_case(Case(library, "at::f<int>()"))
    [trimmed] = project.trim([project.preprocess()], cut_bodies=False)
    assert b"namesake" not in trimmed
    assert project.output(trimmed) == "1"


def test_passes_keep_what_any_of_them_uses(project: Project) -> None:
    library = "namespace at { inline int host() { return 1; } inline int gpu() { return 2; } }"
    user = "#ifdef __CUDA_ARCH__\n#define SIDE gpu\n#else\n#define SIDE host\n#endif"
    project.write_case(Case(library, "at::SIDE()", user))
    passes = [project.preprocess(), project.preprocess("-D__CUDA_ARCH__=900")]
    trimmed = project.trim(passes, cut_bodies=True)
    assert [project.output(each) for each in trimmed] == ["1", "2"]
    for each in trimmed:
        assert b"int host()" in each
        assert b"int gpu()" in each
        assert b"unrelated" not in each
