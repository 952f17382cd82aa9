/* INFO. The counters come from the library's metric table. */
#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/histogram.h"
#include "server/commands/commands.h"

static void write_server(struct buffer *text, const struct worker *worker) {
    const struct server *server = worker->server;
    tierce__buffer_format(text,
                          "redis_version:" REDIS_VERSION "\r\nredis_mode:standalone\r\n"
                          "server_name:tierce\r\ntierce_version:" TIERCE_VERSION "\r\n"
                          "process_id:%d\r\nuptime_in_seconds:%" PRId64 "\r\nthreads:%zu\r\n",
                          (int)getpid(), (clock_now() - server->started_at) / SECOND,
                          server->worker_count);
}

static void write_clients(struct buffer *text, const struct worker *worker) {
    struct server *server = worker->server;
    tierce__buffer_format(text,
                          "connected_clients:%" PRId64 "\r\nmaxclients:%" PRId64 "\r\n"
                          "total_connections_received:%" PRId64 "\r\n"
                          "rejected_connections:%" PRId64 "\r\ndropped_connections:%" PRId64 "\r\n"
                          "total_commands_processed:%" PRIu64 "\r\n",
                          (int64_t)server->connections, server->max_connections,
                          (int64_t)server->connections_accepted,
                          (int64_t)server->connections_refused,
                          (int64_t)server->connections_dropped, workers_commands(server));
    struct refused_names refused = refusals_read(&server->refusals);
    for (size_t i = 0; i < refused.count; i++)
        tierce__buffer_format(text, "refused_%s:%" PRId64 "\r\n", refused.items[i].name,
                              refused.items[i].times);
}

static void write_persistence(struct buffer *text, const struct worker *worker) {
    (void)worker;
    buffer_text(text, "loading:0\r\n");
}

static void write_replication(struct buffer *text, const struct worker *worker) {
    (void)worker;
    buffer_text(text, "role:master\r\nconnected_slaves:0\r\n");
}

/* One line each for the whole cache; for any other scope, its own metrics on the current line. */
static void write_metrics(struct buffer *text, const tierce_snapshot *stats, tierce_scope scope) {
    bool all = scope == TIERCE_SCOPE_CACHE;
    const char *before = all ? "" : ",";
    const char *between = all ? ":" : "=";
    const char *after = all ? "\r\n" : "";
    const tierce_metric_info *metric;
    for (size_t i = 0; (metric = tierce_metric_at(i)); i++) {
        if (!all && metric->scope != scope)
            continue;
        const void *field = (const char *)stats + metric->offset;
        const tierce_histogram *histogram = metric->type == TIERCE_HISTOGRAM ? field : NULL;
        uint64_t value = histogram ? histogram_count(histogram) : *(const uint64_t *)field;
        tierce__buffer_format(text, "%s%s%s%s%" PRIu64 "%s", before, metric->name,
                              histogram ? "_count" : "", between, value, after);
        if (histogram)
            tierce__buffer_format(text, "%s%s_sum_us%s%" PRIu64 "%s", before, metric->name, between,
                                  histogram->sum_us, after);
    }
    buffer_text(text, all ? "" : "\r\n");
}

/* Clients split these lines at commas and equals signs. */
static void write_label(struct buffer *text, const char *label, const char *value) {
    buffer_text(text, label);
    for (; *value; value++)
        buffer_byte(text,
                    (char)((unsigned char)*value < ' ' || strchr(",=", *value) ? ' ' : *value));
}

static void write_member(struct buffer *text, const char *group, size_t index, const char *name) {
    tierce__buffer_format(text, "%s%zu:", group, index);
    write_label(text, "name=", name);
}

static void write_stats(struct buffer *text, const struct worker *worker) {
    tierce_snapshot stats = TIERCE_INIT(tierce_snapshot);
    tierce_stats(worker->server->backend.cache, &stats);
    write_metrics(text, &stats, TIERCE_SCOPE_CACHE);
    tierce__buffer_format(text, "mode_name:%s\r\n", tierce_mode_name((tierce_mode)stats.mode));
}

static void write_spaces(struct buffer *text, const struct worker *worker) {
    tierce_snapshot stats = TIERCE_INIT(tierce_snapshot);
    const struct catalog *catalog = worker->catalog;
    for (size_t i = 0, shown = 0; i < catalog->count + DATABASES; i++) {
        const struct database *database =
            i < catalog->count ? NULL : &catalog->databases[i - catalog->count];
        const struct served_space *route = database ? &database->route : &catalog->routes[i];
        if ((database && !database->is_open) || tierce_space_stats(route->space, &stats))
            continue;
        write_member(text, "space", shown++, route->name.data);
        write_metrics(text, &stats, TIERCE_SCOPE_SPACE);
    }
}

static void write_origins(struct buffer *text, const struct worker *worker) {
    tierce_snapshot stats = TIERCE_INIT(tierce_snapshot);
    tierce_origin *origin;
    for (size_t i = 0; (origin = tierce_origin_at(worker->server->backend.cache, i)); i++) {
        tierce_origin_stats(origin, &stats);
        write_member(text, "origin", i, tierce_origin_name(origin));
        write_metrics(text, &stats, TIERCE_SCOPE_ORIGIN);
    }
}

static void write_shards(struct buffer *text, const struct worker *worker) {
    tierce_snapshot stats = TIERCE_INIT(tierce_snapshot);
    tierce_shard_info info = TIERCE_INIT(tierce_shard_info);
    for (size_t i = 0; !tierce_shard_stats(worker->server->backend.cache, i, &stats, &info); i++) {
        write_member(text, "shard", i, info.name);
        write_label(text, ",problem=", info.problem);
        write_metrics(text, &stats, TIERCE_SCOPE_SHARD);
    }
}

void command_info(struct connection *connection, const struct bytes *words, size_t count) {
    static const struct {
        const char *name, *title;
        void (*write)(struct buffer *text, const struct worker *worker);
    } sections[] = {
        {"SERVER", "Server", write_server},
        {"CLIENTS", "Clients", write_clients},
        {"PERSISTENCE", "Persistence", write_persistence},
        {"REPLICATION", "Replication", write_replication},
        {"STATS", "Stats", write_stats},
        {"SPACES", "Spaces", write_spaces},
        {"ORIGINS", "Origins", write_origins},
        {"SHARDS", "Shards", write_shards},
    };
    struct buffer text = {0};
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        bool wanted = !count;
        for (size_t j = 0; j < count; j++)
            wanted |= word_is(words[j], sections[i].name) || word_is(words[j], "ALL") ||
                      word_is(words[j], "DEFAULT") || word_is(words[j], "EVERYTHING");
        if (!wanted)
            continue;
        tierce__buffer_format(&text, "%s# %s\r\n", text.size ? "\r\n" : "", sections[i].title);
        sections[i].write(&text, connection->worker);
    }
    struct buffer *out = pipeline_output(connection);
    if (text.failed || !connection_has_room(connection, text.size))
        reply_error(out, "UNAVAILABLE there is no room for the reply");
    else
        resp_bytes(out, (struct bytes){text.data, text.size});
    tierce__buffer_free(&text);
}
