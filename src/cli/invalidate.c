/* tierce invalidate */
#include "cli/cli.h"
#include "cli/client.h"
#include "cli/lines.h"

enum { WINDOW = 1000, ERRORS_SHOWN = 20 };

struct tally {
    size_t done, pending, failed;
    json_t *errors;
};

/* One command for each name, so that each has its own outcome. False if the connection failed. */
static bool invalidate(struct client *client, const char *kind, const struct bytes *names,
                       size_t count, struct tally *tally) {
    for (size_t first = 0; first < count; first += WINDOW) {
        size_t end = count - first < WINDOW ? count : first + WINDOW;
        for (size_t i = first; i < end; i++)
            client_send(client, (const char *[]){"TIERCE.INVALIDATE", kind, NULL}, &names[i], 1);
        for (size_t i = first; i < end; i++) {
            const redisReply *reply = client_expect(client, REDIS_REPLY_STRING);
            if (!client->reply)
                return false;
            if (reply)
                ++*(strcmp(reply->str, "done") == 0 ? &tally->done : &tally->pending);
            else if (tally->failed++ < ERRORS_SHOWN)
                json_array_append_new(tally->errors, json_of_text(tierce_error()));
        }
        if (count > WINDOW)
            cli_progress("invalidating", end, count);
    }
    return true;
}

static bool invalidate_operand(struct client *client, const char *operand, struct tally *tally) {
    struct bytes key = bytes_of(operand);
    if (strcmp(operand, "-") != 0)
        return invalidate(client, "KEY", &key, 1, tally);
    struct lines lines;
    bool whole =
        !lines_read(&lines, operand) && invalidate(client, "KEY", lines.items, lines.count, tally);
    lines_free(&lines);
    return whole;
}

static int report(const struct invocation *invocation, const struct tally *tally) {
    if (invocation->json) {
        cli_print_json(json_pack("{sI sI sI sO}", "done", (json_int_t)tally->done, "pending",
                                 (json_int_t)tally->pending, "failed", (json_int_t)tally->failed,
                                 "errors", tally->errors));
    } else {
        for (size_t i = 0; i < json_array_size(tally->errors); i++)
            fprintf(stderr, "tierce: %s\n", json_string_value(json_array_get(tally->errors, i)));
        printf("%zu done", tally->done);
        if (tally->pending)
            printf(", %zu pending (in force on this sidecar, and sent when Redis is back)",
                   tally->pending);
        if (tally->failed)
            printf(", %zu failed", tally->failed);
        putchar('\n');
    }
    return tally->failed ? EXIT_FAILED : tally->pending ? EXIT_PENDING : EXIT_DONE;
}

int cli_invalidate(const struct invocation *invocation) {
    if (!invocation->operand_count && !invocation->flag_count)
        return cli_usage(invocation, "expected KEY..., -, --prefix, --tag, --space or --module");
    struct client client;
    struct tally tally = {.errors = json_array()};
    bool whole = !client_open(&client, invocation->config);
    for (size_t i = 0; whole && i < invocation->flag_count; i++) {
        struct bytes name = bytes_of(invocation->flags[i].text);
        whole = invalidate(&client, invocation->flags[i].flag, &name, 1, &tally);
    }
    for (size_t i = 0; whole && i < invocation->operand_count; i++)
        whole = invalidate_operand(&client, invocation->operands[i], &tally);
    int code = whole ? report(invocation, &tally) : cli_fail(invocation, "%s", tierce_error());
    json_decref(tally.errors);
    client_close(&client);
    return code;
}
