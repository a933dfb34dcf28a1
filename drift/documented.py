"""The differences that may remain: each row of the table in docs/setup-py.md, with its lines."""

DOCUMENTED = {
    "the `-g` that Python was built with": r"only torch \| flag -g \(Python's\)$",
    "a `-std` older than torch needs": r"^old standard \|.*\| standard ",
    "a `.c` file that is compiled as C": r"^no ninja \| b\.c \| only torch \| standard c\+\+",
    "arch flags in `extra_cuda_cflags`": r"^load, own archs \|.* only torch \| flag -gencode",
    "`dlink=True`": (
        r"^dlink \| (device link \| only torch \| (macro |flag -dlto|flag --expt-relaxed)"
        r"|link \| only cupola \| flag -lcudadevrt)"
    ),
    "`CXXFLAGS`": r"^variables \| a\.cpp \| only cupola \| macro C=1",
    "Python's compile flags": r"\| link \| only torch \| .* \(Python's\)$",
    "`__FILE__`": r"only cupola \| (flag -fmacro-prefix-map=|host flag @SCRATCH/host\.rsp)",
    "names of kernels in anonymous namespaces": (
        r"only cupola \| flag (--frandom-seed=|-Xcudafe --orig_src_path_name=)"
    ),
    "a macro with quotes or commas, for nvcc": r"only cupola \| flag -include SCRATCH/macros\.h",
    "a flag that nvcc does not know": r"only cupola \| flag --forward-unknown-to-host-compiler",
    "inline variables, in `load`": r"^load.*only cupola \| (host )?flag -fno-gnu-unique",
    "run paths": r"\| link \|.*\| flag (-Xlinker -rpath=|-Wl,-rpath,)",
    "the torch that it was built for": r"only cupola \| flag -Xlinker --defsym=cupola_built_for",
}
