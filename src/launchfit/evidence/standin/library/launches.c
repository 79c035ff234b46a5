// Launches, and what a program asks or sets of a kernel. launchfit gives the driver's answer to each.
#include "standin.h"

// The runtime, the driver and HIP number a kernel's attributes alike.
enum {
  MAX_THREADS,
  STATIC_SMEM,
  CONSTANT_BYTES,
  STACK,
  REGISTERS,
  PTX_VERSION,
  BINARY_VERSION,
  CACHE_MODE,
  MAX_DYNAMIC_SMEM,
  CARVEOUT,
  NEEDS_CLUSTER,
  CLUSTER_X,
  CLUSTER_Y,
  CLUSTER_Z,
  LARGE_CLUSTERS,
  CLUSTER_POLICY,
};

enum { LAUNCH_COOPERATIVE = 2, LAUNCH_CLUSTER = 4, LAUNCH_PREFERRED_CLUSTER = 11, LAUNCH_CARVEOUT = 14 };

enum { PACKED_PARAMETERS = 1, HIP_END = 3 };

typedef struct {
  Dim3 grid, block;
  size_t smem;
  void* stream;
  Dim3 cluster;
  bool is_cooperative;
  Dim3 preferred_cluster;
  const int* carve_out;
} Launch;

typedef struct {
  int id;

  union {
    char bytes[64];
    int flag;
    Dim3 sides;
    Word alignment;
  } value;
} LaunchAttribute;

static __thread Launch pushed[16];
static __thread unsigned pushed_count;
static __thread bool has_just_failed;

static void add_launch(Message* message, const Kernel* kernel, const Launch* launch) {
  const Dim3 cluster = launch->cluster.x ? launch->cluster : kernel->cluster;
  add_number(message, "kernel", kernel->figures->id);
  add_sides(message, "grid", launch->grid);
  add_sides(message, "block", launch->block);
  // The runtime passes only the low half on to the driver.
  add_number(message, "dynamic_smem", (uint32_t)launch->smem);
  if (kernel->smem_opt_in >= 0) add_number(message, "smem_opt_in", kernel->smem_opt_in);
  if (cluster.x)
    add_sides(message, "cluster", (Dim3){cluster.x, cluster.y ? cluster.y : 1, cluster.z ? cluster.z : 1});
  if (launch->preferred_cluster.x) add_sides(message, "preferred_cluster", launch->preferred_cluster);
  const int carve_out = launch->carve_out ? *launch->carve_out : kernel->carve_out;
  if (carve_out >= 0) add_number(message, "carve_out", carve_out);
  add_flag(message, "large_clusters", kernel->large_clusters);
  add_flag(message, "cooperative", launch->is_cooperative);
}

static void scan_for_pointers(const char* bytes, size_t size, Graph* graph) {
  for (size_t at = 0; at + sizeof(Word) <= size; at += sizeof(Word)) {
    Word word;
    memcpy(&word, bytes + at, sizeof word);
    if (word) kernel_writes(word, graph);
  }
}

// A kernel may write through any pointer among its arguments, except a pointer to const.
static void forget_outputs(const Kernel* kernel, void** arguments, void** extra, Graph* graph) {
  const Figures* figures = kernel->figures;
  const char* packed = NULL;
  for (; !arguments && extra && *extra && (Word)*extra != HIP_END; extra += 2)
    if ((Word)*extra == PACKED_PARAMETERS) packed = extra[1];
  if (figures->parameter_count < 0) kernel_writes_anywhere(graph);
  for (int64_t at = 0; at < figures->parameter_count && (arguments || packed); ++at)
    if (!figures->parameters[at].is_read_only)
      scan_for_pointers(arguments ? arguments[at] : packed + figures->parameters[at].offset,
                        figures->parameters[at].size, graph);
  kernel_follows_pointers();
  host_sees_outputs |= kernel->module->has_managed_variables;
}

static int launch_in(Graph* graph, const void* handle, Launch launch, void** arguments, void** extra) {
  const Kernel* kernel = find_kernel(handle);
  if (!kernel) {
    lack();
    return INVALID_FUNCTION;
  }
  Message message;
  begin(&message, "judge");
  add_launch(&message, kernel, &launch);
  const int error = ask_once(&message);
  find_origin(error ? WOULD_CATCH : WHERE);
  begin(&message, "launch");
  add_launch(&message, kernel, &launch);
  add_origin(&message);
  add_flag(&message, "follows_a_handled_error", has_just_failed && !last_error);
  // What a program does next shows whether it recovered, so those messages are sent even if repeated.
  if (error || has_just_failed)
    ask(&message, NULL, 0, NULL);
  else
    tell(&message);
  has_just_failed = error && origin.gets_the_error;
  if (has_just_failed) return error;
  if (graph) add_node(graph);
  forget_outputs(kernel, arguments, extra, graph);
  return SUCCESS;
}

static int launch_now(const void* handle, Launch launch, void** arguments, void** extra) {
  return launch_in(capturing(launch.stream), handle, launch, arguments, extra);
}

int push_configuration(Dim3 grid, Dim3 block, size_t smem, void* stream) {
  pushed[pushed_count++ % COUNT(pushed)] = (Launch){grid, block, smem, stream};
  return SUCCESS;
}

int pop_configuration(Dim3* grid, Dim3* block, size_t* smem, void** stream) {
  const Launch launch = pushed[--pushed_count % COUNT(pushed)];
  *grid = launch.grid;
  *block = launch.block;
  *smem = launch.smem;
  *stream = launch.stream;
  return SUCCESS;
}

int launch_kernel(const void* handle, Dim3 grid, Dim3 block, void** arguments, size_t smem, void* stream) {
  return launch_now(handle, (Launch){grid, block, smem, stream}, arguments, NULL);
}

int launch_cooperative(const void* handle, Dim3 grid, Dim3 block, void** arguments, unsigned smem,
                       void* stream) {
  return launch_now(handle, (Launch){grid, block, smem, stream, .is_cooperative = true}, arguments, NULL);
}

int launch_function(const void* handle, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x,
                    unsigned y, unsigned z, unsigned smem, void* stream, void** arguments, void** extra) {
  return launch_now(handle, (Launch){{grid_x, grid_y, grid_z}, {x, y, z}, smem, stream}, arguments, extra);
}

int launch_function_cooperative(const void* handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                unsigned x, unsigned y, unsigned z, unsigned smem, void* stream,
                                void** arguments) {
  return launch_cooperative(handle, (Dim3){grid_x, grid_y, grid_z}, (Dim3){x, y, z}, arguments, smem, stream);
}

typedef struct {
  Dim3 grid, block;
  size_t smem;  // The driver's is half as wide, with padding after it.
  void* stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
} Configuration;

static Launch configured(const Configuration* given) {
  Launch launch = {given->grid, given->block, (uint32_t)given->smem, given->stream};
  for (unsigned at = 0; at < given->attribute_count; ++at) {
    const LaunchAttribute* attribute = &given->attributes[at];
    if (attribute->id == LAUNCH_COOPERATIVE) launch.is_cooperative = attribute->value.flag;
    if (attribute->id == LAUNCH_CLUSTER) launch.cluster = attribute->value.sides;
    if (attribute->id == LAUNCH_PREFERRED_CLUSTER) launch.preferred_cluster = attribute->value.sides;
    if (attribute->id == LAUNCH_CARVEOUT) launch.carve_out = &attribute->value.flag;
  }
  return launch;
}

int launch_configured(const Configuration* given, const void* handle, void** arguments) {
  return launch_now(handle, configured(given), arguments, NULL);
}

int launch_function_configured(const Configuration* given, const void* handle, void** arguments,
                               void** extra) {
  return launch_now(handle, configured(given), arguments, extra);
}

typedef struct {
  const void* handle;
  Dim3 grid, block;
  unsigned smem;
  void **arguments, **extra;
  const void* library_kernel;  // Only the driver has this, and reads it only where there is no handle.
} KernelNode;

typedef struct {
  Dim3 block;
  void** extra;
  const void* handle;
  Dim3 grid;
  void** arguments;
  unsigned smem;
} HipKernelNode;

static int launch_node(Graph* graph, const void* parameters) {
  const HipKernelNode* hip = parameters;
  const KernelNode* node = parameters;
  if (current_call.family == HIP)
    return launch_in(graph, hip->handle, (Launch){hip->grid, hip->block, hip->smem}, hip->arguments,
                     hip->extra);
  const void* handle = node->handle || current_call.family != DRIVER ? node->handle : node->library_kernel;
  return launch_in(graph, handle, (Launch){node->grid, node->block, node->smem}, node->arguments,
                   node->extra);
}

int add_kernel_node(void** node, Graph* graph, void* dependencies, size_t count, const void* parameters) {
  *node = graph;
  return launch_node(graph, parameters);
}

int change_kernel_node(Graph** executable, void* node, const void* parameters) {
  return launch_node(*executable, parameters);
}

// A refusal may end a C++ program before it reaches the launch, so launchfit is told of it.
static int refuse(const Kernel* kernel, int error, int opt_in) {
  find_origin(WOULD_CATCH);
  if (!origin.gets_the_error) return SUCCESS;
  Message message;
  begin(&message, "refused");
  add_number(&message, "kernel", kernel->figures->id);
  if (opt_in) add_number(&message, "smem_opt_in", opt_in);
  add_origin(&message);
  ask(&message, NULL, 0, NULL);
  return error;
}

// Returns the kernel if the program may ask about it, and otherwise sets the error.
static Kernel* loaded(const void* handle, int* error) {
  Kernel* kernel = find_kernel(handle);
  *error = !kernel                  ? INVALID_FUNCTION
           : kernel->figures->error ? refuse(kernel, kernel->figures->error, 0)
                                    : SUCCESS;
  return *error ? NULL : kernel;
}

int set_kernel_attribute(const void* handle, int attribute, int value) {
  int error;
  Kernel* kernel = loaded(handle, &error);
  if (!kernel) return error;
  switch (attribute) {
    case MAX_DYNAMIC_SMEM:
      if (value < 0) return INVALID_VALUE;
      if (value > kernel->figures->most_dynamic_smem && refuse(kernel, INVALID_VALUE, value))
        return INVALID_VALUE;
      kernel->smem_opt_in = value;
      return SUCCESS;
    case CLUSTER_X:
      kernel->cluster.x = value;
      return SUCCESS;
    case CLUSTER_Y:
      kernel->cluster.y = value;
      return SUCCESS;
    case CLUSTER_Z:
      kernel->cluster.z = value;
      return SUCCESS;
    case LARGE_CLUSTERS:
      kernel->large_clusters = value;
      return SUCCESS;
    case CARVEOUT:
      kernel->carve_out = value;
      return SUCCESS;
    case CLUSTER_POLICY:
      return SUCCESS;
    default:
      return lack();
  }
}

int set_library_kernel_attribute(int attribute, int value, const void* handle) {
  return set_kernel_attribute(handle, attribute, value);
}

static int attribute_of(const Kernel* kernel, int attribute) {
  const Figures* figures = kernel->figures;
  switch (attribute) {
    case MAX_THREADS:
      return figures->max_threads;
    case STATIC_SMEM:
      return figures->static_smem;
    case STACK:
      return figures->stack;
    case REGISTERS:
      return figures->registers;
    case PTX_VERSION:
      return figures->ptx_version;
    case BINARY_VERSION:
      return figures->binary_version;
    case MAX_DYNAMIC_SMEM:
      return kernel->smem_opt_in < 0 ? figures->default_dynamic_smem : kernel->smem_opt_in;
    case CARVEOUT:
      return kernel->carve_out;
    case NEEDS_CLUSTER:
      return figures->cluster[0] != 0;
    case CLUSTER_X:
    case CLUSTER_Y:
    case CLUSTER_Z:
      return figures->cluster[attribute - CLUSTER_X];
    case LARGE_CLUSTERS:
      return kernel->large_clusters;
    default:
      return 0;
  }
}

int kernel_attribute(int* value, int attribute, const void* handle) {
  int error;
  const Kernel* kernel = loaded(handle, &error);
  if (kernel) *value = attribute_of(kernel, attribute);
  return error;
}

typedef struct {
  size_t sizes[3];
  int numbers[13];
} CudaAttributes;

int kernel_attributes(CudaAttributes* output, const void* handle) {
  static const int order[] = {MAX_THREADS,      REGISTERS,      PTX_VERSION,   BINARY_VERSION, CACHE_MODE,
                              MAX_DYNAMIC_SMEM, CARVEOUT,       NEEDS_CLUSTER, CLUSTER_X,      CLUSTER_Y,
                              CLUSTER_Z,        CLUSTER_POLICY, LARGE_CLUSTERS};
  int error;
  const Kernel* kernel = loaded(handle, &error);
  if (!kernel) return error;
  for (size_t at = 0; at < COUNT(output->sizes); ++at)
    output->sizes[at] = attribute_of(kernel, STATIC_SMEM + at);
  for (size_t at = 0; at < COUNT(order); ++at) output->numbers[at] = attribute_of(kernel, order[at]);
  return SUCCESS;
}

typedef struct {
  int binary_version, cache_mode;
  size_t constant_bytes, stack;
  int max_dynamic_smem, max_threads, registers, carveout, ptx_version;
  size_t static_smem;
} HipAttributes;

int kernel_attributes_of_hip(HipAttributes* output, const void* handle) {
  int error;
  const Kernel* kernel = loaded(handle, &error);
  if (!kernel) return error;
  const Figures* figures = kernel->figures;
  *output = (HipAttributes){figures->binary_version,
                            0,
                            0,
                            figures->stack,
                            attribute_of(kernel, MAX_DYNAMIC_SMEM),
                            figures->max_threads,
                            figures->registers,
                            0,
                            figures->ptx_version,
                            figures->static_smem};
  return SUCCESS;
}

int parameter_info(const void* handle, size_t index, size_t* offset, size_t* size) {
  const Kernel* kernel = find_kernel(handle);
  if (!kernel || (int64_t)index >= kernel->figures->parameter_count) return INVALID_VALUE;
  SET(offset, kernel->figures->parameters[index].offset);
  SET(size, kernel->figures->parameters[index].size);
  return SUCCESS;
}

static int ask_about(const char* question, int* answer, const void* handle, Launch launch) {
  int error;
  const Kernel* kernel = loaded(handle, &error);
  if (!kernel) return error;
  Message message;
  begin(&message, question);
  add_launch(&message, kernel, &launch);
  *answer = ask_once(&message);
  return SUCCESS;
}

int blocks_per_sm(int* blocks, const void* handle, int threads, size_t smem) {
  return threads > 0 ? ask_about("blocks", blocks, handle, (Launch){{1, 1, 1}, {threads, 1, 1}, smem})
                     : INVALID_VALUE;
}

int active_clusters(int* clusters, const void* handle, const Configuration* given) {
  return ask_about("clusters", clusters, handle, configured(given));
}

int largest_cluster(int* blocks, const void* handle, const Configuration* given) {
  return ask_about("largest-cluster", blocks, handle, configured(given));
}

// This is the search that CUDA's header does: the largest block of those that keep the most threads resident.
int best_block(int* grid, int* block, const void* handle, size_t (*smem_for)(int), size_t smem, int limit) {
  int error = kernel_attribute(block, MAX_THREADS, handle), most = 0, blocks;
  if (error) return error;
  const int warp = machine()->warp_size, largest = limit > 0 && limit < *block ? limit : *block;
  for (int threads = largest; threads > 0; threads = (threads - 1) / warp * warp) {
    blocks_per_sm(&blocks, handle, threads, smem_for ? smem_for(threads) : smem);
    if (blocks * threads <= most) continue;
    most = blocks * threads;
    *block = threads;
    *grid = blocks * machine()->sms;
  }
  return SUCCESS;
}

int best_block_of_hip(int* grid, int* block, const void* handle, size_t smem, int limit) {
  return best_block(grid, block, handle, NULL, smem, limit);
}

// A kernel that is given the map may write through it, so it holds the address where a scan finds it.
int encode_tensor_map(Word* map, int type, unsigned rank, Word address) {
  enum { MAP_BYTES = 128 };

  if (!rank || rank > 5 || address % 16) return INVALID_VALUE;
  memset(map, 0, MAP_BYTES);
  *map = address;
  return SUCCESS;
}

int replace_tensor_map_address(Word* map, Word address) {
  *map = address;
  return SUCCESS;
}
