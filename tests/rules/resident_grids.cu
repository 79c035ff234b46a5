// Cooperative grids that follow the GPU. Each launch's verdict is in its comment.
#include <algorithm>
#include <cstdlib>

__global__ void settle(float* values) { values[threadIdx.x] = 0; }

static int sms() {
  int count;
  cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, 0);
  return count;
}

static int resident(int threads) {
  int blocks;
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, settle, threads, 0);
  return blocks * sms();
}

void all_that_fit(void** arguments) {
  cudaLaunchCooperativeKernel(settle, resident(256), 256, arguments);  // safe
}

void clamped(void** arguments, int n) {
  cudaLaunchCooperativeKernel(settle, std::min(resident(256), (n + 255) / 256), 256, arguments);  // safe
}

void guarded(void** arguments, int blocks) {
  if (blocks > resident(256)) abort();
  cudaLaunchCooperativeKernel(settle, blocks, 256, arguments);  // safe
}

void suggested(void** arguments) {
  int blocks, threads;
  cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, settle);
  cudaLaunchCooperativeKernel(settle, blocks, threads, arguments);  // safe
}

void asked_for_smaller_blocks(void** arguments) {
  cudaLaunchCooperativeKernel(settle, resident(128), 256, arguments);  // unknown
}

void at_least_all(void** arguments, int n) {
  cudaLaunchCooperativeKernel(settle, std::max(resident(256), n), 256, arguments);  // unknown
}

void two_rows(void** arguments) {
  cudaLaunchCooperativeKernel(settle, dim3(resident(256), 2), 256, arguments);  // unknown
}
