/* C++ exceptions, for cases that are written in C. */
#ifndef TIERCE_EXCEPTIONS_H
#define TIERCE_EXCEPTIONS_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

void throw_exception(void);

/* True if `run` ended in that exception. */
bool throws(void (*run)(void *argument), void *argument);

#ifdef __cplusplus
}
#endif
#endif
