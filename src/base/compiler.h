/* What the hot paths tell the compiler, and ask of it. */
#ifndef TIERCE_COMPILER_H
#define TIERCE_COMPILER_H

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define INLINE static inline __attribute__((always_inline))
/* Inlines all that a function calls, across files too, except what is APART or COLD. */
#define FLATTEN __attribute__((flatten))
#define APART __attribute__((noinline))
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

#endif
