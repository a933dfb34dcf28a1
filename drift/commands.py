"""Reduces a command to what it tells the compiler, so that spelling and order drop out."""

import os
import re
from pathlib import Path

from cupola.model.steps import SCRATCH

_TAKES_NEXT_WORD = re.compile(
    r"-(?:o|x|MF|MT|I|L|D|U|isystem|include|ccbin|Xcompiler|Xcudafe|Xlinker)"
    r"|--(?:compiler-options|dependency-output)"
)
_JOINED = re.compile(r"(-isystem|-std=|-[ILDUl])(.+)", re.DOTALL)
# These name the files that a command reads and writes, or the compiler that is the same for both.
_BOOKKEEPING = re.compile(
    r"-(?:c|o|MF|MT|MM?D|ccbin|Wl,-t|Wl,--trace)"
    r"|--(?:dependency-output|generate-dependencies-with-compile)"
)
_LANGUAGES = {".c": "c", ".cpp": "c++", ".cu": "cuda"}


def settings_by_step(commands, toolkit):
    """Maps each step, such as "a.cpp" or "link", to a set of lines such as "macro NDEBUG=1"."""
    return dict(_read(each["argv"], each["cwd"], toolkit) for each in commands)


def _read(argv, cwd, toolkit):
    def folder(path):
        path = Path(os.path.normpath(os.path.join(cwd, path)))
        if any(map(path.is_relative_to, toolkit)):
            return "of the toolkit"
        return str(path) if path.is_dir() else None

    step, language, output = "link", "", ""
    lines, macros, last, includes = set(), {}, {}, []
    for option, value in _options(argv[1:]):
        if option == "-D":
            name, equals, text = value.partition("=")
            macros[name] = text if equals else "1"
        elif option == "-U":
            macros.pop(value, None)
        elif option in ("-I", "-isystem"):
            includes.append(folder(value))
        elif option == "-L":
            lines.add(f"library folder {folder(value)}")
        elif option == "-x":
            language = value
        elif option == "-o":
            output = Path(value).name
        elif option == "-std=":
            last["standard"] = value
        elif re.fullmatch(r"-O\w?", option):
            last["optimization"] = option
        elif option in ("-Xcompiler", "--compiler-options"):
            lines.add(f"host flag {value.strip(chr(39))}")
        elif option == "-dlink":
            step = "device link"
        elif not option.startswith("-") and Path(option).suffix in _LANGUAGES:
            step = Path(option).name
        elif not (_BOOKKEEPING.fullmatch(option) or option.endswith(".o")):
            lines.add(f"flag {option}{'' if option == '-l' else ' '}{value}".strip())
    if suffix := Path(step).suffix:
        by_driver = "c++" if argv[0] == "g++" else _LANGUAGES[suffix]
        lines.add(f"language {language or by_driver}")
    elif step == "link":
        lines |= {f"output {output}", f"driver {argv[0]}"}
    lines.discard("library folder None")
    lines.update(f"include folder {each}" for each in includes if each)
    lines.update(f"macro {name}={value}" for name, value in macros.items())
    lines.update(f"{name} {value}" for name, value in last.items())
    return step, {line.replace(SCRATCH, "SCRATCH") for line in lines}


def _options(words):
    words = iter(words)
    for word in words:
        if _TAKES_NEXT_WORD.fullmatch(word):
            yield word, next(words)
        elif joined := _JOINED.fullmatch(word):
            yield joined.groups()
        else:
            yield word, ""
