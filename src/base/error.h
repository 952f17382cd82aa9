/* The message behind tierce_error, one for each thread. */
#ifndef TIERCE_ERROR_H
#define TIERCE_ERROR_H

#include <stddef.h>

#define ERROR_SIZE 320

/* Sets this thread's message and returns `result`. */
int tierce__fail(int result, const char *format, ...) __attribute__((format(printf, 2, 3)));
int tierce__out_of_memory(void);

struct quoted {
    char text[80];
};

/* Users' bytes made fit for one line of a message: escaped, and cut if long. */
struct quoted tierce__quote(const char *bytes, size_t size);

#endif
