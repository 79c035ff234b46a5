// The stand-in GPU: a preloaded library that answers the documented calls of CUDA, NVML and HIP.
//
// It knows nothing of GPUs, and asks launchfit for every figure and verdict. It is C with no vendor's
// headers, so that it builds anywhere and brings no second C++ library into the program.
#pragma once
#define _GNU_SOURCE

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "exports.h"

#define SET(output, value) ((output) ? (void)(*(output) = (value)) : (void)0)

// CUDA's runtime, its driver and HIP give these errors the same numbers.
enum {
  SUCCESS = 0,
  INVALID_VALUE = 1,
  OUT_OF_MEMORY = 2,
  INVALID_FUNCTION = 98,
  NO_DEVICE = 100,
  INVALID_DEVICE = 101,
  INVALID_IMAGE = 200,
  INVALID_HANDLE = 400,
  ILLEGAL_STATE = 401,
  NOT_FOUND = 500,
  NOT_SUPPORTED = 801,
};

typedef struct {
  unsigned x, y, z;
} Dim3;

// entry.c

extern __thread Call current_call;
extern __thread int last_error;

int lack(void);
// One lock guards all state. It is given up around the program's own code, which may take locks of its own.
void lock(void);
void unlock(void);

// channel.c

typedef struct {
  FILE* stream;
  char* text;
  size_t size;
} Message;

// A message is a JSON object. `evidence/standin/messages.py` has their fields.
void begin(Message* message, const char* type);
void add_number(Message* message, const char* key, int64_t value);
void add_flag(Message* message, const char* key, bool value);
void add_text(Message* message, const char* key, const char* value);
void add_sides(Message* message, const char* key, Dim3 sides);
// The answer is valid until this thread asks again.
const int64_t* ask(Message* message, const void* attachment, size_t size, size_t* answer_size);
int64_t ask_once(Message* message);
void tell(Message* message);

// origin.c

// What the Python side is asked. `guest/native.py` has the same numbers.
typedef enum { WHERE, WOULD_CATCH, READS_UNCOMPUTED } Question;

typedef struct {
  char* json;
  // An operator writes only the arrays that hold these addresses, and those that were added since it began.
  bool is_in_operator;
  Word* outputs;
  size_t output_count, older_arrays;
  bool gets_the_error;
} Origin;

extern bool pytorch_allocates;
extern __thread Origin origin;
void find_origin(Question question);
void add_origin(Message* message);
void note_uncomputed_read(void* destination, size_t size);
const char* file_holding(const void* address);

// ranges.c

typedef struct {
  Word start, end;
  void* value;
} Range;

// The ranges are sorted, and do not overlap.
typedef struct {
  Range* items;
  size_t count, capacity;
} Ranges;

size_t first_ending_after(const Ranges* ranges, Word address);
Range* range_holding(const Ranges* ranges, Word address);
void add_range(Ranges* ranges, Word start, Word end, void* value);
void join_range(Ranges* ranges, Word start, Word end);
void remove_range(Ranges* ranges, Word start, Word end);

// device.c

typedef struct {
  int64_t is_amd, count, driver_version, driver_branch, sms, warp_size;
} Machine;

extern __thread int current_device;
const Machine* machine(void);
bool note_asked(const void* caller);
bool is_device(int device);
int device_attribute(int* value, int attribute, int device);
void* context_of(int device);
void* new_handle(void);

// memory.c

typedef enum { ON_DEVICE, PINNED, MANAGED } MemoryKind;

typedef struct {
  MemoryKind kind;
  int device;
  bool is_mapped_here;
  int64_t ticket;  // launchfit counts the memory under this number.
  size_t filled;
} Allocation;

extern Ranges allocations;
int allocate_kind(void** pointer, size_t size, MemoryKind kind, bool counts);
int memory_figures(int device, size_t* free, size_t* total);
bool is_on_device(const void* pointer);

// values.c

typedef struct Graph Graph;

extern bool host_sees_outputs;
bool is_computed(const void* pointer, size_t size);
void set_bytes(void* destination, const void* source, size_t size);
void forget_bytes(Word start, Word end);
void forget_allocation(Word start, Word end);
void release_filled(size_t size);
void kernel_writes(Word address, Graph* graph);
void kernel_writes_anywhere(Graph* graph);
void kernel_follows_pointers(void);
void let_any_kernel_write(const void* pointer);
int copy(void* to, const void* from, size_t size);
int copy_rows_async(char* to, size_t to_pitch, const char* from, size_t from_pitch, size_t width,
                    size_t height, int direction, void* stream);
int synchronize(void);

// streams.c

Graph* capturing(void* stream);
void* add_node(Graph* graph);
void graph_writes(Graph* graph, Word address);
void graph_copies_to(Graph* graph, void* destination);

// modules.c

// This is launchfit's answer about a kernel, as `evidence/standin/messages.py` lays it out.
typedef struct {
  int64_t error, id, max_threads, static_smem, stack, registers, ptx_version, binary_version;
  int64_t default_dynamic_smem, most_dynamic_smem, cluster[3], parameter_count;
  struct {
    int64_t offset, size, is_read_only;
  } parameters[];
} Figures;

typedef struct {
  const void* image;
  int64_t id;
  bool has_managed_variables;
} Module;

typedef struct {
  Module* module;
  const char* symbol;
  const Figures* figures;
  int smem_opt_in, carve_out;  // Each is -1 until the program sets it.
  bool large_clusters;
  Dim3 cluster;
} Kernel;

Kernel* find_kernel(const void* handle);

// libraries.c

void note_library_work(const char* library, const char* name);
