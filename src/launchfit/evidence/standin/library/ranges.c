// Sets of address ranges.
#include "standin.h"

size_t first_ending_after(const Ranges* ranges, Word address) {
  size_t low = 0, high = ranges->count;
  while (low < high) {
    const size_t middle = (low + high) / 2;
    if (ranges->items[middle].end > address)
      high = middle;
    else
      low = middle + 1;
  }
  return low;
}

Range* range_holding(const Ranges* ranges, Word address) {
  const size_t at = first_ending_after(ranges, address);
  return at < ranges->count && ranges->items[at].start <= address ? &ranges->items[at] : NULL;
}

static void insert_at(Ranges* ranges, size_t at, Range range) {
  if (ranges->count == ranges->capacity) {
    ranges->capacity = 2 * ranges->capacity + 64;
    ranges->items = realloc(ranges->items, ranges->capacity * sizeof(Range));
  }
  memmove(ranges->items + at + 1, ranges->items + at, (ranges->count++ - at) * sizeof(Range));
  ranges->items[at] = range;
}

void remove_range(Ranges* ranges, Word start, Word end) {
  size_t first = first_ending_after(ranges, start);
  if (start >= end || first == ranges->count) return;
  const Range cut = ranges->items[first];
  if (cut.start < start) {
    ranges->items[first++].end = start;
    if (cut.end > end) insert_at(ranges, first, (Range){end, cut.end, cut.value});
  }
  size_t kept = first;
  while (kept < ranges->count && ranges->items[kept].end <= end) ++kept;
  if (kept < ranges->count && ranges->items[kept].start < end) ranges->items[kept].start = end;
  memmove(ranges->items + first, ranges->items + kept, (ranges->count - kept) * sizeof(Range));
  ranges->count -= kept - first;
}

// The new range takes the place of whatever it overlaps.
void add_range(Ranges* ranges, Word start, Word end, void* value) {
  if (start >= end) return;
  remove_range(ranges, start, end);
  insert_at(ranges, first_ending_after(ranges, start), (Range){start, end, value});
}

// The new range becomes one with those that it touches.
void join_range(Ranges* ranges, Word start, Word end) {
  const Range *before = range_holding(ranges, start - 1), *after = range_holding(ranges, end);
  if (start < end) add_range(ranges, before ? before->start : start, after ? after->end : end, NULL);
}
