/* tierce follow, and the feeds in tierce status. */
#include "cli/cli.h"
#include "server/admin/figures.h"
#include "server/feeds.h"

static void print_member(const char *before, const json_t *feed, const char *key) {
    fputs(before, stdout);
    cli_print_bytes(bytes_of(text_at(feed, key)));
}

static void print_leader(const json_t *feed) {
    if (!json_is_true(json_object_get(feed, "leads"))) {
        print_member(*text_at(feed, "leader") ? "  leader    " : "  leader    none", feed,
                     "leader");
        putchar('\n');
        return;
    }
    print_member("  leader    this node, ", feed, "leader");
    putchar('\n');
    if (!*text_at(feed, "slot"))
        return;
    print_member("  slot      ", feed, "slot");
    printf(", %s; it holds %s of WAL\n",
           json_is_true(json_object_get(feed, "slot_is_temporary")) ? "temporary" : "persistent",
           figure_size(number_at(feed, "wal_held_bytes")).text);
}

static void print_clears(const json_t *feed) {
    const char *before = "  clears    ";
    json_t *clears = json_object_get(feed, "clears");
    for (void *at = json_object_iter(clears); at; at = json_object_iter_next(clears, at)) {
        double count = json_number_value(json_object_iter_value(at));
        if (count <= 0)
            continue;
        fputs(before, stdout);
        cli_print_bytes(bytes_of(json_object_iter_key(at)));
        printf(" %s", figure_count(count).text);
        before = ", ";
    }
    if (*before != ',')
        return;
    print_member("; the last: ", feed, "last_clear");
    putchar('\n');
}

void cli_print_feeds(const json_t *feeds) {
    for (size_t i = 0; i < json_array_size(feeds); i++) {
        const json_t *feed = json_array_get(feeds, i);
        print_member("\nfeed ", feed, "name");
        putchar('\n');
        print_leader(feed);
        printf("  lag       %s\n", figure_time(number_at(feed, "lag_ms")).text);
        if (number_at(feed, "transactions") > 0)
            printf("  read      transactions %s, rows %s, invalidations %s, look-ups %s\n",
                   figure_count(number_at(feed, "transactions")).text,
                   figure_count(number_at(feed, "rows")).text,
                   figure_count(number_at(feed, "invalidations")).text,
                   figure_count(number_at(feed, "lookups")).text);
        print_clears(feed);
        if (*text_at(feed, "problem")) {
            print_member("  problem   ", feed, "problem");
            putchar('\n');
        }
    }
}

static int drop_slots(const struct backend *backend, const struct config *config,
                      const struct config_origin *origin) {
    struct feed_request request;
    int result = feed_request_make(&request, backend, config, origin);
    if (!result)
        result = tierce_sql_follow_drop(request.db, &request.options);
    feed_request_free(&request);
    return result;
}

static bool is_postgres(const struct backend_origin *origin) {
    return origin->db && strncmp(tierce_sql_name(origin->db), "postgres", 8) == 0;
}

/* Also of an origin that is not followed, as that is when its slot is left over. */
static int drop_all(const struct invocation *invocation, const struct backend *backend) {
    const struct config *config = invocation->config;
    json_t *list = json_array();
    int code = EXIT_DONE;
    for (size_t i = 0; i < config->origin_count; i++) {
        const char *name = config->origins[i].node->key;
        if (!is_postgres(backend_origin(backend, name)))
            continue;
        int dropped = drop_slots(backend, config, &config->origins[i]);
        json_t *entry = json_pack("{ss si}", "name", name, "dropped", dropped < 0 ? 0 : dropped);
        if (dropped < 0) {
            code = EXIT_FAILED;
            fprintf(stderr, "tierce: %s: %s\n", name, tierce_error());
            json_object_set_new(entry, "error", json_of_text(tierce_error()));
        } else if (!invocation->json) {
            printf("%s: dropped %d unused slot%s\n", name, dropped, dropped == 1 ? "" : "s");
        }
        json_array_append_new(list, entry);
    }
    if (!json_array_size(list))
        code = cli_fail(invocation, "%s names no PostgreSQL origin", invocation->config_path);
    else if (invocation->json)
        cli_print_json(json_pack("{sO}", "origins", list));
    json_decref(list);
    return code;
}

int cli_follow(const struct invocation *invocation) {
    if (strcmp(invocation->operands[0], "drop") != 0)
        return cli_usage(invocation, "expected drop");
    struct backend backend;
    int code = backend_rehearse(&backend, invocation->config)
                   ? cli_fail(invocation, "%s", tierce_error())
                   : drop_all(invocation, &backend);
    backend_close(&backend);
    return code;
}
