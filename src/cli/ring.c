/* tierce ring. It goes to the shards themselves, and every node follows them. */
#include "cli/cli.h"
#include "server/backend.h"

/* An array of the members. NULL without memory. */
static json_t *list_members(tierce *cache, uint32_t *version) {
    tierce_snapshot stats = TIERCE_INIT(tierce_snapshot);
    tierce_shard_info shard = TIERCE_INIT(tierce_shard_info);
    json_t *members = json_array();
    for (size_t i = 0; !tierce_shard_stats(cache, i, &stats, &shard); i++) {
        const char *problem = stats.redis_up ? "" : *shard.problem ? shard.problem : "no answer";
        *version = shard.ring_version;
        json_array_append_new(
            members, json_pack("{so sI sf sb so}", "name", json_of_text(shard.name), "weight",
                               (json_int_t)shard.weight, "share", shard.share, "up",
                               stats.redis_up != 0, "problem", json_of_text(problem)));
    }
    return members;
}

/* Consistent hashing moves only the keys of the members that came or went. */
static double share_missing_from(const json_t *members, const json_t *others) {
    double share = 0;
    for (size_t i = 0; i < json_array_size(members); i++) {
        const json_t *member = json_array_get(members, i);
        bool found = false;
        for (size_t j = 0; j < json_array_size(others); j++)
            found |= json_equal(json_object_get(member, "name"),
                                json_object_get(json_array_get(others, j), "name"));
        share += found ? 0 : number_at(member, "share");
    }
    return share;
}

static void print_members(const json_t *members, uint32_t version) {
    printf("ring version %u\n  share  weight  shard\n", version);
    for (size_t i = 0; i < json_array_size(members); i++) {
        const json_t *member = json_array_get(members, i);
        const char *problem = text_at(member, "problem");
        printf("%6.1f%%  %6.0f  ", 100 * number_at(member, "share"), number_at(member, "weight"));
        cli_print_bytes(bytes_of(text_at(member, "name")));
        printf("%s%s\n", *problem ? "  DOWN: " : "", problem);
    }
}

static int change(const struct invocation *invocation, tierce *cache, const json_t *before) {
    const char *member = invocation->operands[1];
    bool adding = strcmp(invocation->operands[0], "add") == 0;
    if (adding ? tierce_ring_add(cache, member) : tierce_ring_remove(cache, member))
        return cli_fail(invocation, "%s", tierce_error());
    uint32_t version = 0;
    json_t *after = list_members(cache, &version);
    double moved = share_missing_from(before, after) + share_missing_from(after, before);
    if (invocation->json) {
        cli_print_json(json_pack("{sI sO sf}", "version", (json_int_t)version, "members", after,
                                 "moved", moved));
    } else {
        print_members(after, version);
        printf("%.1f%% of the keys move. Running nodes follow; update redis.url for new ones.\n",
               100 * moved);
    }
    json_decref(after);
    return EXIT_DONE;
}

int cli_ring(const struct invocation *invocation) {
    const char *verb = invocation->operands[0];
    bool changes = strcmp(verb, "add") == 0 || strcmp(verb, "remove") == 0;
    if (invocation->operand_count != (changes ? 2 : 1) || (!changes && strcmp(verb, "show") != 0))
        return cli_usage(invocation, "expected show, add URL or remove MEMBER");
    if (!invocation->config->cache.redis)
        return cli_fail(invocation, "%s names no Redis", invocation->config_path);
    struct backend backend;
    if (backend_visit(&backend, invocation->config)) {
        cli_fail(invocation, "%s", tierce_error());
        backend_close(&backend);
        return EXIT_FAILED;
    }
    int code = backend_await_redis(&backend, BACKEND_VISIT_MS) ? EXIT_DONE : EXIT_FAILED;
    uint32_t version = 0;
    json_t *members = list_members(backend.cache, &version);
    if (changes)
        code = change(invocation, backend.cache, members);
    else if (invocation->json)
        cli_print_json(json_pack("{sI sO}", "version", (json_int_t)version, "members", members));
    else
        print_members(members, version);
    json_decref(members);
    backend_close(&backend);
    return code;
}
