#pragma once
#ifdef __cplusplus
#include <cuda_runtime_api.h>

namespace cupola_repairs {
inline cudaMemLocation location_of(int device) {
  cudaMemLocation location{};
  location.type = device == cudaCpuDeviceId ? cudaMemLocationTypeHost : cudaMemLocationTypeDevice;
  location.id = device == cudaCpuDeviceId ? 0 : device;
  return location;
}
}  // namespace cupola_repairs

static inline cudaError_t cudaMemAdvise(const void* memory, size_t size, cudaMemoryAdvise advice,
                                        int device) {
  return cudaMemAdvise(memory, size, advice, cupola_repairs::location_of(device));
}

static inline cudaError_t cudaMemPrefetchAsync(const void* memory, size_t size, int device,
                                               cudaStream_t stream = 0) {
  return cudaMemPrefetchAsync(memory, size, cupola_repairs::location_of(device), 0, stream);
}

// CUDA 13 gave each of these a parameter for the edges' data, where null asks for plain edges.
static inline cudaError_t cudaGraphAddDependencies(cudaGraph_t graph, const cudaGraphNode_t* from,
                                                   const cudaGraphNode_t* to, size_t count) {
  return cudaGraphAddDependencies(graph, from, to, nullptr, count);
}

static inline cudaError_t cudaGraphRemoveDependencies(cudaGraph_t graph,
                                                      const cudaGraphNode_t* from,
                                                      const cudaGraphNode_t* to, size_t count) {
  return cudaGraphRemoveDependencies(graph, from, to, nullptr, count);
}

static inline cudaError_t cudaGraphAddNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                           const cudaGraphNode_t* after, size_t count,
                                           cudaGraphNodeParams* parameters) {
  return cudaGraphAddNode(node, graph, after, nullptr, count, parameters);
}

static inline cudaError_t cudaGraphGetEdges(cudaGraph_t graph, cudaGraphNode_t* from,
                                            cudaGraphNode_t* to, size_t* count) {
  return cudaGraphGetEdges(graph, from, to, nullptr, count);
}

static inline cudaError_t cudaGraphNodeGetDependencies(cudaGraphNode_t node, cudaGraphNode_t* found,
                                                       size_t* count) {
  return cudaGraphNodeGetDependencies(node, found, nullptr, count);
}

static inline cudaError_t cudaGraphNodeGetDependentNodes(cudaGraphNode_t node,
                                                         cudaGraphNode_t* found, size_t* count) {
  return cudaGraphNodeGetDependentNodes(node, found, nullptr, count);
}

static inline cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t stream,
                                                              cudaGraphNode_t* after, size_t count,
                                                              unsigned flags = 0) {
  return cudaStreamUpdateCaptureDependencies(stream, after, nullptr, count, flags);
}

static inline cudaError_t cudaStreamGetCaptureInfo_v2(
    cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id = nullptr,
    cudaGraph_t* graph = nullptr, const cudaGraphNode_t** after = nullptr,
    size_t* count = nullptr) {
  return cudaStreamGetCaptureInfo(stream, status, id, graph, after, nullptr, count);
}
#endif
