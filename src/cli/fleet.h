/* One request to the admin port of this config's sidecar, or with --all to its peers too. */
#ifndef TIERCE_CLI_FLEET_H
#define TIERCE_CLI_FLEET_H

#include "base/error.h"
#include "cli/cli.h"

struct answer {
    struct address address;
    json_t *json; /* or NULL, and then `error` says why */
    char error[ERROR_SIZE];
};

struct fleet {
    struct answer *answers; /* one for each sidecar, however many addresses lead to it */
    size_t count, failures;
    bool all;
};

/* A GET, or a POST of `body`. False if there is nothing to show, which it has reported. */
bool fleet_ask(struct fleet *fleet, const struct invocation *invocation, const char *path,
               const json_t *body);

/* The one answer; or with --all {"sidecars": [...]}, each with its "address", and its "error" if
 * it gave none. */
json_t *fleet_json(const struct fleet *fleet);

/* The width of the longest address. */
int fleet_width(const struct fleet *fleet);

/* Names the sidecars that failed, frees the answers and returns the exit code. */
int fleet_finish(struct fleet *fleet);

#endif
