/* The loads that TIERCE.FETCH has handed to clients. Any thread may use any token. */
#ifndef TIERCE_SERVER_TOKENS_H
#define TIERCE_SERVER_TOKENS_H

#include <pthread.h>

#include "base/list.h"
#include "server/text.h"
#include "tierce.h"

enum { TOKEN_SIZE = 32, TOKEN_BUCKETS = 256 };

struct tokens {
    pthread_mutex_t lock;
    struct list buckets[TOKEN_BUCKETS];
};

void tokens_init(struct tokens *tokens);

/* Takes the load even if it fails. */
int tokens_issue(struct tokens *tokens, tierce_space *space, tierce_load *load,
                 char text[TOKEN_SIZE]);

/* Gives the load to the caller, or NULL if the token is used up. TIERCE_EINVAL: it is another
 * key's. */
int tokens_redeem(struct tokens *tokens, struct bytes text, tierce_space *space, struct bytes id,
                  tierce_load **load);

/* Fails the loads whose leases end by `time`. */
void tokens_expire(struct tokens *tokens, int64_t time);

#endif
