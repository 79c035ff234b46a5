// How a call comes in: the lock, the last error, and the ways in which a program looks a function up.
#include "standin.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

enum { NVML_NOT_SUPPORTED = 3, NVML_DRIVER_NOT_LOADED = 9 };

__thread Call current_call;
__thread int last_error;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void lock(void) { pthread_mutex_lock(&mutex); }

void unlock(void) { pthread_mutex_unlock(&mutex); }

__attribute__((constructor)) static void guard_forks(void) { pthread_atfork(lock, unlock, unlock); }

int succeed(void) { return SUCCESS; }

int unsupported(void) { return current_call.family == NVML ? NVML_NOT_SUPPORTED : NOT_SUPPORTED; }

int lack(void) {
  Message message;
  begin(&message, "lacking");
  add_text(&message, "function", current_call.name);
  add_text(&message, "file", file_holding(current_call.caller));
  tell(&message);
  return unsupported();
}

// A statically linked runtime asks the driver for tables that no document describes. They are not imitated.
int refuse_private_table(void) {
  Message message;
  begin(&message, "private");
  add_text(&message, "file", file_holding(current_call.caller));
  tell(&message);
  return NOT_SUPPORTED;
}

static int other_vendor(void) {
  Message message;
  begin(&message, "foreign");
  add_text(&message, "function", current_call.name);
  add_text(&message, "file", file_holding(current_call.caller));
  tell(&message);
  return current_call.family == NVML ? NVML_DRIVER_NOT_LOADED : NO_DEVICE;
}

static bool needs_no_device(const char* name) {
  return strstr(name, "GetProcAddress") || strstr(name, "GetError") || strstr(name, "CallConfiguration") ||
         strstr(name, "LastError");
}

int enter(Call call, Handler handler, WORDS) {
  const int program_errno = errno;
  lock();
  current_call = call;
  const bool is_served = call.family == LIBRARY || (call.family == HIP) == machine()->is_amd;
  const int result = is_served || needs_no_device(call.name) ? handler(FORWARDED) : other_vendor();
  unlock();
  if (result && (call.family == RUNTIME || call.family == HIP) && !strstr(call.name, "LastError"))
    last_error = result;
  errno = program_errno;
  return result;
}

int enter_lacking(Call call) { return enter(call, (Handler)lack, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0); }

int peek_at_error(void) { return last_error; }

int take_error(void) {
  const int error = last_error;
  last_error = SUCCESS;
  return error;
}

static const struct {
  int number;
  const char *name, *text;
} errors[] = {
    {0, "cudaSuccess", "no error"},
    {1, "cudaErrorInvalidValue", "invalid argument"},
    {2, "cudaErrorMemoryAllocation", "out of memory"},
    {9, "cudaErrorInvalidConfiguration", "invalid configuration argument"},
    {98, "cudaErrorInvalidDeviceFunction", "invalid device function"},
    {100, "cudaErrorNoDevice", "no CUDA-capable device is detected"},
    {101, "cudaErrorInvalidDevice", "invalid device ordinal (launchfit dry-run --gpus N gives more devices)"},
    {200, "cudaErrorInvalidKernelImage", "device kernel image is invalid"},
    {209, "cudaErrorNoKernelImageForDevice", "no kernel image is available for execution on the device"},
    {400, "cudaErrorInvalidResourceHandle", "invalid resource handle"},
    {401, "cudaErrorIllegalState", "the operation cannot be performed in the present state"},
    {500, "cudaErrorSymbolNotFound", "named symbol not found"},
    {701, "cudaErrorLaunchOutOfResources", "too many resources requested for launch"},
    {720, "cudaErrorCooperativeLaunchTooLarge", "too many blocks in cooperative launch"},
    {801, "cudaErrorNotSupported", "operation not supported"},
    {912, "cudaErrorInvalidClusterSize",
     "a kernel launch error has occurred due to cluster misconfiguration"},
    {-1, "cudaErrorUnknown", "unknown error"},
};

static size_t error_row(int number) {
  size_t row = 0;
  while (row + 1 < COUNT(errors) && errors[row].number != number) ++row;
  return row;
}

const char* error_name(int number) { return errors[error_row(number)].name; }

const char* error_text(int number) { return errors[error_row(number)].text; }

int get_error_name(int number, const char** name) {
  *name = error_name(number);
  return SUCCESS;
}

int get_error_text(int number, const char** text) {
  *text = error_text(number);
  return SUCCESS;
}

static int by_name(const void* name, const void* export) {
  return strcmp(name, ((const Export*)export)->name);
}

static void* exported(const char* name) {
  const Export* found = bsearch(name, exports, export_count, sizeof *exports, by_name);
  return found ? found->function : NULL;
}

// One handler serves every version of a function, except for these, whose parameters have changed.
static const struct {
  const char* name;
  int before;
  const char* symbol;
} older_versions[] = {
    {"cuGetProcAddress", 12000, "cuGetProcAddress"},
    {"cuStreamGetCaptureInfo", 12030, "cuStreamGetCaptureInfo_v2"},
    {"cuStreamGetCtx", 12050, "cuStreamGetCtx"},
    {"cuCtxCreate", 11040, "cuCtxCreate_v2"},
    {"cuCtxCreate", 12050, "cuCtxCreate_v3"},
    {"cuCtxGetDevice", 13000, "cuCtxGetDevice"},
};

int get_function(const char* name, void** function, int version) {
  *function = NULL;
  for (size_t row = 0; row < COUNT(older_versions) && !*function; ++row)
    if (!strcmp(name, older_versions[row].name) && version < older_versions[row].before)
      *function = exported(older_versions[row].symbol);
  for (int suffix = 4; suffix > 0 && !*function; --suffix) {
    char symbol[128];
    snprintf(symbol, sizeof symbol, suffix > 1 ? "%s_v%d" : "%s", name, suffix);
    *function = exported(symbol);
  }
  return *function ? SUCCESS : NOT_FOUND;
}

int get_function_with_status(const char* name, void** function, int version, uint64_t flags, int* status) {
  const int is_missing = get_function(name, function, version) != SUCCESS;
  SET(status, is_missing);
  return SUCCESS;
}

int get_function_of_runtime(const char* name, void** function, uint64_t flags, int* status) {
  return get_function_with_status(name, function, 12000, flags, status);
}

static Export aliases[64];
static size_t alias_count;

EXPORT void launchfit_serve_as(const char* alias, const char* name) {
  if (alias_count == COUNT(aliases)) return;
  aliases[alias_count] = (Export){strdup(alias), exported(name)};
  ++alias_count;
}

static void* served_as(const char* name) {
  for (size_t at = 0; at < alias_count; ++at)
    if (!strcmp(name, aliases[at].name)) return aliases[at].function;
  return exported(name);
}

typedef void* (*Lookup)(void*, const char*);

static Lookup real_dlsym(void) {
  static Lookup found;
  static const char* const versions[] = {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"};
  for (size_t at = 0; at < COUNT(versions) && !found; ++at)
    found = (Lookup)dlvsym(RTLD_NEXT, "dlsym", versions[at]);
  return found;
}

// A program that opens the real runtime or driver by its path still gets the stand-in's functions from it.
EXPORT void* dlsym(void* handle, const char* name) {
  const Lookup real = real_dlsym();
  void* const ours = served_as(name);
  // This must be a tail call, since RTLD_NEXT goes by the address of the caller.
  if (!ours) return real(handle, name);
  // A library may give the GPU up before it calls anything, if it misses a function.
  if (!strcmp(name, "cuInit")) {
    lock();
    note_asked(__builtin_return_address(0));
    unlock();
  }
  return handle == RTLD_DEFAULT || handle == RTLD_NEXT || real(handle, name) ? ours : NULL;
}
