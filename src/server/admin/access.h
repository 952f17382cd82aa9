/* Who may ask. Besides strangers, this keeps out the other pages in an operator's browser. */
#ifndef TIERCE_SERVER_ADMIN_ACCESS_H
#define TIERCE_SERVER_ADMIN_ACCESS_H

#include "server/admin/http.h"
#include "server/config/config.h"

enum access {
    ACCESS_OPEN,    /* says nothing of the cache */
    ACCESS_FIGURES, /* counts and names, but no keys */
    ACCESS_OPERATOR /* shows keys, or changes state */
};

/* If not, it has sent the refusal. */
bool access_granted(struct evhttp_request *request, enum access needed,
                    const struct config_admin *config, const char *host_name);

/* For a request that was granted: whether it may also see keys. */
bool access_is_operator(struct evhttp_request *request, const struct config_admin *config);

#endif
