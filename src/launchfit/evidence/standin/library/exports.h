// What the generated file of exported functions shares with the rest. `interfaces.py` writes that file.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef uintptr_t Word;
typedef enum { RUNTIME, DRIVER, HIP, NVML, LIBRARY } Family;

// Every parameter of these interfaces is passed as an integer, so one type of function can forward them all.
#define WORDS \
  Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k, Word l, Word m
#define FORWARDED a, b, c, d, e, f, g, h, i, j, k, l, m
typedef int (*Handler)(WORDS);

typedef struct {
  const char* name;
  Family family;
  const void* caller;
} Call;

typedef struct {
  const char* name;
  void* function;
} Export;

extern const Export exports[];  // These are sorted by name.
extern const size_t export_count;

int enter(Call call, Handler handler, WORDS);
int enter_lacking(Call call);
int library_call(const char* library, const char* name, const char* signature, void** arguments);

#define CALL(name, family) \
  (Call) { #name, family, __builtin_return_address(0) }
#define SERVE(name, family, handler) \
  EXPORT int name(WORDS) { return enter(CALL(name, family), (Handler)handler, FORWARDED); }
#define LACK(name, family) \
  EXPORT int name(void) { return enter_lacking(CALL(name, family)); }
