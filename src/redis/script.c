#include "redis/script.h"

/* The newer interface loads providers and a configuration, and can fail. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>
#include <pthread.h>
#include <stdio.h>

extern const char tierce__lua_record[], tierce__lua_spend[], tierce__lua_poll[],
    tierce__lua_debts[], tierce__lua_feeds[], tierce__lua_swap[];

static const char *const texts[SCRIPT_COUNT] = {tierce__lua_record, tierce__lua_spend,
                                                tierce__lua_poll,   tierce__lua_debts,
                                                tierce__lua_feeds,  tierce__lua_swap};
static char digests[SCRIPT_COUNT][2 * SHA_DIGEST_LENGTH + 1];

static void compute_digests(void) {
    for (size_t script = 0; script < SCRIPT_COUNT; script++) {
        unsigned char digest[SHA_DIGEST_LENGTH];
        SHA_CTX context;
        SHA1_Init(&context);
        SHA1_Update(&context, texts[script], strlen(texts[script]));
        SHA1_Final(digest, &context);
        for (size_t i = 0; i < sizeof digest; i++)
            snprintf(digests[script] + 2 * i, 3, "%02x", digest[i]);
    }
}

void tierce__script_call(struct link *link, enum script script, size_t keys, size_t arguments) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, compute_digests);
    bool loaded = link->scripts_sent & 1U << script;
    link->scripts_sent |= 1U << script;
    resp_array(&link->out, 3 + keys + arguments);
    resp_text(&link->out, loaded ? "EVALSHA" : "EVAL");
    resp_text(&link->out, loaded ? digests[script] : texts[script]);
    resp_number(&link->out, keys);
}
