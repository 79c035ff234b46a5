// Kernels under the hasty bound of 1,024 threads, from barely spilling to spilling most of what they hold.
#include <cstdio>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>

// GGML_KERNELS

template <class T, int N> __global__ void __launch_bounds__(1024) horner(const T* in, T* out, int steps) {
  T sum[N] = {};
  for (int step = 0; step < steps; ++step) {
    const T x = in[step * 256 + threadIdx.x];
#pragma unroll
    for (int k = 0; k < N; ++k) sum[k] = sum[k] * x + (k + 1);
  }
#pragma unroll
  for (int k = 0; k < N; ++k) out[(blockIdx.x * N + k) * 256 + threadIdx.x] = sum[k];
}

template <int M, int N> __global__ void __launch_bounds__(1024) gemm(const float* in, float* out, int depth) {
  __shared__ float a[8][16 * M], b[8][16 * N];
  float sum[M][N] = {};
  for (int first = 0; first < depth; first += 8) {
    for (int at = threadIdx.x; at < 128 * M; at += 256) (&a[0][0])[at] = in[first * 16 * M + at];
    for (int at = threadIdx.x; at < 128 * N; at += 256) (&b[0][0])[at] = in[(blockIdx.x + first) * 16 * N + at];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 8; ++k)
#pragma unroll
      for (int at = 0; at < M * N; ++at)
        sum[at / N][at % N] += a[k][threadIdx.x / 16 * M + at / N] * b[k][threadIdx.x % 16 * N + at % N];
    __syncthreads();
  }
#pragma unroll
  for (int at = 0; at < M * N; ++at) out[(blockIdx.x * M * N + at) * 256 + threadIdx.x] = sum[at / N][at % N];
}

template <int K> __global__ void __launch_bounds__(1024) nearest(const float* in, float* out, int points) {
  float best[K] = {};
  for (int point = 0; point < points; ++point) {
    float distance = in[(blockIdx.x + point) * 256 + threadIdx.x];
#pragma unroll
    for (int k = 0; k < K; ++k) {
      const float larger = fmaxf(best[k], distance);
      distance = fminf(best[k], distance), best[k] = larger;
    }
  }
#pragma unroll
  for (int k = 0; k < K; ++k) out[(blockIdx.x * K + k) * 256 + threadIdx.x] = best[k];
}

template <int N> __global__ void __launch_bounds__(1024) bodies(const float* in, float* out, int others) {
  float place[3 * N], force[3 * N] = {};
#pragma unroll
  for (int k = 0; k < 3 * N; ++k) place[k] = in[k * 256 + threadIdx.x];
  for (int other = 0; other < others; ++other)
#pragma unroll
    for (int k = 0; k < 3 * N; k += 3) {
      const float* at = in + 3 * other;
      const float x = at[0] - place[k], y = at[1] - place[k + 1], z = at[2] - place[k + 2];
      const float pull = rsqrtf(x * x + y * y + z * z + 1);
      force[k] += x * pull, force[k + 1] += y * pull, force[k + 2] += z * pull;
    }
#pragma unroll
  for (int k = 0; k < 3 * N; ++k) out[(blockIdx.x * 3 * N + k) * 256 + threadIdx.x] = force[k];
}

enum { RADIX, MERGE, SCAN };
template <int Kind, int N> __global__ void __launch_bounds__(1024) with_cub(const float* in, float* out, int tiles) {
  for (int tile = 0; tile < tiles; ++tile) {
    float keys[N];
#pragma unroll
    for (int k = 0; k < N; ++k) keys[k] = in[((blockIdx.x + tile) * N + k) * 128 + threadIdx.x];
    if constexpr (Kind == RADIX) cub::BlockRadixSort<float, 128, N>().Sort(keys);
    if constexpr (Kind == MERGE) cub::BlockMergeSort<float, 128, N>().Sort(keys, cuda::std::less<>());
    if constexpr (Kind == SCAN) cub::BlockScan<float, 128>().InclusiveSum(keys, keys);
#pragma unroll
    for (int k = 0; k < N; ++k) out[(blockIdx.x * N + k) * 128 + threadIdx.x] = keys[k];
    __syncthreads();
  }
}

template <class Launch> static void print_time(const char* name, Launch launch) {
  cudaEvent_t start, end;
  cudaEventCreate(&start), cudaEventCreate(&end);
  float least = 1e9, taken;
  for (int turn = 0; turn < 12; ++turn) {
    cudaEventRecord(start), launch(), cudaEventRecord(end), cudaEventSynchronize(end);
    cudaEventElapsedTime(&taken, start, end);
    least = taken < least ? taken : least;
  }
  if (cudaGetLastError() == cudaSuccess) printf("%s\t%f\n", name, least);
}
#define TIME(blocks, threads, arguments, ...) print_time(#__VA_ARGS__, [&] { __VA_ARGS__<<<blocks, threads>>> arguments; })

int main() {
  const size_t count = 1 << 26;
  float *in, *out, *numbers = new float[count];
  for (size_t at = 0; at < count; ++at) numbers[at] = at * 2654435761u % 1000 / 2000.f;
  cudaMalloc(&in, 4 * count), cudaMalloc(&out, 8 * count);
  cudaMemcpy(in, numbers, 4 * count, cudaMemcpyHostToDevice);
  TIME(1056, 256, (in, out, 256), horner<float, 58>);
  TIME(1056, 256, (in, out, 256), horner<float, 62>);
  TIME(1056, 256, (in, out, 256), horner<float, 68>);
  TIME(1056, 256, (in, out, 256), horner<float, 96>);
  TIME(1056, 256, (in, out, 256), horner<float, 160>);
  TIME(1056, 256, ((double*)in, (double*)out, 256), horner<double, 32>);
  TIME(1056, 256, ((double*)in, (double*)out, 256), horner<double, 64>);
  TIME(1056, 256, (in, out, 1024), gemm<8, 6>);
  TIME(1056, 256, (in, out, 1024), gemm<8, 8>);
  TIME(1056, 256, (in, out, 1024), gemm<8, 12>);
  TIME(1056, 256, (in, out, 1024), gemm<8, 16>);
  TIME(1056, 256, (in, out, 256), nearest<64>);
  TIME(1056, 256, (in, out, 256), nearest<80>);
  TIME(1056, 256, (in, out, 256), nearest<128>);
  TIME(1056, 256, (in, out, 256), bodies<10>);
  TIME(1056, 256, (in, out, 256), bodies<12>);
  TIME(1056, 256, (in, out, 256), bodies<24>);
  TIME(2112, 128, (in, out, 8), with_cub<0, 24>);
  TIME(2112, 128, (in, out, 8), with_cub<0, 32>);
  TIME(2112, 128, (in, out, 8), with_cub<0, 48>);
  TIME(2112, 128, (in, out, 8), with_cub<1, 48>);
  TIME(2112, 128, (in, out, 8), with_cub<2, 96>);
  TIME(2048, 64, (64, 8192, 2048, 32, in, in, in, in, in, in, out), rwkv_wkv_f32<64>);
  TIME(1024, 128, (64, 8192, 2048, 16, in, in, in, in, in, in, out), rwkv_wkv_f32<128>);
  TIME(2048, 64, (64, 8192, 2048, 32, in, in, in, in, in, in, in, out), rwkv_wkv7_f32<64>);
  TIME(1024, 128, (64, 8192, 2048, 16, in, in, in, in, in, in, in, out), rwkv_wkv7_f32<128>);
  TIME(2048, 64, (64, 8192, 2048, 32, 1, in, in, in, in, in, out), gated_linear_attn_f32<64>);
  TIME(1024, 128, (64, 8192, 2048, 16, 1, in, in, in, in, in, out), gated_linear_attn_f32<128>);
}
