// Prints what the runtime and the driver answer. A real GPU and the stand-in must print the same.
#include <cuda.h>
#include <cuda_runtime.h>

#include <cstdio>

#define SHOW(value) printf("%s: %lld\n", #value, (long long)(value))
#define PROPERTY(name) SHOW(properties.name)

__global__ void __launch_bounds__(256) bounded(float* values) { values[threadIdx.x] = 1; }

__global__ void tiled(float* values) {
  __shared__ float tile[4096];
  extern __shared__ float more[];
  tile[threadIdx.x] = more[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = tile[threadIdx.x ^ 1] + more[threadIdx.x ^ 2];
}

int attribute(cudaDeviceAttr which) {
  int value = -1;
  cudaDeviceGetAttribute(&value, which, 0);
  return value;
}

int blocks(int threads, size_t smem) {
  int count = -1;
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, tiled, threads, smem);
  return count;
}

cudaError_t launch(void (*kernel)(float*), dim3 grid, int threads, size_t smem, float* values, unsigned cluster = 0) {
  cudaLaunchAttribute clustered{cudaLaunchAttributeClusterDimension};
  clustered.val.clusterDim = {cluster, 1, 1};
  const cudaLaunchConfig_t config{grid, dim3(threads), smem, nullptr, &clustered, cluster ? 1u : 0u};
  cudaLaunchKernelEx(&config, kernel, values);
  return cudaGetLastError();
}

void show_device() {
  cudaDeviceProp properties;
  cudaGetDeviceProperties(&properties, 0);
  PROPERTY(major), PROPERTY(minor), PROPERTY(multiProcessorCount), PROPERTY(warpSize), PROPERTY(maxThreadsPerBlock);
  PROPERTY(maxThreadsDim[2]), PROPERTY(maxGridSize[0]), PROPERTY(maxGridSize[1]), PROPERTY(sharedMemPerBlock);
  PROPERTY(sharedMemPerBlockOptin), PROPERTY(sharedMemPerMultiprocessor), PROPERTY(reservedSharedMemPerBlock);
  PROPERTY(regsPerBlock), PROPERTY(regsPerMultiprocessor), PROPERTY(maxThreadsPerMultiProcessor), PROPERTY(totalConstMem);
  PROPERTY(maxBlocksPerMultiProcessor), PROPERTY(integrated), PROPERTY(unifiedAddressing), PROPERTY(managedMemory);
  PROPERTY(cooperativeLaunch), PROPERTY(clusterLaunch), PROPERTY(memoryPoolsSupported), PROPERTY(textureAlignment);
  SHOW(attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)), SHOW(attribute(cudaDevAttrMaxRegistersPerMultiprocessor));
  SHOW(attribute(cudaDevAttrMaxBlocksPerMultiprocessor)), SHOW(attribute(cudaDevAttrReservedSharedMemoryPerBlock));
  SHOW(attribute(cudaDevAttrMaxGridDimZ)), SHOW(attribute(cudaDevAttrComputeCapabilityMajor));
  SHOW(attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor)), SHOW(attribute(cudaDevAttrMultiProcessorCount));
  SHOW(cudaSetDevice(5)), SHOW(cudaPeekAtLastError()), SHOW(cudaGetLastError()), SHOW(cudaGetLastError());
}

void show_kernels(float* values) {
  cudaFuncAttributes kernel;
  cudaFuncGetAttributes(&kernel, tiled);
  SHOW(kernel.sharedSizeBytes), SHOW(kernel.maxThreadsPerBlock), SHOW(kernel.maxDynamicSharedSizeBytes);
  SHOW(kernel.ptxVersion), SHOW(kernel.binaryVersion), SHOW(kernel.localSizeBytes), SHOW(kernel.numRegs > 7);
  cudaFuncGetAttributes(&kernel, bounded);
  SHOW(kernel.maxThreadsPerBlock);
  SHOW(blocks(128, 0)), SHOW(blocks(1024, 0)), SHOW(blocks(128, 30000)), SHOW(blocks(128, 65536));
  int grid = 0, block = 0;
  cudaOccupancyMaxPotentialBlockSize(&grid, &block, bounded);
  SHOW(grid), SHOW(block);
  cudaFunction_t function;
  cudaGetFuncBySymbol(&function, (void*)bounded);
  cuOccupancyMaxPotentialBlockSize(&grid, &block, function, nullptr, 0, 100);
  SHOW(grid), SHOW(block);
  SHOW(launch(bounded, 1, 256, 0, values)), SHOW(launch(bounded, 1, 257, 0, values));
  SHOW(launch(tiled, dim3(1, 65536), 32, 128, values)), SHOW(launch(tiled, 0, 32, 128, values));
  SHOW(launch(tiled, 1, 32, 32768, values)), SHOW(launch(tiled, 1, 32, 32769, values));
  SHOW(cudaFuncSetAttribute(tiled, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536));
  SHOW(cudaFuncSetAttribute(tiled, cudaFuncAttributeMaxDynamicSharedMemorySize, 232448)), SHOW(cudaGetLastError());
  SHOW(launch(tiled, 1, 32, 65536, values)), SHOW(blocks(128, 65536));
  SHOW(launch(tiled, 8, 32, 128, values, 4)), SHOW(launch(tiled, 7, 32, 128, values, 4));
  void* arguments[] = {&values};
  SHOW(cudaLaunchCooperativeKernel((void*)bounded, 132 * 8, 256, arguments));
  SHOW(cudaLaunchCooperativeKernel((void*)bounded, 132 * 8 + 1, 256, arguments)), SHOW(cudaGetLastError());
}

void show_memory() {
  int host[4] = {1, 2, 3, 4}, back[4] = {}, *first, *second, *pinned;
  cudaMalloc(&first, 64), cudaMallocAsync(&second, 64, nullptr), cudaMallocHost(&pinned, 64);
  cudaMemcpy(first, host, sizeof host, cudaMemcpyHostToDevice);
  cudaMemset(first + 1, 0, sizeof(int));
  cudaMemcpy2D(second, 4, first, 8, 4, 2, cudaMemcpyDeviceToDevice);
  cudaMemcpy(second + 2, first + 1, 8, cudaMemcpyDefault);
  cudaMemcpy(back, second, sizeof back, cudaMemcpyDeviceToHost);
  SHOW(back[0]), SHOW(back[1]), SHOW(back[2]), SHOW(back[3]);
  for (const void* pointer : {(void*)(first + 3), (void*)pinned, (void*)host}) {
    cudaPointerAttributes where;
    cudaPointerGetAttributes(&where, pointer);
    SHOW(where.type), SHOW(where.device);
  }
  SHOW(cudaFree(first + 1)), SHOW(cudaFree(first)), SHOW(cudaMalloc(&first, 1ull << 40)), SHOW(cudaGetLastError());
}

void show_capture(float* values) {
  cudaStream_t main, side;
  cudaEvent_t forked, joined;
  cudaStreamCreate(&main), cudaStreamCreate(&side), cudaEventCreate(&forked), cudaEventCreate(&joined);
  const auto status = [](cudaStream_t stream) {
    cudaStreamCaptureStatus found;
    cudaStreamIsCapturing(stream, &found);
    return found;
  };
  cudaStreamBeginCapture(main, cudaStreamCaptureModeGlobal);
  SHOW(status(main)), SHOW(status(side));
  cudaEventRecord(forked, main), cudaStreamWaitEvent(side, forked);
  SHOW(status(side));
  bounded<<<1, 32, 0, side>>>(values);
  cudaMemsetAsync(values, 0, 4, main);
  cudaEventRecord(joined, side), cudaStreamWaitEvent(main, joined);
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  size_t nodes = 0;
  SHOW(cudaStreamEndCapture(main, &graph)), SHOW(status(side));
  cudaGraphGetNodes(graph, nullptr, &nodes);
  SHOW(nodes), SHOW(cudaGraphInstantiate(&executable, graph)), SHOW(cudaGraphLaunch(executable, main));
}

int main() {
  float* values;
  cudaMalloc(&values, 1 << 16);
  show_device();
  show_memory();
  show_kernels(values);
  show_capture(values);
  SHOW(cudaDeviceSynchronize());
}
