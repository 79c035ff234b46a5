// Allocations. Device memory is address space that is not reserved, so it costs nothing until it is touched.
#include "standin.h"

#include <sys/mman.h>

enum { PITCH_ALIGNMENT = 512, GRANULARITY = 2 << 20 };

enum { TYPE_HOST = 1, TYPE_DEVICE = 2, TYPE_MANAGED = 3 };

Ranges allocations;
static Ranges mappings;  // These are the parts of reserved ranges that have memory behind them.
static size_t in_use, most_in_use;

typedef struct {
  int64_t ticket;
  int references;
} Physical;

static size_t round_up(size_t size, size_t step) { return (size + step - 1) / step * step; }

// Returns the number under which launchfit counts the bytes, or 0 if the device has no room.
static int64_t charge(size_t size, int device) {
  Message message;
  begin(&message, "allocate");
  add_number(&message, "size", size > INT64_MAX ? INT64_MAX : size);
  add_number(&message, "device", device);
  const int64_t ticket = *ask(&message, NULL, 0, NULL);
  // PyTorch's allocator holds a lock here, and frees its cache and tries again. It tells of its own failures.
  if (!ticket && !pytorch_allocates) {
    find_origin(WOULD_CATCH);
    begin(&message, "exhausted");
    add_origin(&message);
    ask(&message, NULL, 0, NULL);
  }
  return ticket;
}

static void refund(int64_t ticket) {
  if (!ticket) return;
  Message message;
  begin(&message, "free");
  add_number(&message, "ticket", ticket);
  ask(&message, NULL, 0, NULL);
}

// Large blocks are aligned as the driver's are, which PyTorch and tensor maps rely on.
static void* map(size_t size) {
  const size_t slack = size >= GRANULARITY ? GRANULARITY : 0;
  if (size > SIZE_MAX / 2) return NULL;
  char* start =
      mmap(NULL, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return NULL;
  if (!slack) return start;
  char* aligned = (char*)round_up((Word)start, GRANULARITY);
  if (aligned > start) munmap(start, aligned - start);
  // One written byte would otherwise cost a huge page.
  madvise(aligned, size, MADV_NOHUGEPAGE);
  return aligned;
}

static void add_allocation(void* start, size_t size, Allocation allocation) {
  add_range(&allocations, (Word)start, (Word)start + size,
            memcpy(malloc(sizeof allocation), &allocation, sizeof allocation));
}

int allocate_kind(void** pointer, size_t size, MemoryKind kind, bool counts) {
  *pointer = NULL;
  if (!size) return SUCCESS;
  const int64_t ticket = counts ? charge(size, current_device) : 0;
  if (counts && !ticket) return OUT_OF_MEMORY;
  if (!(*pointer = map(size))) {
    refund(ticket);
    return OUT_OF_MEMORY;
  }
  add_allocation(*pointer, size, (Allocation){kind, current_device, true, ticket, 0});
  if (counts && (in_use += size) > most_in_use) most_in_use = in_use;
  return SUCCESS;
}

int allocate(void** pointer, size_t size) { return allocate_kind(pointer, size, ON_DEVICE, true); }

int allocate_pinned(void** pointer, size_t size) { return allocate_kind(pointer, size, PINNED, false); }

// Managed memory may be more than the device has.
int allocate_managed(void** pointer, size_t size) { return allocate_kind(pointer, size, MANAGED, false); }

int allocate_pitched(void** pointer, size_t* pitch, size_t width, size_t height) {
  *pitch = round_up(width, PITCH_ALIGNMENT);
  return allocate(pointer, *pitch * height);
}

typedef struct {
  int bits[4], kind;
} ChannelFormat;

EXPORT ChannelFormat cudaCreateChannelDesc(int x, int y, int z, int w, int kind) {
  return (ChannelFormat){{x, y, z, w}, kind};
}

EXPORT ChannelFormat hipCreateChannelDesc(int x, int y, int z, int w, int kind) {
  return (ChannelFormat){{x, y, z, w}, kind};
}

int allocate_array(void** array, const ChannelFormat* format, size_t width, size_t height) {
  const size_t bytes = (format->bits[0] + format->bits[1] + format->bits[2] + format->bits[3]) / 8;
  return allocate(array, bytes * width * (height ? height : 1));
}

int pin(void* pointer, size_t size) {
  add_allocation(pointer, size, (Allocation){PINNED, current_device, false, 0, 0});
  return SUCCESS;
}

int release(void* pointer) {
  if (!pointer) return SUCCESS;
  const Range* found = range_holding(&allocations, (Word)pointer);
  if (!found || found->start != (Word)pointer) return INVALID_VALUE;
  const Range range = *found;
  Allocation* allocation = range.value;
  remove_range(&allocations, range.start, range.end);
  forget_allocation(range.start, range.end);
  release_filled(allocation->filled);
  if (allocation->is_mapped_here) munmap(pointer, range.end - range.start);
  if (allocation->ticket) in_use -= range.end - range.start;
  refund(allocation->ticket);
  free(allocation);
  return SUCCESS;
}

int device_pointer_of(void** device, void* host) {
  *device = host;
  return SUCCESS;
}

bool is_on_device(const void* pointer) {
  const Range* range = range_holding(&allocations, (Word)pointer);
  return range && ((Allocation*)range->value)->kind == ON_DEVICE;
}

int memory_figures(int device, size_t* free, size_t* total) {
  Message message;
  begin(&message, "memory");
  add_number(&message, "device", device);
  const int64_t* answer = ask(&message, NULL, 0, NULL);
  SET(free, answer[0]);
  SET(total, answer[1]);
  return SUCCESS;
}

int memory_info(size_t* free, size_t* total) { return memory_figures(current_device, free, total); }

int total_memory(size_t* total, int device) { return memory_figures(device, NULL, total); }

int address_range(Word* start, size_t* size, Word address) {
  const Range* range = range_holding(&allocations, address);
  if (!range) return NOT_FOUND;
  SET(start, range->start);
  SET(size, range->end - range->start);
  return SUCCESS;
}

typedef struct {
  int type, device;
  const void *on_device, *on_host;
} PointerAttributes;

int pointer_attributes(PointerAttributes* output, const void* pointer) {
  static const int types[] = {[ON_DEVICE] = TYPE_DEVICE, [PINNED] = TYPE_HOST, [MANAGED] = TYPE_MANAGED};
  const Range* range = range_holding(&allocations, (Word)pointer);
  const Allocation* allocation = range ? range->value : NULL;
  output->type = allocation ? types[allocation->kind] : 0;
  output->device = allocation ? allocation->device : -2;
  output->on_device = allocation ? pointer : NULL;
  output->on_host = is_on_device(pointer) ? NULL : pointer;
  return SUCCESS;
}

int pointer_attribute(void* output, int attribute, Word address) {
  enum {
    CONTEXT = 1,
    TYPE,
    ON_DEVICE_AT,
    ON_HOST_AT,
    BUFFER_ID = 7,
    IS_MANAGED,
    ORDINAL,
    START = 11,
    SIZE,
    MAPPED,
    POOL = 17
  };

  const Range* range = range_holding(&allocations, address);
  if (!range) return INVALID_VALUE;
  const Allocation* allocation = range->value;
  switch (attribute) {
    case CONTEXT:
      *(void**)output = context_of(allocation->device);
      return SUCCESS;
    case TYPE:
      *(int*)output = allocation->kind == PINNED ? TYPE_HOST : TYPE_DEVICE;
      return SUCCESS;
    case ON_DEVICE_AT:
      *(Word*)output = address;
      return SUCCESS;
    case ON_HOST_AT:
      *(Word*)output = allocation->kind == ON_DEVICE ? 0 : address;
      return SUCCESS;
    case IS_MANAGED:
      *(int*)output = allocation->kind == MANAGED;
      return SUCCESS;
    case ORDINAL:
      *(int*)output = allocation->device;
      return SUCCESS;
    case BUFFER_ID:
    case START:
      *(Word*)output = range->start;
      return SUCCESS;
    case SIZE:
      *(size_t*)output = range->end - range->start;
      return SUCCESS;
    case MAPPED:
      *(int*)output = 1;
      return SUCCESS;
    case POOL:
      *(void**)output = NULL;
      return SUCCESS;
    default:
      return lack();
  }
}

// For memory that is not CUDA's, the outputs are left as they are.
int several_pointer_attributes(unsigned count, const int* attributes, void** outputs, Word address) {
  for (unsigned at = 0; at < count; ++at)
    if (pointer_attribute(outputs[at], attributes[at], address) == NOT_SUPPORTED) return NOT_SUPPORTED;
  return SUCCESS;
}

int default_pool(void** pool, int device) {
  *pool = context_of(device);
  return SUCCESS;
}

// All pools are one, and give memory back at once.
int pool_attribute(void* pool, int attribute, void* value) {
  enum { THRESHOLD = 4, RESERVED, MOST_RESERVED, USED, MOST_USED };

  if (attribute < THRESHOLD) {
    *(int*)value = 1;
    return SUCCESS;
  }
  *(uint64_t*)value = attribute == THRESHOLD                       ? 0
                      : attribute == RESERVED || attribute == USED ? in_use
                                                                   : most_in_use;
  return SUCCESS;
}

int graph_memory_attribute(int device, int attribute, uint64_t* value) {
  *value = 0;
  return SUCCESS;
}

// Another process sees none of the values, so its handle needs only the size.
int export_memory(size_t* handle, Word address) {
  return address_range(NULL, handle, address) ? INVALID_VALUE : SUCCESS;
}

typedef struct {
  size_t size, unused[7];
} SharedHandle;

int import_memory(void** pointer, SharedHandle handle) {
  return allocate_kind(pointer, handle.size, ON_DEVICE, false);
}

int granularity(size_t* size) {
  *size = GRANULARITY;
  return SUCCESS;
}

int reserve_addresses(void** pointer, size_t size) { return allocate_kind(pointer, size, ON_DEVICE, false); }

typedef struct {
  int type, handle_types, place, device;
} PhysicalProperties;

int create_physical(Physical** handle, size_t size, const PhysicalProperties* properties) {
  const int64_t ticket = charge(size, is_device(properties->device) ? properties->device : current_device);
  if (!ticket) return OUT_OF_MEMORY;
  *handle = malloc(sizeof **handle);
  **handle = (Physical){ticket, 1};
  return SUCCESS;
}

int release_physical(Physical* handle) {
  if (--handle->references) return SUCCESS;
  refund(handle->ticket);
  free(handle);
  return SUCCESS;
}

int map_physical(Word address, size_t size, size_t offset, Physical* handle) {
  ++handle->references;
  add_range(&mappings, address, address + size, handle);
  return SUCCESS;
}

int unmap_physical(Word address, size_t size) {
  for (size_t at = first_ending_after(&mappings, address);
       at < mappings.count && mappings.items[at].start < address + size; ++at)
    release_physical(mappings.items[at].value);
  remove_range(&mappings, address, address + size);
  forget_allocation(address, address + size);
  madvise((void*)address, size, MADV_DONTNEED);
  return SUCCESS;
}
