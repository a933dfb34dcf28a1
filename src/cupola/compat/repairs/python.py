"""Lists the repairs for what the C APIs of Python, NumPy and pybind11 have removed."""

from __future__ import annotations

import re

from cupola.compat.repair import Header, Removed, Repair, amended, forwarded
from cupola.compat.repairs.patterns import ARGUMENTS, OBJECT, any_of, missing, undeclared

_EVAL_CALLS = """\
#define PyEval_CallFunction PyObject_CallFunction
#define PyEval_CallMethod PyObject_CallMethod
#define PyEval_CallObject PyObject_CallObject"""
_MOVED_HEADERS = r"(?: longintrepr | code | eval | funcobject | cellobject | classobject ) \.h"

_ARRAY_FLAGS = """(?:[CF]_)?CONTIGUOUS FORTRAN OWNDATA FORCECAST ENSURE(?:COPY|ARRAY) ELEMENTSTRIDES
    ALIGNED NOTSWAPPED WRITEABLE BEHAVED(?:_NS)? [CF]ARRAY(?:_RO)? DEFAULT (?:IN|OUT)_F?ARRAY
    UPDATE_ALL"""
_OLD_FLAG = any_of(" ".join(f"NPY_{each}" for each in _ARRAY_FLAGS.split()))
_RENAMED_FLAGS = {"CONTIGUOUS": "C_CONTIGUOUS", "FORTRAN": "F_CONTIGUOUS"}
_OLD_TYPE = r"""\b PyArray_ (?P<type> BOOL | U?(?: BYTE | SHORT | INT\d* | INTP | LONG | LONGLONG )
    | HALF | C?(?: FLOAT | DOUBLE | LONGDOUBLE ) | (?: FLOAT | COMPLEX )\d+ | OBJECT | STRING
    | UNICODE | VOID | NOTYPE | (?: C | FORTRAN | ANY )ORDER ) \b"""
_ACCESSORS = "DATA BYTES NDIM DIMS? STRIDES? SHAPE SIZE NBYTES ITEMSIZE TYPE DESCR FLAGS BASE"


def _as_array_flag(old: re.Match[str]) -> str:
    name = old[0].removeprefix("NPY_")
    return f"NPY_ARRAY_{_RENAMED_FLAGS.get(name, name)}"


REPAIRS: tuple[Repair, ...] = (
    Repair(
        "an assignment to Py_TYPE, Py_SIZE or Py_REFCNT, which Python 3.11 refuses, is Py_SET_*",
        symptom=r"lvalue | not\ assignable",
        usage=rf"""\b Py_( TYPE | SIZE | REFCNT ) \s* \( ({ARGUMENTS}) \)
            \s* = (?! = ) ({ARGUMENTS}) ;""",
        only_at_errors=True,
        rewrite=r"Py_SET_\1(\2,\3);",
    ),
    Repair(
        "a header that Python 3.11 merged into <Python.h> is replaced by that",
        symptom=missing(_MOVED_HEADERS),
        has=(Header("cpython/longintrepr.h"),),
        headers=tuple(
            forwarded(f"{name}.h", "Python.h")
            for name in ("longintrepr", "code", "eval", "funcobject", "cellobject", "classobject")
        ),
    ),
    Repair(
        "PyEval_CallObject and its kin, which Python 3.13 removed, are the PyObject functions",
        symptom=r"\b PyEval_Call (?: Object | Function | Method ) \b",
        usage=r"\b PyEval_Call (?: Object | Function | Method ) \b",
        lacks=(Header("ceval.h", "PyEval_CallFunction"),),
        headers=(amended("Python.h", _EVAL_CALLS),),
    ),
    Repair(
        "NPY_IN_ARRAY and the other flags that NumPy 2.3 removed are NPY_ARRAY_*",
        symptom=_OLD_FLAG,
        usage=rf"(?<! define\  ) (?<! ifdef\  ) (?<! ifndef\  ) {_OLD_FLAG}",
        certain=False,
        rewrite=_as_array_flag,
    ),
    Repair(
        "PyArray_FLOAT and the other constants that NumPy 2 removed are NPY_*",
        symptom=_OLD_TYPE,
        usage=rf"(?<! define\  ) (?<! ifdef\  ) (?<! ifndef\  ) {_OLD_TYPE}",
        certain=False,
        rewrite=r"NPY_\g<type>",
    ),
    Repair(
        "PyArray_DATA and its kin take any object, as they did up to NumPy 2.2",
        symptom=r"PyArrayObject | PyArray_[A-Z]+",
        usage=rf"""( \b PyArray_ (?: {"|".join(_ACCESSORS.split())} | GETPTR\d | IS_?\w*CONTIGUOUS )
            \s* \( ) ( \s* {OBJECT} \s* ) (?= [,)] )""",
        only_at_errors=True,
        rewrite=r"\1(PyArrayObject*)\2",
    ),
    Repair(
        "a dtype's elsize, which NumPy 2 hid, is read with PyDataType_ELSIZE",
        symptom=r"^ (?= .* PyArray_Descr ) .* \b elsize \b",
        usage=rf"( {OBJECT} ) -> elsize \b",
        only_at_errors=True,
        rewrite=r"((int)PyDataType_ELSIZE(\1))",
    ),
)

REMOVED: tuple[Removed, ...] = (
    Removed(
        r"pybind11/\w+\.h .* (?: PyFrameObject | _frame\b | PyThreadState .* frame )",
        "the project's own pybind11 is for Python 3.10 at most: build with that Python, or "
        "replace the copy with pybind11 2.10 or later",
    ),
    Removed(
        r"""\b (?: curexc_(?:type|value|traceback) | exc_(?:type|traceback) | use_tracing | ob_digit
            | tp_print | _PyGen_Send | _PyLong_AsByteArray ) \b""",
        "this file reads the insides of an older Python. If Cython wrote it, delete it so that it "
        "is written again from its .pyx; otherwise build with the Python of its time",
    ),
    Removed(
        r"\b PyUnicode_ (?: GET_SIZE | AS_UNICODE | AsUnicode | FromUnicode | GetSize ) \b",
        "Python 3.11 was the last with the Py_UNICODE functions: build with it, or use "
        "PyUnicode_GetLength and PyUnicode_AsWideCharString",
    ),
    Removed(
        undeclared(r"Py_InitModule\d? PyString_\w+ PyInt_\w+"),
        "this file is for Python 2, and has to be ported",
    ),
    Removed(
        r"\b (?: PyArray_FromDims\w* | NPY_(?:ARRAY_)?UPDATEIFCOPY | NPY_INOUT_F?ARRAY ) \b",
        "NumPy 1.17 was the last in which PyArray_FromDims worked, and 1.22 the last with "
        "UPDATEIFCOPY: use PyArray_SimpleNew, and NPY_ARRAY_WRITEBACKIFCOPY",
    ),
)
