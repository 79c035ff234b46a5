// The library that the driver loads through CUDA_INJECTION64_PATH. The runtime's launches all pass
// through the driver's calls, so those are what it hooks.
#include <cupti.h>

#include <mutex>
#include <optional>

#include "graphs.h"
#include "repeats.h"
#include "timing.h"

namespace launchfit {
namespace {

struct Recorder {
  std::mutex mutex;
  Kernels kernels;
  Launches launches;
  Graphs graphs{kernels, launches};
  int captures = 0;
  std::unordered_set<std::string> without_code;
};

CUpti_SubscriberHandle subscriber;
Recorder& recorder = *new Recorder;
Kernels& kernels = recorder.kernels;
Origins& origins = kernels.origins;
Graphs& graphs = recorder.graphs;
Repeats repeats;

using Call = CUpti_CallbackData;

struct Hook {
  void (*run)(const Call&);
  bool on_failure;
};
Hook hooks[CUPTI_DRIVER_TRACE_CBID_SIZE];

CUresult result_of(const Call& call) { return *static_cast<const CUresult*>(call.functionReturnValue); }

// A launch into a stream that is being captured runs, and is counted, with its graph.
bool is_captured(const Call& call, CUstream stream) {
  if (!recorder.captures) return false;
  if (!stream && strstr(call.functionName, "_ptsz")) stream = CU_STREAM_PER_THREAD;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (stream) DRIVER(cuStreamIsCapturing, stream, &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

template <typename Sizes>
void launched(const Call& call, CUfunction function, const Sizes& sizes, Launch launch) {
  launch.result = result_of(call);
  if (!function || launch.result == CUDA_ERROR_INVALID_HANDLE || launch.result == CUDA_ERROR_DEINITIALIZED) return;
  launch.grid = {sizes.gridDimX, sizes.gridDimY, sizes.gridDimZ};
  launch.block = {sizes.blockDimX, sizes.blockDimY, sizes.blockDimZ};
  launch.dynamic_smem = sizes.sharedMemBytes;
  launch.kernel = kernels.describe(function, call.context, call.symbolName);
  uint64_t* counter = recorder.launches.counter(launch);
  if (launch.result != CUDA_SUCCESS || !is_captured(call, sizes.hStream)) count(counter);
  if (launch.result == CUDA_SUCCESS && !recorder.captures)
    repeats.remember(Repeats::of_launch(function, call.context, sizes, launch), counter);
}

Launch with_attributes(const CUlaunchConfig& config) {
  Launch launch;
  for (unsigned i = 0; config.attrs && i < config.numAttrs; ++i) {
    const auto& value = config.attrs[i].value;
    if (config.attrs[i].id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      launch.cluster = {value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
    if (config.attrs[i].id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) launch.cooperative = value.cooperative != 0;
  }
  return launch;
}

#define PARAMETERS(name) (*static_cast<const name##_params*>(call.functionParams))

std::optional<Repeats::Key> launch_key(CUpti_CallbackId id, const Call& call) {
  if (id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel || id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz)
    return Repeats::of_launch(PARAMETERS(cuLaunchKernel).f, call.context, PARAMETERS(cuLaunchKernel), {});
  if (id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx || id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz)
    if (const auto& p = PARAMETERS(cuLaunchKernelEx); p.config)
      return Repeats::of_launch(p.f, call.context, *p.config, with_attributes(*p.config));
  return {};
}

// Libraries repeat these calls before every launch, and only the first carries news.
std::optional<Repeats::Key> preparation_key(CUpti_CallbackId id, const Call& call) {
  switch (id) {
    case CUPTI_DRIVER_TRACE_CBID_cuFuncSetAttribute: {
      const auto& p = PARAMETERS(cuFuncSetAttribute);
      return Repeats::of_call(id, p.hfunc, nullptr, p.attrib, p.value);
    }
    case CUPTI_DRIVER_TRACE_CBID_cuKernelSetAttribute: {
      const auto& p = PARAMETERS(cuKernelSetAttribute);
      return Repeats::of_call(id, p.kernel, nullptr, p.attrib, p.val, p.dev);
    }
    case CUPTI_DRIVER_TRACE_CBID_cuFuncGetAttribute:
      return Repeats::of_call(id, PARAMETERS(cuFuncGetAttribute).hfunc, nullptr);
    case CUPTI_DRIVER_TRACE_CBID_cuKernelGetAttribute:
      return Repeats::of_call(id, PARAMETERS(cuKernelGetAttribute).kernel, nullptr);
    case CUPTI_DRIVER_TRACE_CBID_cuKernelGetFunction:
      return Repeats::of_call(id, PARAMETERS(cuKernelGetFunction).kernel, *PARAMETERS(cuKernelGetFunction).pFunc);
    default:
      return {};
  }
}

// The only attribute of a kernel that may decide a launch's size is its largest block.
bool is_idle_question(CUpti_CallbackId id, const Call& call) {
  constexpr auto limit = CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
  return (id == CUPTI_DRIVER_TRACE_CBID_cuFuncGetAttribute && PARAMETERS(cuFuncGetAttribute).attrib != limit) ||
         (id == CUPTI_DRIVER_TRACE_CBID_cuKernelGetAttribute && PARAMETERS(cuKernelGetAttribute).attrib != limit);
}

void capture_begun() {
  ++recorder.captures;
  ++epoch;
}

void capture_ended(CUresult result) {
  const bool ended = result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  if (ended && recorder.captures) --recorder.captures;
}

Launch cooperative() {
  Launch launch;
  launch.cooperative = true;
  return launch;
}

// The driver refuses a graph's kernel when its node is added, and then the graph never runs.
template <typename Parameters>
void node_added(const Call& call, const Parameters* node) {
  Launch launch;
  launch.result = result_of(call);
  if (!node || !Graphs::handle_of(*node) || launch.result == CUDA_ERROR_INVALID_HANDLE) return;
  uint64_t* counter = graphs.counter(*node, launch);
  if (launch.result != CUDA_SUCCESS) count(counter);
}

template <typename Parameters>
void any_node_added(const Call& call, const Parameters* node) {
  if (node && node->type == CU_GRAPH_NODE_TYPE_KERNEL) node_added(call, &node->kernel);
}

// In a hook's body, `p` is the call's parameters.
#define HOOK(id, parameters, on_failure, ...)                                                            \
  hooks[CUPTI_DRIVER_TRACE_CBID_##id] = {                                                                \
      [](const Call& call) {                                                                             \
        [[maybe_unused]] const auto& p = *static_cast<const parameters*>(call.functionParams);           \
        __VA_ARGS__;                                                                                     \
      },                                                                                                 \
      on_failure}
#define AFTER(name, ...) HOOK(name, name##_params, false, __VA_ARGS__)
#define ALWAYS(name, ...) HOOK(name, name##_params, true, __VA_ARGS__)
// These also hook the `_ptsz` variant, which programs built for per-thread default streams call.
#define AFTER_BOTH(name, ...) HOOK(name, name##_params, false, __VA_ARGS__), HOOK(name##_ptsz, name##_params, false, __VA_ARGS__)
#define ALWAYS_BOTH(name, ...) HOOK(name, name##_params, true, __VA_ARGS__), HOOK(name##_ptsz, name##_params, true, __VA_ARGS__)

void hook_launches() {
  ALWAYS_BOTH(cuLaunchKernel, launched(call, p.f, p, {}));
  ALWAYS_BOTH(cuLaunchKernelEx, if (p.config) launched(call, p.f, *p.config, with_attributes(*p.config)));
  ALWAYS_BOTH(cuLaunchCooperativeKernel, launched(call, p.f, p, cooperative()));
  AFTER(cuFuncSetAttribute, kernels.attribute_set(p.hfunc, p.attrib, p.value));
  AFTER(cuKernelSetAttribute, kernels.attribute_set_on_device(p.kernel, p.attrib, p.val, p.dev));
  AFTER(cuFuncGetAttribute, kernels.limit_asked(p.hfunc));
  AFTER(cuKernelGetAttribute, kernels.limit_asked(p.kernel));
  AFTER(cuOccupancyMaxPotentialBlockSize, kernels.limit_asked(p.func));
  AFTER(cuOccupancyMaxPotentialBlockSizeWithFlags, kernels.limit_asked(p.func));
}

void hook_graphs() {
  AFTER_BOTH(cuStreamBeginCapture_v2, capture_begun());
  ALWAYS_BOTH(cuStreamEndCapture, capture_ended(result_of(call)));
  ALWAYS(cuGraphAddKernelNode_v2, node_added(call, p.nodeParams));
  AFTER(cuGraphInstantiate_v2, graphs.instantiate(*p.phGraphExec, p.hGraph));
  AFTER(cuGraphInstantiateWithFlags, graphs.instantiate(*p.phGraphExec, p.hGraph));
  AFTER_BOTH(cuGraphInstantiateWithParams, graphs.instantiate(*p.phGraphExec, p.hGraph));
  AFTER_BOTH(cuGraphLaunch, graphs.launch(p.hGraph));
  AFTER(cuGraphExecDestroy, graphs.destroy(p.hGraphExec));
  AFTER(cuGraphExecUpdate, graphs.update(p.hGraphExec, p.hGraph));
  AFTER(cuGraphExecUpdate_v2, graphs.update(p.hGraphExec, p.hGraph));
  AFTER(cuGraphExecKernelNodeSetParams, graphs.set_kernel(p.hGraphExec, p.hNode, *p.nodeParams));
  AFTER(cuGraphExecKernelNodeSetParams_v2, graphs.set_kernel(p.hGraphExec, p.hNode, *p.nodeParams));
  AFTER(cuGraphExecChildGraphNodeSetParams, graphs.set_child(p.hGraphExec, p.hNode, p.childGraph));
  AFTER(cuGraphNodeSetEnabled, graphs.enable(p.hGraphExec, p.hNode, p.isEnabled));
#if CUDA_VERSION >= 12030
  HOOK(cuStreamBeginCaptureToGraph, char, false, capture_begun());
  HOOK(cuStreamBeginCaptureToGraph_ptsz, char, false, capture_begun());
  AFTER(cuGraphExecNodeSetParams, {
    const CUgraphNodeParams& node = *p.nodeParams;
    if (node.type == CU_GRAPH_NODE_TYPE_KERNEL) graphs.set_kernel(p.hGraphExec, p.hNode, node.kernel);
    if (node.type == CU_GRAPH_NODE_TYPE_GRAPH) graphs.set_child(p.hGraphExec, p.hNode, node.graph.graph);
  });
  ALWAYS(cuGraphAddNode, any_node_added(call, p.nodeParams));
  ALWAYS(cuGraphAddNode_v2, any_node_added(call, p.nodeParams));
#endif
}

void hook_loading() {
  AFTER(cuModuleLoad, origins.set(*p.module, origins.of_file(p.fname, {})));
  AFTER(cuModuleLoadData, origins.set(*p.module, origins.of_image(p.image, {})));
  AFTER(cuModuleLoadFatBinary, origins.set(*p.module, origins.of_image(p.fatCubin, {})));
  AFTER(cuModuleLoadDataEx, origins.set(*p.module, origins.of_image(p.image, {p.numOptions, p.options, p.optionValues})));
  AFTER(cuLibraryLoadData,
        origins.set(*p.library, origins.of_image(p.code, {p.numJitOptions, p.jitOptions, p.jitOptionsValues})));
  AFTER(cuLibraryLoadFromFile,
        origins.set(*p.library, origins.of_file(p.fileName, {p.numJitOptions, p.jitOptions, p.jitOptionsValues})));
  AFTER(cuLinkAddData_v2,
        origins.add_to_link(p.state, origins.of_image(p.data, {p.numOptions, p.options, p.optionValues}, p.size)));
  AFTER(cuLinkAddFile_v2, origins.add_to_link(p.state, origins.of_file(p.path, {p.numOptions, p.options, p.optionValues})));
  AFTER(cuLinkComplete, if (p.cubinOut) origins.complete_link(p.state, *p.cubinOut));
  AFTER(cuLinkDestroy, origins.end_link(p.state));
  AFTER(cuLibraryGetModule, origins.inherit(*p.pMod, p.library));
  AFTER(cuLibraryGetKernel, origins.inherit(*p.pKernel, p.library), kernels.found_kernel(*p.pKernel));
  AFTER(cuKernelGetFunction, origins.inherit(*p.pFunc, p.kernel), kernels.found_function(*p.pFunc, p.kernel));
  AFTER(cuModuleGetFunction, origins.inherit(*p.hfunc, p.hmod), kernels.found_in_module(*p.hfunc, p.name));
  AFTER(cuModuleUnload, origins.forget(p.hmod), kernels.unloaded());
  AFTER(cuLibraryUnload, origins.forget(p.library), kernels.unloaded());
  AFTER(cuCtxDestroy_v2, kernels.unloaded());
  AFTER(cuDevicePrimaryCtxReset_v2, kernels.unloaded());
  AFTER(cuDevicePrimaryCtxRelease_v2, kernels.unloaded());
}

// Reports a module with no code for this GPU. It is only a notice: the runtime then refuses the launch
// itself, and a library may try one module after another.
void found_no_code(const Call& call) {
  // Each call that loads code takes its result and then what it loads from.
  const void* source = static_cast<const void* const*>(call.functionParams)[1];
  const std::string library = origins.of_kernel(source).library;
  if (recorder.without_code.insert(library).second)
    notice("the driver found no code for this GPU in " + library + "; `launchfit inspect` tells what it holds");
}

bool loads_code(CUpti_CallbackId id) {
  for (const auto loader : {CUPTI_DRIVER_TRACE_CBID_cuModuleLoad, CUPTI_DRIVER_TRACE_CBID_cuModuleLoadData,
                            CUPTI_DRIVER_TRACE_CBID_cuModuleLoadDataEx, CUPTI_DRIVER_TRACE_CBID_cuModuleLoadFatBinary,
                            CUPTI_DRIVER_TRACE_CBID_cuModuleGetFunction, CUPTI_DRIVER_TRACE_CBID_cuLibraryLoadData,
                            CUPTI_DRIVER_TRACE_CBID_cuLibraryLoadFromFile, CUPTI_DRIVER_TRACE_CBID_cuLibraryGetModule,
                            CUPTI_DRIVER_TRACE_CBID_cuLibraryGetKernel, CUPTI_DRIVER_TRACE_CBID_cuKernelGetFunction})
    if (id == loader) return true;
  return false;
}

// The recorder's own questions to the driver come back to its callback.
thread_local bool inside = false;

template <typename Work>
void run_alone(Work work, const Call& call) {
  if (inside) return;
  const std::lock_guard<std::mutex> lock(recorder.mutex);
  inside = true;
  work(call);
  inside = false;
}

// Before CUDA 13, the runtime refuses a block or grid that is out of range without calling the driver.
// Watching for that slows every launch, so it stops at a call that only newer runtimes make.
void watch_runtime(bool on) {
  for (const auto id : {CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000,
                        CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_ptsz_v7000,
                        CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernelExC_v11060,
                        CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernelExC_ptsz_v11060,
                        CUPTI_RUNTIME_TRACE_CBID_cudaLaunchCooperativeKernel_v9000,
                        CUPTI_RUNTIME_TRACE_CBID_cudaLaunchCooperativeKernel_ptsz_v9000})
    cuptiEnableCallback(on, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API, id);
#if CUDA_VERSION >= 13000
  cuptiEnableCallback(on, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuCtxGetDevice_v2);
  hooks[CUPTI_DRIVER_TRACE_CBID_cuCtxGetDevice_v2] = {[](const Call&) { watch_runtime(false); }, true};
#endif
}

void refused_by_runtime(const Call& call) {
  const auto refuse = [&](const void* stub, dim3 grid, dim3 block, size_t smem) {
    Launch launch{{grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, static_cast<uint32_t>(smem)};
    launch.result = Launch::kRefusedByRuntime;
    launch.kernel = kernels.describe_stub(stub, call.symbolName);
    count(recorder.launches.counter(launch));
  };
  if (strstr(call.functionName, "ExC")) {
    const auto& p = PARAMETERS(cudaLaunchKernelExC_v11060);
    refuse(p.func, p.config->gridDim, p.config->blockDim, p.config->dynamicSmemBytes);
  } else {
    const auto& p = PARAMETERS(cudaLaunchKernel_v7000);
    refuse(p.func, p.gridDim, p.blockDim, p.sharedMem);
  }
}

[[gnu::noinline, gnu::cold]] void on_new_call(CUpti_CallbackId id, const Call& call) {
  const bool succeeded = result_of(call) == CUDA_SUCCESS;
  if (result_of(call) == CUDA_ERROR_NO_BINARY_FOR_GPU && loads_code(id)) return run_alone(found_no_code, call);
  if (id >= std::size(hooks) || !hooks[id].run || !(succeeded || hooks[id].on_failure)) return;
  const auto work = [&](const Call&) {
    hooks[id].run(call);
    if (const auto key = succeeded ? preparation_key(id, call) : std::nullopt) repeats.remember(*key);
  };
  run_alone(work, call);
}

[[gnu::noinline]] void on_runtime_call(const Call& call) {
  if (call.callbackSite != CUPTI_API_EXIT) return;
  const auto result = *static_cast<const cudaError_t*>(call.functionReturnValue);
  if (result == cudaErrorInvalidConfiguration) run_alone(refused_by_runtime, call);
}

[[gnu::flatten]] void CUPTIAPI on_call(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  const auto& call = *static_cast<const Call*>(data);
  if (domain == CUPTI_CB_DOMAIN_RUNTIME_API) return on_runtime_call(call);
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API || is_idle_question(id, call)) return;
  auto key = launch_key(id, call);
  if (call.callbackSite != CUPTI_API_EXIT) {
    // The table's entry is fetched into the cache while the driver works.
    if (key) repeats.prefetch(*key);
    return;
  }
  if (result_of(call) == CUDA_SUCCESS) {
    if (!key) key = preparation_key(id, call);
    if (key && repeats.settle(*key)) return;
  }
  on_new_call(id, call);
}

CUptiResult subscribe() {
  hook_launches();
  hook_graphs();
  hook_loading();
  CUptiResult result = cuptiSubscribe(&subscriber, on_call, nullptr);
  if (result != CUPTI_SUCCESS) return result;
  for (size_t id = 0; id < std::size(hooks); ++id) {
    if (!hooks[id].run) continue;
    const CUptiResult enabled = cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
    if (enabled != CUPTI_SUCCESS) result = enabled;
  }
  watch_runtime(true);
  const char* times = getenv("LAUNCHFIT_TIMES");
  return times && result == CUPTI_SUCCESS ? start_timing(times) : result;
}

void start() {
  const char *recording = getenv("LAUNCHFIT_RECORDING"), *counts = getenv("LAUNCHFIT_COUNTS");
  if (!recording || !counts) return;
  recording_path = recording;
  // The folder is gone where this process starts after the recording has ended.
  if (access(counts, F_OK)) return;
  if (!recorder.launches.open_counts(counts))
    return notice(std::string("a process was not recorded, as it cannot write to ") + counts);
  driver_library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (const char* libraries = getenv("LAUNCHFIT_VENDOR_LIBRARIES")) origins.kernel_libraries = libraries;
  Line("process").number("pid", getpid()).write();
  if (const CUptiResult result = subscribe(); result != CUPTI_SUCCESS) {
    const char* name = "an unknown error";
    cuptiGetResultString(result, &name);
    notice(std::string("launches may be missing: CUPTI answered ") + name +
           "; it serves one tool at a time, and must not be newer than the driver");
  }
}

}  // namespace
}  // namespace launchfit

extern "C" __attribute__((visibility("default"))) int InitializeInjection() {
  static std::once_flag once;
  std::call_once(once, launchfit::start);
  return 1;
}
