/* The public functions of a feed, and the thread that stands for its lead. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/sized.h"
#include "base/thread.h"
#include "sql/fail.h"
#include "sql/follow/takeover.h"

#define LONGEST_START (2 * SECOND)
#define LONGEST_REST (2 * SECOND)

struct tierce_sql_feed {
    struct brief *brief;
    struct feed_node node;
    pthread_t thread;
    bool has_thread;
};

/* A brief is only ever for a database that has one. */
static const struct feed_driver *const drivers[DIALECT_MYSQL + 1] = {
#ifdef TIERCE_WITH_POSTGRES
    [DIALECT_POSTGRES] = &tierce__postgres_feed,
#endif
#ifdef TIERCE_WITH_MYSQL
    [DIALECT_MYSQL] = &tierce__mysql_feed,
#endif
    [DIALECT_SQLITE] = NULL,
};

/* A node that cannot run the feed stands back for a while, so that another may try. */
static void stand_back(struct feed_node *node, int64_t rest) {
    tierce__watch_problem(&node->watch, tierce__sql_cause().text);
    if (node->source)
        tierce_feed_join(node->feed, node->joined = node->source, false);
    for (int64_t until = clock_now() + rest; clock_now() < until && !node->watch.is_stopping;) {
        tierce__node_look(node);
        tierce__watch_sleep(&node->watch, tierce_feed_fd(node->feed), -1, until - clock_now());
    }
    node->traced_at = 0;
}

/* False after a failure. */
static bool take_turn(struct feed_node *node) {
    if (tierce__node_trace(node) != SQL_DONE)
        return false;
    tierce_feed_join(node->feed, node->joined = node->source, true);
    tierce__node_look(node);
    if (node->state.leads && node->state.in_touch)
        return tierce__lead(node);
    if (node->state.confirmed && *node->state.leader)
        tierce__watch_problem(&node->watch, "");
    tierce__watch_sleep(&node->watch, tierce_feed_fd(node->feed), -1,
                        tierce__node_trace_due_at(node) - clock_now());
    return true;
}

static void *run(void *user) {
    struct feed_node *node = user;
    struct pool *pool = node->brief->db->pool;
    tierce__sql_pool_worker_began(pool);
    tierce__node_look(node);
    for (int64_t rest = 0; !node->watch.is_stopping;) {
        int64_t began_at = clock_now();
        bool is_well = take_turn(node);
        if (clock_now() >= began_at + 4 * LONGEST_REST || (is_well && node->state.confirmed))
            rest = 0;
        if (is_well)
            continue;
        rest = min_i64(max_i64(2 * rest, node->state.interval), LONGEST_REST);
        stand_back(node, rest);
    }
    tierce__sql_pool_worker_ended(pool);
    return NULL;
}

static int open_in_cache(struct feed_node *node, tierce *cache) {
    const struct brief *brief = node->brief;
    const char **names = (const char **)calloc(brief->space_count + 1, sizeof *names);
    if (!names)
        return sql_out_of_memory();
    for (size_t i = 0; i < brief->space_count; i++)
        names[i] = brief->spaces[i].name;
    char host[64] = "", name[TIERCE_MAX_NAME];
    gethostname(host, sizeof host - 1);
    snprintf(name, sizeof name, "%s (process %d)", host, (int)getpid());
    int result = tierce_feed_open(&node->feed, cache, names, brief->space_count, name);
    free((void *)names);
    return result;
}

int tierce_sql_follow(tierce_sql_feed **opened, tierce *cache, tierce_sql *db,
                      const tierce_sql_follow_options *options) {
    if (!opened)
        return tierce__sql_fail(TIERCE_EINVAL, "the place for the feed is NULL");
    *opened = NULL;
    tierce_sql_feed *feed = calloc(1, sizeof *feed);
    if (!feed)
        return sql_out_of_memory();
    int result = tierce__follow_brief_open(&feed->brief, db, options);
    if (result != TIERCE_OK) {
        free(feed);
        return result;
    }
    struct feed_node *node = &feed->node;
    node->brief = feed->brief;
    node->driver = drivers[db->pool->driver->dialect];
    if ((result = tierce__watch_init(&node->watch, feed->brief)) == TIERCE_OK &&
        (result = open_in_cache(node, cache)) == TIERCE_OK)
        result = tierce__thread_start(&feed->thread, "tierce-feed", run, node);
    if (result != TIERCE_OK) {
        tierce_sql_feed_close(feed);
        return result;
    }
    feed->has_thread = true;
    tierce__watch_await_settled(&node->watch, LONGEST_START);
    *opened = feed;
    return TIERCE_OK;
}

void tierce_sql_feed_close(tierce_sql_feed *feed) {
    if (!feed)
        return;
    if (feed->has_thread) {
        tierce__watch_stop(&feed->node.watch);
        pthread_join(feed->thread, NULL);
    }
    tierce_feed_close(feed->node.feed);
    tierce__watch_free(&feed->node.watch);
    tierce__follow_brief_close(feed->brief);
    free(feed);
}

int tierce_sql_feed_status(tierce_sql_feed *feed, tierce_sql_feed_info *info) {
    if (!feed || !info || info->size < sizeof *info)
        return tierce__sql_fail(TIERCE_EINVAL, "it needs a feed, and an info from TIERCE_INIT");
    size_t size = info->size;
    tierce__watch_read(&feed->node.watch, info);
    info->size = size;
    return TIERCE_OK;
}

int tierce_sql_follow_drop(tierce_sql *db, const tierce_sql_follow_options *given) {
    tierce_sql_follow_options options;
    tierce_sql *own = NULL;
    int result = sized_copy(&options, sizeof options, given, "tierce_sql_follow_options");
    if (result != TIERCE_OK ||
        (options.url && (result = tierce_sql_open(&own, options.url, options.folder)) != TIERCE_OK))
        return result;
    const tierce_sql *primary = own ? own : db;
    const struct feed_driver *driver = primary ? drivers[primary->pool->driver->dialect] : NULL;
    size_t count = 0;
    if (!driver)
        result = tierce__sql_fail(TIERCE_EINVAL, "this database has no feed");
    else
        result = driver->drop_slots(primary, &count) == SQL_DONE ? (int)count : TIERCE_ELOAD;
    tierce_sql_close(own);
    return result;
}
