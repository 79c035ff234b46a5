// A stand-in CUDA runtime. It prints each launch with the limit of an H100 that it breaks, and runs no kernel.
// Its `main` reads lines of `ENTRY A B CALLS`, and runs each in a process of its own.
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

namespace {
struct Settings { const void* kernel; int device; long opt_in; bool large_clusters; unsigned cluster; } settings[256];
struct Shape { dim3 grid, block; size_t smem; };
int made, device, run;
thread_local Shape pushed;

const char* name_of(const void* kernel) {
  Dl_info info;
  return dladdr(kernel, &info) && info.dli_sname ? info.dli_sname : "?";
}
long static_bytes(const void* kernel) { return strstr(name_of(kernel), "st16") ? 16384 : 0; }
Settings& settings_of(const void* kernel) {
  for (int at = 0; at < made; ++at)
    if (settings[at].kernel == kernel && settings[at].device == device) return settings[at];
  return settings[made++] = {kernel, device, 49152 - static_bytes(kernel), false};
}
int blocks_on_an_sm(double threads) { return threads < 1 || threads > 1024 ? 0 : threads < 64 ? 32 : 2048 / threads; }

cudaError_t launch(const void* kernel, Shape shape, dim3 cluster = dim3(1), bool cooperative = false) {
  const auto [g, b, smem] = shape;
  const double threads = 1.0 * b.x * b.y * b.z, blocks = 1.0 * g.x * g.y * g.z;
  const Settings& own = settings_of(kernel);
  if (own.cluster) cluster.x = own.cluster;
  const char* broken = !threads || !blocks                                  ? "empty"
                       : threads > 1024 || b.z > 64                         ? "block"
                       : g.x > 2147483647u || g.y > 65535 || g.z > 65535    ? "grid"
                       : smem > size_t(own.opt_in)                          ? "smem"
                       : g.x % cluster.x || g.y % cluster.y || g.z % cluster.z ? "cluster"
                       : cluster.x * cluster.y * cluster.z > (own.large_clusters ? 16u : 8u) ? "cluster"
                       : cooperative && blocks > 132 * blocks_on_an_sm(threads) ? "cooperative"
                                                                               : "ok";
  dprintf(1, "\nlaunch %d %s %s %u %u %u %u %u %u %zu\n", run, name_of(kernel), broken, g.x, g.y, g.z, b.x, b.y, b.z, smem);
  return *broken == 'o' ? cudaSuccess : cudaErrorInvalidValue;
}
cudaError_t launch(const cudaKernelNodeParams* node) {
  return launch(node->func, {node->gridDim, node->blockDim, node->sharedMemBytes});
}
template <typename T, typename V> cudaError_t give(T* into, V value) { return *into = T(value), cudaSuccess; }
}  // namespace

extern "C" {
void oracle_kernel_called(const void* kernel) { launch(kernel, pushed); }
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t smem, void*) { return pushed = {grid, block, smem}, 0; }
cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void**, size_t smem, cudaStream_t) {
  return launch(kernel, {grid, block, smem});
}
cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void**, size_t smem, cudaStream_t) {
  return launch(kernel, {grid, block, smem}, dim3(1), true);
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void**) {
  dim3 cluster;
  bool cooperative = false;
  for (auto* each = config->attrs; each != config->attrs + config->numAttrs; ++each) {
    if (each->id == cudaLaunchAttributeClusterDimension) memcpy(&cluster, &each->val.clusterDim, sizeof cluster);
    if (each->id == cudaLaunchAttributeCooperative) cooperative = each->val.cooperative;
  }
  return launch(kernel, {config->gridDim, config->blockDim, config->dynamicSmemBytes}, cluster, cooperative);
}
cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t*, cudaGraph_t, const cudaGraphNode_t*, size_t, const cudaKernelNodeParams* node) {
  return launch(node);
}
cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t, cudaGraphNode_t, const cudaKernelNodeParams* node) { return launch(node); }
cudaError_t cudaGraphAddNode(cudaGraphNode_t*, cudaGraph_t, const cudaGraphNode_t*, const cudaGraphEdgeData*, size_t, cudaGraphNodeParams* node) {
  return launch(node->kernel.func, {node->kernel.gridDim, node->kernel.blockDim, node->kernel.sharedMemBytes});
}
cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  if (attribute == cudaFuncAttributeNonPortableClusterSizeAllowed) return give(&settings_of(kernel).large_clusters, value);
  if (attribute == cudaFuncAttributeRequiredClusterWidth) return give(&settings_of(kernel).cluster, value);
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  if (value < 0 || value + static_bytes(kernel) > 232448) return cudaErrorInvalidValue;
  return give(&settings_of(kernel).opt_in, value);
}
int cuFuncSetAttribute(void* kernel, int attribute, int value) { return cudaFuncSetAttribute(kernel, cudaFuncAttribute(attribute), value); }
cudaError_t cudaGetFuncBySymbol(cudaFunction_t* function, const void* kernel) { return give(function, kernel); }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {};
  properties->major = 9, properties->warpSize = 32, properties->multiProcessorCount = 132;
  properties->maxThreadsPerBlock = 1024, properties->maxThreadsPerMultiProcessor = 2048;
  return cudaSuccess;
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  if (attribute != cudaDevAttrMaxSharedMemoryPerBlockOptin) abort();
  return give(value, 232448);
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int threads, size_t, unsigned) {
  return give(blocks, blocks_on_an_sm(threads));
}
cudaError_t cudaGetDeviceCount(int* count) { return give(count, 2); }
cudaError_t cudaSetDevice(int number) { return give(&device, number); }
cudaError_t cudaDeviceReset() { return give(&made, 0); }
cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
cudaError_t cudaMalloc(void** memory, size_t size) { return give(memory, calloc(size, 1)); }
cudaError_t cudaMallocManaged(void** memory, size_t size, unsigned) { return cudaMalloc(memory, size); }
cudaError_t cudaMallocHost(void** memory, size_t size) { return cudaMalloc(memory, size); }
cudaError_t cudaHostAlloc(void** memory, size_t size, unsigned) { return cudaMalloc(memory, size); }
cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind) { return memcpy(to, from, size), cudaSuccess; }
cudaError_t cudaLaunchHostFunc(cudaStream_t, cudaHostFn_t function, void* data) { return function(data), cudaSuccess; }
}

extern "C" void oracle_refuses() { dprintf(1, "\nrefused %d\n", run); }

int main() {
  char entry[200];
  int a, b, calls, status;
  for (; scanf("%199s %d %d %d", entry, &a, &b, &calls) == 4; ++run) {
    if (!fork()) {
      alarm(2);
      auto function = (void (*)(int, int))dlsym(RTLD_DEFAULT, entry);
      try {
        for (int call = 0; call < calls; ++call) function(call % 2 ? b : a, call % 2 ? a : b);
      } catch (...) {
        _exit(1);
      }
      _exit(0);
    }
    wait(&status);
    if (status) dprintf(1, "\nstopped %d\n", run);
  }
}
