/* A request for a mode, as the API and `tierce mode` both take it. */
#ifndef TIERCE_SERVER_ADMIN_MODE_H
#define TIERCE_SERVER_ADMIN_MODE_H

#include "tierce.h"

struct mode_request {
    tierce_mode mode;
    int64_t for_ms; /* 0: the default */
};

/* `duration` may be NULL. */
int mode_request_parse(struct mode_request *request, const char *name, const char *duration);

#endif
