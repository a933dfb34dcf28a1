"""Makes random programs that are full of lookups, overloads and traits, and always compile.

Every function returns a number of its own, and every probe is asked first whether it is valid. So
the output tells which declaration each lookup found, if any.
"""

from itertools import count
from random import Random

NAMESPACES = ("at", "at::detail", "c10", "torch")
PROLOGUE = """
namespace at::detail {} namespace c10 {} namespace torch { using namespace at; }
namespace at { inline int unrelated() { return 0; } }
"""
PROBES = (
    "t.NAME()",
    "t.NAME(u)",
    "(&t)->NAME(0L)",
    "t.template NAME<int>(u)",
    "t.NAME + 0",
    "sizeof(T::NAME())",
    "sizeof(T::NAME + 0)",
    "sizeof(&T::NAME)",
    "NAME(t)",
    "NAME(u)",
    "NAME(t, u)",
    "(NAME)(t)",
    "NAME(&t)",
    "NAME(t, {})",
    "t + u",
    "u + t",
    "t << u",
    "operator+(t, {})",
    "operator<<(t, {})",
    "T::slot()",
    "sizeof(T)",
)
# These spell a namespace, which a system header that hides its use of the library does not.
QUALIFIED_PROBES = ("c10::TRAIT<T>::value", "c10::TRAIT<T*>::value", "sizeof(c10::OF<T>)")
MEMBERS = (
    "",
    "int NAME = ID;",
    "static constexpr int NAME = ID;",
    "int NAME() const { return ID; }",
    "int NAME(int) const { return ID; }",
    "int NAME(const OTHER&) const { return ID; } int NAME(char, char) const { return ID; }",
    "static int NAME() { return ID; }",
    "virtual int NAME(long) const { return ID; }",
    "template <class U> int NAME(U) const { return ID; }",
)
CONVERSIONS = (
    "",
    "",
    "CLASS() = default; CLASS(int) {}",
    "CLASS() = default; explicit CLASS(int) {}",
    "template <class U> operator U() const { return U(); }",
    "operator int() const { return ID; }",
)


class World:
    """A few classes and functions. Its names end in its number, so no other world uses them."""

    def __init__(self, random, number):
        self._random = random
        self._number = number
        self._ids = count(1)
        self._names = [f"f{number}", f"g{number}"]
        self._classes = []
        self._signatures = set()
        self.library, self.aliases, self.system, self.user, self.values = [], [], [], [], []
        self._add_fallbacks()
        self._add_trait()
        for index in range(5):
            self._add_class(f"C{number}_{index}")
        for _ in range(8):
            self._add_function()
        for index in range(2):
            self._add_probe(f"probe{number}_{index}")

    def _filled(self, text, **words):
        words = {"TRAIT": f"Trait{self._number}", "OF": f"Of{self._number}", **words}
        for word, value in words.items():
            text = text.replace(word, value)
        while "ID" in text:
            text = text.replace("ID", str(next(self._ids)), 1)
        return text

    def _declare(self, namespace, text, **words):
        self.library.append(f"namespace {namespace} {{ {self._filled(text, **words)} }}")

    def _add_fallbacks(self):
        """With these, a program still compiles when it has lost the function that it meant."""
        for name in self._names:
            self.library.append(self._filled(f"inline int {name}(...) {{ return ID; }}"))

    def _add_trait(self):
        self._declare(
            "c10",
            "template <class T> struct TRAIT { enum { value = ID }; using type = int; };"
            "template <class T> using OF = typename TRAIT<T>::type;",
        )

    def _add_class(self, name):
        choose, namespace = self._random.choice, self._random.choice(NAMESPACES)
        other = choose(self._classes) if self._classes else "double"
        base = f": {other}" if self._classes and choose([True, False]) else ""
        members = [choose(MEMBERS).replace("NAME", each) for each in self._names]
        if self._classes and choose([True, False]):
            # Whether this overrides its base's depends on a specialization for a third class.
            parameter = choose(["int", "long", f"c10::OF<{choose(self._classes)}>"])
            members.append(f"virtual int unnamed{self._number}({parameter}) {{ return ID; }}")
            members.append(f"virtual int last{name}() {{ return ID; }}")
            members.append(
                "static int slot() {"
                f" union {{ int (CLASS::*m)(); long n; }} u{{&CLASS::last{name}}}; return u.n; }}"
            )
        body = " ".join([*members, choose(CONVERSIONS)])
        self._declare(namespace, f"struct CLASS {base} {{ {body} }};", CLASS=name, OTHER=other)
        self._classes.append(f"::{namespace}::{name}")
        if pointer := choose([None, " ", "*"]):
            self._declare(
                "c10",
                f"template <> struct TRAIT<{self._classes[-1]}{pointer}>"
                " { enum { value = ID }; using type = long; };",
            )

    def _add_function(self):
        choose = self._random.choice
        name = choose([*self._names, "operator+", "operator<<"])
        types = [choose(self._classes), choose(self._classes)]
        if name in self._names:
            types = [choose([each, each, f"const {each}&", f"{each}*", "int"]) for each in types]
            types = types[: choose([1, 1, 2])]
        signature = choose(NAMESPACES), f"{name}({', '.join(types)})"
        if signature not in self._signatures:
            self._signatures.add(signature)
            self._declare(signature[0], f"inline int {signature[1]} {{ return ID; }}")

    def _add_probe(self, name):
        choose = self._random.choice
        place = choose([self.library, self.system, self.user])
        probes = PROBES if place is self.system else PROBES + QUALIFIED_PROBES
        member = choose(self._names)
        expression = self._filled(choose(probes), NAME=member)
        # A variable of the same name, in a scope of its own, hides nothing.
        decoy = choose(["", f"{{ int {member} = 0; }}"])
        function = (
            f"template <class T, class U> int {name}(T t, U u) {{ {decoy}"
            f" if constexpr (requires {{ int({expression}); }}) return int({expression});"
            " else return -1; }"
        )
        arguments = f"{choose(self._classes)}(), {choose([*self._classes, 'int'])}()"
        if choose([True, False, False]):
            # Inside a derived class, the inherited members hide the functions outside.
            self.aliases.append(f"using Base_{name} = {choose(self._classes)};")
            base = self.aliases[-1].split()[1 if place is self.system else 3].rstrip(";")
            place.append(f"struct In_{name} : {base} {{ {function} }};")
            self.values.append(f"In_{name}().{name}({arguments})")
        elif place is self.system:
            place.append(function)
            self.values.append(f"{name}({arguments})")
        else:
            namespace = choose([*NAMESPACES, "mine"])
            directive = choose(["", f"using namespace ::{choose(NAMESPACES)};"])
            inner = f"namespace in_{name} {{ {directive} {function} }}"
            place.append(f"namespace {namespace} {{ {inner} }}")
            self.values.append(f"{namespace}::in_{name}::{name}({arguments})")


def files(seed, worlds):
    """The files of one program, which prints a line for each probe."""
    random = Random(seed)
    made = [World(random, number) for number in range(worlds)]

    def lines(part):
        return "\n".join(line for world in made for line in getattr(world, part))

    calls = (f'printf("{value} %d\\n", {value});' for world in made for value in world.values)
    return {
        "torch/lib.h": PROLOGUE + lines("library"),
        "system/aliases.h": lines("aliases"),
        "system/sys.h": lines("system"),
        "main.cpp": 'extern "C" int printf(const char*, ...);\n'
        "#include <lib.h>\n#include <aliases.h>\n#include <sys.h>\n"
        + lines("user")
        + "\nint main() {\n"
        + "\n".join(calls)
        + "\n}",
    }
