/* What the packages for other languages need beside tierce.h: a cache that is set up from text,
 * starts at its first use and again after a fork, and keeps decoded objects beside their entries.
 *
 * A binding belongs to one interpreter, which makes one call at a time, by its lock or its single
 * thread. No function here waits or calls back, except where it says so. */
#ifndef TIERCE_BINDING_H
#define TIERCE_BINDING_H

#include <assert.h>
#include <pthread.h>

#include "base/error.h"
#include "base/list.h"
#include "base/notices.h"
#include "base/timers.h"
#include "runtime/hosted.h"
#include "store/kept.h"
#include "tierce-sql.h"

/* An option of docs/options.md. */
struct setting {
    const char *name, *text;
};

struct settings {
    const struct setting *each;
    size_t count;
};

enum binding_state {
    BINDING_IDLE, /* its cache only checks what is opened in it */
    BINDING_RUNNING,
    BINDING_CLOSING,
    BINDING_CLOSED
};

struct binding {
    _Atomic enum binding_state state;
    unsigned forks; /* of this process, when `cache` was opened */
    tierce *cache;  /* valid after tierce__binding_run, and until the next call of that */
    struct keeper keeper;

    tierce_options options;
    struct list origins, spaces, texts;
    struct timer patience; /* ends the first second, in which redis_timeout is at least that */
    pthread_mutex_t notices_lock;
    struct notices notices;
};

struct binding_space {
    struct binding *binding;
    tierce_space *space; /* valid as long as the binding's `cache` */
    int64_t max_batch, load_timeout_ms;
    size_t part_count;
    tierce_sql_id_type types[TIERCE_MAX_PARTS]; /* 0: any */

    struct list node;
    const char *name;
    struct binding_origin *shared_origin;
    tierce_space_options options;
    tierce_origin_options origin_options;
};

static inline const char *binding_type_name(tierce_sql_id_type type) {
    static const char *const names[] = {"int", "uuid", "text", "text_ci", "date"};
    return names[type - TIERCE_SQL_INT];
}

/* ---- binding.c ---- */

int tierce__binding_open(struct binding **binding, struct settings settings);

static inline bool binding_is_running(const struct binding *binding) {
    return atomic_load_explicit(&binding->state, memory_order_relaxed) == BINDING_RUNNING &&
           binding->forks == tierce__forks;
}

/* Before any use of `cache` or a `space`. Starts them in this process, unless that is done. */
int tierce__binding_run(struct binding *binding);

/* Closing takes two calls, with the queues closed between them. The first fails if closing has
 * begun. The second waits, may be made without the interpreter's lock, and returns as tierce_close
 * does. Afterwards take the released objects, and free the binding. */
int tierce__binding_refuse(struct binding *binding);
int tierce__binding_close(struct binding *binding);
void tierce__binding_free(struct binding *binding);

int tierce__binding_origin(struct binding *binding, const char *name, struct settings settings);

struct space_plan {
    const char *name;
    const char *origin; /* NULL: one of its own, which takes the settings of an origin too */
    struct settings settings;
    size_t part_count;
    const char *types[TIERCE_MAX_PARTS]; /* "int", "uuid"... or NULL */
    struct bytes fallback;
    tierce_scanner scan; /* runs on a worker */
    void *user;
};

/* A space whose callers load for themselves. It lives as long as the binding. */
int tierce__binding_space(struct binding_space **space, struct binding *binding,
                          const struct space_plan *plan);

/* ---- calls.c: for a binding that is running ---- */

/* Those up to CLEAR are a space's. */
// clang-format off
#define OPERATIONS(X)                                                                              \
    X(PEEK) X(FETCH) X(FETCH_NESTED) X(SET) X(ADD) X(INCREMENT) X(EXPIRE) X(DELETE) X(INVALIDATE)  \
    X(LIST) X(CLEAR) X(INVALIDATE_KEY) X(INVALIDATE_PREFIX) X(INVALIDATE_TAG) X(CLEAR_MODULE)      \
    X(FLUSH) X(SYNC)
// clang-format on

#define OPERATION_CONSTANT(name) OP_##name,
enum operation { OPERATIONS(OPERATION_CONSTANT) };

struct binding_call {
    enum operation operation;
    const struct binding_space *space; /* NULL for an operation of the cache */
    struct bytes name;                 /* an id, key, prefix, tag or module, followed by a NUL */
    struct bytes data;
    int64_t duration_ms; /* a lifetime, or else the longest wait */
    /* A version, an increment or a cursor. A result that comes at once replaces the last two. */
    int64_t *amount;
    tierce_value *value; /* for a result that comes at once */
    size_t tag_count;    /* too many are an error, and are not read */
    const char **tags;
};

/* As the async API. It sets the timeout of `async`. */
int tierce__binding_start(const struct binding *binding, const struct binding_call *call,
                          tierce_async *async);

/* Completes and clears `*load` with the call's data (NULL: no such row), lifetime, version and
 * tags. TIERCE_OVERTAKEN: it came too late to be stored. After an error the load is still open. */
int tierce__binding_complete(tierce_load **load, const struct binding_call *call);

int tierce__binding_set_mode(const struct binding *binding, const char *name, int64_t for_ms);

/* ---- kept.c ---- */

/* As tierce__hit_kept. TIERCE_MISS unless the binding is running. */
static inline int binding_hit(const struct binding_space *space, struct bytes id, bool would_fetch,
                              tierce_value *value, uintptr_t *object) {
    return LIKELY(binding_is_running(space->binding))
               ? tierce__hit_kept(space->space, id.data, id.size, would_fetch, value, object)
               : TIERCE_MISS;
}

/* After a hit that gave a value and no object. As tierce__store_keep. */
bool tierce__binding_keep(const struct binding_space *space, struct bytes id, struct bytes value,
                          uintptr_t object, size_t bytes);

/* Whether objects or log lines wait to be taken. Ask in every call, hits too. */
static inline bool binding_has_chores(const struct binding *binding) {
    return atomic_load_explicit(&binding->keeper.needs_owner, memory_order_relaxed);
}

enum { MOST_CHORES = 64 };

struct chores {
    uintptr_t released[MOST_CHORES]; /* for the language to free */
    size_t released_count;
    struct buffer lines; /* as in base/notices.h; the caller frees it */
};

/* False if there were none. */
bool tierce__binding_take_chores(struct binding *binding, struct chores *chores);

/* ---- id.c ---- */

/* A number is written in decimal, and is then the same part as that text. */
enum part_kind {
    PART_TEXT, /* UTF-8 */
    PART_NULL,
    PART_FALSE,
    PART_TRUE,
    PART_OTHER /* any bytes, which the language keeps apart among its types */
};

/* Begin with id_start, and add each part, or the first few for a prefix. */
struct id_writer {
    size_t size, count;
    char data[TIERCE_MAX_ID];
};

static inline void id_start(struct id_writer *id) {
    id->size = id->count = 0;
}

static inline struct bytes id_bytes(const struct id_writer *id) {
    return (struct bytes){id->data, id->size};
}

int tierce__id_add(struct id_writer *id, const struct binding_space *space, enum part_kind kind,
                   struct bytes text);
int tierce__id_add_integer(struct id_writer *id, const struct binding_space *space, int64_t number);

#endif
