// Each line ends with what is true of its launch: `safe`, `unknown`, or its limits. They are model-labelled.
// After `@` stands a shape in which `n` gives the first limit's input, for a native run at it and beyond.
#include <ATen/Dispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>
using at::Tensor;
using Stable = torch::stable::Tensor;
__global__ void k() {}
#define TALL(rows) k<<<dim3(1, rows), 32>>>()
void unread(const Tensor&);
struct Layer { Tensor weight, bias; void run(); };

void by_reference(const Tensor& x) { TALL(x.size(1)); }  // x.size(1) <= 65535 @ 2, n
void by_value(Tensor x) { TALL((x.size(0) + 15) / 16); }  // x.size(0) <= 1048560 @ n
void listed(const Tensor& x) { auto sizes = x.sizes(); TALL(sizes[2]); }  // x.size(2) <= 65535 @ 1, 1, n
void last(const Tensor& x) { k<<<1, 32, x.size(x.dim() - 1) * 4>>>(); }  // x.size(-1) <= 12288 @ 3, n
void checked(const Tensor& x) { TORCH_CHECK(x.size(1) <= 65535, "tall: ", x.sizes()); TALL(x.size(1)); }  // safe
void from_the_end(const Tensor& x) { TORCH_CHECK(x.size(-1) <= 1024 && x.dim() == 2); k<<<1, x.size(1)>>>(); }  // safe
void another_axis(const Tensor& x) { TORCH_CHECK(x.size(-1) <= 64 && x.dim() == 3); TALL(x.size(1)); }  // x.size(1) <= 65535 @ 1, n, 1
void count_bounds_a_size(const Tensor& x) { TORCH_CHECK(x.numel() <= 65535); TALL(x.size(1)); }  // safe
void sizes_bound_the_count(const Tensor& x) { TORCH_CHECK(x.dim() == 2 && x.size(0) <= 255 && x.size(1) <= 255); TALL(x.numel()); }  // safe
void some_sizes_do_not(const Tensor& x) { TORCH_CHECK(x.size(0) <= 255 && x.size(1) <= 255); TALL(x.numel()); }  // x.numel() <= 65535 @ 1, 1, n
void same_sizes(const Tensor& x, const Tensor& y) { TORCH_CHECK(x.sizes() == y.sizes() && x.size(1) < 9); TALL(y.size(1)); }  // safe
void narrowed(const Tensor& x) { int n = x.numel(); k<<<n / 256 + 1, 256>>>(); }  // x.numel() <= 2147483647 @ n
void rounded(const Tensor& x) { unsigned n = x.numel(); k<<<(n + 255) / 256, 256>>>(); }  // x.numel() <= 4294967040 @ n
void product(const Tensor& x) { int rows = x.size(0), heads = x.size(1); k<<<rows * heads, 32>>>(); }  // x.size(0) * x.size(1) <= 2147483647 @ n, 1
void shape_check(const Tensor& x) { int n = x.size(0); TORCH_CHECK(x.sizes() == at::IntArrayRef({n})); k<<<n, 32>>>(); }  // safe
void clamped(const Tensor& x) { k<<<std::min<int64_t>((x.numel() + 255) / 256, 4096), 256>>>(); }  // safe
void made(const Tensor& x) { auto out = at::empty({x.size(0), 4}, x.options()); TALL(out.numel()); }  // x.size(0) <= 16383 @ n
void alike(const Tensor& x) { TORCH_CHECK(x.size(0) < 9); TALL(at::empty_like(x).contiguous().size(0)); }  // safe
void viewed(const Tensor& x) { TALL(x.view({-1, 1}).size(0)); }  // x.numel() <= 65535 @ n
void turned(const Tensor& x) { TORCH_CHECK(x.dim() == 2 && x.size(0) < 9); TALL(x.t().size(0)); }  // x.size(1) <= 65535 @ 2, n
void resized(const Tensor& x) { TORCH_CHECK(x.size(0) < 9); x.resize_({70000}); TALL(x.size(0)); }  // fails
void resized_alias(const Tensor& x) { TORCH_CHECK(x.size(0) < 9); x.contiguous().resize_({70000}); TALL(x.size(0)); }  // not safe
void unsqueezed(const Tensor& x) { TORCH_CHECK(x.size(1) < 9); x.unsqueeze_(0); TALL(x.size(1)); }  // not safe
void handed_on(const Tensor& x) { TORCH_CHECK(x.size(0) < 9); unread(x); TALL(x.size(0)); }  // not safe
void filled(const Tensor& x) { TORCH_CHECK(x.size(0) < 9); x.zero_().add_(x.sum()); TALL(x.size(0)); }  // safe
void optional(const std::optional<Tensor>& mask) { if (mask) TALL(mask.value().size(0)); }  // mask->size(0) <= 65535
void in_a_list(const std::vector<Tensor>& xs) { TALL(xs[0].size(1)); }  // xs[0].size(1) <= 65535
void Layer::run() { TALL(weight.size(0)); }  // weight.size(0) <= 65535
void accessor(const Tensor& x) { auto a = x.accessor<float, 2>(); TALL(a.size(1)); }  // x.size(1) <= 65535
void packed(const Tensor& x) { auto a = x.packed_accessor32<float, 2>(); k<<<a.size(0), 32>>>(); }  // safe
void dispatched(const Tensor& x) { AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "op", [&] { k<<<1, 32, x.size(0) * sizeof(scalar_t)>>>(); }); }  // x.size(0) <= 6144
void by_type(const Tensor& x) { TORCH_CHECK(x.scalar_type() == at::kFloat); k<<<1, 32, x.size(0) * x.element_size()>>>(); }  // x.size(0) <= 12288 @ n
void counted(const Tensor& x) { int found = x.sum().item<int>(); k<<<found, 32>>>(); }  // found >= 1
void guarded(const Tensor& x) { TORCH_CHECK(x.size(0) < 9); c10::cuda::CUDAGuard on(x.device()); k<<<dim3(1, x.size(0)), 32, 0, at::cuda::getCurrentCUDAStream()>>>(); }  // safe
void asked(const Tensor& x) { TALL(std::min<int64_t>(x.size(0), at::cuda::getCurrentDeviceProperties()->maxGridSize[1])); }  // safe
void stable(const Stable& x) { Stable copy = x; TALL(copy.size(1)); }  // x.size(1) <= 65535 @ 2, n
void stable_checked(const Stable& x) { STD_TORCH_CHECK(x.size(1) < 9, "tall"); TALL(torch::stable::empty_like(x).size(1)); }  // safe
