/* The addon. Only lib/ calls it, and that has checked what users gave. Each cache belongs to the
 * Node environment that opened it, so worker threads share nothing. */
#ifndef TIERCE_NODE_NATIVE_H
#define TIERCE_NODE_NATIVE_H

#define NAPI_VERSION 8
#include <node_api.h>
#include <stdlib.h>
#include <uv.h>

#include "binding/binding.h"
#include "binding/lingering.h"

/* The functions of lib/ that the addon calls; lib/addon.d.ts describes them. */
#define HOOKS(X) X(reply) X(release) X(log) X(scan) X(partOf) X(errorFor)

#define HOOK_CONSTANT(name) HOOK_##name,
enum hook { HOOKS(HOOK_CONSTANT) HOOK_COUNT };

struct cache {
    napi_env env;
    struct binding *binding;
    struct list spaces;
    napi_ref hooks[HOOK_COUNT];
    napi_async_context context;

    /* requests.c */
    tierce_queue *queue;
    uv_poll_t watcher;
    struct buffer requests; /* a pointer to each, by the number that lib/ gave it */
    size_t pending_count;
    uv_idle_t lingerer; /* while it is active, the event loop does not sleep */
    struct lingering lingering;

    /* scans.c */
    uv_async_t scan_signal;
    pthread_mutex_t scan_lock;
    pthread_cond_t scan_ended;
    bool refuses_scans;

    /* closing.c */
    bool has_object;
    unsigned steps_left; /* of its closing: handles of the loop, and the work below */
    napi_async_cleanup_hook_handle cleanup;
    napi_async_work closing;
    napi_deferred closed;
    char loss[ERROR_SIZE]; /* "" unless invalidations never reached Redis */
};

struct space {
    struct list node;
    struct cache *cache;
    struct binding_space *binding;
    uint32_t scanner; /* what lib/ calls its allKeys */
    /* For hitByNumbers: what an entry keeps, and then the parts of its key. JavaScript owns it. */
    int32_t *numbers;
    bool is_binary; /* its values reach JavaScript as buffers, even if they are text */

    /* Under the cache's scan_lock. */
    tierce_scan *scan; /* while a worker waits for JavaScript to give the ids */
    bool is_scan_announced, is_scan_over;
    int scan_result;
};

/* ---- values.c ---- */

/* Fills `arguments`, with undefined for those left out, and gives the function's own data. */
static inline void *called(napi_env env, napi_callback_info info, size_t count,
                           napi_value *arguments) {
    void *data = NULL;
    napi_get_cb_info(env, info, &count, arguments, NULL, &data);
    return data;
}

static inline napi_value number_of(napi_env env, int32_t number) {
    napi_value value = NULL;
    napi_create_int32(env, number, &value);
    return value;
}

napi_value text_of(napi_env env, const char *text);
napi_value id_of(napi_env env, struct bytes id); /* a character for each byte */
napi_value data_of(const struct space *space, struct bytes data);
napi_value item(napi_env env, napi_value array, uint32_t index);
uint32_t length_of(napi_env env, napi_value array);  /* 0 for what is no array */
int64_t integer_in(napi_env env, napi_value number); /* or a bigint; else 0 */

/* A string in UTF-8, which goes into the empty `room`, or a buffer. Else its data is NULL. */
struct bytes data_in(napi_env env, napi_value value, struct buffer *room);

/* Room for the longest key and one byte more, which the library then refuses. */
enum { NAME_SIZE = TIERCE_MAX_NAME + TIERCE_MAX_ID + 3 };
struct bytes id_in(napi_env env, napi_value id, char room[NAME_SIZE]);

enum { MOST_TEXTS = 128 };

struct texts {
    const char *each[MOST_TEXTS];
    size_t count;
    struct buffer room;
};

/* From an array of strings. Those past MOST_TEXTS are left out. */
int read_texts(napi_env env, napi_value array, struct texts *texts);
void free_texts(struct texts *texts);

/* From names and texts in turn. */
struct settings settings_in(const struct texts *texts, struct setting room[MOST_TEXTS / 2]);

struct method {
    const char *name;
    napi_callback call;
};

/* An object with these functions, up to one without a name, which all get `data`. */
napi_value object_with(napi_env env, const struct method *methods, void *data);

/* ---- hooks.c ---- */

/* NULL if it threw, or JavaScript can no longer run. */
napi_value call_hook(const struct cache *cache, enum hook hook, size_t count,
                     const napi_value *arguments);

/* The same from the event loop. The promises that it settles run before it returns. */
void call_hook_from_loop(const struct cache *cache, enum hook hook, size_t count,
                         const napi_value *arguments);

/* Throws the error for a result, with tierce_error as its message, and gives NULL. */
COLD napi_value fail(const struct cache *cache, int result);

void do_chores(const struct cache *cache);

/* ---- ids.c ---- */

/* False if it has thrown. */
bool write_id(const struct space *space, const napi_value *parts, size_t count,
              struct id_writer *id);
napi_value space_id(napi_env env, napi_callback_info info);
napi_value space_parts(napi_env env, napi_callback_info info);

/* ---- requests.c ---- */

/* Starts the cache, and puts its queue into the event loop, unless that is done. */
int run_cache(struct cache *cache);
/* Ends the waits without a reply, and gives up the loads. */
void end_requests(struct cache *cache);
void free_requests(struct cache *cache);
napi_value cache_start(napi_env env, napi_callback_info info);
napi_value space_start(napi_env env, napi_callback_info info);
napi_value space_complete(napi_env env, napi_callback_info info);
napi_value space_fall_back(napi_env env, napi_callback_info info);
napi_value cache_give_up(napi_env env, napi_callback_info info);

/* ---- scans.c ---- */

void open_scans(struct cache *cache, uv_loop_t *loop);
void end_scans(struct cache *cache);
int scan_space(tierce_scan *scan, void *space);
napi_value space_scan_ids(napi_env env, napi_callback_info info);
napi_value space_end_scan(napi_env env, napi_callback_info info);

/* ---- space.c ---- */

napi_value cache_space(napi_env env, napi_callback_info info);

/* ---- watching.c ---- */

napi_value cache_stats(napi_env env, napi_callback_info info);
napi_value space_stats(napi_env env, napi_callback_info info);
napi_value cache_prometheus(napi_env env, napi_callback_info info);

/* ---- closing.c ---- */

/* Ties the cache's life to its object, and has it closed when the environment ends. */
void hold_cache(struct cache *cache, napi_value object);
napi_value cache_close(napi_env env, napi_callback_info info);
napi_value cache_close_now(napi_env env, napi_callback_info info);

#endif
