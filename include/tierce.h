/* Tierce: a read cache over process memory (L1), Redis (L2) and an origin (L3).
 *
 * Every function may be called from any thread, except that a queue belongs to
 * one thread at a time and that nothing may start once tierce_close has.
 * Ids and values are bytes. SPDX-License-Identifier: MIT */
#ifndef TIERCE_H
#define TIERCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define TIERCE_VERSION "0.1.0"

#define TIERCE_MAX_ID 1024  /* bytes in an id */
#define TIERCE_MAX_NAME 128 /* bytes in a namespace, space or origin name */
#define TIERCE_MAX_TAG 255  /* bytes in a tag */
#define TIERCE_MAX_TAGS 32  /* tags on one value */
#define TIERCE_MAX_PARTS 8  /* parts in an id */
#define TIERCE_MAX_SPACES 4096
#define TIERCE_MAX_TTL_MS (365 * INT64_C(86400000))

typedef struct tierce tierce;
typedef struct tierce_origin tierce_origin;
typedef struct tierce_space tierce_space;
typedef struct tierce_load tierce_load;
typedef struct tierce_scan tierce_scan;
typedef struct tierce_queue tierce_queue;
typedef struct tierce_request tierce_request;

/* ---- Results: 0 is success, positive an ordinary outcome, negative an error ---- */

#define TIERCE_RESULTS(X)                                                                          \
    X(OK, 0, "success")                                                                            \
    X(ABSENT, 1, "no such row")                                                                    \
    X(QUEUED, 2, "done on this node, and queued for Redis")                                        \
    X(MISS, 3, "not cached")                                                                       \
    X(LOAD, 4, "the caller must load this key")                                                    \
    X(BUSY, 5, "another caller is loading this key")                                               \
    X(PENDING, 6, "the result comes later")                                                        \
    X(OVERTAKEN, 7, "not stored, because a newer write came first")                                \
    X(FULL, 8, "the origin has no permit for another load")                                        \
    X(EXISTS, 9, "the key has a value, which stays as it is")                                      \
    X(EINVAL, -1, "invalid argument")                                                              \
    X(ENOMEM, -2, "out of memory")                                                                 \
    X(ETOOBIG, -3, "too large")                                                                    \
    X(ETIMEDOUT, -4, "the deadline passed")                                                        \
    X(ELOAD, -5, "the loader failed")                                                              \
    X(ESHED, -6, "the load was shed to protect the origin")                                        \
    X(ECYCLE, -7, "a loader read its own key")                                                     \
    X(ECLOSED, -8, "closed")                                                                       \
    X(EFORKED, -9, "the cache was opened before a fork")                                           \
    X(ECANCELED, -10, "cancelled")                                                                 \
    X(EREDIS, -11, "Redis is unavailable")                                                         \
    X(ESYSTEM, -12, "the system refused a resource")                                               \
    X(EUNCERTAIN, -13, "Redis did not confirm the change, which may or may not have been made")    \
    X(ENOTNUMBER, -14, "the value is not a number")                                                \
    X(EOVERFLOW, -15, "the sum is out of range")

#define TIERCE_RESULT_CONSTANT(name, number, text) TIERCE_##name = (number),
enum tierce_result { TIERCE_RESULTS(TIERCE_RESULT_CONSTANT) };
#undef TIERCE_RESULT_CONSTANT

const char *tierce_result_name(int result); /* "ESHED" */
const char *tierce_result_text(int result); /* the general meaning */

/* The cause of the last error that a call on this thread returned. */
const char *tierce_error(void);

/* Sets that cause and returns `result`, for libraries built on this one. */
int tierce_error_set(int result, const char *why);

/* ---- Options ----
 * Zero means the default, and TIERCE_OFF disables. Strings are copied.
 * In C, write TIERCE_OPTIONS(.redis = "...") in the call. In C++, start from
 * `tierce_options options = TIERCE_INIT(tierce_options);` and assign. */

#define TIERCE_OFF (-1)
#define TIERCE_FOREVER INT64_MAX

#ifdef __cplusplus
#define TIERCE_INIT(type)                                                                          \
    [] {                                                                                           \
        type sized{};                                                                              \
        sized.size = sizeof sized;                                                                 \
        return sized;                                                                              \
    }()
#else
#define TIERCE_INIT(type) ((type){.size = sizeof(type)})
#define TIERCE_SIZED(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})
#define TIERCE_OPTIONS(...) TIERCE_SIZED(tierce_options, __VA_ARGS__)
#define TIERCE_ORIGIN_OPTIONS(...) TIERCE_SIZED(tierce_origin_options, __VA_ARGS__)
#define TIERCE_SPACE_OPTIONS(...) TIERCE_SIZED(tierce_space_options, __VA_ARGS__)
#define TIERCE_SET_OPTIONS(...) TIERCE_SIZED(tierce_set_options, __VA_ARGS__)
#define TIERCE_CHANGE(...) TIERCE_SIZED(tierce_change, __VA_ARGS__)
#endif

typedef enum { TIERCE_LOG_INFO, TIERCE_LOG_WARNING, TIERCE_LOG_ERROR } tierce_log_level;

typedef struct tierce_options {
    size_t size;
    /* redis://, rediss://, unix://, redis+sentinel:// or redis+cluster://.
     * Several URLs with spaces between them are a ring. NULL: no L2. */
    const char *redis;
    const char *key_namespace; /* the start of every Redis key: "tierce" */
    int64_t memory_bytes;      /* 64 MiB */
    int64_t max_entries;       /* off */
    int64_t max_value_bytes;   /* 1 MiB */
    int64_t max_lag_ms;        /* 5 s */
    int64_t redis_timeout_ms;  /* 100 ms */
    /* One line for each change of state, from a thread of its own. */
    void (*log)(tierce_log_level level, const char *line, void *user);
    void *log_user;
    const char *tls_ca;   /* PEM file; the system's authorities if NULL */
    const char *tls_cert; /* PEM files of a client certificate */
    const char *tls_key;
    const char *channel;    /* keys published on this Pub/Sub channel are invalidated */
    int64_t log_size_bytes; /* of the log of invalidations in each shard: 16 MiB */
} tierce_options;

typedef struct tierce_origin_options {
    size_t size;
    int64_t max_loads;        /* 16 */
    int64_t load_timeout_ms;  /* 2 s */
    int64_t max_load_rate;    /* loader calls a second: off */
    int64_t retries;          /* 1 */
    int64_t breaker_failures; /* 8 keys in a row */
    int64_t breaker_pause_ms; /* 1 s */
    int64_t outage_reloads;   /* 100 a second */
    /* Run on each worker as it starts and ends; see tierce_load_thread_data. */
    void *(*thread_open)(void *user);
    void (*thread_close)(void *thread_data, void *user);
    void *user;
} tierce_origin_options;

/* A loader completes its load and returns what that call returned. Or it
 * returns TIERCE_PENDING and completes the load later, from any thread. */
typedef int (*tierce_loader)(tierce_load *load, const char *id, size_t id_len, void *user);
typedef int (*tierce_batch_loader)(tierce_load **loads, size_t count, void *user);

/* Passes every id of a space to tierce_scan_id, and returns TIERCE_OK or tierce_scan_fail. */
typedef int (*tierce_scanner)(tierce_scan *scan, void *user);

typedef struct tierce_space_options {
    size_t size;
    tierce_loader load;
    tierce_batch_loader load_many;
    void *user;
    tierce_origin *origin;   /* NULL: an origin of its own */
    int64_t max_loads;       /* the origin's, or 16 */
    int64_t load_timeout_ms; /* the origin's, or 2 s */
    int64_t max_batch;       /* loads in one load_many: 128 */

    int64_t ttl_ms;                 /* 10 min */
    int64_t jitter_percent;         /* 15 */
    int64_t l1_ttl_ms;              /* 60 s */
    int64_t absent_ttl_ms;          /* 30 s */
    int64_t refresh_ahead_percent;  /* 20 */
    int64_t stale_while_refresh_ms; /* off; may be TIERCE_FOREVER */
    int64_t stale_if_error_ms;      /* 10 min; may be TIERCE_FOREVER */
    int64_t soft_timeout_ms;        /* 200 ms */
    int64_t second_delete_ms;       /* 1 s */
    const char *schema;
    int64_t optional;     /* 1: shed first */
    const char *fallback; /* given when there is nothing else */
    size_t fallback_size; /* 0: `fallback` is a C string */

    tierce_scanner scan;       /* turns the key filter on */
    int64_t filter_error_ppm;  /* 10,000 in a million: 1% */
    int64_t filter_rebuild_ms; /* 1 h */

    /* Gives a hash that names the data which the loaders read, such as one database. Nodes share
     * records only if theirs are equal. 0: not known until a load calls tierce_load_dataset.
     * It runs inside tierce_space_update, and inside tierce_space_open if there is Redis. */
    uint64_t (*dataset)(void *user);

    /* How many parts its ids have, as tierce_id_join writes them. 0: an id is one piece of text.
     * TIERCE_OFF: the space holds one value, whose id is "" and whose key is the space's name. */
    int64_t parts;
    /* The scanner gives only this many leading parts of each id, as a prefix. 0: whole ids. */
    int64_t filter_parts;

    /* The name of an origin whose feed invalidates this space, from this node or another. */
    const char *followed;
} tierce_space_options;

typedef struct tierce_set_options {
    size_t size;
    /* Exact, and never served stale past it. 0: the space's, with jitter. TIERCE_FOREVER: none. */
    int64_t ttl_ms;
    uint64_t version; /* a value of a higher version is not replaced; 0: none */
    const char *const *tags;
    size_t tag_count;
} tierce_set_options;

/* The option table, for programs that take their settings as text. */
typedef enum {
    TIERCE_SCOPE_CACHE,
    TIERCE_SCOPE_ORIGIN,
    TIERCE_SCOPE_SPACE,
    TIERCE_SCOPE_SHARD /* metrics only */
} tierce_scope;

typedef struct tierce_option_info {
    tierce_scope scope;
    const char *name;  /* "ttl" */
    const char *field; /* "ttl_ms" */
    const char *default_text;
    const char *help;
} tierce_option_info;

/* NULL past the last option. */
const tierce_option_info *tierce_option_at(size_t index);

/* Parses "10m", "256MiB", "15%", "off"... into the scope's option struct.
 * A text option keeps the pointer. */
int tierce_option_set(tierce_scope scope, void *options, const char *name, const char *text);
int tierce_parse_duration(const char *text, int64_t *ms);
int tierce_parse_size(const char *text, int64_t *bytes);

/* ---- Opening and closing; `options` may be NULL ---- */

/* Succeeds while Redis is down. */
int tierce_open(tierce **cache, const tierce_options *options);

/* Fails waiting calls, sends queued writes, joins running loaders and frees
 * everything. TIERCE_QUEUED: invalidations never reached Redis, and
 * tierce_error says how many. Close queues first. A load that is still open
 * must be completed all the same, which returns TIERCE_ECLOSED. */
int tierce_close(tierce *cache);

/* A guard for spaces that share a database. It lives as long as the cache. */
int tierce_origin_open(tierce_origin **origin, tierce *cache, const char *name,
                       const tierce_origin_options *options);

int tierce_space_open(tierce_space **space, tierce *cache, const char *name,
                      const tierce_space_options *options);

/* Both return once no callback of the old options is running. A closed space
 * frees its name, and answers TIERCE_ECLOSED until that name is opened again. */
int tierce_space_update(tierce_space *space, const tierce_space_options *options);
int tierce_space_close(tierce_space *space);

const char *tierce_space_name(const tierce_space *space);

/* ---- Reading ---- */

typedef enum {
    TIERCE_SOURCE_L1,
    TIERCE_SOURCE_L2,
    TIERCE_SOURCE_ORIGIN,
    TIERCE_SOURCE_FALLBACK
} tierce_source;

/* Start from {0}, reuse it for any number of reads, and free it at the end.
 * The id of a read may lie in it. */
typedef struct tierce_value {
    char *data; /* followed by a NUL, except in a view */
    size_t size;
    size_t capacity;
    tierce_source source; /* set for TIERCE_ABSENT too */
    bool stale;
    int64_t age_ms;
    int64_t ttl_ms; /* life left; 0 once expired; above TIERCE_MAX_TTL_MS if it does not expire */
} tierce_value;

void tierce_value_free(tierce_value *value);
const char *tierce_source_name(tierce_source source); /* "l1" */

typedef struct tierce_id {
    const char *data;
    size_t size;
} tierce_id;

/* Writes an id of `total` parts, or with a lower `count` a prefix of one. Parts are joined by ':'.
 * In any part but the last of `total`, ':' is written %3A and '%' is written %25. */
int tierce_id_join(char id[TIERCE_MAX_ID], size_t *id_len, const tierce_id *parts, size_t count,
                   size_t total);

/* The reverse: fills `parts`, which point into `text`, and returns how many there are. That is
 * fewer than `total` for a prefix. TIERCE_EINVAL if tierce_id_join could not have written the id.
 */
int tierce_id_split(tierce_id id, size_t total, tierce_id *parts, char text[TIERCE_MAX_ID]);

/* TIERCE_OK, TIERCE_ABSENT or an error, within load_timeout. */
int tierce_get(tierce_space *space, const char *id, size_t id_len, tierce_value *value);

/* The same, with a shorter deadline. The load goes on without this caller. */
int tierce_get_within(tierce_space *space, const char *id, size_t id_len, int64_t timeout_ms,
                      tierce_value *value);

/* On TIERCE_OK, lends the value to `viewer`, without a copy if it is in L1. */
typedef void (*tierce_viewer)(const tierce_value *value, void *user);
int tierce_view(tierce_space *space, const char *id, size_t id_len, tierce_viewer viewer,
                void *user);

/* Gives only what L1 can without a lock, and never waits. Otherwise TIERCE_MISS: then read as
 * usual. */
int tierce_try(tierce_space *space, const char *id, size_t id_len, tierce_value *value);

/* Looks in L1 and L2, and never loads: TIERCE_MISS. */
int tierce_peek(tierce_space *space, const char *id, size_t id_len, tierce_value *value);

/* Fills values[i] and results[i] for each id. Returns TIERCE_OK or the first error. */
int tierce_get_many(tierce_space *space, const tierce_id *ids, size_t count, tierce_value *values,
                    int *results);

/* If this caller must load, `loader` runs on its thread. */
int tierce_get_with(tierce_space *space, const char *id, size_t id_len, tierce_loader loader,
                    void *user, tierce_value *value);

/* As tierce_get, or TIERCE_LOAD with a load that the caller must complete, even
 * after its time is up. `wait_ms` bounds the wait for another caller's load: 0 is
 * load_timeout, and TIERCE_OFF returns TIERCE_BUSY in place of waiting. */
int tierce_fetch(tierce_space *space, const char *id, size_t id_len, int64_t wait_ms,
                 tierce_value *value, tierce_load **load);

/* tierce_fetch with `refresh_ahead` and `stale_while_refresh`: when a value is due for a refresh,
 * one caller gets it together with a load. Use the value at once, and complete the load when you
 * can. So look at `*load` whatever the result. TIERCE_FULL replaces TIERCE_BUSY if no permit was
 * free. */
int tierce_fetch_ahead(tierce_space *space, const char *id, size_t id_len, int64_t wait_ms,
                       tierce_value *value, tierce_load **load);

/* Copies the ids and reads them in the background, behind real traffic. */
int tierce_warm(tierce_space *space, const tierce_id *ids, size_t count);

/* ---- Loading ---- */

tierce_id tierce_load_id(const tierce_load *load); /* followed by a NUL */
int64_t tierce_load_time_left_ms(const tierce_load *load);
void *tierce_load_thread_data(const tierce_load *load); /* NULL unless on a worker */

/* A refused TTL or tag also fails the load, so that nothing is cached without it. */
int tierce_load_ttl(tierce_load *load, int64_t ttl_ms);
int tierce_load_tag(tierce_load *load, const char *tag, size_t tag_len);
void tierce_load_version(tierce_load *load, uint64_t version);

/* For a value whose tags cannot all be named: every tag that begins with `prefix` voids it. So do
 * the others that agree with it up to its first colon, and all tags if it has none. */
int tierce_load_tag_prefix(tierce_load *load, const char *prefix, size_t prefix_len);

/* Says which data this load read. If the space had another, it drops its copies and changes over.
 */
void tierce_load_dataset(tierce_load *load, uint64_t dataset);

/* Says that the value is made of no rows, as an empty list is, so the key filter may lack its id.
 */
void tierce_load_no_rows(tierce_load *load);

/* Exactly one of these six completes a load, which must not be used afterwards.
 * The first two return TIERCE_OK, TIERCE_OVERTAKEN or an error. */
int tierce_load_value(tierce_load *load, const void *data, size_t size);
int tierce_load_absent(tierce_load *load);
/* A failure of the query, which counts against the space's breaker. */
int tierce_load_fail(tierce_load *load, const char *why);
/* The same for a fetch, which then gets the stale copy or the fallback, or else TIERCE_ELOAD. */
int tierce_load_fall_back(tierce_load *load, const char *why, tierce_value *value);
/* A failure to reach the database at all, which counts against the origin's breaker. */
int tierce_load_unreachable(tierce_load *load, const char *why);
/* A failure that is this id's own: not retried, and not held against any breaker. */
int tierce_load_reject(tierce_load *load, const char *why);

/* Anything but TIERCE_OK asks the scanner to stop and return it. */
int tierce_scan_id(tierce_scan *scan, const char *id, size_t id_len);
int tierce_scan_fail(tierce_scan *scan, const char *why);
void *tierce_scan_thread_data(const tierce_scan *scan);

/* ---- Writing: commit to the database first ----
 * TIERCE_OK: Redis has it. TIERCE_QUEUED: it holds on this node, and is retried. */

int tierce_invalidate(tierce_space *space, const char *id, size_t id_len);
/* For bulk jobs. While Redis is up it takes as long as that needs, and never becomes a clear. */
int tierce_invalidate_many(tierce_space *space, const tierce_id *ids, size_t count);
/* A whole key, <space>:<id>, or the name of a space without parts. It need not be open here. */
int tierce_invalidate_key(tierce *cache, const char *key, size_t key_len);
/* Every key that begins with these whole parts, such as "orders:1:400", in constant time. */
int tierce_invalidate_prefix(tierce *cache, const char *prefix, size_t prefix_len);
int tierce_invalidate_tag(tierce *cache, const char *tag, size_t tag_len);
int tierce_clear(tierce_space *space);
/* The space of this name and every space under it, open here or not. */
int tierce_clear_module(tierce *cache, const char *module);

/* TIERCE_QUEUED: the key is invalidated, and the value may not have been kept;
 * tierce_error says why, also inside a callback.
 * TIERCE_OVERTAKEN: the cache holds a higher version. */
int tierce_set(tierce_space *space, const char *id, size_t id_len, const void *data, size_t size,
               const tierce_set_options *options);

/* Waits until every earlier write and its second delete have reached Redis.
 * TIERCE_QUEUED if `timeout_ms` passes first; 0 waits 10 s. */
int tierce_flush(tierce *cache, int64_t timeout_ms);

/* Catches up with other nodes' writes. After TIERCE_OK, this node gives nothing as fresh whose
 * invalidation had returned TIERCE_OK anywhere before the call. It takes one round trip to Redis.
 * TIERCE_EREDIS or TIERCE_ETIMEDOUT if that fails; a `timeout_ms` of 0 is redis_timeout. */
int tierce_sync(tierce *cache, int64_t timeout_ms);

/* ---- Changes that depend on what is cached ----
 * For spaces without a loader. Each is atomic across nodes, and takes effect between its call and
 * its result. They ask Redis, so while it is away they return TIERCE_EREDIS and change nothing.
 * After TIERCE_EUNCERTAIN the change was made once or not at all. A failover may void any value.
 * A `ttl_ms` is as in tierce_set_options. */

/* TIERCE_OK, or TIERCE_EXISTS. */
int tierce_add(tierce_space *space, const char *id, size_t id_len, const void *data, size_t size,
               const tierce_set_options *options);

/* TIERCE_OK, or TIERCE_ABSENT. */
int tierce_replace(tierce_space *space, const char *id, size_t id_len, const void *data,
                   size_t size, const tierce_set_options *options);

/* Adds to a value that is a 64-bit integer in decimal, and keeps its lifetime. A key without a
 * value starts from 0 and gets `ttl_ms`. `sum` may be NULL. TIERCE_ENOTNUMBER or TIERCE_EOVERFLOW
 * leave the value as it is. */
int tierce_increment(tierce_space *space, const char *id, size_t id_len, int64_t by, int64_t ttl_ms,
                     int64_t *sum);
/* The same, or TIERCE_ABSENT. */
int tierce_increment_existing(tierce_space *space, const char *id, size_t id_len, int64_t by,
                              int64_t *sum);

/* Gives the value a new lifetime: TIERCE_OK, or TIERCE_ABSENT. */
int tierce_expire(tierce_space *space, const char *id, size_t id_len, int64_t ttl_ms);

/* Deletes the value and gives it to this caller alone: TIERCE_OK, or TIERCE_ABSENT. */
int tierce_take(tierce_space *space, const char *id, size_t id_len, tierce_value *value);

/* Invalidates the key, and says whether it had a value: TIERCE_OK or TIERCE_ABSENT. If Redis does
 * not say, the result is TIERCE_QUEUED, as for tierce_invalidate. */
int tierce_delete(tierce_space *space, const char *id, size_t id_len);

typedef enum {
    TIERCE_ACTION_STORE,
    TIERCE_ACTION_INCREMENT,
    TIERCE_ACTION_INCREMENT_FLOAT, /* by the number that `data` spells, such as "-1.5e3" */
    TIERCE_ACTION_EXPIRE,
    TIERCE_ACTION_DELETE
} tierce_action;

enum tierce_condition {
    TIERCE_IF_ABSENT = 1,
    TIERCE_IF_PRESENT = 2,
    /* These four are about the lifetime of a value that is present. */
    TIERCE_IF_ENDLESS = 4,
    TIERCE_IF_EXPIRING = 8,
    TIERCE_IF_LONGER = 16, /* the new one is longer than what is left; that of a delete is 0 */
    TIERCE_IF_SHORTER = 32
};

typedef struct tierce_change {
    size_t size;
    tierce_action action;
    unsigned only_if; /* conditions, all of which must hold */
    const void *data;
    size_t data_size;
    int64_t by;
    const tierce_set_options *options; /* for a new value; TIERCE_ACTION_EXPIRE takes its ttl_ms */
    bool keeps_ttl;                    /* a stored value takes over the earlier one's lifetime */
} tierce_change;

/* The general form of the calls above. TIERCE_ABSENT or TIERCE_EXISTS say why nothing was changed.
 * `value`, unless NULL, gets the sum of an increment, and otherwise the earlier value, whose
 * `ttl_ms` is 0 if there was none. A delete without conditions or `value` is tierce_delete. */
int tierce_apply(tierce_space *space, const char *id, size_t id_len, const tierce_change *change,
                 tierce_value *value);

/* Gives a page of the ids that have a value and match a pattern as in Redis's SCAN; NULL matches
 * all. Start with a cursor of 0, and go on until it is 0 again. An id that is there all the while
 * comes at least once, unless the shards change. A page may be empty, and `count` is only a hint of
 * its size. It also frees Redis of the records that it finds voided by a clear or a tag. */
int tierce_list(tierce_space *space, const char *pattern, size_t pattern_len, size_t count,
                uint64_t *cursor, tierce_value *page);
/* Steps through a page, from an `*at` of 0. False at its end. */
bool tierce_list_next(const tierce_value *page, size_t *at, tierce_id *id);

/* ---- The async API ----
 * A call returns TIERCE_PENDING, and then its callback runs exactly once, inside
 * tierce_poll. Any other result is the answer itself, and no callback runs: a
 * read that hits L1 has filled `hit`. A write holds on this node at once. */

typedef struct tierce_reply {
    int result;
    const char *error;  /* the cause, if result is negative */
    tierce_value value; /* lent until the callback returns */
    tierce_load *load;  /* with TIERCE_LOAD, or with a value from tierce_fetch_ahead_async */
    int64_t sum;        /* of an increment */
    uint64_t cursor;    /* of a listing */
} tierce_reply;

typedef struct tierce_async {
    tierce_queue *queue;
    void (*callback)(const tierce_reply *reply, void *user);
    void *user;
    int64_t timeout_ms;      /* reads, flushes and syncs: as in the blocking forms */
    tierce_request *request; /* out: for tierce_cancel, until the callback runs */
} tierce_async;

/* One for each event loop. Closing runs open callbacks with TIERCE_ECANCELED,
 * and may be done in a callback. */
int tierce_queue_open(tierce_queue **queue, tierce *cache);
void tierce_queue_close(tierce_queue *queue);

/* Readable while tierce_poll has work. */
int tierce_queue_fd(const tierce_queue *queue);

/* Runs the callbacks that are due, and sends the requests made since the last
 * poll as one batch. Never blocks. Returns the number of callbacks, or an error. */
int tierce_poll(tierce_queue *queue);

/* The callback gets TIERCE_ECANCELED from the next poll. A write still takes effect. */
void tierce_cancel(tierce_request *request);

int tierce_get_async(tierce_space *space, const char *id, size_t id_len, tierce_value *hit,
                     tierce_async *async);
int tierce_peek_async(tierce_space *space, const char *id, size_t id_len, tierce_value *hit,
                      tierce_async *async);
int tierce_fetch_async(tierce_space *space, const char *id, size_t id_len, tierce_value *hit,
                       tierce_async *async);
int tierce_fetch_ahead_async(tierce_space *space, const char *id, size_t id_len, tierce_value *hit,
                             tierce_async *async);
int tierce_invalidate_async(tierce_space *space, const char *id, size_t id_len,
                            tierce_async *async);
int tierce_invalidate_key_async(tierce *cache, const char *key, size_t key_len,
                                tierce_async *async);
int tierce_invalidate_prefix_async(tierce *cache, const char *prefix, size_t prefix_len,
                                   tierce_async *async);
int tierce_invalidate_tag_async(tierce *cache, const char *tag, size_t tag_len,
                                tierce_async *async);
int tierce_clear_async(tierce_space *space, tierce_async *async);
int tierce_clear_module_async(tierce *cache, const char *module, tierce_async *async);
int tierce_set_async(tierce_space *space, const char *id, size_t id_len, const void *data,
                     size_t size, const tierce_set_options *options, tierce_async *async);
int tierce_flush_async(tierce *cache, tierce_async *async);
int tierce_sync_async(tierce *cache, tierce_async *async);

/* These do not hold on this node before their result, and one that is cancelled may not take
 * effect. Those of one key are made in the order of their calls. Only a result that comes at once
 * fills `sum`, `value`, `cursor` or `page`; a later one has them in its reply. */
int tierce_add_async(tierce_space *space, const char *id, size_t id_len, const void *data,
                     size_t size, const tierce_set_options *options, tierce_async *async);
int tierce_replace_async(tierce_space *space, const char *id, size_t id_len, const void *data,
                         size_t size, const tierce_set_options *options, tierce_async *async);
int tierce_increment_async(tierce_space *space, const char *id, size_t id_len, int64_t by,
                           int64_t ttl_ms, int64_t *sum, tierce_async *async);
int tierce_increment_existing_async(tierce_space *space, const char *id, size_t id_len, int64_t by,
                                    int64_t *sum, tierce_async *async);
int tierce_expire_async(tierce_space *space, const char *id, size_t id_len, int64_t ttl_ms,
                        tierce_async *async);
int tierce_take_async(tierce_space *space, const char *id, size_t id_len, tierce_value *value,
                      tierce_async *async);
int tierce_delete_async(tierce_space *space, const char *id, size_t id_len, tierce_async *async);
int tierce_apply_async(tierce_space *space, const char *id, size_t id_len,
                       const tierce_change *change, tierce_value *value, tierce_async *async);
int tierce_list_async(tierce_space *space, const char *pattern, size_t pattern_len, size_t count,
                      uint64_t *cursor, tierce_value *page, tierce_async *async);

/* ---- Steering ---- */

typedef enum {
    TIERCE_MODE_NORMAL,
    TIERCE_MODE_DEGRADED,   /* optional spaces stop loading; stale copies are served at once */
    TIERCE_MODE_CACHE_ONLY, /* no loads; stale windows do not close */
    TIERCE_MODE_BYPASS      /* every read loads, still guarded */
} tierce_mode;

/* The mode returns to normal after `for_ms`; 0 is 15 minutes. */
int tierce_set_mode(tierce *cache, tierce_mode mode, int64_t for_ms);
const char *tierce_mode_name(tierce_mode mode); /* "cache-only"; NULL past the last */

/* The ring. A change reaches every node through the shards, and needs all that
 * stay to be up. `member` is a URL, or the name that one gave. */
int tierce_ring_add(tierce *cache, const char *url);
int tierce_ring_remove(tierce *cache, const char *member);

/* ---- Watching ----
 * Start each struct from TIERCE_INIT. A snapshot of a space, origin or shard
 * fills its own group; one of the cache fills all, with sums or the worst case. */

#define TIERCE_BUCKETS 16

/* Bucket i counts times up to 125 microseconds << i; the last counts the rest. */
typedef struct tierce_histogram {
    uint64_t buckets[TIERCE_BUCKETS];
    uint64_t sum_us;
} tierce_histogram;

typedef struct tierce_snapshot {
    size_t size;

    /* Space. Each read counts in exactly one of the first seven. */
    uint64_t l1_hits, l2_hits;
    uint64_t origin_answers; /* reads answered by a load, their own or a shared one */
    uint64_t filtered, fallbacks, errors;
    uint64_t misses; /* peeks, reads without a loader, and fetches left to load or told to wait */
    uint64_t stale, absent; /* answers of these kinds, at any level */
    uint64_t shed;          /* loads refused by the guard */
    uint64_t refreshes, invalidations, sets;
    uint64_t warm_pending;
    uint64_t filter_ready; /* filters that answer now */
    uint64_t filter_bytes;

    /* Origin. */
    uint64_t origin_loads; /* keys given to a loader */
    uint64_t origin_calls; /* loader calls: a batch is one */
    uint64_t origin_failures, origin_timeouts;
    uint64_t outage_reloads;
    uint64_t loads_running, loads_queued, loads_overdue, max_loads;
    uint64_t origin_breaker_open;
    uint64_t degraded; /* origins that entered that mode by themselves */
    tierce_histogram origin_latency;

    /* Shard. */
    uint64_t redis_up; /* shards that reads use now */
    uint64_t redis_breaker_open;
    uint64_t redis_reads; /* keys asked for */
    uint64_t redis_failures, redis_connections;
    uint64_t log_applied; /* invalidations taken from the log */
    uint64_t gaps, eras;
    uint64_t unconfirmed_ms; /* since the last confirmation */
    uint64_t outbox_items, outbox_bytes, outbox_age_ms, outbox_collapses;
    tierce_histogram redis_latency, invalidation_lag;

    /* Cache. */
    uint64_t shards;
    uint64_t entries, evictions;
    uint64_t memory_bytes, memory_limit_bytes;
    uint64_t flights;
    uint64_t mode; /* a tierce_mode: the one set by hand, else degraded if an origin is */
    uint64_t mode_left_ms;
    uint64_t max_lag_ms;

    /* Space, again. */
    uint64_t breaker_open;
    uint64_t followed, feed_lag_ms;
    uint64_t feed_lapsed; /* followed spaces that no feed has vouched for within max_lag */
    uint64_t loads, load_failures, load_timeouts;
    uint64_t loads_failing, loads_slow; /* spaces whose loads are so now */
    uint64_t reloads; /* loads that were compared with an earlier value, which nobody invalidated */
    uint64_t unannounced_changes; /* those that found another value */
    tierce_histogram load_latency;
} tierce_snapshot;

/* What a space's loads have shown lately. */
typedef struct tierce_space_info {
    size_t size;
    char origin[TIERCE_MAX_NAME + 1]; /* its name */
    bool has_loader;
    bool at_limit; /* just now, loads were shed for want of a permit */

    char error[320]; /* of the last load that failed, or "" */
    char cause[320]; /* the same without the id, numbers and quoted text, which may be private */
    int64_t error_age_ms;
    bool unreachable; /* that load could not reach the origin */

    int64_t load_us;        /* how long a load takes now; 0 before the first */
    int64_t former_load_us; /* how long it took before it became much slower, or 0 */

    uint64_t reloads, unannounced_changes; /* as in a snapshot, but of the last 5 to 10 minutes */
    char changed_id[TIERCE_MAX_ID];        /* of the last such change */
    size_t changed_id_size;
} tierce_space_info;

typedef struct tierce_shard_info {
    size_t size;
    char name[256];           /* its URL without credentials, or the name that it gives */
    char problem[256];        /* why it is not in use, or "" */
    char eviction_policy[32]; /* "" if the server does not say */
    double share;             /* of all keys */
    uint32_t weight, ring_version;
    char advice[256]; /* a missing right that weakens a promise, or "" */
} tierce_shard_info;

int tierce_stats(tierce *cache, tierce_snapshot *snapshot);
int tierce_space_stats(tierce_space *space, tierce_snapshot *snapshot);
int tierce_space_describe(tierce_space *space, tierce_space_info *info);
int tierce_origin_stats(tierce_origin *origin, tierce_snapshot *snapshot);
/* Either result may be NULL. */
int tierce_shard_stats(tierce *cache, size_t index, tierce_snapshot *snapshot,
                       tierce_shard_info *info);

/* NULL past the last. */
tierce_space *tierce_space_at(tierce *cache, size_t index);
tierce_origin *tierce_origin_at(tierce *cache, size_t index);
const char *tierce_origin_name(const tierce_origin *origin);

/* The metric table: one row for each field of a snapshot. */
typedef enum { TIERCE_COUNTER, TIERCE_GAUGE, TIERCE_HISTOGRAM } tierce_metric_type;

typedef struct tierce_metric_info {
    tierce_scope scope;
    tierce_metric_type type;
    const char *name; /* the field's */
    size_t offset;
    const char *help;
} tierce_metric_info;

const tierce_metric_info *tierce_metric_at(size_t index); /* NULL past the last */

/* Every metric in the Prometheus text format. */
int tierce_prometheus(tierce *cache, tierce_value *text);

/* Visits up to `most` of a space's most read keys, hottest first, found by sampling. */
typedef void (*tierce_hot_visitor)(tierce_id id, double reads_per_second, void *user);
int tierce_hot_keys(tierce_space *space, size_t most, tierce_hot_visitor visit, void *user);

typedef struct tierce_copy_info {
    bool held, absent, fresh;
    const char *state; /* "fresh", or why not: "expired", "unconfirmed", "invalidated"... */
    size_t value_size;
    int64_t age_ms, ttl_ms;
} tierce_copy_info;

typedef struct tierce_key_info {
    size_t size;
    tierce_copy_info l1, l2;
    bool loading; /* on this node */
    bool in_outbox;
    int64_t lease_left_ms;
    uint64_t version;
    size_t shard;
    size_t tag_count;
    char tags[TIERCE_MAX_TAGS][TIERCE_MAX_TAG + 1]; /* of the record in L2 */
} tierce_key_info;

/* Says where a key is cached and in what state, and changes nothing. */
int tierce_inspect(tierce_space *space, const char *id, size_t id_len, tierce_key_info *info);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
