#include "redis/script.h"

/* The newer interface loads providers and a configuration, and can fail. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>
#include <pthread.h>
#include <stdio.h>

extern const char tierce__lua_storing[], tierce__lua_record[], tierce__lua_spend[],
    tierce__lua_again[], tierce__lua_poll[], tierce__lua_debts[], tierce__lua_feeds[],
    tierce__lua_swap[];

static const struct {
    const char *prelude, *body;
} texts[SCRIPT_COUNT] = {
    [SCRIPT_RECORD] = {tierce__lua_storing, tierce__lua_record},
    [SCRIPT_SPEND] = {tierce__lua_storing, tierce__lua_spend},
    [SCRIPT_AGAIN] = {"", tierce__lua_again},
    [SCRIPT_POLL] = {"", tierce__lua_poll},
    [SCRIPT_DEBTS] = {"", tierce__lua_debts},
    [SCRIPT_FEEDS] = {"", tierce__lua_feeds},
    [SCRIPT_SWAP] = {"", tierce__lua_swap},
};
static char digests[SCRIPT_COUNT][2 * SHA_DIGEST_LENGTH + 1];

static void compute_digests(void) {
    for (size_t script = 0; script < SCRIPT_COUNT; script++) {
        unsigned char digest[SHA_DIGEST_LENGTH];
        SHA_CTX context;
        SHA1_Init(&context);
        SHA1_Update(&context, texts[script].prelude, strlen(texts[script].prelude));
        SHA1_Update(&context, texts[script].body, strlen(texts[script].body));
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
    if (loaded) {
        resp_text(&link->out, digests[script]);
    } else {
        resp_header(&link->out, '$', strlen(texts[script].prelude) + strlen(texts[script].body));
        tierce__buffer_format(&link->out, "%s%s\r\n", texts[script].prelude, texts[script].body);
    }
    resp_number(&link->out, keys);
}
