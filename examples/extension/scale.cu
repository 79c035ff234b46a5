#include <ATen/core/Tensor.h>
#include <torch/library.h>

__global__ void scale_rows(float* values, int width) {
  float* row = values + (size_t(blockIdx.x) * gridDim.y + blockIdx.y) * width;
  for (int at = threadIdx.x; at < width; at += blockDim.x) row[at] *= 2;
}

static void scale(const at::Tensor& x) {
  TORCH_CHECK(x.dim() == 3 && x.is_contiguous());
  scale_rows<<<dim3(x.size(0), x.size(1)), 128>>>(x.data_ptr<float>(), x.size(2));
}

TORCH_LIBRARY(scale, library) { library.def("scale", scale); }
