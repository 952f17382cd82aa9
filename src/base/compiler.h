/* What the hot paths tell the compiler, and ask of it. */
#ifndef TIERCE_COMPILER_H
#define TIERCE_COMPILER_H

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define INLINE static inline __attribute__((always_inline))
/* Inlines all that a function calls, across files too, except what is NOINLINE or COLD. */
#define FLATTEN __attribute__((flatten))
#define NOINLINE __attribute__((noinline))
#define COLD __attribute__((cold, noinline))

/* Runs `function` on the variable at the end of its scope, also when a C++ exception from a
 * user's callback passes through. */
#define AT_EXIT(function) __attribute__((cleanup(function)))

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED 1
#elif defined(__has_feature)
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define SANITIZED 0
#endif

#if SANITIZED /* clang has this header only where its sanitizers are installed */
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION ASAN_POISON_MEMORY_REGION
#endif

#endif
