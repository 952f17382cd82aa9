/* tierce inspect */
#include "cli/cli.h"
#include "cli/client.h"

static double seconds(const json_t *object, const char *key) {
    return number_at(object, key) / 1000;
}

static void print_text(const char *before, const json_t *text) {
    fputs(before, stdout);
    if (json_is_string(text))
        cli_print_bytes((struct bytes){json_string_value(text), json_string_length(text)});
}

static void print_copy(const char *label, const json_t *copy) {
    print_text(label, json_object_get(copy, "state"));
    if (!json_is_true(json_object_get(copy, "held"))) {
        putchar('\n');
        return;
    }
    if (json_is_true(json_object_get(copy, "absent")))
        printf(", no such row");
    else
        printf(", %.0f bytes", number_at(copy, "size"));
    printf(", %.1f s old", seconds(copy, "age_ms"));
    if (number_at(copy, "ttl_ms") > (double)TIERCE_MAX_TTL_MS)
        puts(", does not expire");
    else
        printf(", %.1f s left\n", seconds(copy, "ttl_ms"));
}

static void print(const json_t *info) {
    const json_t *shard = json_object_get(info, "shard");
    const json_t *problem = json_object_get(info, "shard_problem");
    const json_t *tags = json_object_get(info, "tags");
    print_text("space    ", json_object_get(info, "space"));
    print_text("\nid       ", json_object_get(info, "id"));
    print_copy("\nL1       ", json_object_get(info, "l1"));
    print_copy("L2       ", json_object_get(info, "l2"));
    if (json_is_string(shard)) {
        print_text("shard    ", shard);
        print_text(json_is_string(problem) ? ": " : "", problem);
        putchar('\n');
    }
    for (size_t i = 0; i < json_array_size(tags); i++)
        print_text(i ? ", " : "tags     ", json_array_get(tags, i));
    fputs(json_array_size(tags) ? "\n" : "", stdout);
    if (seconds(info, "lease_left_ms") > 0)
        printf("lease    held for a load, %.1f s left\n", seconds(info, "lease_left_ms"));
    if (json_is_true(json_object_get(info, "loading")))
        puts("flight   this sidecar is loading it now");
    if (json_is_true(json_object_get(info, "in_outbox")))
        puts("outbox   its invalidation has not reached Redis yet");
}

int cli_inspect(const struct invocation *invocation) {
    struct client client;
    const redisReply *reply = NULL;
    if (!client_open(&client, invocation->config)) {
        client_send(&client, (const char *[]){"TIERCE.INSPECT", invocation->operands[0], NULL},
                    NULL, 0);
        reply = client_expect(&client, REDIS_REPLY_STRING);
    }
    json_error_t error;
    json_t *info = reply ? json_loadb(reply->str, reply->len, JSON_ALLOW_NUL, &error) : NULL;
    int code = info ? EXIT_DONE : cli_fail(invocation, "%s", reply ? error.text : tierce_error());
    if (info && invocation->json)
        cli_print_json(json_incref(info));
    else if (info)
        print(info);
    json_decref(info);
    client_close(&client);
    return code;
}
