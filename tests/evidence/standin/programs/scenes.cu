// Each scene is a small program: `scenes NAME`. A comment names each line that a test looks for.
#include <cuda.h>
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>
#include <vector>

__global__ void fill(int* out, const int* in) { out[threadIdx.x] = in ? in[0] : 1; }  // defined
__global__ void indirect(int** table) { table[0][0] = 1; }

__global__ void staged(int* out) {
  extern __shared__ int tile[];
  tile[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x ^ 1];
}

__global__ void greedy(float* values) {
  float held[100];
#pragma unroll
  for (int at = 0; at < 100; ++at) held[at] = ((volatile float*)values)[at];
#pragma unroll
  for (int at = 0; at < 100; ++at) ((volatile float*)values)[at] = held[99 - at];
}

__global__ void guarded(int* out) {
#if __CUDA_ARCH__ >= 900
  out[0] = 1;
#else
  __trap();
#endif
}

void check(cudaError_t error) {
  if (error) exit(1);
}

int* numbers(size_t count = 1024) {
  int* pointer;
  check(cudaMalloc(&pointer, count * sizeof(int)));  // allocated
  return pointer;
}

int fetch(const int* pointer) {
  int value;
  cudaMemcpy(&value, pointer, sizeof value, cudaMemcpyDeviceToHost);  // fetched
  return value;
}

void faults() {
  fill<<<1, 2048>>>(numbers(), nullptr);  // wide
  greedy<<<1, 1024>>>((float*)numbers());  // registers
  staged<<<1, 32, 65536>>>(numbers());  // no opt-in
  guarded<<<1, 1>>>(numbers());  // trap
  int grid, block;
  cudaOccupancyMaxPotentialBlockSize(&grid, &block, greedy);
  greedy<<<grid, block>>>((float*)numbers());  // asked
}

void stops_at_an_opt_in() {
  check(cudaFuncSetAttribute(staged, cudaFuncAttributeMaxDynamicSharedMemorySize, 150000));  // opt-in
  staged<<<1, 32, 150000>>>(numbers());
}

void retries() {
  for (int threads = 2048;; threads /= 2) {
    fill<<<1, threads>>>(numbers(), nullptr);  // retried
    if (!cudaGetLastError()) break;
  }
}

void reads_an_input() {
  int *in = numbers(), *out = numbers(), rows = 70000;
  cudaMemcpy(in, &rows, sizeof rows, cudaMemcpyHostToDevice);
  fill<<<1, 32>>>(out, in);
  fill<<<dim3(1, fetch(in)), 32>>>(out, in);  // by an input
}

void after(int rows) { fill<<<dim3(1, 70000 + rows), 32>>>(numbers(), nullptr); }  // in doubt

int* cleared() {
  int* out = numbers();
  cudaMemset(out, 0, 4096);
  return out;
}

void reads_an_output() {
  int* out = cleared();
  fill<<<1, 32>>>(out, nullptr);
  after(fetch(out + 1000));
}

void reads_through_a_table() {
  int *out = cleared(), **table = (int**)numbers();
  cudaMemcpy(table, &out, sizeof out, cudaMemcpyHostToDevice);
  indirect<<<1, 1>>>(table);
  after(fetch(out));
}

void reads_managed_memory() {
  int* out;
  cudaMallocManaged(&out, 4096);
  fill<<<1, 32>>>(out, nullptr);
  cudaDeviceSynchronize();
  after(*out);
}

void reads_after_a_replay() {
  int* out = numbers();
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal);
  fill<<<1, 32, 0, cudaStreamPerThread>>>(out, nullptr);
  cudaStreamEndCapture(cudaStreamPerThread, &graph);
  cudaGraphInstantiate(&executable, graph);
  cudaMemset(out, 0, 4096);
  cudaGraphLaunch(executable, nullptr);
  after(fetch(out));
}

void takes_30_gigabytes() {
  std::vector<char> chunk(1 << 20);
  for (int part = 0; part < 3; ++part) {
    char* weights = (char*)numbers(10ull << 28);
    for (size_t at = 0; at < 1000; ++at) cudaMemcpy(weights + (at << 20), chunk.data(), chunk.size(), cudaMemcpyHostToDevice);
    cudaMemset(weights + (1ull << 30), 1, 9ull << 30);
    fill<<<1, 32>>>((int*)weights, nullptr);
  }
}

void forks() {
  if (!fork()) {
    std::thread([] { fill<<<2, 32>>>(numbers(1 << 28), nullptr); }).join();
    _exit(0);
  }
  wait(nullptr);
  fill<<<3, 32>>>(numbers(1 << 28), nullptr);
}

void loses_a_fork() {
  if (!fork()) fill<<<2, 32>>>(numbers(), nullptr), abort();
  wait(nullptr);
}

void calls_what_is_lacking() {
  cudaMipmappedArray_t array;
  cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaMallocMipmappedArray(&array, &format, {4, 4, 4}, 1);
  fill<<<1, 32>>>(numbers(), nullptr);
}

void only_asks() {
  int count;
  cudaGetDeviceCount(&count);
}

void loads_ptx() {
  const char* text = ".version 8.0\n.target sm_75\n.address_size 64\n.entry small() .maxntid 64, 1, 1 { .reg .b32 r; bar.sync 0; ret; }";
  void* driver = dlopen("libcuda.so", RTLD_NOW);
  CUmodule module;
  CUfunction function;
  ((decltype(&cuModuleLoadData))dlsym(driver, "cuModuleLoadData"))(&module, text);
  ((decltype(&cuModuleGetFunction))dlsym(driver, "cuModuleGetFunction"))(&function, module, "small");
  ((decltype(&cuLaunchKernel))dlsym(driver, "cuLaunchKernel"))(function, 1, 1, 1, 128, 1, 1, 0, nullptr, nullptr, nullptr);  // ptx
}

#define SCENE(name) {#name, name}

int main(int, char** words) {
  std::map<std::string, void (*)()>{
      SCENE(faults), SCENE(stops_at_an_opt_in), SCENE(retries), SCENE(reads_an_input), SCENE(reads_an_output),
      SCENE(reads_through_a_table), SCENE(reads_managed_memory), SCENE(reads_after_a_replay), SCENE(takes_30_gigabytes),
      SCENE(forks), SCENE(loses_a_fork), SCENE(calls_what_is_lacking), SCENE(only_asks), SCENE(loads_ptx),
  }.at(words[1])();
}
