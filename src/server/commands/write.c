/* The commands that invalidate and store. One that names several keys goes on after a bad one:
 * a skipped invalidation would leave an old value behind. */
#include "server/commands/write.h"

#include "base/error.h"
#include "server/aliases.h"

static int start_key(struct task *task, tierce_value *hit, tierce_async *async) {
    (void)hit;
    return tierce_invalidate_async(task->space, task->id.data, task->id.size, async);
}

static int start_delete(struct task *task, tierce_value *hit, tierce_async *async) {
    (void)hit;
    return tierce_delete_async(task->space, task->id.data, task->id.size, async);
}

static tierce *cache_of(const struct task *task) {
    return task->invocation->connection->worker->server->backend.cache;
}

static int start_alias(struct task *task, tierce_value *hit, tierce_async *async) {
    (void)hit;
    int result =
        tierce_invalidate_key_async(cache_of(task), task->data.data, task->data.size, async);
    return result == TIERCE_EINVAL ? TIERCE_OK : result; /* no space can have such a name */
}

static int start_tag(struct task *task, tierce_value *hit, tierce_async *async) {
    (void)hit;
    return tierce_invalidate_tag_async(cache_of(task), task->id.data, task->id.size, async);
}

static int start_prefix(struct task *task, tierce_value *hit, tierce_async *async) {
    (void)hit;
    struct key_text prefix;
    key_write(&prefix, bytes_of(tierce_space_name(task->space)), task->id);
    return tierce_invalidate_prefix_async(cache_of(task), prefix.text, prefix.size, async);
}

static int start_clear(struct task *task, tierce_value *hit, tierce_async *async) {
    (void)hit;
    char module[TIERCE_MAX_NAME + 1];
    if (task->space)
        return tierce_clear_async(task->space, async);
    if (!word_to_text(task->id, module, sizeof module))
        return tierce__fail(TIERCE_EINVAL, "%s is not a module's name",
                            tierce__quote(task->id.data, task->id.size).text);
    return tierce_clear_module_async(cache_of(task), module, async);
}

static int start_set(struct task *task, tierce_value *hit, tierce_async *async) {
    (void)hit;
    return tierce_set_async(task->space, task->id.data, task->id.size, task->data.data,
                            task->data.size, TIERCE_SET_OPTIONS(.ttl_ms = task->ms), async);
}

static void answer_invalidated(struct task *task, const tierce_reply *reply, struct buffer *out) {
    (void)out;
    task->invocation->total += reply->result != TIERCE_ABSENT;
}

static void answer_nothing(struct task *task, const tierce_reply *reply, struct buffer *out) {
    (void)task, (void)reply, (void)out;
}

static void explain_unstored(struct task *task) {
    char message[2 * ERROR_SIZE];
    snprintf(message, sizeof message, "%s; the key is invalidated, but the value is not stored",
             tierce_error());
    invocation_fail(task->invocation, "UNAVAILABLE", message);
}

static const struct action invalidate = {TASK_INVALIDATE, RECORD_KEY, start_key,
                                         .answer = answer_invalidated};
static const struct action deletion = {TASK_CHANGE, RECORD_KEY, start_delete,
                                       .answer = answer_invalidated};
static const struct action invalidate_alias = {TASK_ALIAS, RECORD_KEY, start_alias,
                                               .answer = answer_nothing};
static const struct action invalidate_tag = {TASK_MARK, RECORD_TAG, start_tag,
                                             .answer = answer_invalidated};
static const struct action invalidate_prefix = {TASK_MARK, RECORD_PREFIX, start_prefix,
                                                .answer = answer_invalidated};
static const struct action clear = {TASK_MARK, RECORD_CLEAR, start_clear,
                                    .answer = answer_invalidated};
static const struct action set = {TASK_SET, RECORD_KEY, start_set, answer_nothing,
                                  .queued = explain_unstored};

struct written_key {
    struct invocation *invocation;
    const struct routed_key *key;
};

static void add_alias(struct bytes alias, void *user) {
    const struct written_key *written = user;
    invocation_add(written->invocation, &invalidate_alias, written->key->route->space,
                   written->key->id, alias, 0);
}

void write_key(struct invocation *invocation, const struct action *action,
               const struct routed_key *key, struct bytes value, int64_t ttl_ms) {
    const struct catalog *catalog = invocation->connection->worker->catalog;
    invocation_add(invocation, action, key->route->space, key->id, value, ttl_ms);
    if (!key->route->is_database || key->route == catalog->catch_all)
        aliases_visit(catalog, key->route, key->id, add_alias,
                      &(struct written_key){invocation, key});
}

static void finish_count(const struct invocation *invocation, struct buffer *out) {
    reply_integer(out, invocation->total);
}

static void finish_ok(const struct invocation *invocation, struct buffer *out) {
    (void)invocation;
    reply_status(out, "OK");
}

static void finish_progress(const struct invocation *invocation, struct buffer *out) {
    /* Not a status, which phpredis turns into `true`. */
    resp_text(out, invocation->queued ? "pending" : "done");
}

static void invalidate_key(struct invocation *invocation, struct bytes text) {
    struct routed_key key;
    enum key_status status = key_read(&key, invocation->connection, text);
    bool counts = status == KEY_VALID && invocation->finish == finish_count &&
                  key.route->is_database && !key.route->query;
    if (status == KEY_VALID)
        write_key(invocation, counts ? &deletion : &invalidate, &key, (struct bytes){0}, 0);
    else if (status == KEY_IN_NO_SPACE || invocation->finish == finish_progress)
        /* DEL shows a malformed id by its count, but "done" would hide it. */
        key_refuse(invocation, status, text);
}

static void refuse_prefix(struct invocation *invocation, struct bytes text, const char *why) {
    char message[ERROR_SIZE];
    snprintf(message, sizeof message, "%s is no prefix: %s",
             tierce__quote(text.data, text.size).text, why);
    invocation_fail(invocation, "ERR", message);
}

static void invalidate_one_prefix(struct invocation *invocation, struct bytes text) {
    struct worker *worker = invocation->connection->worker;
    const struct served_space *named = catalog_space(worker->catalog, text);
    struct routed_key key;
    enum key_status status = key_read(&key, invocation->connection, text);
    const tierce_sql_options *sql = key.route ? &key.route->config->sql : NULL;
    if (named && named->config->sql.part_count)
        refuse_prefix(invocation, text, "for all of a space, use TIERCE.INVALIDATE SPACE");
    else if (!sql)
        key_refuse(invocation, status, text);
    else if (!sql->part_count)
        refuse_prefix(invocation, text, "its space has no list of parts under \"id:\"");
    else if (status == KEY_VALID)
        write_key(invocation, &invalidate, &key, (struct bytes){0}, 0);
    else if (tierce_sql_normalize_prefix(sql->parts, sql->part_count, key.id.data, key.id.size,
                                         &key.room))
        refuse_prefix(invocation, text, "it must end in whole parts, each of its type");
    else
        invocation_add(invocation, &invalidate_prefix, key.route->space,
                       (struct bytes){key.room.data, key.room.size}, (struct bytes){0}, 0);
}

static void invalidate_one_tag(struct invocation *invocation, struct bytes tag) {
    invocation_add(invocation, &invalidate_tag, NULL, tag, (struct bytes){0}, 0);
}

static void invalidate_space(struct invocation *invocation, struct bytes name) {
    const struct served_space *route = catalog_space(invocation->connection->worker->catalog, name);
    if (route) {
        invocation_add(invocation, &clear, route->space, bytes_of(""), (struct bytes){0}, 0);
        return;
    }
    char message[ERROR_SIZE];
    snprintf(message, sizeof message, "no space is named %s",
             tierce__quote(name.data, name.size).text);
    invocation_fail(invocation, "NOSPACE", message);
}

static void invalidate_module(struct invocation *invocation, struct bytes name) {
    invocation_add(invocation, &clear, NULL, name, (struct bytes){0}, 0);
}

void command_del(struct connection *connection, const struct bytes *words, size_t count) {
    struct invocation *invocation = invocation_begin(connection, finish_count);
    if (!invocation)
        return;
    for (size_t i = 0; i < count; i++)
        invalidate_key(invocation, words[i]);
    invocation_end(invocation);
}

void command_invalidate(struct connection *connection, const struct bytes *words, size_t count) {
    void (*each)(struct invocation *, struct bytes) =
        word_is(words[0], "KEY")      ? invalidate_key
        : word_is(words[0], "PREFIX") ? invalidate_one_prefix
        : word_is(words[0], "TAG")    ? invalidate_one_tag
        : word_is(words[0], "SPACE")  ? invalidate_space
        : word_is(words[0], "MODULE") ? invalidate_module
                                      : NULL;
    struct invocation *invocation = invocation_begin(connection, finish_progress);
    if (!invocation)
        return;
    if (!each)
        invocation_fail(invocation, "ERR",
                        "syntax: TIERCE.INVALIDATE KEY|PREFIX|TAG|SPACE|MODULE name...");
    for (size_t i = 1; each && i < count; i++)
        each(invocation, words[i]);
    invocation_end(invocation);
}

bool key_read_writable(struct routed_key *key, struct invocation *invocation, struct bytes text) {
    enum key_status status = key_read(key, invocation->connection, text);
    if (status != KEY_IN_NO_SPACE && key->route->query) {
        invalidate_key(invocation, text);
        invocation_fail(
            invocation, "NOTWRITABLE",
            "this space loads from its query: the key is invalidated, and nothing is stored");
        return false;
    }
    if (status != KEY_VALID)
        key_refuse(invocation, status, text);
    return status == KEY_VALID;
}

static void store(struct invocation *invocation, struct bytes text, struct bytes value,
                  int64_t ttl_ms) {
    struct routed_key key;
    if (key_read_writable(&key, invocation, text))
        write_key(invocation, &set, &key, value, ttl_ms ? ttl_ms : key.route->usual_ttl_ms);
}

void store_one(struct connection *connection, struct bytes key, struct bytes value,
               int64_t ttl_ms) {
    struct invocation *invocation = invocation_begin(connection, finish_ok);
    if (!invocation)
        return;
    store(invocation, key, value, ttl_ms);
    invocation_end(invocation);
}

void command_mset(struct connection *connection, const struct bytes *words, size_t count) {
    struct invocation *invocation = invocation_begin(connection, finish_ok);
    if (!invocation)
        return;
    if (count % 2)
        invocation_fail(invocation, "ERR", "wrong number of arguments for 'mset' command");
    for (size_t i = 0; i < count && count % 2 == 0; i += 2)
        store(invocation, words[i], words[i + 1], 0);
    invocation_end(invocation);
}
