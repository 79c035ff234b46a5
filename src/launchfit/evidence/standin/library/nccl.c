// NCCL. Ranks agree on sizes and choices through small collectives, so launchfit carries those out among
// them.
#include "standin.h"

#include <unistd.h>

enum { LARGEST_EXCHANGE = 64 << 10, NO_COLOR = -1 };

typedef struct {
  int64_t group, size, rank, device;
} Communicator;

typedef struct {
  int64_t group;
  char unused[120];
} UniqueId;

typedef struct {
  int64_t ticket;
  void* destination;
  size_t size;
} Pending;

// Inside a group, one thread may speak for several ranks, so results are collected only at its end.
static __thread int depth;
static __thread Pending* pending;
static __thread size_t pending_count;

static size_t type_bytes(int type) {
  static const char sizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
  return (unsigned)type < COUNT(sizes) ? sizes[type] : 1;
}

int nccl_unique_id(UniqueId* id) {
  Message message;
  begin(&message, "group");
  *id = (UniqueId){*ask(&message, NULL, 0, NULL)};
  return SUCCESS;
}

static int join(Communicator** communicator, int64_t group, int size, int rank, int device) {
  *communicator = new_handle();
  **communicator = (Communicator){group, size, rank, device};
  return SUCCESS;
}

// The identifier is passed by value, and is too large to be forwarded as words.
static int nccl_join(Communicator** communicator, int size, UniqueId id, int rank) {
  return join(communicator, id.group, size, rank, current_device);
}

EXPORT int ncclCommInitRank(Communicator** output, int size, UniqueId id, int rank) {
  return nccl_join(output, size, id, rank);
}

EXPORT int ncclCommInitRankConfig(Communicator** output, int size, UniqueId id, int rank) {
  return nccl_join(output, size, id, rank);
}

int nccl_join_scalably(Communicator** communicator, int size, int rank, int count, const UniqueId* ids) {
  return join(communicator, ids->group, size, rank, current_device);
}

int nccl_join_all(Communicator** communicators, int count, const int* devices) {
  UniqueId id;
  nccl_unique_id(&id);
  for (int rank = 0; rank < count; ++rank)
    join(&communicators[rank], id.group, count, rank, devices ? devices[rank] : rank);
  return SUCCESS;
}

int nccl_size(const Communicator* communicator, int* size) {
  *size = communicator->size;
  return SUCCESS;
}

int nccl_rank(const Communicator* communicator, int* rank) {
  *rank = communicator->rank;
  return SUCCESS;
}

int nccl_device(const Communicator* communicator, int* device) {
  *device = communicator->device;
  return SUCCESS;
}

static int64_t post(const Communicator* communicator, const char* operation, const void* data, size_t size,
                    int type, int reduction, int peer) {
  const bool is_given = data && size <= LARGEST_EXCHANGE && is_computed(data, size);
  Message message;
  begin(&message, "post");
  add_text(&message, "operation", operation);
  add_number(&message, "group", communicator->group);
  add_number(&message, "ranks", communicator->size);
  add_number(&message, "rank", communicator->rank);
  add_number(&message, "element", type);
  add_number(&message, "reduction", reduction);
  add_number(&message, "peer", peer);
  add_number(&message, "size", is_given ? size : 0);
  return *ask(&message, data, is_given ? size : 0, NULL);
}

// Returns null if the result was not computed. The lock is released while waiting, since another thread may
// hold the awaited rank.
static const void* collect(int64_t ticket, size_t size) {
  enum { WAITING = 0, UNCOMPUTED = 1 };

  for (;; unlock(), usleep(500), lock()) {
    Message message;
    begin(&message, "collect");
    add_number(&message, "ticket", ticket);
    size_t length;
    const int64_t* answer = ask(&message, NULL, 0, &length);
    if (*answer != WAITING)
      return *answer != UNCOMPUTED && length == sizeof *answer + size ? answer + 1 : NULL;
  }
}

int nccl_split(Communicator* parent, int color, int key, Communicator** child) {
  const int32_t mine[] = {color, key};
  const int64_t* place = collect(post(parent, "split", mine, sizeof mine, 0, 0, 0), 3 * sizeof *place);
  *child = NULL;
  return color == NO_COLOR ? SUCCESS
         : place           ? join(child, place[0], place[1], place[2], parent->device)
                           : lack();
}

int nccl_begin_group(void) {
  ++depth;
  return SUCCESS;
}

int nccl_end_group(void) {
  if (depth && --depth) return SUCCESS;
  for (size_t at = 0; at < pending_count; ++at)
    set_bytes(pending[at].destination, collect(pending[at].ticket, pending[at].size), pending[at].size);
  pending_count = 0;
  return SUCCESS;
}

// `sent` and `received` count elements. Every rank has the same `largest`, so all skip the same exchanges.
static int exchange(const char* operation, const void* from, size_t sent, void* to, size_t received,
                    size_t largest, int type, int reduction, int peer, const Communicator* communicator,
                    void* stream) {
  const size_t width = type_bytes(type);
  note_library_work("NCCL", current_call.name);
  if (capturing(stream) && received) graph_writes(capturing(stream), (Word)to);
  if (capturing(stream) || !largest || largest * width > LARGEST_EXCHANGE) {
    set_bytes(to, NULL, received * width);
    return SUCCESS;
  }
  const int64_t ticket = post(communicator, operation, from, sent * width, type, reduction, peer);
  if (received) {
    pending = realloc(pending, (pending_count + 1) * sizeof *pending);
    pending[pending_count++] = (Pending){ticket, to, received * width};
  }
  return depth ? SUCCESS : nccl_end_group();
}

int nccl_all_reduce(const void* from, void* to, size_t count, int type, int reduction, Communicator* group,
                    void* stream) {
  return exchange("reduce", from, count, to, count, count, type, reduction, 0, group, stream);
}

int nccl_reduce(const void* from, void* to, size_t count, int type, int reduction, int root,
                Communicator* group, void* stream) {
  return exchange("reduce", from, count, to, root == group->rank ? count : 0, count, type, reduction, 0,
                  group, stream);
}

int nccl_reduce_scatter(const void* from, void* to, size_t count, int type, int reduction,
                        Communicator* group, void* stream) {
  return exchange("reduce-scatter", from, count * group->size, to, count, count * group->size, type,
                  reduction, 0, group, stream);
}

int nccl_broadcast(const void* from, void* to, size_t count, int type, int root, Communicator* group,
                   void* stream) {
  return exchange("broadcast", root == group->rank ? from : NULL, count, to, count, count, type, 0, root,
                  group, stream);
}

int nccl_broadcast_in_place(void* data, size_t count, int type, int root, Communicator* group, void* stream) {
  return nccl_broadcast(data, data, count, type, root, group, stream);
}

int nccl_all_gather(const void* from, void* to, size_t count, int type, Communicator* group, void* stream) {
  return exchange("gather", from, count, to, count * group->size, count, type, 0, 0, group, stream);
}

int nccl_gather(const void* from, void* to, size_t count, int type, int root, Communicator* group,
                void* stream) {
  return exchange("gather", from, count, to, root == group->rank ? count * group->size : 0, count, type, 0, 0,
                  group, stream);
}

int nccl_scatter(const void* from, void* to, size_t count, int type, int root, Communicator* group,
                 void* stream) {
  return exchange("scatter", root == group->rank ? from : NULL, count * group->size, to, count,
                  count * group->size, type, 0, root, group, stream);
}

int nccl_all_to_all(const void* from, void* to, size_t count, int type, Communicator* group, void* stream) {
  const size_t all = count * group->size;
  return exchange("all-to-all", from, all, to, all, all, type, 0, 0, group, stream);
}

int nccl_send(const void* from, size_t count, int type, int peer, Communicator* group, void* stream) {
  return exchange("send", from, count, NULL, 0, count, type, 0, peer, group, stream);
}

int nccl_receive(void* to, size_t count, int type, int peer, Communicator* group, void* stream) {
  return exchange("receive", NULL, 0, to, count, count, type, 0, peer, group, stream);
}
