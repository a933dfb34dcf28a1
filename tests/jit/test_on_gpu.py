"""Kernels that are loaded just in time, and run. A stream that is being captured runs nothing, and
records only what is launched on it, so a replay shows which stream a kernel was given.
"""

import importlib.util

import pytest
from projects import needs_gpu

pytestmark = needs_gpu

DROP_IN = r'''
import torch
from cupola.cpp_extension import load_inline
source = """
#include <c10/cuda/CUDAStream.h>
__global__ void kernel(float* x) { x[threadIdx.x] *= 2; }
void twice(torch::Tensor x) {
  kernel<<<1, x.numel(), 0, c10::cuda::getCurrentCUDAStream()>>>(x.data_ptr<float>());
}
"""
m = load_inline("drop_in", "void twice(torch::Tensor x);", source, functions="twice")
m.twice(x := torch.arange(3.0, device="cuda"))
with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=torch.cuda.Stream()):
    m.twice(x)
before = x.tolist()
graph.replay()
print(before, x.tolist())
'''
NATIVE = r'''
import cupola, numpy, pytest
source = """
template <class T> using Row = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cuda>;
__global__ void kernel(const float* x, float* sum) { sum[threadIdx.x] += x[threadIdx.x]; }
void add(Row<const float> x, Row<float> sum, cupola::Stream stream) {
  kernel<<<1, x.size(), 0, stream>>>(x.data(), sum.data());
}
size_t address(Row<const float> x) { return size_t(x.data()); }
"""
m = cupola.load_inline("native", source, functions=["add", "address"])
'''
WITH_TORCH = """
import torch as arrays
x, total = arrays.arange(3.0, device="cuda"), arrays.zeros(3, device="cuda")
address = x.data_ptr()
m.add(x, total, None)
with arrays.cuda.graph(graph := arrays.cuda.CUDAGraph(), stream=(stream := arrays.cuda.Stream())):
    m.add(x, total, stream)
before = total.tolist()
graph.replay()
"""
ON_CUPYS_STREAM = """
import cupy
m.add(x, total := cupy.zeros(3, "float32"), None)
stream = cupy.cuda.Stream(non_blocking=True)
stream.begin_capture()
m.add(x, total, stream)
graph = stream.end_capture()
cupy.cuda.Device().synchronize()
before = total.tolist()
graph.launch(stream)
stream.synchronize()
"""
WITH_CUPY = """
import cupy
x = cupy.arange(3, dtype="float32")
address = x.data.ptr
"""
WITH_JAX = """
import jax
x = jax.numpy.arange(3.0).block_until_ready()
address = x.unsafe_buffer_pointer()
"""
CHECKS = """
assert m.address(x) == address
for wrong in (x > 1, x.reshape(3, 1), numpy.ones(3, "float32")):
    with pytest.raises(TypeError):
        m.add(wrong, total, stream)
print(before, total.tolist())
"""


def test_the_drop_ins_kernel_runs_on_torchs_current_stream(program):
    result = program.python("-c", DROP_IN, CUPOLA_ARCHS=None)
    assert result.last_line == "[0.0, 2.0, 4.0] [0.0, 4.0, 8.0]"


@pytest.mark.parametrize(
    ("libraries", "code"),
    [
        (["torch"], WITH_TORCH),
        (["cupy"], WITH_CUPY + ON_CUPYS_STREAM),
        (["jax", "cupy"], WITH_JAX + ON_CUPYS_STREAM),
    ],
    ids=["torch", "cupy", "jax"],
)
def test_a_native_kernel_gets_the_array_itself_on_the_callers_stream(program, libraries, code):
    if not all(map(importlib.util.find_spec, libraries)):
        pytest.skip(f"needs {' and '.join(libraries)} for this GPU")
    variables = {"CUPOLA_ARCHS": None, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    result = program.python("-c", NATIVE + code + CHECKS, **variables)
    assert result.last_line == "[0.0, 1.0, 2.0] [0.0, 2.0, 4.0]"
