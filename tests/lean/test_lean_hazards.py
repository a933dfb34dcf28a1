"""What removed code could change without any lookup is kept, refused, or stops the lean compile."""

import subprocess

import pytest
from projects import require
from test_lean_meaning import Case, Project
from test_lean_odd_text import trim

from cupola.lean.trimmer import ABSENT
from cupola.lean.trimmer.hazards import refuse_lossy_pragmas
from cupola.lean.trimmer.text import Reader, UnsureError

PLACES = {
    "library": lambda code: trim("", code),
    "user": trim,
    "system": lambda code: trim(code, flags=" 3"),
}
REGISTERS = [
    "template <class T> struct Entry { static inline int id = enrol(); };",
    "template <class T> struct Entry { public: inline static Registrar id; };",
    'template <class T> struct Entry { static inline const Registrar id{"name"}; };',
    "template <class T> struct Entry { static inline int id = ++count; };",
    "struct Entry { template <class T> static inline int id = enrol(); };",
    "template <class T> int Entry<T>::id = enrol();",
    "template <class T> const Registrar<T> Entry<T>::id;",
    "template <class T> Registrar Entry<T>::id(name);",
    "template <class T> int id = enrol();",
    "template <class T> const bool id = [] { return enrol(); }();",
    "template <class T> inline Registrar id{};",
    'template <class T> Registrar id("name");',
    "template <class T> struct Entry { __attribute__((constructor)) static void enrol() {} };",
    "template <class T> struct Entry { static inline registrar_t id; };",
    "template <class T> struct Entry { static inline Registrar first, second; };",
    "template <class T> struct Entry { static inline int first = 0, second = enrol(); };",
    "template <class T> struct Entry { static inline int id = T{}; };",
    "template <class T> struct Entry { static inline std::vector<T> id{1}; };",
    "template <class T> int (*Entry<T>::id)() = enrol();",
    "template <class T> struct Registrar Entry<T>::id;",
    "template <class T> Registrar Entry<T>::id[sizeof(T)];",
    "template <class T> Registrar id(name);",
    "template <class T> Registrar id(T::name);",
    "template <class T> int id = 1_enrolled;",
    "template <class T> requires (sizeof(T) > 1) && Small<T> Registrar id;",
    "template <int N, bool = N < 3> Registrar id;",
    "template <class T> struct S { static const T id; }; template <class T> const T S<T>::id;",
    *(
        f"template <int N> struct Tag {rest}; template <int N> const Tag<N> id{{}};"
        for rest in (
            "{ Tag() { enrol(); } }",
            "{ Tag(int = enrol()) {} }",
            "{ Tag(); }",
            "{ ~Tag() { enrol(); } }",
            "{ Registrar field; }",
            ": Registrar {}",
        )
    ),
]
INERT = [
    # Eigen declares `fix` like this, and Boost its constants.
    """template <int N> struct Tag { static const int n = N; Tag() {} Tag(Other o) { f(o); } };
    template <int N> static const inner::Tag<N> id{};""",
    """template <class T, T N> struct S { static const T id = N; };
    template <class T, T N> T const S<T, N>::id;""",
    "template <class T, int N> char (&size(T (&)[N]))[N];",
    "template <class T> T (max)(T, T);",
    "template <class T> Failed* (T::*check(T));",
    "template <int N> typename If<N < 3, int>::type f(Tag<N>);",
    "template <int N, bool = N < 3> struct Entry;",
    "template <int N, bool = N < 3> using Entry = Other;",
    "template <class T> requires Small<T> T f(T);",
    "template <class T> T f(Tag); template <class T> T g(Tag tag);",
    "template <class T> struct Entry { static inline int id = 0; };",
    "template <class T> struct Entry { static inline constexpr int id = f(); };",
    "template <class T> struct Entry { static const int id = T::id; static inline int f() {} };",
    "template <class T> const size_t Entry<T>::id = sizeof(T);",
    "template <int N> const int Entry<N>::id = N + 1;",
    "template <class T> T* Entry<T>::id = nullptr;",
    "template <class T> std::mutex Entry<T>::id;",
    "template <class T> inline constexpr bool id = f<T>();",
    "template <class T> T id(T, const Other&);",
    "template <class T> int f() { static int id = enrol(); return id; }",
]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("code", REGISTERS)
def test_a_template_that_runs_code_when_instantiated_is_refused(place, code):
    with pytest.raises(UnsureError, match="at start-up"):
        PLACES[place](code)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("code", INERT)
def test_a_variable_whose_initializer_does_nothing_is_accepted(place, code):
    assert "unrelated" not in PLACES[place](code)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    "code",
    [
        """template <int N> struct Tag { friend auto found(Tag); };
        template <class T> struct Sets { friend auto found(Tag<0>) { return T(); } };""",
        """constexpr int found(int);
        struct Outer { template <int N> struct Sets { friend constexpr int found(int) {} }; };""",
    ],
)
def test_an_injected_friend_is_refused(place, code):
    with pytest.raises(UnsureError, match="defines the friend found"):
        PLACES[place](code)


def test_a_friend_that_takes_its_own_class_is_accepted():
    code = "constexpr int f(int); template <class T> struct S { friend constexpr int f(S) {} };"
    assert code in trim(code)


@pytest.mark.parametrize(
    "code",
    [
        "auto name = __builtin_FUNCTION();",
        "auto here = c10::SourceLocation::current();",
        "#pragma interface",
    ],
)
def test_other_text_that_depends_on_what_was_compiled_is_refused(code):
    with pytest.raises(UnsureError):
        trim(code)


@pytest.mark.parametrize("builtin", ["__builtin_FUNCTION", "__builtin_COLUMN"])
def test_a_library_function_that_sees_its_callers_text_is_refused_once_used(builtin):
    library = f"namespace at {{ inline int key(Key key = {builtin}()) {{ return 1; }} }}"
    assert builtin not in trim("int n;", library)
    with pytest.raises(UnsureError):
        trim("int n = at::key();", library)


def pragma_survives(pragma):
    text = f'# 1 "/project/main.cpp"\n#pragma {pragma}\nint n;\n'
    try:
        refuse_lossy_pragmas(Reader([]).sections(text.encode()))
    except UnsureError:
        return False
    return True


@pytest.mark.parametrize(
    "pragma",
    [
        "pack(push, ALIGNMENT)",
        "pack(N)",
        "unroll COUNT",
        "clang loop unroll_count(N)",
        "weak NAME",
        "redefine_extname OLD new",
        "clang section data=NAME",
        'GCC target("avx2")',
    ],
)
def test_a_pragma_that_may_hold_a_macro_is_refused(pragma):
    assert not pragma_survives(pragma)


@pytest.mark.parametrize(
    "pragma", ["pack(push, 1)", "pack()", "unroll", "GCC unroll 4", "omp parallel num_threads(n)"]
)
def test_an_ordinary_pragma_is_accepted(pragma):
    assert pragma_survives(pragma)


# The program has nothing to pass for `Pair`, so the estimate is that `f` is never called.
PAIR = "namespace at { struct Pair { int a, b; };\n%s }"
NOT_EMITTED = {
    "class": (
        "template <class T> struct S { static T f(Pair p) { return p.b; } };",
        "template struct at::S<int>;",
        "at::S<int>::f({0, 1})",
    ),
    "function": (
        "template <class T> inline T f(Pair p) { return p.b; }",
        "template int at::f<int>(decltype(at::make()));",
        "at::f<int>({0, 1})",
    ),
    "member": (
        "struct S { template <class T> static T f(Pair p) { return p.b; } };",
        "template int at::S::f<int>(decltype(at::make()));",
        "at::S::f<int>({0, 1})",
    ),
}


@pytest.mark.parametrize(("library", "instance", "call"), NOT_EMITTED.values(), ids=NOT_EMITTED)
def test_what_another_object_instantiates_keeps_its_body(library, instance, call):
    library = PAIR % f"{library} Pair make();"
    assert ABSENT in trim(f"int n = {call};", library)
    assert ABSENT not in trim(f"extern {instance} int n = {call};", library)
    assert ABSENT not in trim(f"int n = {call};", f"{library} extern {instance}")


@pytest.mark.parametrize("flags", ["", " 3"], ids=["user", "system"])
def test_what_an_extern_template_calls_keeps_its_body(flags):
    library = PAIR % "inline int f(Pair p) { return p.b; }"
    wrapper = "template <class T> struct S { static int g() { return at::f({0, 1}); } };"
    assert ABSENT in trim(wrapper, library, flags)
    assert ABSENT not in trim(f"{wrapper} extern template struct S<int>;", library, flags)


@pytest.mark.parametrize("attribute", ["gnu_inline", "pure", "__const__"])
def test_a_function_whose_call_may_leave_no_trace_keeps_its_body(attribute):
    library = PAIR % f"__attribute__(({attribute})) inline int f(Pair p) {{ return p.b; }}"
    assert ABSENT not in trim("int n = at::f({0, 1});", library)


BOX = "namespace std { template <class T, class U = int> struct box {}; }"
FIRST_SPELLING = "namespace at { inline void unused(std::box<float, int>) {} }\n"
NAMER = "template <class T> const char* name() { return %s; }"


def compiled_lean(folder, case, compiler="g++"):
    require(compiler)
    project = Project(folder)
    project.write_case(case)
    includes = [f"-I{folder}/torch", "-isystem", "system"]
    command = [compiler, "-std=c++17", "-w"]
    plain = subprocess.check_output([*command, *includes, "-E", "main.cpp"], cwd=folder)
    (folder / "main.ii").write_bytes(project.trim([plain], cut_bodies=False)[0])
    return subprocess.run([*command, "-c", "main.ii"], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
@pytest.mark.parametrize("place", ["library", "user", "later_system"])
def test_the_name_of_a_type_with_two_spellings_stops_the_lean_compile(tmp_path, place, compiler):
    case = Case(FIRST_SPELLING, "*name<std::box<float>>()", system=BOX)
    case = case._replace(**{place: getattr(case, place) + NAMER % "__PRETTY_FUNCTION__"})
    assert "a type's name is used" in compiled_lean(tmp_path, case, compiler).stderr


def test_a_types_name_after_any_other_and_stops_the_lean_compile(tmp_path):
    user = "struct X {}; const char* operator&&(X, const char* text) { return text; }"
    user += NAMER % "(X() && __PRETTY_FUNCTION__)"
    case = Case(FIRST_SPELLING, "*name<std::box<float>>()", user, system=BOX)
    assert "a type's name is used" in compiled_lean(tmp_path, case).stderr


def test_func_in_an_explicit_specialization_counts_as_a_types_name(tmp_path):
    user = NAMER % 0 + "template <> const char* name<std::box<float>>() { return __func__; }"
    case = Case(FIRST_SPELLING, "0", user, system=BOX)
    assert "a type's name is used" in compiled_lean(tmp_path, case).stderr


@pytest.mark.parametrize(
    ("kind", "name"), [("float", "float"), ("mine::Tile<4>", "mine::Tile<4>"), ("at::S", "at::S")]
)
def test_the_name_of_a_type_with_one_spelling_stays(tmp_path, kind, name):
    user = "namespace mine { template <int> struct Tile; }" + NAMER % "__PRETTY_FUNCTION__"
    project = Project(tmp_path)
    project.write_case(Case("namespace at { struct S; }", f'printf("%s ", name<{kind}>())', user))
    text = f"const char* name() [with T = {name}] "
    project.assert_prints(f"{text}{len(text)}")


@pytest.mark.parametrize(
    "statement",
    [
        "assert(sizeof(T))",
        "assert(0 && __PRETTY_FUNCTION__)",
        # This is what `assert` stands for in newer versions of glibc.
        '__assert_fail("", __builtin_FILE (), __builtin_LINE (), __PRETTY_FUNCTION__)',
    ],
)
def test_an_assert_in_any_template_stays_lean(tmp_path, statement):
    user = f"#include <assert.h>\ntemplate <class T> int f() {{ {statement}; return 1; }}"
    case = Case(FIRST_SPELLING, "f<std::box<float>>()", user, system=BOX)
    assert compiled_lean(tmp_path, case).returncode == 0
