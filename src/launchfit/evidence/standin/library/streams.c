// Streams, events and graphs. Work is done when it is asked for, so there is never any to wait for.
#include "standin.h"

// Equal times make an autotuner try everything, and long ones keep its repeats few.
static const float MILLISECONDS = 50;

// A graph's launches are judged as they are added. It keeps what each replay does to the values.
struct Graph {
  bool is_open, reads_back;
  size_t node_count;
  Ranges written;
};

typedef struct {
  Graph* graph;
  int priority;
  unsigned flags;
} Stream;

typedef struct {
  Graph* graph;
} Event;

// The handles 0, 1 and 2 stand for the default streams, of which only a thread's own can be captured.
static Stream* stream_of(void* handle) {
  static Stream legacy;
  static __thread Stream own;
  const bool is_per_thread =
      (Word)handle == 2 || (!handle && current_call.name && strstr(current_call.name, "_pt"));
  return is_per_thread ? &own : (Word)handle < 2 ? &legacy : handle;
}

Graph* capturing(void* stream) {
  Graph* graph = stream_of(stream)->graph;
  return graph && graph->is_open ? graph : NULL;
}

int create_stream_with_priority(Stream** stream, unsigned flags, int priority) {
  *stream = new_handle();
  **stream = (Stream){NULL, priority, flags};
  return SUCCESS;
}

int create_stream_with_flags(Stream** stream, unsigned flags) {
  return create_stream_with_priority(stream, flags, 0);
}

int stream_priority(void* stream, int* priority) {
  *priority = stream_of(stream)->priority;
  return SUCCESS;
}

int stream_flags(void* stream, unsigned* flags) {
  *flags = stream_of(stream)->flags;
  return SUCCESS;
}

int stream_id(void* stream, uint64_t* id) {
  *id = (Word)stream_of(stream);
  return SUCCESS;
}

int stream_device(void* stream, int* device) {
  *device = current_device;
  return SUCCESS;
}

int stream_context(void* stream, void** context) {
  *context = context_of(current_device);
  return SUCCESS;
}

int stream_contexts(void* stream, void** context, void** green) {
  SET(context, context_of(current_device));
  SET(green, NULL);
  return SUCCESS;
}

int destroy_handle(void* handle) {
  free((Word)handle > 2 ? handle : NULL);
  return SUCCESS;
}

int record_event(Event* event, void* stream) {
  if (!event) return INVALID_HANDLE;
  event->graph = capturing(stream);
  return SUCCESS;
}

int elapsed_time(float* milliseconds) {
  *milliseconds = MILLISECONDS;
  return SUCCESS;
}

// A stream joins a capture by waiting for one of its events.
int wait_for_event(void* stream, Event* event) {
  if (!event) return INVALID_HANDLE;
  if (event->graph && event->graph->is_open) stream_of(stream)->graph = event->graph;
  return SUCCESS;
}

int call_host(void* stream, void (*function)(void*), void* data) {
  if (capturing(stream)) return lack();
  synchronize();
  unlock();
  function(data);
  lock();
  return SUCCESS;
}

int call_back(void* stream, void (*function)(void*, int, void*), void* data) {
  synchronize();
  unlock();
  function(stream, SUCCESS, data);
  lock();
  return SUCCESS;
}

int create_graph(Graph** graph) {
  *graph = calloc(1, sizeof **graph);
  return SUCCESS;
}

void graph_writes(Graph* graph, Word address) { add_range(&graph->written, address, address + 1, NULL); }

void graph_copies_to(Graph* graph, void* destination) {
  if (is_on_device(destination))
    graph_writes(graph, (Word)destination);
  else
    graph->reads_back = true;
}

// Nothing can be asked of a node, so its handle is only its number.
void* add_node(Graph* graph) { return (void*)++graph->node_count; }

int add_plain_node(void** node, Graph* graph) {
  *node = add_node(graph);
  return SUCCESS;
}

int add_fill_node(void** node, Graph* graph, void* dependencies, size_t count, const Word* destination) {
  graph_writes(graph, *destination);
  return add_plain_node(node, graph);
}

int add_copy_node(void** node, Graph* graph, void* dependencies, size_t count, void* to) {
  graph_copies_to(graph, to);
  return add_plain_node(node, graph);
}

typedef struct {
  Word source[8], array, position[3];
  void* to;
} CopyParameters;

int add_general_copy_node(void** node, Graph* graph, void* dependencies, size_t count,
                          const CopyParameters* copy) {
  return add_copy_node(node, graph, dependencies, count, copy->to);
}

int graph_nodes(Graph* graph, void** nodes, size_t* count) {
  for (size_t at = 0; nodes && at < *count; ++at) nodes[at] = at < graph->node_count ? (void*)(at + 1) : NULL;
  if (!nodes || *count > graph->node_count) *count = graph->node_count;
  return SUCCESS;
}

int begin_capture_into(void* stream, Graph* graph) {
  if (capturing(stream)) return ILLEGAL_STATE;
  graph->is_open = true;
  stream_of(stream)->graph = graph;
  return SUCCESS;
}

int begin_capture(void* stream) { return begin_capture_into(stream, calloc(1, sizeof(Graph))); }

int end_capture(void* stream, Graph** graph) {
  Graph* captured = capturing(stream);
  if (!captured) return ILLEGAL_STATE;
  captured->is_open = false;
  SET(graph, captured);
  return SUCCESS;
}

int is_capturing(void* stream, int* status) {
  *status = capturing(stream) != NULL;
  return SUCCESS;
}

int capture_info_with_edges(void* stream, int* status, uint64_t* id, Graph** graph, void** nodes,
                            void** edges, size_t* count) {
  SET(id, (Word)capturing(stream));
  SET(graph, capturing(stream));
  SET(nodes, NULL);
  SET(edges, NULL);
  SET(count, 0);
  return is_capturing(stream, status);
}

int capture_info(void* stream, int* status, uint64_t* id, Graph** graph, void** nodes, size_t* count) {
  return capture_info_with_edges(stream, status, id, graph, nodes, NULL, count);
}

int capture_id(void* stream, int* status, uint64_t* id) {
  return capture_info(stream, status, id, NULL, NULL, NULL);
}

int exchange_capture_mode(int* mode) {
  static __thread int current;
  const int former = current;
  current = *mode;
  *mode = former;
  return SUCCESS;
}

// An executable graph points to its graph, which is therefore never freed.
int instantiate(Graph*** executable, Graph* graph) {
  *executable = new_handle();
  **executable = graph;
  return SUCCESS;
}

int update_executable(Graph** executable, Graph* graph, int* result) {
  *executable = graph;
  SET(result, 0);
  return SUCCESS;
}

int update_executable_of_hip(Graph** executable, Graph* graph, void* node, int* result) {
  return update_executable(executable, graph, result);
}

int launch_graph(Graph** executable, void* stream) {
  const Graph* graph = *executable;
  origin.is_in_operator = false;
  for (size_t at = 0; at < graph->written.count; ++at)
    kernel_writes(graph->written.items[at].start, capturing(stream));
  kernel_follows_pointers();
  host_sees_outputs |= graph->reads_back;
  return SUCCESS;
}
