// Reads "OPERATION START END" lines, and prints the set of ranges after them all.
#include "ranges.c"

int main(void) {
  Ranges ranges = {0};
  char operation;
  for (Word start, end; scanf(" %c %zu %zu", &operation, &start, &end) == 3;)
    operation == 'j' ? join_range(&ranges, start, end) : remove_range(&ranges, start, end);
  for (size_t at = 0; at < ranges.count; ++at) printf("%zu %zu\n", ranges.items[at].start, ranges.items[at].end);
}
