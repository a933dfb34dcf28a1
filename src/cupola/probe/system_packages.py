"""Names the package that has a header or a library which a build did not find."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import NamedTuple

_MISSING_HEADER = re.compile(
    r"""(?x)
      fatal\ error:\ (?P<gcc> \S+ ):\ No\ such\ file     # fatal error: cblas.h: No such file
    | fatal\ error:\ '(?P<clang> [^']+ )'\ file\ not\ found
    | C1083:\ [^']* '(?P<msvc> [^']+ )'
    """
)
_MISSING_LIBRARY = re.compile(
    r"""(?x)
      (?: cannot\ find | unable\ to\ find\ library | library\ not\ found\ for )
      \ -l (?P<gnu> [\w.+-]+ )                           # ld: cannot find -lopenblas
    | library\ not\ found:\ (?P<mold> [\w.+-]+ )
    | library\ '(?P<apple> [^']+ )'\ not\ found
    | LNK1181:\ [^']* '(?P<msvc> [^']+ )\.lib'
    """
)


class _Package(NamedTuple):
    headers: str
    """Matches the start of an included name."""
    libraries: str
    """Matches the whole name that follows `-l`."""
    apt: str
    dnf: str
    conda: str


_PACKAGES = (
    _Package(
        r"cblas\.h|openblas", "openblas|c?blas", "libopenblas-dev", "openblas-devel", "openblas"
    ),
    _Package(r"lapacke?\.h", "lapacke?", "liblapacke-dev", "lapack-devel", "liblapacke"),
    _Package("mkl", r"mkl_\w+", "libmkl-dev", "intel-oneapi-mkl-devel", "mkl-devel"),
    _Package("(eigen3/)?Eigen/", "", "libeigen3-dev", "eigen3-devel", "eigen"),
    _Package("boost/", r"boost_\w+", "libboost-all-dev", "boost-devel", "libboost-devel"),
    _Package(
        "google/(den|spar)se_|sparsehash/",
        "",
        "libsparsehash-dev",
        "sparsehash-devel",
        "sparsehash",
    ),
    _Package("glm/", "", "libglm-dev", "glm-devel", "glm"),
    _Package("opencv2?/", r"opencv_\w+", "libopencv-dev", "opencv-devel", "libopencv"),
    _Package("EGL/", "EGL", "libegl-dev", "libglvnd-devel", "libegl-devel"),
    _Package(r"GL/gl(ext|x)?\.h", "GL|OpenGL", "libgl-dev", "libglvnd-devel", "libgl-devel"),
    _Package(r"GL/glew\.h", "GLEW", "libglew-dev", "glew-devel", "glew"),
    _Package("GLFW/", "glfw", "libglfw3-dev", "glfw-devel", "glfw"),
    _Package("X11/", "X11", "libx11-dev", "libX11-devel", "xorg-libx11"),
    _Package(r"omp\.h", "omp|iomp5", "libomp-dev", "libomp-devel", "llvm-openmp"),
    _Package(r"mpi\.h", "mpi(_cxx)?", "libopenmpi-dev", "openmpi-devel", "openmpi"),
    _Package("(oneapi/)?tbb/", "tbb", "libtbb-dev", "tbb-devel", "tbb-devel"),
    _Package(r"libaio\.h", "aio", "libaio-dev", "libaio-devel", "libaio"),
    _Package(r"numa(if)?\.h", "numa", "libnuma-dev", "numactl-devel", "libnuma"),
    _Package("infiniband/", "ibverbs|mlx5", "libibverbs-dev", "rdma-core-devel", "rdma-core"),
    _Package("glog/", "glog", "libgoogle-glog-dev", "glog-devel", "glog"),
    _Package("gflags/", "gflags", "libgflags-dev", "gflags-devel", "gflags"),
    _Package("google/protobuf/", "protobuf", "libprotobuf-dev", "protobuf-devel", "libprotobuf"),
    _Package(r"zlib\.h", "z", "zlib1g-dev", "zlib-devel", "zlib"),
    _Package(r"bzlib\.h", "bz2", "libbz2-dev", "bzip2-devel", "bzip2"),
    _Package(r"lzma\.h", "lzma", "liblzma-dev", "xz-devel", "liblzma-devel"),
    _Package(r"png\.h", "png(16)?", "libpng-dev", "libpng-devel", "libpng"),
    _Package(r"jpeglib\.h", "jpeg", "libjpeg-dev", "libjpeg-turbo-devel", "libjpeg-turbo"),
    _Package("libavcodec/", "avcodec", "libavcodec-dev", "ffmpeg-free-devel", "ffmpeg"),
    _Package("libavformat/", "avformat", "libavformat-dev", "ffmpeg-free-devel", "ffmpeg"),
    _Package(r"fftw3\.h", r"fftw3\w*", "libfftw3-dev", "fftw-devel", "fftw"),
    _Package(r"gmp(xx)?\.h", "gmp(xx)?", "libgmp-dev", "gmp-devel", "gmp"),
    _Package("CGAL/", "", "libcgal-dev", "CGAL-devel", "cgal-cpp"),
    _Package(r"metis\.h", "metis", "libmetis-dev", "metis-devel", "metis"),
    _Package("openssl/", "ssl|crypto", "libssl-dev", "openssl-devel", "openssl"),
)
_CUDA_LIBRARY = r"(?:cublas|cufft|curand|cusolver|cusparse(?!Lt)|nvrtc)"
_OWN_WHEEL = r"cudnn|nccl"


def fix_for_missing(errors: str) -> str:
    """Returns the way out, if the errors say that a library or a well-known header is missing."""
    if found := _MISSING_HEADER.search(errors):
        return _fix_for_header(found[found.lastgroup or 0])
    if found := _MISSING_LIBRARY.search(errors):
        return _fix_for_library(found[found.lastgroup or 0])
    return ""


def _fix_for_header(name: str) -> str:
    package = next((each for each in _PACKAGES if re.match(each.headers, name)), None)
    if package is None:
        return _fix_for_nvidia(name)
    # Eigen, OpenCV and Fedora's OpenBLAS keep their headers in a folder of their own.
    for top in (Path(sys.prefix, "include"), Path("/usr/include")):
        for folder in (top, *sorted(top.glob("*/"))):
            if (folder / name).is_file():
                return f"add {folder}, which has {name}, to the variable CPATH"
    return _installing(package, name)


def _fix_for_library(name: str) -> str:
    if re.fullmatch(r"(?:c10|torch)_cuda\w*|caffe2_gpu|THC", name):
        return "install a build of torch for CUDA, which has the libraries for the GPU"
    package = next((each for each in _PACKAGES if re.fullmatch(each.libraries, name)), None)
    if package:
        return _installing(package, f"the library {name}")
    return _fix_for_nvidia(name) or (
        f"install the development package of the library {name}, or add its folder to LIBRARY_PATH"
    )


def _fix_for_nvidia(name: str) -> str:
    if re.match(_CUDA_LIBRARY, name):
        return "this toolkit lacks CUDA's libraries; `cupola toolkit --libraries` fetches them"
    if found := re.match(_OWN_WHEEL, name):
        return f"pip install nvidia-{found[0]}-cu12, or -cu13 for CUDA 13"
    return ""


def _installing(package: _Package, what: str) -> str:
    commands = [f"apt install {package.apt}", f"dnf install {package.dnf}"]
    conda = f"conda install -c conda-forge {package.conda}"
    if sys.platform != "linux" or Path(sys.prefix, "conda-meta").is_dir():
        commands = [conda]
    return f"install the package that has {what} ({', or '.join(commands)})"
