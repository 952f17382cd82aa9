/* tierce status */
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/list.h"
#include "cli/fleet.h"
#include "server/admin/figures.h"

static void print_text(const json_t *object, const char *key, int width) {
    struct bytes text = bytes_of(text_at(object, key));
    cli_print_bytes(text);
    printf("%*s", (int)max_i64(width - (int64_t)text.size, 0), "");
}

static void print_title(const json_t *verdict) {
    const char *health = text_at(verdict, "health");
    const char *plain = getenv("NO_COLOR");
    bool coloured = isatty(STDOUT_FILENO) && !(plain && *plain);
    if (coloured)
        printf("\033[1;%dm", strcmp(health, "ok") == 0        ? 32
                             : strcmp(health, "warning") == 0 ? 33
                                                              : 31);
    print_text(verdict, "title", 0);
    fputs(coloured ? "\033[0m" : "", stdout);
}

static void print_detail(const json_t *verdict) {
    fputs(". ", stdout);
    print_text(verdict, "detail", 0);
    putchar('\n');
}

static void print_verdict(const json_t *verdict) {
    print_text(verdict, "health", 9);
    print_title(verdict);
    print_detail(verdict);
}

/* What is wrong, and then what is not. */
static void print_diagnosis(const json_t *diagnosis) {
    static const char *const parts[] = {"redis", "answers", "database", "feed"};
    const json_t *findings = json_object_get(diagnosis, "findings");
    if (!json_array_size(findings))
        print_verdict(json_object_get(diagnosis, "summary"));
    for (size_t i = 0; i < json_array_size(findings); i++)
        print_verdict(json_array_get(findings, i));
    const json_t *notes = json_object_get(diagnosis, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++) {
        fputs("note     ", stdout);
        print_text(json_array_get(notes, i), "title", 0);
        print_detail(json_array_get(notes, i));
    }
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (strcmp(text_at(json_object_get(diagnosis, parts[i]), "health"), "ok") == 0)
            print_verdict(json_object_get(diagnosis, parts[i]));
}

/* Prints nothing if no command was refused. */
static void print_refusals(const json_t *status, const char *before, const char *after) {
    const json_t *commands = json_object_get(status, "refused_commands");
    for (size_t i = 0; i < json_array_size(commands); i++) {
        fputs(i ? ", " : before, stdout);
        print_text(json_array_get(commands, i), "name", 0);
        printf(" (%s)", figure_count(number_at(json_array_get(commands, i), "times")).text);
    }
    fputs(json_array_size(commands) ? after : "", stdout);
}

static void print_reads(const json_t *counts) {
    static const char *const columns[] = {"at_l1", "at_l2", "at_origin", "stale", "failed"};
    double reads = number_at(counts, "reads");
    printf(" %13s", figure_count(reads).text);
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        printf(" %7s", reads > 0 ? figure_share(number_at(counts, columns[i]), reads).text : "-");
}

static void print_space(const json_t *space) {
    double load_ms = number_at(space, "load_ms");
    print_reads(space);
    printf(" %10s  ", load_ms > 0 ? figure_time(load_ms).text : "-");
    print_text(space, "state", 0);
}

static void print_last_errors(const json_t *spaces) {
    const char *before = "\n";
    for (size_t i = 0; i < json_array_size(spaces); i++) {
        const json_t *space = json_array_get(spaces, i);
        const json_t *error = json_object_get(space, "last_error");
        if (!json_is_object(error))
            continue;
        printf("%sThe last error of ", before);
        print_text(space, "name", 0);
        printf(", %s ago: ", figure_time(number_at(error, "age_ms")).text);
        print_text(error, "message", 0);
        putchar('\n');
        before = "";
    }
}

static void print_shard(const json_t *shard) {
    printf(" %13s %13s %13s", number_at(shard, "redis_up") > 0 ? "up" : "down",
           figure_time(number_at(shard, "unconfirmed_ms")).text,
           figure_count(number_at(shard, "outbox_items")).text);
}

static void print_origin(const json_t *origin) {
    char permits[32];
    snprintf(permits, sizeof permits, "%.0f of %.0f", number_at(origin, "loads_running"),
             number_at(origin, "max_loads"));
    printf(" %13s %13s %13s %13s", text_at(origin, "state"), permits,
           figure_count(number_at(origin, "loads_queued")).text,
           figure_count(number_at(origin, "origin_loads")).text);
}

static const struct table {
    const char *key, *name, *columns;
    void (*print_row)(const json_t *member);
} tables[] = {
    {"spaces", "space", "        reads      L1      L2  origin   stale  errors  load time  state",
     print_space},
    {"shards", "shard", "        state    last heard        outbox", print_shard},
    {"origins", "origin", "        state       permits        queued         loads", print_origin},
};

static void print_tables(const json_t *status) {
    int64_t width = 8;
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        const json_t *members = json_object_get(status, tables[i].key);
        for (size_t j = 0; j < json_array_size(members); j++)
            width = max_i64(width, (int64_t)strlen(text_at(json_array_get(members, j), "name")));
    }
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        const json_t *members = json_object_get(status, tables[i].key);
        if (json_array_size(members))
            printf("\n%-*s %s\n", (int)width, tables[i].name, tables[i].columns);
        for (size_t j = 0; j < json_array_size(members); j++) {
            print_text(json_array_get(members, j), "name", (int)width);
            tables[i].print_row(json_array_get(members, j));
            putchar('\n');
        }
    }
}

static void print_one(const json_t *status) {
    const json_t *totals = json_object_get(status, "totals");
    print_diagnosis(json_object_get(status, "diagnosis"));
    print_refusals(status, "warning  Commands were refused: ",
                   ". Their senders may have gone on with wrong results, and need Redis itself.\n");
    print_tables(status);
    print_last_errors(json_object_get(status, "spaces"));
    cli_print_feeds(json_object_get(status, "feeds"));
    printf("\nL1 holds %s copies, in %s of %s. Up for %s, in the mode ",
           figure_count(number_at(totals, "entries")).text,
           figure_size(number_at(totals, "memory_bytes")).text,
           figure_size(number_at(totals, "memory_limit_bytes")).text,
           figure_time(number_at(status, "uptime_ms")).text);
    print_text(status, "mode", 0);
    puts(".");
}

/* After a sidecar's headline: its trouble with the database, or else its first note. */
static void print_cause(const json_t *diagnosis) {
    const json_t *summary = json_object_get(diagnosis, "summary");
    const json_t *note = json_array_get(json_object_get(diagnosis, "notes"), 0);
    const json_t *database = json_object_get(diagnosis, "database");
    if (strcmp(text_at(database, "health"), "ok") != 0) {
        fputs(". ", stdout);
        if (!json_equal(summary, database)) {
            print_title(database);
            fputs(". ", stdout);
        }
        print_text(database, "detail", 0);
    } else if (note) {
        fputs("; ", stdout);
        print_text(note, "title", 0);
    }
}

static void print_all(const struct fleet *fleet) {
    int width = (int)max_i64(fleet_width(fleet), 7);
    printf("%-*s  mode             reads/s      L1      L2  origin   stale  errors  state\n", width,
           "sidecar");
    for (size_t i = 0; i < fleet->count; i++) {
        const json_t *status = fleet->answers[i].json;
        printf("%-*s  ", width, fleet->answers[i].address.text);
        if (status) {
            print_text(status, "mode", 10);
            print_reads(json_object_get(status, "recent"));
            fputs("  ", stdout);
            print_title(json_object_get(json_object_get(status, "diagnosis"), "summary"));
            print_cause(json_object_get(status, "diagnosis"));
            print_refusals(status, "; refused ", "");
        }
        puts(status ? "" : "unreachable");
    }
}

int cli_status(const struct invocation *invocation) {
    struct fleet fleet;
    if (!fleet_ask(&fleet, invocation, "/api/status", NULL))
        return EXIT_FAILED;
    if (invocation->json)
        cli_print_json(fleet_json(&fleet));
    else if (fleet.all)
        print_all(&fleet);
    else
        print_one(fleet.answers[0].json);
    return fleet_finish(&fleet);
}
