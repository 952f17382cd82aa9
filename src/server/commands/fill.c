/* TIERCE.FILL and TIERCE.ABORT. They make no task, and so wait for none. */
#include "base/clock.h"
#include "server/commands/read.h"

struct fill {
    const struct bytes *value; /* NULL: absent */
    int64_t ttl_ms;
    struct bytes tags[TIERCE_MAX_TAGS];
    size_t tag_count;
};

/* Returns what is wrong, or NULL. */
static const char *read_fill(struct fill *fill, const struct bytes *words, size_t count) {
    static const char syntax[] =
        "syntax: TIERCE.FILL key token VALUE value | ABSENT [PX ms] [TAG tag]...";
    size_t at = 1;
    if (word_is(words[0], "VALUE") && count > 1)
        fill->value = &words[at++];
    else if (!word_is(words[0], "ABSENT"))
        return syntax;
    for (; at + 1 < count; at += 2) {
        if (word_is(words[at], "PX")) {
            if (!bytes_to_range(words[at + 1], 1, INT64_MAX, &fill->ttl_ms))
                return "invalid expire time";
            fill->ttl_ms = min_i64(fill->ttl_ms, TIERCE_MAX_TTL_MS); /* a cache may forget sooner */
        } else if (!word_is(words[at], "TAG")) {
            return syntax;
        } else if (fill->tag_count == TIERCE_MAX_TAGS) {
            return "too many tags";
        } else {
            fill->tags[fill->tag_count++] = words[at + 1];
        }
    }
    return at == count ? NULL : syntax;
}

/* NULL if the token is used up, or if the invocation has failed. */
static tierce_load *redeem(struct invocation *invocation, struct bytes text, struct bytes token) {
    struct worker *worker = invocation->connection->worker;
    struct routed_key key;
    enum key_status status = key_read(&key, invocation->connection, text);
    tierce_load *load = NULL;
    if (status != KEY_VALID)
        key_refuse(invocation, status, text);
    else if (tokens_redeem(&worker->server->tokens, token, key.route->space, key.id, &load))
        invocation_fail(invocation, "ERR", tierce_error());
    return load;
}

static bool complete(struct invocation *invocation, tierce_load *load, const struct fill *fill) {
    if (fill->ttl_ms && tierce_load_ttl(load, fill->ttl_ms))
        invocation_fail(invocation, "ERR", tierce_error());
    for (size_t i = 0; i < fill->tag_count; i++)
        if (tierce_load_tag(load, fill->tags[i].data, fill->tags[i].size))
            invocation_fail(invocation, "ERR", tierce_error());
    int result = fill->value ? tierce_load_value(load, fill->value->data, fill->value->size)
                             : tierce_load_absent(load);
    if (result < 0)
        invocation_fail(invocation, result == TIERCE_ETOOBIG ? "ERR" : "UNAVAILABLE",
                        tierce_error());
    return result == TIERCE_OK;
}

void command_fill(struct connection *connection, const struct bytes *words, size_t count) {
    struct invocation *invocation = invocation_begin(connection, NULL);
    if (!invocation)
        return;
    struct fill fill = {0};
    const char *fault = read_fill(&fill, words + 2, count - 2);
    if (fault)
        invocation_fail(invocation, "ERR", fault);
    tierce_load *load = fault ? NULL : redeem(invocation, words[0], words[1]);
    reply_integer(invocation->out, load && complete(invocation, load, &fill));
    invocation_end(invocation);
}

void command_abort(struct connection *connection, const struct bytes *words, size_t count) {
    static const char why[] = "the client sent TIERCE.ABORT";
    struct invocation *invocation = invocation_begin(connection, NULL);
    if (!invocation)
        return;
    bool wants_stale = count > 2;
    if (wants_stale && !word_is(words[2], "STALE"))
        invocation_fail(invocation, "ERR", "syntax: TIERCE.ABORT key token [STALE]");
    tierce_load *load = invocation->error.size ? NULL : redeem(invocation, words[0], words[1]);
    tierce_value *value = &connection->worker->hit;
    int result = load ? tierce_load_fall_back(load, why, wants_stale ? value : NULL) : TIERCE_ELOAD;
    if (!wants_stale)
        reply_integer(invocation->out, load != NULL);
    else if (result >= 0)
        reply_marked(invocation->out, result, value, invocation->resp3);
    else
        invocation_fail(invocation, "UNAVAILABLE", load ? tierce_error() : "the token is used up");
    invocation_end(invocation);
}
