/* tierce hot */
#include <event2/http.h>
#include <openssl/crypto.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "cli/fleet.h"
#include "server/admin/figures.h"

enum { USUAL_TOP = 20, MOST_TOP = 250, DEPTH = 4 };

static struct bytes key_of(const json_t *entry) {
    const json_t *key = json_object_get(entry, "key");
    return (struct bytes){json_is_string(key) ? json_string_value(key) : "",
                          json_string_length(key)};
}

/* Returns an object of each key's entry, with the sum of its rates. */
static json_t *add_up(const struct fleet *fleet) {
    json_t *sums = json_object();
    int failed = 0;
    for (size_t i = 0; i < fleet->count; i++) {
        const json_t *keys = json_object_get(fleet->answers[i].json, "keys");
        for (size_t j = 0; j < json_array_size(keys); j++) {
            json_t *entry = json_array_get(keys, j);
            const char *hex = text_at(entry, "key_hex");
            struct bytes key = *hex ? bytes_of(hex) : key_of(entry);
            double sum = number_at(entry, "reads_per_second") +
                         number_at(json_object_getn(sums, key.data, key.size), "reads_per_second");
            failed |= json_object_setn_new(
                sums, key.data, key.size,
                json_with(json_copy(entry), "reads_per_second", json_real(sum)));
        }
    }
    if (failed)
        json_decref(sums);
    return failed ? NULL : sums;
}

static int by_space_then_rate(const void *left, const void *right) {
    const json_t *a = *(json_t *const *)left;
    const json_t *b = *(json_t *const *)right;
    int order = strcmp(text_at(a, "space"), text_at(b, "space"));
    double lead = number_at(b, "reads_per_second") - number_at(a, "reads_per_second");
    return order ? order : (lead > 0) - (lead < 0);
}

/* The first `top` of each space. NULL without memory. */
static json_t *rank(const struct fleet *fleet, size_t top) {
    json_t *sums = add_up(fleet);
    json_t **entries = sums ? calloc(json_object_size(sums) + 1, sizeof(json_t *)) : NULL;
    json_t *ranked = entries ? json_array() : NULL;
    size_t count = 0;
    if (ranked) {
        for (void *at = json_object_iter(sums); at; at = json_object_iter_next(sums, at))
            entries[count++] = json_object_iter_value(at);
        qsort(entries, count, sizeof(json_t *), by_space_then_rate);
    }
    for (size_t i = 0; i < count; i++)
        if (i < top ||
            strcmp(text_at(entries[i], "space"), text_at(entries[i - top], "space")) != 0)
            ranked = json_with_item(ranked, json_incref(entries[i]));
    free(entries);
    json_decref(sums);
    return ranked;
}

/* A key stays on its line, in a pipe too. */
static void print_key(const json_t *entry) {
    long size = 0;
    unsigned char *raw =
        *text_at(entry, "key_hex") ? OPENSSL_hexstr2buf(text_at(entry, "key_hex"), &size) : NULL;
    struct bytes key = raw ? (struct bytes){(char *)raw, (size_t)size} : key_of(entry);
    for (size_t i = 0; i < key.size; i++) {
        unsigned char byte = (unsigned char)key.data[i];
        printf(byte < ' ' || byte == 0x7F || (raw && byte > 0x7F) ? "\\x%02x" : "%c", byte);
    }
    OPENSSL_free(raw);
}

static void print(const json_t *keys) {
    printf("%10s  %s\n", "reads/s", "key");
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const json_t *entry = json_array_get(keys, i);
        printf("%10s  ", figure_count(number_at(entry, "reads_per_second")).text);
        print_key(entry);
        putchar('\n');
    }
}

/* A key just below one node's top may be in the fleet's, so each gives more than is shown. */
static bool ask(struct fleet *fleet, const struct invocation *invocation, int64_t top) {
    const char *space = cli_flag(invocation, "space");
    char *encoded = evhttp_encode_uri(space ? space : "");
    struct buffer path = {.failed = !encoded};
    tierce__buffer_format(&path, "/api/hot?top=%d%s%s", (int)top * DEPTH, space ? "&space=" : "",
                          encoded ? encoded : "");
    if (path.failed)
        cli_fail(invocation, "%s", tierce_result_text(TIERCE_ENOMEM));
    bool asked = !path.failed && fleet_ask(fleet, invocation, path.data, NULL);
    free(encoded);
    tierce__buffer_free(&path);
    return asked;
}

int cli_hot(const struct invocation *invocation) {
    const char *text = cli_flag(invocation, "top");
    int64_t top = USUAL_TOP;
    if (text && !bytes_to_range(bytes_of(text), 1, MOST_TOP, &top))
        return cli_usage(invocation, "--top takes a number from 1 to %d", MOST_TOP);
    struct fleet fleet;
    if (!ask(&fleet, invocation, top))
        return EXIT_FAILED;
    json_t *keys = rank(&fleet, (size_t)top);
    if (!keys) {
        fleet_finish(&fleet);
        return cli_fail(invocation, "%s", tierce_result_text(TIERCE_ENOMEM));
    }
    for (size_t i = 0; i < fleet.count; i++)
        json_object_del(fleet.answers[i].json, "keys");
    if (invocation->json)
        cli_print_json(json_with(fleet_json(&fleet), "keys", json_incref(keys)));
    else
        print(keys);
    json_decref(keys);
    return fleet_finish(&fleet);
}
