/* In a hosted build, clang's header defers to gcc's, whose built-ins clang refuses on _Atomic types. */
#include <stddef.h>
#include <stdint.h>
#pragma push_macro("__STDC_HOSTED__")
#undef __STDC_HOSTED__
#define __STDC_HOSTED__ 0
#include_next <stdatomic.h>
#pragma pop_macro("__STDC_HOSTED__")
