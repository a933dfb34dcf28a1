"""An ordinary torch extension. Nothing in it knows about Cupola."""

from setuptools import setup
from torch.utils.cpp_extension import CUDA_HOME, BuildExtension, CppExtension, CUDAExtension

if CUDA_HOME:
    extension = CUDAExtension(
        "softclip._native",
        ["csrc/softclip.cpp", "csrc/softclip_kernel.cu"],
        define_macros=[("WITH_CUDA", None)],
    )
else:
    extension = CppExtension("softclip._native", ["csrc/softclip.cpp"])

setup(
    name="softclip",
    version="1.0",
    packages=["softclip"],
    ext_modules=[extension],
    cmdclass={"build_ext": BuildExtension},
)
