/* soak-service NUMBER HISTORY DATABASE_URL QUERY BATCH_QUERY [OPTION=VALUE...]
 *
 * A service on the library. Its threads read steadily and append what they got to HISTORY. It
 * says "ready", and answers each line of standard input: KEY id, TAG tag or SPACE with a result,
 * and STATS. */
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "lab/lab.h"
#include "oracle.h"
#include "tierce-sql.h"

/* The first two are those of origin.py. */
enum { WRITTEN_KEYS = 256, ALL_KEYS = 22000, READERS = 2, BATCH = 8, PAUSE_MS = 15 };

struct service {
    int number;
    FILE *history;
    tierce_sql *db;
    tierce *cache;
    tierce_space *space;
    atomic_uint seeds;
    atomic_bool ending;
};

static void note_read(const struct service *service, int64_t begin, int64_t end, tierce_id id,
                      int result, const tierce_value *value) {
    char name[32];
    snprintf(name, sizeof name, "item:%s", id.data);
    const char *version = result == TIERCE_OK ? strstr(value->data, "\"version\":") : NULL;
    flockfile(service->history);
    event_print(service->history, &(struct event){.kind = EVENT_READ,
                                                  .node = service->number,
                                                  .name = name,
                                                  .begin = begin,
                                                  .end = end,
                                                  .result = result,
                                                  .version = version ? atoll(version + 10) : 0,
                                                  .source = (int)value->source,
                                                  .stale = result >= 0 && value->stale});
    funlockfile(service->history);
}

static void *read_steadily(void *argument) {
    struct service *service = argument;
    uint64_t seed = (uint64_t)service->number << 48 | (uint64_t)service->seeds++ << 40;
    tierce_value values[BATCH] = {0};
    for (unsigned turn = 0; !service->ending; turn++, lab_sleep_ms(PAUSE_MS)) {
        char texts[BATCH][16];
        tierce_id ids[BATCH];
        int results[BATCH];
        size_t count = turn % 2 ? BATCH : 1;
        for (size_t i = 0; i < count; i++) {
            uint64_t dice = random_next(&seed);
            int key = (int)(dice / 8 % (dice % 8 ? WRITTEN_KEYS : ALL_KEYS));
            ids[i] = (tierce_id){texts[i], (size_t)snprintf(texts[i], sizeof texts[i], "%d", key)};
        }
        int64_t begin = clock_now();
        if (count == 1)
            results[0] = tierce_get(service->space, ids[0].data, ids[0].size, values);
        else
            tierce_get_many(service->space, ids, count, values, results);
        int64_t end = clock_now();
        for (size_t i = 0; i < count; i++)
            note_read(service, begin, end, ids[i], results[i], &values[i]);
    }
    for (size_t i = 0; i < BATCH; i++)
        tierce_value_free(&values[i]);
    return NULL;
}

static void answer(const struct service *service, char *line) {
    const char *order = strsep(&line, " \n");
    const char *name = line ? strsep(&line, "\n") : "";
    tierce_snapshot stats = TIERCE_INIT(tierce_snapshot);
    if (!strcmp(order, "STATS")) {
        tierce_stats(service->cache, &stats);
        printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", stats.redis_up,
               stats.outbox_items, stats.memory_bytes, stats.feed_lapsed);
        return;
    }
    const char *id = name + strcspn(name, ":") + 1;
    int result = !strcmp(order, "KEY")   ? tierce_invalidate(service->space, id, strlen(id))
                 : !strcmp(order, "TAG") ? tierce_invalidate_tag(service->cache, name, strlen(name))
                                         : tierce_clear(service->space);
    puts(result == TIERCE_OK ? "done" : result == TIERCE_QUEUED ? "pending" : tierce_error());
}

static void log_line(tierce_log_level level, const char *line, void *user) {
    (void)level, (void)user;
    fprintf(stderr, "%" PRId64 " %s\n", clock_now(), line);
}

static bool open_service(struct service *service, char **arguments) {
    tierce_options cache = *TIERCE_OPTIONS(.log = log_line);
    tierce_origin_options origin = TIERCE_INIT(tierce_origin_options);
    tierce_space_options space = TIERCE_INIT(tierce_space_options);
    for (char **each = arguments + 3; *each; each++) {
        const char *name = strsep(each, "=");
        if (tierce_option_set(TIERCE_SCOPE_CACHE, &cache, name, *each) &&
            tierce_option_set(TIERCE_SCOPE_ORIGIN, &origin, name, *each) &&
            tierce_option_set(TIERCE_SCOPE_SPACE, &space, name, *each))
            return false;
    }
    if (tierce_sql_open(&service->db, arguments[0], NULL) || tierce_open(&service->cache, &cache))
        return false;
    tierce_sql_fill_origin(service->db, &origin);
    const tierce_sql_options *query =
        TIERCE_SQL_OPTIONS(.id = TIERCE_SQL_INT, .query = arguments[1], .batch_query = arguments[2],
                           .tags = (const char *[]){"bin:{bin}"}, .tag_count = 1);
    return !tierce_origin_open(&space.origin, service->cache, "main", &origin) &&
           !tierce_sql_space_open(&service->space, service->cache, "item", service->db, query,
                                  &space);
}

int main(int argc, char **argv) {
    struct service service = {0};
    if (argc < 6 || !(service.history = fopen(argv[2], "a")) || !open_service(&service, argv + 3)) {
        fprintf(stderr, "soak-service cannot start: %s\n", tierce_error());
        return 2;
    }
    service.number = atoi(argv[1]);
    setlinebuf(service.history); /* so that a kill tears no line */
    setlinebuf(stdout);
    pthread_t readers[READERS];
    for (size_t i = 0; i < READERS; i++)
        if (pthread_create(&readers[i], NULL, read_steadily, &service))
            abort();
    puts("ready");
    for (char line[64]; fgets(line, sizeof line, stdin);)
        answer(&service, line);
    service.ending = true;
    for (size_t i = 0; i < READERS; i++)
        pthread_join(readers[i], NULL);
    int result = tierce_close(service.cache);
    tierce_sql_close(service.db);
    return fclose(service.history) || result != TIERCE_OK;
}
