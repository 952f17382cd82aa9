/* The message behind tierce_error, one for each thread. */
#ifndef TIERCE_ERROR_H
#define TIERCE_ERROR_H

#include "base/compiler.h"
#include "tierce.h"

#define ERROR_SIZE 320

COLD void tierce__explain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Sets this thread's message and gives `result`, where static analysis can see it. */
#define tierce__fail(result, ...)                                                                  \
    __extension__({                                                                                \
        int failure_ = (result);                                                                   \
        tierce__explain(__VA_ARGS__);                                                              \
        failure_;                                                                                  \
    })

static inline int tierce__out_of_memory(void) {
    return tierce__fail(TIERCE_ENOMEM, "out of memory");
}

struct quoted {
    char text[80];
};

/* Users' bytes made fit for one line of a message: escaped, and cut if long. */
COLD struct quoted tierce__quote(const char *bytes, size_t size);

#endif
