// A comment names each line that a test looks for.
#if !defined(__AMDGCN_WAVEFRONT_SIZE)  // The headers of HIP 6 need it, and clang 22 has dropped it.
#if defined(__GFX11__)
#define __AMDGCN_WAVEFRONT_SIZE 32
#else
#define __AMDGCN_WAVEFRONT_SIZE 64
#endif
#define __AMDGCN_WAVEFRONT_SIZE__ __AMDGCN_WAVEFRONT_SIZE
#endif
#include <hip/hip_runtime.h>

#include <cstdio>

__global__ void __launch_bounds__(256) fill(int* out, const int* in) { out[threadIdx.x] = *in; }

__global__ void staged(int* out) {
  extern __shared__ int tile[];
  tile[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x ^ 1];
}

int main() {
  hipDeviceProp_t device;
  hipFuncAttributes kernel;
  int *in, *out, units = 0, blocks = 0, rows = 7;
  if (hipGetDeviceProperties(&device, 0) || hipMalloc(&in, 4096) || hipMalloc(&out, 4096)) return 1;
  (void)hipDeviceGetAttribute(&units, hipDeviceAttributeMultiprocessorCount, 0);
  if (hipFuncGetAttributes(&kernel, (void*)fill)) return 1;  // asked
  (void)hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, staged, 64, 32768);
  printf("%s, %s, %d GiB, %d threads, %d blocks\n", device.name, device.gcnArchName, int(device.totalGlobalMem >> 30),
         kernel.maxThreadsPerBlock, blocks);
  (void)hipMemcpy(in, &rows, sizeof rows, hipMemcpyHostToDevice);
  fill<<<units, 8 * device.warpSize>>>(out, in);  // by the wave
  (void)hipMemcpy(&rows, in, sizeof rows, hipMemcpyDeviceToHost);
  staged<<<rows, 64, 100000>>>(out);  // staged
}
