// Modules, kernels and device variables. launchfit is sent a module's code when one of its kernels is first
// used.
#include "standin.h"

#include <elf.h>
#include <search.h>

enum { CUDA_WRAPPER = 0x466243b1, HIP_WRAPPER = 0x48495046, FATBIN = 0xba55ed50 };

typedef struct {
  const void* key;
  Kernel kernel;
} Entry;

typedef struct {
  const void* key;
  size_t size;
  void* memory;
} Variable;

// A kernel is found by the host function that stands for it, or by its handle, which is its entry's address.
static void *entries, *variables;

static int by_key(const void* left, const void* right) {
  const Word first = *(const Word*)left, second = *(const Word*)right;
  return (first > second) - (first < second);
}

static void* look_up(void* const* tree, const void* key) {
  void* const* found = tfind(&key, tree, by_key);
  return found ? *found : NULL;
}

// An unloaded library's addresses may be given to another.
static void put(void** tree, void* item) { *(void**)tsearch(item, tree, by_key) = item; }

static uint64_t read_number(const char* at, size_t size) {
  uint64_t number = 0;
  memcpy(&number, at, size);
  return number;
}

static const char* unwrapped(const char* image) {
  const uint32_t magic = read_number(image, 4);
  return magic == CUDA_WRAPPER || magic == HIP_WRAPPER ? (const char*)read_number(image + 8, 8) : image;
}

static size_t bundle_size(const char* image) {
  size_t end = 32, position = 32;
  for (uint64_t left = read_number(image + 24, 8); left; --left) {
    const size_t reach = read_number(image + position, 8) + read_number(image + position + 8, 8);
    position += 24 + read_number(image + position + 16, 8);
    end = reach > end ? reach : end;
  }
  return position > end ? position : end;
}

// No call that loads code is told its size.
static size_t image_size(const char* image) {
  if (read_number(image, 4) == FATBIN) return 16 + read_number(image + 8, 8);
  if (!strncmp(image, "__CLANG_OFFLOAD_BUNDLE__", 24)) return bundle_size(image);
  if (!strncmp(image, "CCOB", 4))
    return read_number(image + 4, 2) < 2 ? 4 : read_number(image + 8, read_number(image + 4, 2) < 3 ? 4 : 8);
  if (strncmp(image, ELFMAG, SELFMAG)) return strlen(image);
  Elf64_Ehdr header;
  memcpy(&header, image, sizeof header);
  const size_t count = header.e_shnum
                           ? header.e_shnum
                           : read_number(image + header.e_shoff + offsetof(Elf64_Shdr, sh_size), 8);
  const size_t sections = header.e_shoff + count * header.e_shentsize;
  const size_t segments = header.e_phoff + (size_t)header.e_phnum * header.e_phentsize;
  return sections > segments ? sections : segments;
}

static void send_module(Module* module, const char* image, size_t size) {
  const char* file = file_holding(image);
  Message message;
  begin(&message, "module");
  add_text(&message, "file", *file ? file : file_holding(current_call.caller));
  add_flag(&message, "is_made_at_run_time", !*file);
  add_number(&message, "size", size);
  module->id = *ask(&message, image, size, NULL);
}

static Entry* add_kernel(const void* key, Module* module, const char* symbol) {
  Entry* entry = malloc(sizeof *entry);
  *entry = (Entry){key ? key : entry, {.module = module, .symbol = symbol, .smem_opt_in = -1, .carve_out = -1}};
  put(&entries, entry);
  return entry;
}

Kernel* find_kernel(const void* handle) {
  Entry* entry = look_up(&entries, handle);
  if (!entry) return NULL;
  Kernel* kernel = &entry->kernel;
  if (kernel->figures) return kernel;
  if (!kernel->module->id)
    send_module(kernel->module, kernel->module->image, image_size(kernel->module->image));
  Message message;
  begin(&message, "kernel");
  add_number(&message, "module", kernel->module->id);
  add_text(&message, "symbol", kernel->symbol);
  size_t size;
  const int64_t* answer = ask(&message, NULL, 0, &size);
  kernel->figures = memcpy(malloc(size), answer, size);
  return kernel;
}

// The compiler's code calls these when a program or a library is loaded, in processes that may never use it.

Module* register_module(const void* wrapper) {
  Module* module = calloc(1, sizeof *module);
  module->image = unwrapped(wrapper);
  return module;
}

void register_kernel(Module* module, const void* host_function, const char* unused, const char* symbol) {
  lock();
  add_kernel(host_function, module, symbol);
  unlock();
}

void register_variable(Module* module, const void* key, const char* unused, const char* symbol, int is_extern,
                       size_t size) {
  Variable* variable = malloc(sizeof *variable);
  *variable = (Variable){key, size, NULL};
  lock();
  put(&variables, variable);
  unlock();
}

void register_managed_of_hip(Module* module, void** pointer, const void* initial, const char* symbol,
                             size_t size) {
  lock();
  allocate_kind(pointer, size, MANAGED, false);
  if (initial) memcpy(*pointer, initial, size);
  module->has_managed_variables = true;
  unlock();
}

// Returns a variable's size followed by its initial value, whose bytes `length` counts.
static const int64_t* ask_about_variable(Module* module, const char* symbol, size_t* length) {
  if (!module->id) send_module(module, module->image, image_size(module->image));
  Message message;
  begin(&message, "variable");
  add_number(&message, "module", module->id);
  add_text(&message, "symbol", symbol);
  const int64_t* answer = ask(&message, NULL, 0, length);
  *length -= sizeof *answer;
  return answer;
}

// CUDA keeps a managed variable's first value in the device code, so only launchfit can read it.
void register_managed(Module* module, void** pointer, const char* unused, const char* symbol, int is_extern,
                      size_t size) {
  size_t length;
  lock();
  const int64_t* answer = ask_about_variable(module, symbol, &length);
  unlock();
  register_managed_of_hip(module, pointer, length == size ? answer + 1 : NULL, symbol, size);
}

int module_is_ready(void) { return 1; }

static int load(Module** module, const char* image, size_t size) {
  *module = calloc(1, sizeof **module);
  send_module(*module, image, size);
  return SUCCESS;
}

int load_module(Module** module, const char* image) {
  return image ? load(module, unwrapped(image), image_size(unwrapped(image))) : INVALID_VALUE;
}

int load_module_file(Module** module, const char* path) {
  enum { FILE_NOT_FOUND = 301 };

  FILE* file = fopen(path, "rbe");
  if (!file) return FILE_NOT_FOUND;
  fseek(file, 0, SEEK_END);
  const size_t size = ftell(file);
  char* image = malloc(size + 1);
  rewind(file);
  load(module, image, fread(image, 1, size, file));
  fclose(file);
  free(image);
  return SUCCESS;
}

int function_in_module(const void** function, Module* module, const char* symbol) {
  const Entry* entry = add_kernel(NULL, module, strdup(symbol));
  *function = entry;
  return find_kernel(entry)->figures->error == NOT_FOUND ? NOT_FOUND : SUCCESS;
}

int same_handle(const void** output, const void* handle) {
  *output = handle;
  return SUCCESS;
}

int kernel_name(const char** name, const void* handle) {
  const Kernel* kernel = find_kernel(handle);
  if (!kernel) return INVALID_HANDLE;
  *name = kernel->symbol;
  return SUCCESS;
}

// A kernel needs no parameter to write a variable.
int variable_address(void** address, const void* key) {
  Variable* variable = look_up(&variables, key);
  if (!variable) return INVALID_VALUE;
  if (!variable->memory) {
    allocate_kind(&variable->memory, variable->size, ON_DEVICE, false);
    let_any_kernel_write(variable->memory);
  }
  *address = variable->memory;
  return SUCCESS;
}

int variable_size(size_t* size, const void* key) {
  const Variable* variable = look_up(&variables, key);
  if (!variable) return INVALID_VALUE;
  *size = variable->size;
  return SUCCESS;
}

int variable_in_module(void** address, size_t* size, Module* module, const char* symbol) {
  size_t length;
  const int64_t bytes = *ask_about_variable(module, symbol, &length);
  if (!bytes) return NOT_FOUND;
  SET(size, bytes);
  if (address && !allocate_kind(address, bytes, ON_DEVICE, false)) let_any_kernel_write(*address);
  return SUCCESS;
}

int copy_to_variable(const void* key, const void* from, size_t size, size_t offset) {
  void* memory;
  return variable_address(&memory, key) ? INVALID_VALUE : copy((char*)memory + offset, from, size);
}

int copy_from_variable(void* to, const void* key, size_t size, size_t offset) {
  void* memory;
  return variable_address(&memory, key) ? INVALID_VALUE : copy(to, (char*)memory + offset, size);
}

// The driver's linker is served for a single input, which is then loaded as it is.
typedef struct {
  char* image;
  size_t size;
} Link;

int create_link(unsigned count, void* options, void* values, Link** link) {
  *link = new_handle();
  return SUCCESS;
}

int add_to_link(Link* link, int kind, const void* data, size_t size) {
  if (link->image) return lack();
  *link = (Link){memcpy(calloc(size + 1, 1), data, size), size};
  return SUCCESS;
}

int complete_link(Link* link, void** image, size_t* size) {
  *image = link->image;
  SET(size, link->size);
  return SUCCESS;
}
