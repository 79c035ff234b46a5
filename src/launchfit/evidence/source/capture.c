// Loaded into every process of a build. In a compiler, it records the command line and removes the log's
// name from the environment, so that the compiler's own subprocesses record nothing.
//
// A script's argv[0] is its interpreter, so a wrapper script is skipped and the compiler it calls is
// recorded.
#define _GNU_SOURCE
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static int matches(const char *text, const char *pattern) {
  regex_t compiled;
  if (!pattern || regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB)) return 0;
  int found = regexec(&compiled, text, 0, NULL, 0) == 0;
  regfree(&compiled);
  return found;
}

static void put(FILE *file, const char *text) { fwrite(text, 1, strlen(text) + 1, file); }

// Each field ends with a NUL: the folder, the variables, an empty field, the program, its arguments.
__attribute__((constructor)) static void note_compiler(int argc, char **argv) {
  const char *log = getenv("LAUNCHFIT_CAPTURE"), *variables = getenv("LAUNCHFIT_CAPTURE_VARIABLES");
  if (!log || argc < 1 || !matches(basename(argv[0]), getenv("LAUNCHFIT_CAPTURE_PROGRAMS"))) return;
  char *path, *folder = getcwd(NULL, 0);
  if (!folder || asprintf(&path, "%s/XXXXXX.run", log) < 0) return;
  FILE *file = fdopen(mkstemps(path, strlen(".run")), "w");
  if (file) {
    put(file, folder);
    for (char **variable = environ; *variable; variable++)
      if (matches(*variable, variables)) put(file, *variable);
    put(file, "");
    put(file, (const char *)getauxval(AT_EXECFN));
    for (int at = 1; at < argc; at++) put(file, argv[at]);
    fclose(file);
  }
  free(path);
  free(folder);
  unsetenv("LAUNCHFIT_CAPTURE");
}
