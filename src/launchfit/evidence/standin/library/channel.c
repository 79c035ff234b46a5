// The connection to launchfit, which each process makes for itself when it first needs an answer.
#include "standin.h"

#include <errno.h>
#include <search.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

typedef struct {
  char* question;
  int64_t answer;
} Answered;

static int channel = -1;
static pid_t owner;
static ino_t identity;
static struct sockaddr_un address;
static void* answers;

// The program may clear its environment later.
__attribute__((constructor)) static void read_address(void) {
  const char* name = getenv("LAUNCHFIT_STAND_IN");
  if (name) snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", name);
}

static void give_up(void) {
  fprintf(stderr, "launchfit: the stand-in GPU has lost its connection to launchfit\n");
  _exit(2);
}

// A fork needs its own connection, and a program may have closed this one and reused its number.
static void connect_if_needed(void) {
  struct stat status;
  const bool is_open = channel >= 0 && !fstat(channel, &status) && status.st_ino == identity;
  if (is_open && owner == getpid()) return;
  if (is_open) close(channel);
  if (!address.sun_path[1]) read_address();
  address.sun_family = AF_UNIX;
  channel = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1);
  while (connect(channel, (struct sockaddr*)&address, size))
    if (errno != EINTR) give_up();
  fstat(channel, &status);
  identity = status.st_ino;
  owner = getpid();
}

static void transfer(void* data, size_t size, bool sends) {
  for (char* next = data; size;) {
    const ssize_t done = sends ? send(channel, next, size, MSG_NOSIGNAL) : recv(channel, next, size, 0);
    if (done < 0 && errno == EINTR) continue;
    if (done <= 0) give_up();
    next += done;
    size -= done;
  }
}

void begin(Message* message, const char* type) {
  message->stream = open_memstream(&message->text, &message->size);
  fprintf(message->stream, "{\"type\":\"%s\"", type);
}

void add_number(Message* message, const char* key, int64_t value) {
  fprintf(message->stream, ",\"%s\":%lld", key, (long long)value);
}

void add_flag(Message* message, const char* key, bool value) {
  if (value) fprintf(message->stream, ",\"%s\":true", key);
}

void add_text(Message* message, const char* key, const char* value) {
  if (!value) return;
  fprintf(message->stream, ",\"%s\":\"", key);
  for (const unsigned char* byte = (const unsigned char*)value; *byte; ++byte)
    fprintf(message->stream, *byte < ' ' || *byte == '"' || *byte == '\\' ? "\\u%04x" : "%c", *byte);
  fputc('"', message->stream);
}

void add_sides(Message* message, const char* key, Dim3 sides) {
  fprintf(message->stream, ",\"%s\":[%u,%u,%u]", key, sides.x, sides.y, sides.z);
}

static void finish(Message* message) {
  fputs("}\n", message->stream);
  fclose(message->stream);
}

static const int64_t* exchange(Message* message, const void* attachment, size_t size, size_t* answer_size) {
  static __thread int64_t* answer;
  connect_if_needed();
  transfer(message->text, message->size, true);
  transfer((void*)attachment, size, true);
  uint64_t length;
  transfer(&length, sizeof length, false);
  answer = realloc(answer, length + sizeof *answer);
  answer[0] = 0;
  transfer(answer, length, false);
  SET(answer_size, length);
  return answer;
}

const int64_t* ask(Message* message, const void* attachment, size_t size, size_t* answer_size) {
  finish(message);
  const int64_t* answer = exchange(message, attachment, size, answer_size);
  free(message->text);
  return answer;
}

static int by_question(const void* left, const void* right) {
  return strcmp(((const Answered*)left)->question, ((const Answered*)right)->question);
}

// A program repeats most of its launches, so each distinct message is sent once.
int64_t ask_once(Message* message) {
  finish(message);
  const Answered wanted = {message->text, 0};
  Answered* const* known = tfind(&wanted, &answers, by_question);
  if (known) {
    free(message->text);
    return (*known)->answer;
  }
  Answered* entry = malloc(sizeof *entry);
  *entry = (Answered){message->text, *exchange(message, NULL, 0, NULL)};
  tsearch(entry, &answers, by_question);
  return entry->answer;
}

void tell(Message* message) { ask_once(message); }
