// Devices and contexts. All the devices of a run are the same product.
#include "standin.h"

#include <link.h>

enum { MOST_DEVICES = 64, DEEPEST_CONTEXTS = 32, UUID_BYTES = 16 };

enum { ATTRIBUTE_MAJOR = 75, ATTRIBUTE_MINOR = 76, STACK_LIMIT = 0, PRINTF_LIMIT = 1, HEAP_LIMIT = 2 };

__thread int current_device;
static __thread int pushed_devices[DEEPEST_CONTEXTS], pushed_count;
static char contexts[MOST_DEVICES];
static size_t limits[8] = {[STACK_LIMIT] = 1024, [PRINTF_LIMIT] = 1 << 20, [HEAP_LIMIT] = 8 << 20};

// A launcher tells each rank of its devices through these variables, which a program may set until it starts
// CUDA.
static Machine ask_for_machine(void) {
  const char *visible = getenv("HIP_VISIBLE_DEVICES"), *ranks = getenv("LOCAL_WORLD_SIZE");
  Message message;
  begin(&message, "machine");
  add_text(&message, "visible", visible ? visible : getenv("CUDA_VISIBLE_DEVICES"));
  add_text(&message, "ranks", ranks ? ranks : getenv("OMPI_COMM_WORLD_LOCAL_SIZE"));
  return *(const Machine*)ask(&message, NULL, 0, NULL);
}

const Machine* machine(void) {
  static Machine known;
  static bool is_settled;
  // NVML does not start CUDA, so its calls settle nothing.
  if (!is_settled) known = ask_for_machine();
  is_settled |= current_call.family != NVML;
  return &known;
}

bool is_device(int device) { return device >= 0 && device < machine()->count && device < MOST_DEVICES; }

void* context_of(int device) { return &contexts[device]; }

static int device_of(const void* context) { return (const char*)context - contexts; }

void* new_handle(void) { return calloc(1, 64); }

int make_handle(void** handle) {
  *handle = new_handle();
  return SUCCESS;
}

int give_zero(int* value) {
  *value = 0;
  return SUCCESS;
}

int give_zero_second(void* handle, int* value) { return give_zero(value); }

// Returns whether the caller is to see the GPU. A library with hooks in Python must find none.
bool note_asked(const void* caller) {
  Message message;
  begin(&message, "asked");
  add_text(&message, "file", file_holding(caller));
  return ask_once(&message);
}

int start(void) { return note_asked(current_call.caller) && machine()->count ? SUCCESS : NO_DEVICE; }

int device_count(int* count) {
  const int error = start();
  *count = error ? 0 : machine()->count;
  return error;
}

int get_device(int* device) {
  *device = current_device;
  return SUCCESS;
}

int get_device_of_context(int* device, void* context) {
  *device = context ? device_of(context) : current_device;
  return SUCCESS;
}

int set_device(int device) {
  if (!is_device(device)) return INVALID_DEVICE;
  current_device = device;
  return SUCCESS;
}

int device_at(int* device, int ordinal) {
  *device = ordinal;
  return is_device(ordinal) ? SUCCESS : INVALID_DEVICE;
}

int driver_version(int* version) {
  *version = machine()->driver_version;
  return SUCCESS;
}

static int find_runtime(struct dl_phdr_info* object, size_t size, void* major) {
  const char *name = strstr(object->dlpi_name, "libcudart"), *suffix = name ? strstr(name, ".so.") : NULL;
  return suffix && (*(int*)major = atoi(suffix + 4));
}

// Only the major version can be told, from the name of the runtime that the program was linked with.
int runtime_version(int* version) {
  int major = 0;
  dl_iterate_phdr(find_runtime, &major);
  *version = current_call.family == HIP || !major ? machine()->driver_version
                                                  : 1000 * major + (major == 12 ? 90 : 0);
  return SUCCESS;
}

int device_attribute(int* value, int attribute, int device) {
  if (!is_device(device)) return INVALID_DEVICE;
  Message message;
  begin(&message, "attribute");
  add_number(&message, "number", attribute);
  add_number(&message, "device", device);
  *value = ask_once(&message);
  return SUCCESS;
}

int compute_capability(int* major, int* minor, int device) {
  device_attribute(major, ATTRIBUTE_MAJOR, device);
  return device_attribute(minor, ATTRIBUTE_MINOR, device);
}

// Every layout of the properties starts with the name and the UUID.
typedef struct {
  char name[256], uuid[UUID_BYTES];
} Identity;

static const Identity* properties(const char* layout, int device, size_t* size) {
  Message message;
  begin(&message, "properties");
  add_text(&message, "layout", layout);
  add_number(&message, "device", device);
  return (const Identity*)ask(&message, NULL, 0, size);
}

static int copy_properties(void* output, int device, const char* layout) {
  if (!is_device(device)) return INVALID_DEVICE;
  size_t size;
  const Identity* found = properties(layout, device, &size);
  memcpy(output, found, size);
  return SUCCESS;
}

int properties_of_cuda_12(void* output, int device) { return copy_properties(output, device, "cuda-12"); }

int properties_of_cuda_13(void* output, int device) { return copy_properties(output, device, "cuda-13"); }

int properties_of_hip_6(void* output, int device) { return copy_properties(output, device, "hip-6"); }

int device_name(char* name, int room, int device) {
  snprintf(name, room, "%s", properties("cuda-13", device, NULL)->name);
  return SUCCESS;
}

int device_uuid(char* uuid, int device) {
  memcpy(uuid, properties("cuda-13", device, NULL)->uuid, UUID_BYTES);
  return SUCCESS;
}

int bus_id(char* text, int room, int device) {
  snprintf(text, room, "0000:%02X:00.0", device + 1);
  return SUCCESS;
}

int device_on_bus(int* device, const char* text) {
  unsigned bus = 0;
  sscanf(text, "%*x:%x", &bus);
  return device_at(device, bus - 1);
}

int can_access_peer(int* can, int device, int peer) {
  *can = device != peer;
  return SUCCESS;
}

int get_limit(size_t* value, unsigned limit) {
  if (limit >= COUNT(limits)) return INVALID_VALUE;
  *value = limits[limit];
  return SUCCESS;
}

int set_limit(unsigned limit, size_t value) {
  if (limit >= COUNT(limits)) return INVALID_VALUE;
  limits[limit] = value;
  return SUCCESS;
}

int priority_range(int* least, int* greatest) {
  SET(least, 0);
  SET(greatest, -5);
  return SUCCESS;
}

int retain_context(void** context, int device) {
  if (!is_device(device)) return INVALID_DEVICE;
  *context = context_of(device);
  return SUCCESS;
}

int context_state(int device, unsigned* flags, int* is_active) {
  *flags = 0;
  *is_active = 1;
  return SUCCESS;
}

int get_context(void** context) { return retain_context(context, current_device); }

int set_context(void* context) { return context ? set_device(device_of(context)) : SUCCESS; }

int context_version(void* context, unsigned* version) {
  *version = 3020;
  return SUCCESS;
}

int context_id(void* context, uint64_t* id) {
  *id = 1 + (context ? device_of(context) : current_device);
  return SUCCESS;
}

int push_context(void* context) {
  pushed_devices[pushed_count++ % DEEPEST_CONTEXTS] = current_device;
  return set_context(context);
}

int pop_context(void** context) {
  SET(context, context_of(current_device));
  if (pushed_count) current_device = pushed_devices[--pushed_count % DEEPEST_CONTEXTS];
  return SUCCESS;
}

int create_context(void** context, unsigned flags, int device) {
  return is_device(device) ? push_context(*context = context_of(device)) : INVALID_DEVICE;
}

int create_context_v3(void** context, void* options, int count, unsigned flags, int device) {
  return create_context(context, flags, device);
}

int create_context_v4(void** context, void* options, unsigned flags, int device) {
  return create_context(context, flags, device);
}

// NVML's handle of a device is its context.
enum { NVML_INVALID_ARGUMENT = 2 };

int nvml_count(unsigned* count) {
  *count = machine()->count;
  return SUCCESS;
}

int nvml_device_at(int index, void** handle) {
  return retain_context(handle, index) ? NVML_INVALID_ARGUMENT : SUCCESS;
}

int nvml_index(void* handle, unsigned* index) {
  *index = device_of(handle);
  return SUCCESS;
}

int nvml_name(void* handle, char* name, int room) { return device_name(name, room, device_of(handle)); }

int nvml_capability(void* handle, int* major, int* minor) {
  return compute_capability(major, minor, device_of(handle));
}

int nvml_utilization(void* handle, unsigned* rates) {
  rates[0] = rates[1] = 0;
  return SUCCESS;
}

int nvml_device_on_bus(const char* text, void** handle) {
  int device;
  device_on_bus(&device, text);
  return nvml_device_at(device, handle);
}

int nvml_uuid(void* handle, char* text, int room) {
  snprintf(text, room, "GPU-00000000-0000-0000-0000-0000000000%02x", device_of(handle) + 1);
  return SUCCESS;
}

int nvml_device_with_uuid(const char* text, void** handle) {
  const char* last = strrchr(text, '-');
  return nvml_device_at(last ? strtol(last + 1, NULL, 16) - 1 : -1, handle);
}

int nvml_driver(char* text, int room) {
  snprintf(text, room, "%d.00", (int)machine()->driver_branch);
  return SUCCESS;
}

typedef struct {
  size_t total, free, used;
} NvmlMemory;

int nvml_memory(void* handle, NvmlMemory* memory) {
  memory_figures(device_of(handle), &memory->free, &memory->total);
  memory->used = memory->total - memory->free;
  return SUCCESS;
}

typedef struct {
  unsigned version;
  size_t total, reserved, free, used;
} NvmlMemoryV2;

int nvml_memory_v2(void* handle, NvmlMemoryV2* memory) {
  memory_figures(device_of(handle), &memory->free, &memory->total);
  memory->used = memory->total - memory->free;
  memory->reserved = 0;
  return SUCCESS;
}

const char* nvml_error_text(int number) { return number ? "Not Supported" : "Success"; }
