#include "server/tokens.h"

#include <inttypes.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"

struct token {
    struct list link;
    tierce_space *space;
    tierce_load *load;
    int64_t ends_at;
    char text[TOKEN_SIZE + 1];
};

static struct list *bucket_of(struct tokens *tokens, struct bytes text) {
    return &tokens->buckets[hash_bytes(text.data, text.size, 0) % TOKEN_BUCKETS];
}

void tokens_init(struct tokens *tokens) {
    pthread_mutex_init(&tokens->lock, NULL);
    for (size_t i = 0; i < TOKEN_BUCKETS; i++)
        list_init(&tokens->buckets[i]);
}

int tokens_issue(struct tokens *tokens, tierce_space *space, tierce_load *load,
                 char text[TOKEN_SIZE]) {
    /* Random, so that a token from before a restart matches nothing. */
    uint64_t random[2];
    struct token *token = malloc(sizeof *token);
    if (!token || getentropy(random, sizeof random)) {
        free(token);
        tierce_load_reject(load, "the sidecar could not make a token");
        return tierce__fail(TIERCE_ESYSTEM, "cannot make a token");
    }
    *token = (struct token){.space = space, .load = load};
    token->ends_at = clock_now() + from_ms(tierce_load_time_left_ms(load));
    snprintf(token->text, sizeof token->text, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    memcpy(text, token->text, TOKEN_SIZE);
    pthread_mutex_lock(&tokens->lock);
    list_append(bucket_of(tokens, bytes_of(token->text)), &token->link);
    pthread_mutex_unlock(&tokens->lock);
    return TIERCE_OK;
}

int tokens_redeem(struct tokens *tokens, struct bytes text, tierce_space *space, struct bytes id,
                  tierce_load **load) {
    int result = TIERCE_OK;
    struct list *bucket = bucket_of(tokens, text);
    *load = NULL;
    pthread_mutex_lock(&tokens->lock);
    for (struct list *link = bucket->next; link != bucket; link = link->next) {
        struct token *token = CONTAINER_OF(link, struct token, link);
        if (!bytes_equal(text, bytes_of(token->text)))
            continue;
        tierce_id loading = tierce_load_id(token->load);
        if (token->space == space && bytes_equal(id, (struct bytes){loading.data, loading.size})) {
            *load = token->load;
            list_remove(link);
            free(token);
        } else {
            result = tierce__fail(TIERCE_EINVAL, "that token is for another key");
        }
        break;
    }
    pthread_mutex_unlock(&tokens->lock);
    return result;
}

void tokens_expire(struct tokens *tokens, int64_t time) {
    struct list ended;
    list_init(&ended);
    pthread_mutex_lock(&tokens->lock);
    for (struct list *bucket = tokens->buckets; bucket < tokens->buckets + TOKEN_BUCKETS;
         bucket++) {
        for (struct list *link = bucket->next, *next; link != bucket; link = next) {
            next = link->next;
            if (CONTAINER_OF(link, struct token, link)->ends_at <= time) {
                list_remove(link);
                list_append(&ended, link);
            }
        }
    }
    pthread_mutex_unlock(&tokens->lock);
    for (struct list *link; (link = list_pop(&ended));) {
        struct token *token = CONTAINER_OF(link, struct token, link);
        tierce_load_fail(token->load, "the client sent no TIERCE.FILL within its lease");
        free(token);
    }
}
