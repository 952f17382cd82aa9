/* Cache-aside as it is usually written: GET from a pool of Redis connections, and on a
 * miss or an error query the database and SET the row with a fixed lifetime. */
#include <inttypes.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "drill/database.h"

struct plain {
    pthread_mutex_t lock;
    struct list waiters;
    redisContext *pool[PLAIN_POOL]; /* NULL: not connected */
    size_t idle;
    sqlite3 *databases[THREADS];
    sqlite3_stmt *queries[THREADS];
    int64_t ttl_ms;
};

struct waiter {
    struct list link; /* unlinked once it has been given a connection */
    pthread_cond_t given;
    redisContext *redis;
};

/* First come, first served: an unfair pool would make the slowest reads look worse. */
static bool borrow(struct node *node, redisContext **redis) {
    struct plain *plain = node->client;
    struct waiter waiter = {.given = PTHREAD_COND_INITIALIZER};
    struct timespec deadline = clock_timespec(clock_now() + from_ms(PLAIN_TIMEOUT_MS));
    pthread_mutex_lock(&plain->lock);
    if (plain->idle) {
        waiter.redis = plain->pool[--plain->idle];
    } else {
        node->tally->pool_waits++;
        list_append(&plain->waiters, &waiter.link);
    }
    while (list_linked(&waiter.link) &&
           !pthread_cond_clockwait(&waiter.given, &plain->lock, CLOCK_MONOTONIC, &deadline)) {
    }
    bool given = !list_linked(&waiter.link);
    list_remove(&waiter.link);
    pthread_mutex_unlock(&plain->lock);
    *redis = waiter.redis;
    return given;
}

static void give_back(struct plain *plain, redisContext *redis) {
    pthread_mutex_lock(&plain->lock);
    struct list *first = list_pop(&plain->waiters);
    if (first) {
        struct waiter *waiter = CONTAINER_OF(first, struct waiter, link);
        waiter->redis = redis;
        pthread_cond_signal(&waiter->given);
    } else {
        plain->pool[plain->idle++] = redis;
    }
    pthread_mutex_unlock(&plain->lock);
}

/* NULL if Redis gave no answer. */
static redisReply *command(struct node *node, const char *format, ...) {
    redisContext *redis;
    if (!borrow(node, &redis))
        return NULL;
    if (!redis) {
        struct timeval timeout = {.tv_sec = PLAIN_TIMEOUT_MS / 1000};
        redis = redisConnectWithTimeout("127.0.0.1", node->stage->redis_port, timeout);
        if (redis && !redis->err)
            redisSetTimeout(redis, timeout);
    }
    va_list arguments;
    va_start(arguments, format);
    redisReply *reply = redis && !redis->err ? redisvCommand(redis, format, arguments) : NULL;
    va_end(arguments);
    if (!reply)
        redisFree(redis);
    give_back(node->client, reply ? redis : NULL);
    return reply;
}

static int give(tierce_value *value, const void *data, size_t size, tierce_source source) {
    free(value->data);
    *value =
        (tierce_value){.data = data ? strndup(data, size) : NULL, .size = size, .source = source};
    return value->data ? TIERCE_OK : tierce__out_of_memory();
}

static int query(struct caller *caller, struct read read) {
    static const char sql[] = "SELECT json_object('id', id, 'cents', cents, 'notes',"
                              " printf('%.*c', ?2, 'x')) FROM orders WHERE id = ?1";
    struct node *node = caller->node;
    const char *refusal = database_pass_gate(node, read.related, 1, NEVER);
    if (refusal)
        return tierce__fail(TIERCE_ELOAD, "%s", refusal);
    struct plain *plain = node->client;
    sqlite3 **db = &plain->databases[caller->index];
    sqlite3_stmt **select = &plain->queries[caller->index];
    if ((!*db && sqlite3_open_v2(node->stage->database, db, SQLITE_OPEN_READONLY, NULL)) ||
        (!*select && sqlite3_prepare_v2(*db, sql, -1, select, NULL)))
        return tierce__fail(TIERCE_ELOAD, "%s", sqlite3_errmsg(*db));
    sqlite3_bind_int64(*select, 1, read.id);
    sqlite3_bind_int64(*select, 2, node->plan->row_padding);
    int status = sqlite3_step(*select);
    int result = TIERCE_ABSENT;
    if (status == SQLITE_ROW) {
        const unsigned char *row = sqlite3_column_text(*select, 0);
        result = give(&caller->value, row, (size_t)sqlite3_column_bytes(*select, 0),
                      TIERCE_SOURCE_ORIGIN);
    } else if (status != SQLITE_DONE) {
        result = tierce__fail(TIERCE_ELOAD, "%s", sqlite3_errmsg(*db));
    }
    sqlite3_reset(*select);
    return result;
}

enum { KEY_SIZE = 48 };

static const char *key_of(char key[KEY_SIZE], struct read read) {
    snprintf(key, KEY_SIZE, "%s:%" PRId64, read.related ? "related" : "order", read.id);
    return key;
}

static void delete_key(struct node *node, struct read read) {
    char key[KEY_SIZE];
    freeReplyObject(command(node, "DEL %s", key_of(key, read)));
}

static int read_aside(struct caller *caller, struct read read) {
    struct node *node = caller->node;
    const struct plain *plain = node->client;
    tierce_value *value = &caller->value;
    char key[KEY_SIZE];
    redisReply *reply = command(node, "GET %s", key_of(key, read));
    bool answered = reply != NULL;
    int result = answered && reply->type == REDIS_REPLY_STRING
                     ? give(value, reply->str, reply->len, TIERCE_SOURCE_L2)
                     : query(caller, read);
    freeReplyObject(reply);
    if (answered && result == TIERCE_OK && value->source == TIERCE_SOURCE_ORIGIN)
        freeReplyObject(command(node, "SET %s %b PX %lld", key, value->data, value->size,
                                (long long)plain->ttl_ms));
    return result;
}

static bool warm(struct node *node, int64_t first, int64_t last, int64_t step) {
    const struct plain *plain = node->client;
    struct caller caller = {.node = node};
    bool done = true;
    for (int64_t id = first; id <= last && done; id += step) {
        done = read_aside(&caller, (struct read){.id = id}) == TIERCE_OK;
        node_note_life(node, 0, plain->ttl_ms);
    }
    tierce_value_free(&caller.value);
    return done;
}

static bool open_plain(struct node *node) {
    struct plain *plain = malloc(sizeof *plain);
    if (!plain)
        return !tierce__out_of_memory();
    *plain = (struct plain){PTHREAD_MUTEX_INITIALIZER, .idle = PLAIN_POOL,
                            .ttl_ms = plan_ttl_ms(node->plan)};
    list_init(&plain->waiters);
    node->client = plain;
    return true;
}

static void close_plain(struct node *node) {
    struct plain *plain = node->client;
    for (size_t i = 0; plain && i < PLAIN_POOL; i++)
        redisFree(plain->pool[i]);
    for (size_t i = 0; plain && i < THREADS; i++) {
        sqlite3_finalize(plain->queries[i]);
        sqlite3_close(plain->databases[i]);
    }
    free(plain);
}

const struct client plain_client = {"plain",    open_plain, close_plain, warm,
                                    read_aside, delete_key, NULL};
