// Loaded into a preprocessor, to note every path that it looks at. Those that are missing matter as much as
// those that it reads, since a header that appears there would be taken instead.
//
// Each record is a mark, a path and a NUL. The mark is `+` or `-` for whether the path exists, `*` for a
// folder that is listed, and `?` for a path whose start is not known.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/fcntl.h>
#include <stddef.h>
#include <sys/syscall.h>

// The C library's own headers would declare the functions below with other types.
long syscall(long, ...);
char *getenv(const char *);
int snprintf(char *, size_t, const char *, ...);

enum { LONGEST_PATH = 4096 };

static void note(int start, const char *path, int is_listed) {
  const char *log = getenv("LAUNCHFIT_LOOKUPS");
  if (!log || !path || !*path) return;
  int error = errno;
  char folder[LONGEST_PATH] = "", record[2 * LONGEST_PATH + 2];
  char mark = is_listed ? '*' : syscall(SYS_faccessat, start, path, 0) == 0 ? '+' : '-';
  if (*path != '/' && (start != AT_FDCWD || syscall(SYS_getcwd, folder, sizeof folder) < 0)) mark = '?';
  int length = snprintf(record, sizeof record, "%c%s%s%.4096s", mark, folder, *folder ? "/" : "", path);
  // The file is not kept open, since a shell may reuse any descriptor.
  long file = syscall(SYS_openat, AT_FDCWD, log, O_WRONLY | O_APPEND | O_CLOEXEC);
  syscall(SYS_write, file, record, length + 1);
  syscall(SYS_close, file);
  errno = error;
}

// Every argument and result of these functions travels in one integer register.
#define WATCH(name, start, path, is_listed)                      \
  long name(long a, long b, long c, long d, long e) {            \
    static long (*real)(long, ...);                              \
    if (!real) real = (long (*)(long, ...))dlsym(RTLD_NEXT, #name); \
    note(start, (const char *)path, is_listed);                  \
    return real(a, b, c, d, e);                                  \
  }
#define BY_PATH(name) WATCH(name, AT_FDCWD, a, 0)
#define BY_FOLDER_AND_PATH(name) WATCH(name, a, b, 0)
#define BY_VERSION_AND_PATH(name) WATCH(name, AT_FDCWD, b, 0)

BY_PATH(open) BY_PATH(open64) BY_PATH(__open_2) BY_PATH(__open64_2) BY_PATH(fopen) BY_PATH(fopen64)
BY_PATH(stat) BY_PATH(stat64) BY_PATH(lstat) BY_PATH(lstat64) BY_PATH(access) BY_PATH(eaccess)
BY_PATH(execve) BY_PATH(execv) BY_PATH(readlink)
BY_FOLDER_AND_PATH(openat) BY_FOLDER_AND_PATH(openat64) BY_FOLDER_AND_PATH(faccessat)
BY_FOLDER_AND_PATH(fstatat) BY_FOLDER_AND_PATH(fstatat64) BY_FOLDER_AND_PATH(statx)
BY_VERSION_AND_PATH(__xstat) BY_VERSION_AND_PATH(__xstat64)
BY_VERSION_AND_PATH(__lxstat) BY_VERSION_AND_PATH(__lxstat64)
WATCH(opendir, AT_FDCWD, a, 1)
