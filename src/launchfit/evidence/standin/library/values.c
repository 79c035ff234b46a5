// Which bytes of device memory hold their true values. No kernel runs, so whatever one may write does not.
#include "standin.h"

// Larger copies are skipped. So are all but tiny ones once much is kept, as when a model is uploaded in
// pieces.
enum { LARGEST_COPY = 4 << 20, TINY_COPY = 64 << 10, MOST_KEPT = 256 << 20 };

static Ranges computed;
static Ranges arrays;   // PyTorch puts many tensors in one allocation. These are those with computed bytes.
static Ranges escaped;  // Device memory holds pointers to these, so any kernel may write them.
static size_t kept;
bool host_sees_outputs;

bool is_computed(const void* pointer, size_t size) {
  const Range* range = range_holding(&computed, (Word)pointer);
  return !size || !is_on_device(pointer) || (range && range->end - (Word)pointer >= size);
}

void forget_bytes(Word start, Word end) { remove_range(&computed, start, end); }

void forget_allocation(Word start, Word end) {
  remove_range(&computed, start, end);
  remove_range(&arrays, start, end);
  remove_range(&escaped, start, end);
}

// Returns the bytes that a kernel can reach from a pointer: its tensor, or else all the bytes between the
// tensors around it.
static Range reach_of(Word address, const Range* allocation) {
  const size_t next = first_ending_after(&arrays, address);
  if (next < arrays.count && arrays.items[next].start <= address) return arrays.items[next];
  Range reach = *allocation;
  if (next < arrays.count && arrays.items[next].start < reach.end) reach.end = arrays.items[next].start;
  if (next > 0 && arrays.items[next - 1].end > reach.start) reach.start = arrays.items[next - 1].end;
  return reach;
}

// A struct that is passed to a kernel often holds stale pointers in the parts that it does not use.
static bool is_only_read(Word address) {
  const Range* array = range_holding(&arrays, address);
  if (!origin.is_in_operator || !array || (size_t)array->value > origin.older_arrays) return false;
  for (size_t at = 0; at < origin.output_count; ++at)
    if (origin.outputs[at] >= array->start && origin.outputs[at] < array->end) return false;
  return true;
}

void kernel_writes(Word address, Graph* graph) {
  const Range* allocation = range_holding(&allocations, address);
  if (!allocation) return;
  const Range reach = reach_of(address, allocation);
  if (is_only_read(address)) return;
  if (graph) graph_writes(graph, address);
  if (((Allocation*)allocation->value)->kind == ON_DEVICE)
    forget_bytes(reach.start, reach.end);
  else if (!origin.is_in_operator)
    host_sees_outputs = true;
}

// A PyTorch operator reports its own writes.
void kernel_writes_anywhere(Graph* graph) {
  if (origin.is_in_operator) return;
  for (size_t at = 0; at < allocations.count; ++at)
    if (((Allocation*)allocations.items[at].value)->kind == ON_DEVICE)
      kernel_writes(allocations.items[at].start, graph);
  computed.count = 0;
}

void kernel_follows_pointers(void) {
  for (size_t at = 0; at < escaped.count; ++at) kernel_writes(escaped.items[at].start, NULL);
}

void let_any_kernel_write(const void* pointer) {
  const Range* pointee = range_holding(&allocations, (Word)pointer);
  if (pointee) add_range(&escaped, pointee->start, pointee->end, NULL);
}

static void note_pointers_in(const void* data, size_t size) {
  for (size_t at = 0; !pytorch_allocates && at + sizeof(Word) <= size && at < TINY_COPY; at += sizeof(Word)) {
    const void* word;
    memcpy(&word, (const char*)data + at, sizeof word);
    let_any_kernel_write(word);
  }
}

// Returns whether these bytes of the device are to be filled in, and marks them accordingly.
static bool keep(void* destination, size_t size) {
  const Range* range = range_holding(&allocations, (Word)destination);
  Allocation* allocation = range->value;
  const size_t room = range->end - range->start - allocation->filled, added = size < room ? size : room;
  const bool fits = size <= range->end - (Word)destination;
  if (!fits || size > LARGEST_COPY || (size > TINY_COPY && kept + added > MOST_KEPT)) {
    forget_bytes((Word)destination, (Word)destination + size);
    return false;
  }
  allocation->filled += added;
  kept += added;
  join_range(&computed, (Word)destination, (Word)destination + size);
  return true;
}

void release_filled(size_t size) { kept -= size; }

// A null source stands for bytes that were not computed.
void set_bytes(void* destination, const void* source, size_t size) {
  if (!size) return;
  if (!is_on_device(destination) && source)
    memmove(destination, source, size);
  else if (!is_on_device(destination))
    note_uncomputed_read(destination, size);
  else if (!source)
    forget_bytes((Word)destination, (Word)destination + size);
  else if (keep(destination, size))
    note_pointers_in(memmove(destination, source, size), size);
}

int copy_async(void* to, const void* from, size_t size, int direction, void* stream) {
  Graph* graph = capturing(stream);
  if (!size) return SUCCESS;
  if (!to || !from) return INVALID_VALUE;
  if (graph) {
    add_node(graph);
    graph_copies_to(graph, to);
    return SUCCESS;
  }
  const bool is_true = is_computed(from, size);
  // A kernel often only reads what it is free to write, so the old bytes are the best guess.
  if (!is_true && !is_on_device(to) && size <= LARGEST_COPY) memmove(to, from, size);
  set_bytes(to, is_true ? from : NULL, size);
  return SUCCESS;
}

int copy(void* to, const void* from, size_t size) {
  synchronize();
  return copy_async(to, from, size, 0, NULL);
}

int copy_on_stream(void* to, const void* from, size_t size, void* stream) {
  return copy_async(to, from, size, 0, stream);
}

int copy_peer(void* to, Word target, const void* from, Word source, size_t size) {
  return copy(to, from, size);
}

int copy_peer_async(void* to, Word target, const void* from, Word source, size_t size, void* stream) {
  return copy_async(to, from, size, 0, stream);
}

int copy_rows_async(char* to, size_t to_pitch, const char* from, size_t from_pitch, size_t width,
                    size_t height, int direction, void* stream) {
  if (!width || !height) return SUCCESS;
  if (width > to_pitch || width > from_pitch) return INVALID_VALUE;
  if (capturing(stream)) return copy_async(to, from, width, direction, stream);
  bool is_true = width * height <= LARGEST_COPY || !(is_on_device(to) || is_on_device(from));
  for (size_t row = 0; row < height && is_true; ++row) is_true = is_computed(from + row * from_pitch, width);
  if (!is_true) {
    set_bytes(to, NULL, is_on_device(to) ? (height - 1) * to_pitch + width : width);
    return SUCCESS;
  }
  for (size_t row = 0; row < height; ++row) set_bytes(to + row * to_pitch, from + row * from_pitch, width);
  return SUCCESS;
}

int copy_rows(char* to, size_t to_pitch, const char* from, size_t from_pitch, size_t width, size_t height) {
  return copy_rows_async(to, to_pitch, from, from_pitch, width, height, 0, NULL);
}

static int fill(char* to, uint32_t value, size_t width, size_t count, void* stream) {
  Graph* graph = capturing(stream);
  if (graph) {
    add_node(graph);
    graph_writes(graph, (Word)to);
    return SUCCESS;
  }
  if (count && !to) return INVALID_VALUE;
  if (!count || (is_on_device(to) && !keep(to, width * count))) return SUCCESS;
  if (width == 1) {
    memset(to, value, count);
    return SUCCESS;
  }
  for (size_t at = 0; at < count; ++at) memcpy(to + at * width, &value, width);
  return SUCCESS;
}

int fill_8(void* to, int value, size_t count) { return fill(to, value, 1, count, NULL); }

int fill_16(void* to, int value, size_t count) { return fill(to, value, 2, count, NULL); }

int fill_32(void* to, int value, size_t count) { return fill(to, value, 4, count, NULL); }

int fill_8_async(void* to, int value, size_t count, void* stream) {
  return fill(to, value, 1, count, stream);
}

int fill_16_async(void* to, int value, size_t count, void* stream) {
  return fill(to, value, 2, count, stream);
}

int fill_32_async(void* to, int value, size_t count, void* stream) {
  return fill(to, value, 4, count, stream);
}

int write_32(void* stream, void* to, int value) { return fill(to, value, 4, 1, stream); }

int fill_rows_async(char* to, size_t pitch, int value, size_t width, size_t height, void* stream) {
  if (height && pitch * height > LARGEST_COPY && is_on_device(to) && !capturing(stream)) {
    set_bytes(to, NULL, (height - 1) * pitch + width);
    return SUCCESS;
  }
  for (size_t row = 0; row < height; ++row) fill(to + row * pitch, value, 1, width, stream);
  return SUCCESS;
}

int fill_rows(char* to, size_t pitch, int value, size_t width, size_t height) {
  return fill_rows_async(to, pitch, value, width, height, NULL);
}

// The host's reads of managed and mapped memory cannot be seen, so the wait before them counts as the read.
int synchronize(void) {
  if (host_sees_outputs) {
    host_sees_outputs = false;
    note_uncomputed_read(NULL, 0);
  }
  return SUCCESS;
}

// The rest is for the Python side, which computes PyTorch's small operators in this memory.

EXPORT bool launchfit_is_computed(const void* pointer, size_t size) {
  lock();
  const bool answer = is_computed(pointer, size);
  unlock();
  return answer;
}

EXPORT void launchfit_set_computed(Word start, size_t size, bool is_true) {
  lock();
  if (is_true)
    join_range(&computed, start, start + size);
  else
    forget_bytes(start, start + size);
  unlock();
}

EXPORT void launchfit_kernel_writes(Word address, void* stream) {
  lock();
  origin.is_in_operator = false;
  kernel_writes(address, capturing(stream));
  unlock();
}

EXPORT void launchfit_add_array(Word start, size_t size, size_t number) {
  lock();
  // The bytes may have been left by tensors that had the memory before.
  forget_bytes(start, start + size);
  if (size <= LARGEST_COPY && is_on_device((void*)start)) memset((void*)start, 0, size);
  add_range(&arrays, start, start + size, (void*)number);
  unlock();
}

EXPORT void launchfit_remove_array(Word start, size_t size) {
  lock();
  forget_allocation(start, start + size);
  unlock();
}
