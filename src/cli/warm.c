/* tierce warm */
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "cli/cli.h"
#include "cli/client.h"
#include "cli/lines.h"
#include "server/catalog.h"

enum { WINDOW = 1000, PAUSE_MS = 5, STALL_SECONDS = 60 };

struct warming {
    struct client client;
    const struct served_space route; /* only its name and config */
    struct lines ids;
    size_t cached, absent, failed;
};

/* A file of something else would otherwise warm nothing, and say that all went well. */
static int check_ids(const struct warming *warming, const char *path) {
    for (size_t i = 0; i < warming->ids.count; i++) {
        struct bytes line = warming->ids.items[i];
        struct bytes id = line;
        tierce_sql_id room;
        if (!route_normalize(&warming->route, &id, &room))
            return tierce__fail(TIERCE_EINVAL, "%s:%zu: %s is not an id of %s; nothing was warmed",
                                strcmp(path, "-") != 0 ? path : "standard input",
                                lines_number(&warming->ids, i),
                                tierce__quote(line.data, line.size).text, warming->route.name.data);
    }
    return TIERCE_OK;
}

static int load(struct warming *warming, const struct bytes *ids, size_t count) {
    const char *const head[] = {"TIERCE.WARM", warming->route.name.data, NULL};
    long long pending = -1;
    int64_t moved_at = 0;
    for (;; count = 0) {
        client_send(&warming->client, head, ids, count);
        const redisReply *reply = client_expect(&warming->client, REDIS_REPLY_INTEGER);
        if (!reply || !reply->integer)
            return reply ? TIERCE_OK : TIERCE_ESYSTEM;
        moved_at = reply->integer == pending ? moved_at : clock_now();
        pending = reply->integer;
        if (clock_now() - moved_at > STALL_SECONDS * SECOND)
            return tierce__fail(TIERCE_ETIMEDOUT, "the sidecar has warmed nothing for a minute");
        struct timespec pause = clock_timespec(PAUSE_MS * MILLISECOND);
        nanosleep(&pause, NULL);
    }
}

/* Background loads report nothing, so this looks at what they left. */
static int verify(struct warming *warming, const struct bytes *ids, size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct key_text room;
        struct bytes key = key_for_clients(&room, warming->route.name.data, ids[i]);
        client_send(&warming->client, (const char *[]){"TIERCE.PEEK", NULL}, &key, 1);
    }
    for (size_t i = 0; i < count; i++) {
        const redisReply *reply = client_expect(&warming->client, REDIS_REPLY_ARRAY);
        if (!warming->client.reply)
            return TIERCE_ESYSTEM;
        const char *state = reply && reply->elements ? reply->element[0]->str : NULL;
        if (state && strcmp(state, "hit") == 0)
            warming->cached++;
        else if (state && strcmp(state, "absent") == 0)
            warming->absent++;
        else
            warming->failed++;
    }
    return TIERCE_OK;
}

static int warm(struct warming *warming, const char *path) {
    int result = lines_read(&warming->ids, path);
    if (!result)
        result = check_ids(warming, path);
    size_t total = warming->ids.count;
    for (size_t done = 0; done < total && !result;) {
        size_t count = total - done < WINDOW ? total - done : WINDOW;
        cli_progress("warming", done, total);
        if (!(result = load(warming, warming->ids.items + done, count)))
            result = verify(warming, warming->ids.items + done, count);
        done += count;
    }
    cli_progress("warming", total, total);
    return result;
}

static int warm_only_key(struct warming *warming) {
    struct bytes id = bytes_of("");
    int result = load(warming, &id, 1);
    return result ? result : verify(warming, &id, 1);
}

static int report(const struct invocation *invocation, const struct warming *warming) {
    if (invocation->json)
        cli_print_json(json_pack("{sI sI sI}", "cached", (json_int_t)warming->cached, "absent",
                                 (json_int_t)warming->absent, "failed",
                                 (json_int_t)warming->failed));
    else
        printf("%zu cached, %zu absent, %zu failed\n", warming->cached, warming->absent,
               warming->failed);
    if (warming->failed)
        fputs("tierce: some ids were not cached; tierce get on one of them shows why\n", stderr);
    return warming->failed ? EXIT_FAILED : EXIT_DONE;
}

int cli_warm(const struct invocation *invocation) {
    const char *name = invocation->operands[0];
    const struct config_space *space = NULL;
    for (size_t i = 0; i < invocation->config->space_count; i++)
        if (strcmp(invocation->config->spaces[i].node->key, name) == 0)
            space = &invocation->config->spaces[i];
    if (!space)
        return cli_fail(invocation, "%s has no space named %s", invocation->config_path, name);
    struct warming warming = {.route = {bytes_of(name), .config = space}};
    bool is_bare = route_is_bare(&warming.route);
    if (is_bare && invocation->operand_count > 1)
        return cli_usage(invocation, "%s has only one key, so it takes no file of ids", name);
    if (!is_bare && invocation->operand_count == 1 && isatty(STDIN_FILENO))
        return cli_usage(invocation, "name a file of ids, or send them to standard input");
    const char *path = invocation->operand_count > 1 ? invocation->operands[1] : "-";
    int code = client_open(&warming.client, invocation->config) ||
                       (is_bare ? warm_only_key(&warming) : warm(&warming, path))
                   ? cli_fail(invocation, "%s", tierce_error())
                   : report(invocation, &warming);
    lines_free(&warming.ids);
    client_close(&warming.client);
    return code;
}
