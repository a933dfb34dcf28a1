// THC's error checks, streams, handles and memory, on top of what torch has for them today.
#pragma once
#include <TH/THGeneral.h>
#include <THC/THCState.h>

#include <ATen/cuda/CUDAContextLight.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAStream.h>
#include <cuda.h>
#include <cuda_runtime.h>

namespace cupola_thc {

inline void check(cudaError_t status, const char* file, int line) {
  if (status == cudaSuccess) return;
  fail(file, line, printed("cuda runtime error (%d) : %s", status, cudaGetErrorString(status)));
}

inline void check(cublasStatus_t status, const char* file, int line) {
  if (status != CUBLAS_STATUS_SUCCESS) fail(file, line, printed("cublas runtime error %d", status));
}

inline void check(cusparseStatus_t status, const char* file, int line) {
  if (status == CUSPARSE_STATUS_SUCCESS) return;
  fail(file, line, printed("cusparse runtime error %d", status));
}

inline void warn(cudaError_t status, const char* file, int line) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "%s at %s:%d\n", cudaGetErrorString(status), file, line);
}

}  // namespace cupola_thc

#define THCudaCheck(status) ::cupola_thc::check(status, __FILE__, __LINE__)
#define THCublasCheck(status) ::cupola_thc::check(status, __FILE__, __LINE__)
#define THCusparseCheck(status) ::cupola_thc::check(status, __FILE__, __LINE__)
#define THCudaCheckWarn(status) ::cupola_thc::warn(status, __FILE__, __LINE__)

inline int THCState_getNumDevices(THCState*) {
  return c10::cuda::device_count();
}

inline cudaStream_t THCState_getCurrentStream(THCState*) {
  return c10::cuda::getCurrentCUDAStream();
}

inline cudaStream_t THCState_getCurrentStreamOnDevice(THCState*, int device) {
  return c10::cuda::getCurrentCUDAStream(static_cast<c10::DeviceIndex>(device));
}

inline cudaDeviceProp* THCState_getCurrentDeviceProperties(THCState*) {
  return at::cuda::getCurrentDeviceProperties();
}

inline cudaDeviceProp* THCState_getDeviceProperties(THCState*, int device) {
  return at::cuda::getDeviceProperties(static_cast<c10::DeviceIndex>(device));
}

inline cublasHandle_t THCState_getCurrentBlasHandle(THCState*) {
  return at::cuda::getCurrentCUDABlasHandle();
}

inline cusparseHandle_t THCState_getCurrentSparseHandle(THCState*) {
  return at::cuda::getCurrentCUDASparseHandle();
}

inline void* THCudaMalloc(THCState*, size_t bytes) {
  return c10::cuda::CUDACachingAllocator::raw_alloc(bytes);
}

inline void THCudaFree(THCState*, void* memory) {
  c10::cuda::CUDACachingAllocator::raw_delete(memory);
}

struct THCThrustAllocator {
  using value_type = char;

  THCThrustAllocator(THCState*) {}
  char* allocate(std::ptrdiff_t bytes) { return static_cast<char*>(THCudaMalloc(nullptr, bytes)); }
  void deallocate(char* memory, size_t) { THCudaFree(nullptr, memory); }
};
