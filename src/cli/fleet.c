#include "cli/fleet.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"

enum { PATIENCE_SECONDS = 5, MOST_THREADS = 64, MOST_REPLY_BYTES = 64 << 20 };

/* Threads share the work, since looking up a name blocks and dead peers must not add up. */
struct round {
    struct fleet *fleet;
    const char *path, *body, *token;
    atomic_size_t next, done;
};

/* HTTP/1.0, so that the reply is all that comes before the connection's end. */
static int send_request(int fd, const struct round *round, const struct address *address) {
    const char *body = round->body ? round->body : "";
    int size =
        dprintf(fd,
                "%s %s HTTP/1.0\r\nHost: %s\r\n%s%s%sContent-Type: application/json\r\n"
                "Content-Length: %zu\r\n\r\n%s",
                round->body ? "POST" : "GET", round->path,
                address_is_unix(address) ? "localhost" : address->text,
                round->token ? "Authorization: Bearer " : "", round->token ? round->token : "",
                round->token ? "\r\n" : "", strlen(body), body);
    return size < 0 ? tierce__fail(TIERCE_ESYSTEM, "cannot send: %s", strerror(errno)) : TIERCE_OK;
}

static int read_reply(int fd, struct buffer *reply) {
    int64_t deadline = clock_now() + PATIENCE_SECONDS * SECOND;
    while (reply->size < MOST_REPLY_BYTES && buffer_reserve(reply, BUFSIZ + 1)) {
        ssize_t size = read(fd, reply->data + reply->size, BUFSIZ);
        if (size == 0) {
            reply->data[reply->size] = 0;
            return TIERCE_OK;
        }
        if (size < 0 && errno != EAGAIN)
            return tierce__fail(TIERCE_ESYSTEM, "no answer: %s", strerror(errno));
        if (size < 0 || clock_now() > deadline)
            return tierce__fail(TIERCE_ETIMEDOUT, "no answer in %d s", PATIENCE_SECONDS);
        reply->size += (size_t)size;
    }
    return tierce__fail(TIERCE_ETOOBIG, "the answer is too large");
}

static json_t *parse_reply(const char *reply) {
    const char *body = reply && strncmp(reply, "HTTP/", 5) == 0 ? strstr(reply, "\r\n\r\n") : NULL;
    json_t *json = body ? json_loads(body, JSON_ALLOW_NUL, NULL) : NULL;
    if (*text_at(json, "instance"))
        return json;
    const char *error = text_at(json, "error");
    tierce__fail(TIERCE_EINVAL, "%s", *error ? error : "that is not a sidecar's admin port");
    json_decref(json);
    return NULL;
}

static void ask(const struct round *round, struct answer *answer) {
    struct address *address = &answer->address;
    struct buffer reply = {0};
    int fd = address_resolve(address) ? -1 : address_connect(address, PATIENCE_SECONDS);
    if (fd >= 0 && !send_request(fd, round, address) && !read_reply(fd, &reply))
        answer->json = parse_reply(reply.data);
    if (!answer->json) {
        snprintf(answer->error, sizeof answer->error, "%s", tierce_error());
        make_one_line(answer->error);
    }
    if (fd >= 0)
        close(fd);
    tierce__buffer_free(&reply);
}

static void *work(void *argument) {
    struct round *round = argument;
    for (size_t i; (i = round->next++) < round->fleet->count;) {
        ask(round, &round->fleet->answers[i]);
        flockfile(stderr);
        cli_progress("asking sidecars", ++round->done, round->fleet->count);
        funlockfile(stderr);
    }
    return NULL;
}

static void ask_all(struct round *round) {
    pthread_t threads[MOST_THREADS];
    size_t started = 0;
    while (started < MOST_THREADS && started + 1 < round->fleet->count &&
           pthread_create(&threads[started], NULL, work, round) == 0)
        started++;
    work(round);
    while (started)
        pthread_join(threads[--started], NULL);
}

static bool same_sidecar(const struct answer *a, const struct answer *b) {
    if (a->json && b->json)
        return strcmp(text_at(a->json, "instance"), text_at(b->json, "instance")) == 0;
    return !a->json && !b->json && strcmp(a->address.text, b->address.text) == 0;
}

static void drop_repeats(struct fleet *fleet) {
    size_t kept = 0;
    for (size_t i = 0; i < fleet->count; i++) {
        bool repeated = false;
        for (size_t j = 0; j < kept; j++)
            repeated |= same_sidecar(&fleet->answers[i], &fleet->answers[j]);
        if (repeated) {
            json_decref(fleet->answers[i].json);
            continue;
        }
        fleet->failures += !fleet->answers[i].json;
        fleet->answers[kept++] = fleet->answers[i];
    }
    fleet->count = kept;
}

static int choose_sidecars(struct fleet *fleet, const struct invocation *invocation) {
    const struct config_admin *admin = &invocation->config->admin;
    size_t peers = fleet->all ? admin->peers.count : 0;
    if (!admin->listen.count && !peers)
        return tierce__fail(TIERCE_EINVAL,
                            "%s has no admin port: add \"admin: {listen: "
                            "127.0.0.1:9380}\"%s",
                            invocation->config_path,
                            admin->peers.count ? ", or use --all" : " and restart the sidecar");
    if (!(fleet->answers = calloc(peers + 1, sizeof *fleet->answers)))
        return tierce__out_of_memory();
    for (size_t i = 0; i < peers; i++)
        fleet->answers[fleet->count++].address = admin->peers.items[i];
    if (admin->listen.count)
        fleet->answers[fleet->count++].address = admin->listen.items[0];
    return TIERCE_OK;
}

bool fleet_ask(struct fleet *fleet, const struct invocation *invocation, const char *path,
               const json_t *body) {
    *fleet = (struct fleet){.all = cli_flag(invocation, "all") != NULL};
    char *text = body ? json_dumps(body, JSON_COMPACT) : NULL;
    int result = body && !text ? tierce__out_of_memory() : choose_sidecars(fleet, invocation);
    if (!result) {
        ask_all(&(struct round){fleet, path, text, .token = invocation->config->admin.token});
        drop_repeats(fleet);
    }
    free(text);
    if (!result && (fleet->all || !fleet->failures))
        return true;
    cli_fail(invocation, "%s", result ? tierce_error() : fleet->answers[0].error);
    free(fleet->answers);
    return false;
}

json_t *fleet_json(const struct fleet *fleet) {
    if (!fleet->all)
        return json_incref(fleet->answers[0].json);
    json_t *list = json_array();
    for (size_t i = 0; i < fleet->count; i++) {
        const struct answer *answer = &fleet->answers[i];
        json_t *entry = answer->json ? json_copy(answer->json)
                                     : json_pack("{so}", "error", json_of_text(answer->error));
        list =
            json_with_item(list, json_with(entry, "address", json_of_text(answer->address.text)));
    }
    return json_pack("{so}", "sidecars", list);
}

int fleet_width(const struct fleet *fleet) {
    int64_t width = 0;
    for (size_t i = 0; i < fleet->count; i++)
        width = max_i64(width, (int64_t)strlen(fleet->answers[i].address.text));
    return (int)width;
}

int fleet_finish(struct fleet *fleet) {
    fflush(stdout);
    for (size_t i = 0; i < fleet->count; i++) {
        const struct answer *answer = &fleet->answers[i];
        if (!answer->json)
            fprintf(stderr, "tierce: %s failed: %s\n", answer->address.text, answer->error);
        json_decref(answer->json);
    }
    if (fleet->failures)
        fprintf(stderr, "tierce: reached %zu of %zu sidecars\n", fleet->count - fleet->failures,
                fleet->count);
    free(fleet->answers);
    return fleet->failures ? EXIT_FAILED : EXIT_DONE;
}
