/* The public changes that depend on what is cached, and listing. Only the blocking forms have no
 * `async`. */
#include "runtime/cache.h"

static int apply(tierce_space *space, const char *id, size_t id_len, const tierce_change *change,
                 tierce_value *value, tierce_async *const *async) {
    return tierce__start_write(
        &(struct write_order){WRITE_CHANGE, space, {id, id_len}, .change = change, .result = value},
        async);
}

int tierce_apply(tierce_space *space, const char *id, size_t id_len, const tierce_change *change,
                 tierce_value *value) {
    return apply(space, id, id_len, change, value, NULL);
}

int tierce_apply_async(tierce_space *space, const char *id, size_t id_len,
                       const tierce_change *change, tierce_value *value, tierce_async *async) {
    return apply(space, id, id_len, change, value, &async);
}

#define STORE_IF(condition)                                                                        \
    TIERCE_CHANGE(.only_if = (condition), .data = data, .data_size = size, .options = options)

int tierce_add(tierce_space *space, const char *id, size_t id_len, const void *data, size_t size,
               const tierce_set_options *options) {
    return apply(space, id, id_len, STORE_IF(TIERCE_IF_ABSENT), NULL, NULL);
}

int tierce_add_async(tierce_space *space, const char *id, size_t id_len, const void *data,
                     size_t size, const tierce_set_options *options, tierce_async *async) {
    return apply(space, id, id_len, STORE_IF(TIERCE_IF_ABSENT), NULL, &async);
}

int tierce_replace(tierce_space *space, const char *id, size_t id_len, const void *data,
                   size_t size, const tierce_set_options *options) {
    return apply(space, id, id_len, STORE_IF(TIERCE_IF_PRESENT), NULL, NULL);
}

int tierce_replace_async(tierce_space *space, const char *id, size_t id_len, const void *data,
                         size_t size, const tierce_set_options *options, tierce_async *async) {
    return apply(space, id, id_len, STORE_IF(TIERCE_IF_PRESENT), NULL, &async);
}

#define INCREMENT(...)                                                                             \
    (&(struct write_order){                                                                        \
        WRITE_CHANGE,                                                                              \
        space,                                                                                     \
        {id, id_len},                                                                              \
        .sum = sum,                                                                                \
        .change = TIERCE_CHANGE(.action = TIERCE_ACTION_INCREMENT, .by = by, __VA_ARGS__)})

int tierce_increment(tierce_space *space, const char *id, size_t id_len, int64_t by, int64_t ttl_ms,
                     int64_t *sum) {
    return tierce__start_write(INCREMENT(.options = TIERCE_SET_OPTIONS(.ttl_ms = ttl_ms)), NULL);
}

int tierce_increment_async(tierce_space *space, const char *id, size_t id_len, int64_t by,
                           int64_t ttl_ms, int64_t *sum, tierce_async *async) {
    return tierce__start_write(INCREMENT(.options = TIERCE_SET_OPTIONS(.ttl_ms = ttl_ms)), &async);
}

int tierce_increment_existing(tierce_space *space, const char *id, size_t id_len, int64_t by,
                              int64_t *sum) {
    return tierce__start_write(INCREMENT(.only_if = TIERCE_IF_PRESENT), NULL);
}

int tierce_increment_existing_async(tierce_space *space, const char *id, size_t id_len, int64_t by,
                                    int64_t *sum, tierce_async *async) {
    return tierce__start_write(INCREMENT(.only_if = TIERCE_IF_PRESENT), &async);
}

#define EXPIRE                                                                                     \
    TIERCE_CHANGE(.action = TIERCE_ACTION_EXPIRE, .options = TIERCE_SET_OPTIONS(.ttl_ms = ttl_ms))

int tierce_expire(tierce_space *space, const char *id, size_t id_len, int64_t ttl_ms) {
    return apply(space, id, id_len, EXPIRE, NULL, NULL);
}

int tierce_expire_async(tierce_space *space, const char *id, size_t id_len, int64_t ttl_ms,
                        tierce_async *async) {
    return apply(space, id, id_len, EXPIRE, NULL, &async);
}

static const tierce_change deletion = {sizeof deletion, .action = TIERCE_ACTION_DELETE};

static int take(tierce_space *space, const char *id, size_t id_len, tierce_value *value,
                tierce_async *const *async) {
    return value ? apply(space, id, id_len, &deletion, value, async)
                 : tierce__fail(TIERCE_EINVAL, "the value is NULL");
}

int tierce_take(tierce_space *space, const char *id, size_t id_len, tierce_value *value) {
    return take(space, id, id_len, value, NULL);
}

int tierce_take_async(tierce_space *space, const char *id, size_t id_len, tierce_value *value,
                      tierce_async *async) {
    return take(space, id, id_len, value, &async);
}

int tierce_delete(tierce_space *space, const char *id, size_t id_len) {
    return apply(space, id, id_len, &deletion, NULL, NULL);
}

int tierce_delete_async(tierce_space *space, const char *id, size_t id_len, tierce_async *async) {
    return apply(space, id, id_len, &deletion, NULL, &async);
}

#define LISTING                                                                                    \
    (&(struct write_order){WRITE_LIST,                                                             \
                           space,                                                                  \
                           {pattern, pattern_len},                                                 \
                           .count = count,                                                         \
                           .cursor = cursor,                                                       \
                           .result = page})

int tierce_list(tierce_space *space, const char *pattern, size_t pattern_len, size_t count,
                uint64_t *cursor, tierce_value *page) {
    return tierce__start_write(LISTING, NULL);
}

int tierce_list_async(tierce_space *space, const char *pattern, size_t pattern_len, size_t count,
                      uint64_t *cursor, tierce_value *page, tierce_async *async) {
    return tierce__start_write(LISTING, &async);
}
