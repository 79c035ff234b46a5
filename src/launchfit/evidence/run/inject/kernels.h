// What the driver says of each kernel. It is asked once, and again only after a change.
#pragma once

#include <atomic>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "driver.h"
#include "origins.h"

namespace launchfit {

struct KernelState {
  uint32_t id = 0;
  int32_t smem_opt_in = -1;
  uint32_t large_clusters = 0;
  uint32_t asked_limit = 0;
};

// This is incremented whenever something that was learnt of a kernel may no longer hold.
inline std::atomic<uint64_t> epoch{1};

class Kernels {
 public:
  Origins origins;

  KernelState describe(const void* handle, CUcontext context, const char* symbol) {
    Known& known = known_[{handle, context}];
    if (!known.function) known = introduce(handle, symbol);
    if (known.epoch != epoch) refresh(known, handle);
    return known.state;
  }

  // For a launch that never reached the driver, only the runtime's host stub is known.
  KernelState describe_stub(const void* stub, const char* symbol) {
    // CUPTI has no name where the launch is the runtime's first call. A lazy runtime has just loaded that kernel.
    CUmoduleLoadingMode mode = CU_MODULE_EAGER_LOADING;
    DRIVER(cuModuleGetLoadingMode, &mode);
    if ((!symbol || !*symbol) && mode == CU_MODULE_LAZY_LOADING) symbol = last_loaded_.c_str();
    return {identify(named(symbol, {file_holding(stub), false, {}}))};
  }

  // A CUkernel stands for one CUfunction in each context, and calls take either.
  void found_kernel(const void* kernel) { kernel_of_[kernel] = kernel; }
  void found_function(const void* function, const void* kernel) { kernel_of_[function] = kernel; }
  void found_in_module(const void* function, const char* symbol) {
    epoch += kernel_of_.erase(function);
    last_loaded_ = symbol;
  }

  // Many programs set the same value before every launch.
  void attribute_set(const void* handle, int attribute, int value) {
    const auto [entry, is_new] = attributes_.insert({{handle, attribute}, value});
    if (is_new || entry->second != value) ++epoch;
    entry->second = value;
  }
  void attribute_set_on_device(const void* handle, int attribute, int value, int device) {
    attribute_set(handle, attribute | (device + 1) << 16, value);
  }

  void limit_asked(const void* handle) { epoch += asked_.insert(canonical(handle)).second; }

  // The driver reuses the handles of what was unloaded.
  void unloaded() {
    known_.clear();
    attributes_.clear();
    ++epoch;
  }

 private:
  struct Known {
    CUfunction function = nullptr;
    int default_dynamic_smem = 0;
    uint64_t epoch = 0;
    KernelState state;
  };

  const void* canonical(const void* handle) const {
    const auto found = kernel_of_.find(handle);
    return found == kernel_of_.end() ? handle : found->second;
  }

  static int attribute(CUfunction function, CUfunction_attribute which) {
    int value;
    return DRIVER(cuFuncGetAttribute, &value, which, function) == CUDA_SUCCESS ? value : -1;
  }

  static int attribute(CUdevice device, CUdevice_attribute which) {
    int value = 0;
    DRIVER(cuDeviceGetAttribute, &value, which, device);
    return value;
  }

  CUfunction function_of(const void* handle) const {
    auto function = static_cast<CUfunction>(const_cast<void*>(handle));
    const auto found = kernel_of_.find(handle);
    const bool is_kernel = found != kernel_of_.end() && found->second == handle;
    if (is_kernel || attribute(function, CU_FUNC_ATTRIBUTE_NUM_REGS) < 0) {
      CUfunction loaded;
      if (DRIVER(cuKernelGetFunction, &loaded, reinterpret_cast<CUkernel>(function)) == CUDA_SUCCESS) return loaded;
    }
    return function;
  }

  static CUdevice current_device() {
    CUdevice device = 0;
    DRIVER_AS(CUresult (*)(CUdevice*), cuCtxGetDevice, &device);
    return device;
  }

  static Line named(const char* symbol, const Origin& origin) {
    Line line("kernel");
    line.text("symbol", symbol && *symbol ? symbol : "(unnamed)").text("library", origin.library);
    line.flag("run_time", origin.run_time);
    if (!origin.code.empty()) line.numbers("code", origin.code);
    const CUdevice device = current_device();
    char name[256] = "";
    DRIVER(cuDeviceGetName, name, static_cast<int>(sizeof name), device);
    const int major = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    const int minor = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    if (major) line.text("gpu", "sm_" + std::to_string(10 * major + minor)).text("gpu_name", name);
    return line;
  }

  uint32_t identify(Line line) {
    const auto [entry, is_new] = ids_.emplace(line.finished(), ids_.size());
    if (is_new) line.number("id", entry->second).write();
    return entry->second;
  }

  Known introduce(const void* handle, const char* symbol) {
    Known known{function_of(handle), 0, 0, {}};
    if (!symbol || !*symbol) DRIVER_AS(CUresult (*)(const char**, CUfunction), cuFuncGetName, &symbol, known.function);
    Line line = named(symbol, origins.of_kernel(handle));
    static const std::pair<const char*, CUfunction_attribute> figures[] = {
        {"registers", CU_FUNC_ATTRIBUTE_NUM_REGS},
        {"static_smem", CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES},
        {"stack", CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES},
        {"max_threads", CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK}};
    for (const auto& [key, which] : figures)
      if (const int value = attribute(known.function, which); value >= 0) line.number(key, value);
    const std::array cluster{attribute(known.function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
                             attribute(known.function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
                             attribute(known.function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)};
    if (cluster[0] > 0 && cluster[1] > 0 && cluster[2] > 0) line.numbers("required_cluster", cluster);

    known.default_dynamic_smem = attribute(current_device(), CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK) -
                                 attribute(known.function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    known.state.id = identify(line);
    return known;
  }

  void refresh(Known& known, const void* handle) const {
    const int most = attribute(known.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    known.state.smem_opt_in = most == known.default_dynamic_smem ? -1 : most;
    known.state.large_clusters = attribute(known.function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) > 0;
    known.state.asked_limit = asked_.count(canonical(handle)) || asked_.count(known.function);
    known.epoch = epoch;
  }

  std::string last_loaded_;
  std::map<std::pair<const void*, CUcontext>, Known> known_;
  std::unordered_map<const void*, const void*> kernel_of_;
  std::unordered_set<const void*> asked_;
  std::map<std::pair<const void*, int>, int> attributes_;
  std::unordered_map<std::string, uint32_t> ids_;
};

}  // namespace launchfit
