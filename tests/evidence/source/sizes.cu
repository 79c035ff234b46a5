// Each launch says what is known of its block: constants, `low..high` ranges, or `?` for no limit.
// A `; target: ...` part holds for that target alone, and `never` means that the launch is not reached.
#include <algorithm>
#include <array>
#include <cassert>
#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <vector>

template <int Tag = 0>
__global__ void k(int* out) { out[threadIdx.x] = Tag; }
namespace { __global__ void hidden(int* out) { *out = 1; } }
namespace a::b { static __global__ void nested(int* out) { *out = 1; } }
extern "C" __global__ void plain(int* out) { *out = 1; }
void elsewhere(int*);

void names(int* p) {
  hidden<<<1, 32>>>(p);  // 32
  a::b::nested<<<1, 64>>>(p);  // 64
  plain<<<1, dim3(8, 4, 3)>>>(p);  // 96
}
void ternary(int* p, bool big) { k<<<1, big ? 512 : 128>>>(p); }  // 128 512
void unchecked(int* p, int n) { k<<<1, n>>>(p); }  // ?
void only_its_type(int* p, long n) {
  if (n > 0xffffffffl) abort();
  k<<<1, n>>>(p);  // ?
}
void thrown(int* p, int n) {
  if (n > 512) throw std::invalid_argument("n");
  k<<<1, n>>>(p);  // 1..512
}
int returned(int* p, int n) {
  if (n < 32 || n >= 300) return -1;
  k<<<1, n>>>(p);  // 32..299
  return 0;
}
void asserted(int* p, int n) {
  assert(n <= 96);
  k<<<1, 2 * n>>>(p);  // 2..192
}
void clamped(int* p, int n) { k<<<1, std::clamp(n, 32, 768)>>>(p); }  // 32..768
void least_of_three(int* p, int n, int m) { k<<<1, std::min({n, m, 384})>>>(p); }  // 1..384
void cuda_min(int* p, size_t n) { k<<<1, min(n, (size_t)640)>>>(p); }  // 1..640
void rounded(int* p, int n) {
  if (n <= 1000) k<<<1, (n + 31) / 32 * 32>>>(p);  // 32..1024
}
void masked(int* p, int n) {
  if (n <= 500) k<<<1, (n + 31) & ~31>>>(p);  // 1..512
}
void doubling(int* p, int n) {
  int t = 128;
  while (t < n && t < 1024) t *= 2;
  k<<<1, t>>>(p);  // 128 256 512 1024
}
void halving(int* p, int n) {
  int t = 256;
  while (t > 64 && t / 2 >= n) t >>= 1;
  k<<<1, t>>>(p);  // 64 128 256
}
static unsigned next_power(unsigned x) {
  --x, x |= x >> 1, x |= x >> 2, x |= x >> 4, x |= x >> 8, x |= x >> 16;
  return x + 1;
}
void twiddled(int* p, unsigned n) { k<<<1, n < 512 ? next_power(n) : 512>>>(p); }  // 1 2 4 8 16 32 64 128 256 512
void shared_out(int* p, int n) {
  if (n > 0 && n <= 256) k<<<1, dim3(n, 256 / n)>>>(p);  // 1..256
}
void three_sides(int* p, unsigned x, unsigned y, unsigned z) {
  dim3 block;
  block.x = std::min(x, 128u);
  block.y = std::min(y, 128 / block.x);
  block.z = std::min(std::min(z, 128 / block.x / block.y), 64u);
  k<<<1, block>>>(p);  // 1..128
}
void switched(int* p, int n) {
  switch (n) {
    case 32:
    case 96: k<<<1, n>>>(p); break;  // 32 96
    case 4: k<<<1, n * 64>>>(p); break;  // 256
  }
}
void table(int* p, int i) {
  static const int sizes[] = {64, 192, 320};
  k<<<1, sizes[i]>>>(p);  // 64 192 320
}
void listed(int* p) {
  for (int t : {32, 160}) k<<<1, t>>>(p);  // 32 160
}
void in_array(int* p) {
  const std::array<int, 2> sizes{96, 224};
  for (size_t i = 0; i < sizes.size(); ++i) k<<<1, sizes[i]>>>(p);  // 96 224
}
void in_vector(int* p) {
  const std::vector<int> sizes{128, 1024};
  for (int t : sizes) k<<<1, t>>>(p);  // 128 1024
}
void stepped(int* p) {
  for (int t = 64; t <= 192; t += 64) k<<<1, t>>>(p);  // 64 128 192
}
void from_environment(int* p) {
  const char* text = getenv("THREADS");
  const int t = text ? atoi(text) : 256;
  if (t < 1 || t > 800) exit(2);
  k<<<1, t>>>(p);  // 1..800
}

struct Plan { dim3 grid, block; };
static Plan plan_for(int n) { return {dim3((n + 447) / 448), dim3(448)}; }
void planned(int* p, int n) {
  const auto [grid, block] = plan_for(n);
  k<<<grid, block>>>(p);  // 448
}
static void choose(int n, int& threads) { threads = n > 4096 ? 704 : 64; }
void by_reference(int* p, int n) {
  int t;
  choose(n, t);
  k<<<1, t>>>(p);  // 64 704
}
void overwritten(int* p) {
  int t = 32;
  elsewhere(&t);
  k<<<1, t>>>(p);  // ?
}
namespace {
struct Stage {
  virtual ~Stage() = default;
  virtual int threads() const { return 32; }
  void run(int* p) const { k<<<1, threads()>>>(p); }  // 576
};
struct Wide : Stage { int threads() const override { return 576; } };
}
void virtually(int* p) { std::make_unique<Wide>()->run(p); }
void in_lambda(int* p) {
  const int t = 352;
  const std::function<void()> later = [=] { k<<<1, t>>>(p); };  // 352
  later();
}
template <typename Kernel>
static void wrapped(Kernel kernel, int threads, int* p) { kernel<<<1, threads>>>(p); }
void through_wrapper(int* p) {
  wrapped(k<1>, 416, p);  // 416
}
void through_pointer(int* p, bool second) {
  auto* kernel = second ? k<2> : k<3>;
  kernel<<<1, 288>>>(p);  // 288
}
void by_api(int* p) {
  void* arguments[] = {&p};
  cudaLaunchKernel((void*)k<4>, 1, dim3(16, 3), arguments, 0, nullptr);  // 48
  cudaLaunchCooperativeKernel((void*)k<4>, 1, 80, arguments, 0, nullptr);  // 80
  cudaLaunchConfig_t config{};
  config.gridDim = 1, config.blockDim = dim3(7, 16);
  cudaLaunchKernelEx(&config, k<4>, p);  // 112
}
void remembered(int* p) {
  static std::map<const void*, int> uses;
  ++uses[(const void*)k<5>];
  k<5><<<1, 144>>>(p);  // 144
}

void by_properties(int* p) {
  cudaDeviceProp device;
  cudaGetDeviceProperties(&device, 0);
  k<<<1, device.maxThreadsPerBlock>>>(p);  // 1024
  k<<<1, device.maxThreadsPerMultiProcessor / 4>>>(p);  // 256; sm_90: 512
  k<<<1, (int)sqrt(device.maxThreadsPerBlock * 0.25)>>>(p);  // 16
  if (device.major >= 8) k<<<1, 4 * device.warpSize>>>(p);  // never; sm_90: 128
}
static int capability() {
  static const int known = [] {
    int major, minor;
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
    cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, 0);
    return 10 * major + minor;
  }();
  return known;
}
void by_cached_attribute(int* p) { k<<<1, capability() == 75 ? 64 : 256>>>(p); }  // 64; sm_90: 256
static int lazy_major() {
  static int major = -1;
  if (major < 0) cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
  return major;
}
void by_lazy_attribute(int* p) { k<<<1, 32 * lazy_major()>>>(p); }  // 224; sm_90: 288
void growing(int* p) {
  static int calls = 0;
  if (lazy_major()) k<<<1, ++calls>>>(p);  // ?
}
void product_checked(int* p, int x, int y) {
  if (x * y <= 600) k<<<1, dim3(x, y)>>>(p);  // 1..600
}
void by_logarithm(int* p, int n) { k<<<1, std::min(512, 1 << (int)ceilf(log2f(n)))>>>(p); }  // 1..512
extern int setting;
void checked_between_calls(int* p) {
  setting = 64;
  elsewhere(p);
  elsewhere(p);
  if (setting < 1 || setting > 128) return;
  k<<<1, setting>>>(p);  // 1..128
  elsewhere(p);
  k<<<1, setting>>>(p);  // ?
}
