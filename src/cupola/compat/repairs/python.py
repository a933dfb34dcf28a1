"""Lists the repairs for what the C APIs of Python, NumPy and pybind11 have removed."""

from __future__ import annotations

from collections.abc import Iterator

from cupola.compat.repair import Header, Removed, Repair, amended, forwarded
from cupola.compat.repairs.patterns import ARGUMENTS, OBJECT, any_of, missing, undeclared

_EVAL_CALLS = """\
#define PyEval_CallFunction PyObject_CallFunction
#define PyEval_CallMethod PyObject_CallMethod
#define PyEval_CallObject PyObject_CallObject"""
_MOVED_HEADERS = r"(?: longintrepr | code | eval | funcobject | cellobject | classobject ) \.h"

_FLAGS = """C_CONTIGUOUS F_CONTIGUOUS OWNDATA FORCECAST ENSURECOPY ENSUREARRAY ELEMENTSTRIDES
    ALIGNED NOTSWAPPED WRITEABLE BEHAVED BEHAVED_NS CARRAY CARRAY_RO FARRAY FARRAY_RO DEFAULT
    IN_ARRAY OUT_ARRAY IN_FARRAY OUT_FARRAY UPDATE_ALL"""
_TYPES = """BOOL BYTE UBYTE SHORT USHORT INT UINT LONG ULONG LONGLONG ULONGLONG INTP UINTP INT8
    INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 HALF FLOAT DOUBLE LONGDOUBLE CFLOAT CDOUBLE FLOAT16
    FLOAT32 FLOAT64 COMPLEX64 COMPLEX128 OBJECT STRING UNICODE VOID NOTYPE"""
_NUMPY_NAMES = {
    "NPY_CONTIGUOUS": "NPY_ARRAY_C_CONTIGUOUS",
    "NPY_FORTRAN": "NPY_ARRAY_F_CONTIGUOUS",
    **{f"NPY_{name}": f"NPY_ARRAY_{name}" for name in _FLAGS.split()},
    **{f"PyArray_{name}": f"NPY_{name}" for name in _TYPES.split()},
}
_ACCESSORS = "BASE BYTES DATA DESCR DIMS FLAGS ITEMSIZE NDIM STRIDES TYPE"
_INDEXED_ACCESSORS = "CHKFLAGS DIM GETITEM SETITEM STRIDE"


def _old_numpy() -> Iterator[str]:
    """Yields the lines that define the API from before 1.7, unless the file has declined it."""
    macros = {old: f" {new}" for old, new in _NUMPY_NAMES.items()}
    for name in (f"PyArray_{each}" for each in _ACCESSORS.split()):
        macros[name] = f"(array) {name}((PyArrayObject*)(array))"
    for name in (f"PyArray_{each}" for each in _INDEXED_ACCESSORS.split()):
        macros[name] = f"(array, ...) {name}((PyArrayObject*)(array), __VA_ARGS__)"
    yield "#if NPY_NO_DEPRECATED_API + 0 < NPY_1_7_API_VERSION"
    yield from (f"#ifndef {name}\n#define {name}{rest}\n#endif" for name, rest in macros.items())
    yield "#endif"


REPAIRS: tuple[Repair, ...] = (
    Repair(
        "an assignment to Py_TYPE, Py_SIZE or Py_REFCNT, which Python 3.11 refuses, is Py_SET_*",
        symptom=r"lvalue | not\ assignable",
        usage=rf"""\b Py_( TYPE | SIZE | REFCNT ) \s* \( ({ARGUMENTS}) \)
            \s* = (?! = ) ( [^;\n]+ ) ;""",
        certain=False,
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
        "NPY_IN_ARRAY, PyArray_FLOAT and PyArray_DATA of any object are as they were in NumPy 1",
        symptom=rf"\b PyArrayObject | {any_of(' '.join(_NUMPY_NAMES))}",
        headers=tuple(
            amended(f"numpy/{name}.h", "\n".join(_old_numpy()))
            for name in ("arrayobject", "ndarrayobject")
        ),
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
