/* tierce get */
#include <openssl/evp.h>

#include "cli/cli.h"
#include "cli/client.h"

enum { STATE, VALUE, SOURCE, AGE, FIELDS };

static void add_value(json_t *entry, const redisReply *value) {
    json_t *text = value->str ? json_stringn(value->str, value->len) : json_null();
    unsigned char *base64 = text ? NULL : malloc(value->len / 3 * 4 + 5);
    if (base64) {
        EVP_EncodeBlock(base64, (const unsigned char *)value->str, (int)value->len);
        text = json_string((const char *)base64);
    }
    json_object_set_new(entry, base64 ? "value_base64" : "value", text);
    free(base64);
}

/* Here and below, no reply means that tierce_error has the key's failure. */
static json_t *describe(const char *key, const redisReply *reply) {
    json_t *entry = json_pack("{so}", "key", json_of_text(key));
    if (!reply) {
        json_object_set_new(entry, "error", json_of_text(tierce_error()));
        return entry;
    }
    json_object_set_new(entry, "state", json_string(reply->element[STATE]->str));
    add_value(entry, reply->element[VALUE]);
    json_object_set_new(entry, "source", json_string(reply->element[SOURCE]->str));
    json_object_set_new(entry, "age_ms", json_integer(reply->element[AGE]->integer));
    return entry;
}

/* Standard output has a line for each key, and all else goes to standard error. */
static void print(const char *key, const redisReply *reply) {
    if (reply && reply->element[VALUE]->str)
        cli_print_bytes(reply_word(reply->element[VALUE]));
    putchar('\n');
    fflush(stdout);
    if (!reply || strcmp(reply->element[STATE]->str, "hit") != 0)
        fprintf(stderr, "%s: %s\n", key, reply ? reply->element[STATE]->str : tierce_error());
}

static int get_all(const struct invocation *invocation, struct client *client, json_t *entries) {
    int code = EXIT_DONE;
    for (size_t i = 0; i < invocation->operand_count; i++)
        client_send(client, (const char *[]){"TIERCE.GET", invocation->operands[i], NULL}, NULL, 0);
    for (size_t i = 0; i < invocation->operand_count; i++) {
        const redisReply *reply = client_expect(client, REDIS_REPLY_ARRAY);
        if (!client->reply)
            return cli_fail(invocation, "%s", tierce_error());
        if (reply && (reply->elements != FIELDS || !reply->element[STATE]->str))
            return cli_fail(invocation, "an unexpected reply");
        code = reply ? code : EXIT_FAILED;
        if (invocation->json)
            json_array_append_new(entries, describe(invocation->operands[i], reply));
        else
            print(invocation->operands[i], reply);
    }
    if (invocation->json)
        cli_print_json(json_incref(entries));
    return code;
}

int cli_get(const struct invocation *invocation) {
    struct client client;
    json_t *entries = json_array();
    int code = client_open(&client, invocation->config) ? cli_fail(invocation, "%s", tierce_error())
                                                        : get_all(invocation, &client, entries);
    json_decref(entries);
    client_close(&client);
    return code;
}
