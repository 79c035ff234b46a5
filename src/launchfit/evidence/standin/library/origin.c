// Where in the program a call comes from. In a Python process the Python side says; elsewhere the stack does.
#include "standin.h"

#include <execinfo.h>
#include <link.h>

enum { MOST_FRAMES = 48 };

typedef int (*Observer)(Question question, void* destination, size_t size);

static Observer observer;
bool pytorch_allocates;
__thread Origin origin;

EXPORT void launchfit_observe(Observer given) { observer = given; }

EXPORT void launchfit_pytorch_allocates(void) { pytorch_allocates = true; }

// The observer answers through these.
EXPORT void launchfit_describe(const char* json) { origin.json = strdup(json); }

EXPORT void launchfit_limit_writes(const Word* outputs, size_t count, size_t older_arrays) {
  origin.is_in_operator = true;
  origin.outputs = memcpy(malloc(count * sizeof *outputs + 1), outputs, count * sizeof *outputs);
  origin.output_count = count;
  origin.older_arrays = older_arrays;
}

// The observer takes Python's lock, whose holder may be waiting for ours.
static int observe(Observer known, Question question, void* destination, size_t size) {
  const Call call = current_call;
  unlock();
  const int answer = known(question, destination, size);
  lock();
  current_call = call;
  return answer;
}

// A Python program gets an error only where it would catch it. Otherwise it goes on, to its other faults.
void find_origin(Question question) {
  free(origin.json);
  free(origin.outputs);
  origin = (Origin){.gets_the_error = true};
  const Observer known = observer;
  if (known) origin.gets_the_error = observe(known, question, NULL, 0);
}

void add_origin(Message* message) {
  if (origin.json) {
    fprintf(message->stream, ",\"python\":%s", origin.json);
    return;
  }
  void* frames[MOST_FRAMES];
  // The first unwinding loads a library, and the loader may be waiting for our lock in another thread.
  unlock();
  const int count = backtrace(frames, MOST_FRAMES);
  lock();
  fputs(",\"frames\":[", message->stream);
  for (int at = 0; at < count; ++at) fprintf(message->stream, at ? ",%zu" : "%zu", (size_t)frames[at]);
  fputc(']', message->stream);
}

void note_uncomputed_read(void* destination, size_t size) {
  const Observer known = observer;
  if (known) {
    observe(known, READS_UNCOMPUTED, destination, size);
    return;
  }
  Message message;
  begin(&message, "read");
  find_origin(WHERE);
  add_origin(&message);
  tell(&message);
}

typedef struct {
  Word address;
  const char* name;
} Search;

static int holds_address(struct dl_phdr_info* object, size_t size, void* data) {
  Search* search = data;
  for (int at = 0; at < object->dlpi_phnum; ++at) {
    const ElfW(Phdr)* segment = &object->dlpi_phdr[at];
    if (segment->p_type == PT_LOAD &&
        search->address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz)
      search->name = object->dlpi_name;
  }
  return search->name != NULL;
}

// dladdr would search the symbols too, which takes milliseconds in a large library.
const char* file_holding(const void* address) {
  extern char* program_invocation_name;
  Search search = {(Word)address, NULL};
  dl_iterate_phdr(holds_address, &search);
  return !search.name ? "" : *search.name ? search.name : program_invocation_name;
}
