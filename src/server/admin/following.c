#include "server/admin/following.h"

#include "base/clock.h"
#include "server/json.h"

/* A sound feed vouches a few times a second, so its lag comes and goes below this. */
enum { LATE_FEED_MS = 2000 };

static json_t *describe_clears(const tierce_sql_feed_info *info) {
    json_t *json = json_object();
    for (int cause = 0; cause < TIERCE_SQL_CAUSES; cause++)
        json = json_with(json, tierce_sql_cause_name((tierce_sql_cause)cause),
                         json_integer((json_int_t)info->clears[cause]));
    return json;
}

/* A feed's lag is that of the space that is furthest behind. */
static json_t *with_spaces(json_t *json, const struct feed *feed) {
    json_t *names = json_array();
    json_t *lapsed = json_array();
    int64_t lag_ms = 0;
    for (size_t i = 0; i < feed->space_count; i++) {
        const char *name = tierce_space_name(feed->spaces[i]);
        tierce_snapshot stats = TIERCE_INIT(tierce_snapshot);
        tierce_space_stats(feed->spaces[i], &stats);
        lag_ms = max_i64(lag_ms, (int64_t)stats.feed_lag_ms);
        names = json_with_item(names, json_of_text(name));
        if (stats.feed_lapsed)
            lapsed = json_with_item(lapsed, json_of_text(name));
    }
    json = json_with(json_with(json, "spaces", names), "lapsed", lapsed);
    json = json_with(json, "is_behind", json_boolean(lag_ms >= LATE_FEED_MS));
    return json_with(json, "lag_ms", json_integer(lag_ms));
}

static void add_feed(const struct feed *feed, void *user) {
    json_t **list = user;
    tierce_sql_feed_info info = TIERCE_INIT(tierce_sql_feed_info);
    tierce_sql_feed_status(feed->running, &info);
    json_t *json = json_pack(
        "{so sb so so sb sI so sI sI sI sI so so}", "name", json_of_text(feed->origin), "leads",
        info.leads, "leader", json_of_text(info.leader), "slot", json_of_text(info.slot),
        "slot_is_temporary", info.slot_is_temporary, "wal_held_bytes",
        (json_int_t)info.wal_held_bytes, "problem", json_of_text(info.problem), "transactions",
        (json_int_t)info.transactions, "rows", (json_int_t)info.rows, "invalidations",
        (json_int_t)info.invalidations, "lookups", (json_int_t)info.lookups, "clears",
        describe_clears(&info), "last_clear", json_of_text(info.last_clear));
    *list = json_with_item(*list, with_spaces(json, feed));
}

json_t *describe_feeds(struct feeds *feeds) {
    json_t *list = json_array();
    feeds_visit(feeds, add_feed, (void *)&list);
    return list;
}

static const struct family {
    const char *key, *name, *type, *help;
} families[] = {
    {"leads", "leads", "gauge", "1 on the node that reads the database's changes."},
    {"wal_held_bytes", "wal_held_bytes", "gauge", "WAL that the database keeps for the feed."},
    {"transactions", "transactions_total", "counter", "Transactions that this node has read."},
    {"rows", "rows_total", "counter", "Changed rows in them."},
    {"invalidations", "invalidations_total", "counter", "Keys and prefixes that they voided."},
    {"lookups", "lookups_total", "counter", "Queries for the keys that a change concerns."},
    {"clears", "clears_total", "counter", "Spaces that the feed has cleared, by the cause."},
};

/* An origin's name is UTF-8 without control characters, since it comes from the config. */
static void write_sample(struct buffer *text, const char *name, const json_t *feed,
                         const char *cause, const json_t *value) {
    tierce__buffer_format(text, "tierce_feed_%s{origin=\"", name);
    for (const char *c = text_at(feed, "name"); *c; c++) {
        if (*c == '"' || *c == '\\')
            buffer_byte(text, '\\');
        buffer_byte(text, *c);
    }
    if (cause)
        tierce__buffer_format(text, "\",cause=\"%s", cause);
    tierce__buffer_format(text, "\"} %lld\n", json_is_true(value) ? 1 : json_integer_value(value));
}

static void write_family(struct buffer *text, const struct family *family, const json_t *feeds) {
    tierce__buffer_format(text, "# HELP tierce_feed_%s %s\n# TYPE tierce_feed_%s %s\n",
                          family->name, family->help, family->name, family->type);
    for (size_t i = 0; i < json_array_size(feeds); i++) {
        const json_t *feed = json_array_get(feeds, i);
        json_t *value = json_object_get(feed, family->key);
        if (!json_is_object(value))
            write_sample(text, family->name, feed, NULL, value);
        for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
            write_sample(text, family->name, feed, json_object_iter_key(at),
                         json_object_iter_value(at));
    }
}

void write_feed_metrics(struct buffer *text, struct feeds *feeds) {
    json_t *list = describe_feeds(feeds);
    text->failed |= !list;
    for (size_t i = 0; json_array_size(list) && i < COUNT_OF(families); i++)
        write_family(text, &families[i], list);
    json_decref(list);
}
