/* Reads through one SQL space, as told on standard input.
 *   sql-probe URL [OPTION=TEXT]...
 * A command is a word and arguments in hexadecimal. A reply is a line for each
 * result, with its name and the value or error in hexadecimal. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tierce-sql.h"

enum { MOST_IDS = 1024 };

struct probe {
    tierce *cache;
    tierce_sql *db;
    tierce_sql_query *query;
    tierce_space *space;
    tierce_sql_id_type id_type;
    tierce_sql_part parts[TIERCE_MAX_PARTS];
    size_t part_count;
    tierce_origin *origin;
};

static void reply(int result, const tierce_value *value) {
    const char *bytes = result < 0 ? tierce_error() : value && result == 0 ? value->data : "";
    size_t size = value && result == 0 ? value->size : strlen(bytes);
    printf("%s ", tierce_result_name(result));
    for (size_t i = 0; i < size; i++)
        printf("%02x", (unsigned char)bytes[i]);
    putchar('\n');
}

/* "a int,b text", or "" for none. */
static int read_parts(struct probe *probe, tierce_sql_options *sql, char *text) {
    int result = TIERCE_OK;
    sql->id = *text ? 0 : TIERCE_SQL_NO_ID;
    while (text && *text && result == TIERCE_OK && probe->part_count < TIERCE_MAX_PARTS) {
        tierce_sql_part *part = &probe->parts[probe->part_count++];
        part->name = strsep(&text, " ");
        result = tierce_sql_parse_id_type(strsep(&text, ","), &part->type);
    }
    sql->parts = probe->parts;
    sql->part_count = probe->part_count;
    return result;
}

static int open_probe(struct probe *probe, char **arguments) {
    const char *tags[TIERCE_MAX_TAGS];
    tierce_sql_options sql = {.size = sizeof sql, .id = TIERCE_SQL_INT, .tags = tags};
    tierce_origin_options origin = TIERCE_INIT(tierce_origin_options);
    tierce_space_options space = TIERCE_INIT(tierce_space_options);
    int result = tierce_sql_open(&probe->db, *arguments, NULL);
    while (result == TIERCE_OK && *++arguments) {
        char *text = *arguments;
        const char *name = strsep(&text, "=");
        if (strcmp(name, "query") == 0)
            sql.query = text;
        else if (strcmp(name, "batch_query") == 0)
            sql.batch_query = text;
        else if (strcmp(name, "filter_query") == 0)
            sql.filter_query = text;
        else if (strcmp(name, "id_column") == 0)
            sql.id_column = text;
        else if (strcmp(name, "tag") == 0)
            tags[sql.tag_count++] = text;
        else if (strcmp(name, "id") == 0)
            result = tierce_sql_parse_id_type(text, &sql.id);
        else if (strcmp(name, "parts") == 0)
            result = read_parts(probe, &sql, text);
        else if (strcmp(name, "result") == 0)
            result = tierce_sql_parse_result(text, &sql.result);
        else if (tierce_option_set(TIERCE_SCOPE_ORIGIN, &origin, name, text) != TIERCE_OK)
            result = tierce_option_set(TIERCE_SCOPE_SPACE, &space, name, text);
    }
    probe->id_type = sql.id;
    if (result == TIERCE_OK)
        result = tierce_sql_query_open(&probe->query, probe->db, &sql);
    if (result == TIERCE_OK)
        result = tierce_open(&probe->cache, NULL);
    if (result != TIERCE_OK)
        return result;
    tierce_sql_fill_origin(probe->db, &origin);
    result = tierce_origin_open(&space.origin, probe->cache, "main", &origin);
    if (result != TIERCE_OK)
        return result;
    probe->origin = space.origin;
    tierce_sql_fill_space(probe->query, &space);
    return tierce_space_open(&probe->space, probe->cache, "row", &space);
}

static int replace_query(struct probe *probe, const char *text) {
    tierce_sql_query *query;
    int result = tierce_sql_query_open(&query, probe->db,
                                       TIERCE_SQL_OPTIONS(.id = probe->id_type, .query = text));
    if (result != TIERCE_OK)
        return result;
    tierce_space_options *options = TIERCE_SPACE_OPTIONS(.origin = probe->origin);
    tierce_sql_fill_space(query, options);
    result = tierce_space_update(probe->space, options);
    tierce_sql_query_close(probe->query);
    probe->query = query;
    return result;
}

static tierce_id decode(char *hex) {
    size_t size = strlen(hex) / 2;
    for (size_t i = 0; i < size; i++)
        hex[i] = (char)strtol((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
    hex[size] = '\0';
    return (tierce_id){hex, size};
}

static void reply_metric(const struct probe *probe, const char *name) {
    tierce_snapshot snapshot = TIERCE_INIT(tierce_snapshot);
    int result = tierce_stats(probe->cache, &snapshot);
    const tierce_metric_info *metric = tierce_metric_at(0);
    for (size_t i = 1; strcmp(metric->name, name) != 0; i++)
        metric = tierce_metric_at(i);
    char text[24];
    int size =
        snprintf(text, sizeof text, "%" PRIu64, *(uint64_t *)((char *)&snapshot + metric->offset));
    reply(result, &(tierce_value){.data = text, .size = (size_t)size});
}

static void run(struct probe *probe, const char *command, const tierce_id *ids, size_t count) {
    tierce_value values[MOST_IDS] = {0};
    if (strcmp(command, "get") == 0) {
        tierce_sql_id id;
        int result = probe->part_count
                         ? tierce_sql_normalize_parts(probe->parts, probe->part_count, ids->data,
                                                      ids->size, &id)
                         : tierce_sql_normalize(probe->id_type, ids->data, ids->size, &id);
        reply(result ? result : tierce_get(probe->space, id.data, id.size, values), values);
    } else if (strcmp(command, "raw") == 0) {
        reply(tierce_get(probe->space, ids->data, ids->size, values), values);
    } else if (strcmp(command, "many") == 0) {
        int results[MOST_IDS];
        tierce_get_many(probe->space, ids, count, values, results);
        for (size_t i = 0; i < count; i++)
            reply(results[i], &values[i]);
    } else if (strcmp(command, "replace_query") == 0) {
        reply(replace_query(probe, ids->data), NULL);
    } else if (strcmp(command, "clear") == 0) {
        reply(tierce_clear(probe->space), NULL);
    } else if (strcmp(command, "invalidate_tag") == 0) {
        reply(tierce_invalidate_tag(probe->cache, ids->data, ids->size), NULL);
    } else if (strcmp(command, "metric") == 0 && count) {
        reply_metric(probe, ids->data);
    } else {
        int result = tierce_sql_check(probe->query);
        reply(result,
              &(tierce_value){.data = (char *)tierce_error(), .size = strlen(tierce_error())});
    }
    for (size_t i = 0; i < count; i++)
        tierce_value_free(&values[i]);
}

int main(int argc, char **argv) {
    if (argc < 2)
        return 2;
    struct probe probe = {0};
    int result = open_probe(&probe, argv + 1);
    reply(result, NULL);
    char *line = NULL;
    size_t capacity = 0;
    while (fflush(stdout) == 0 && result == TIERCE_OK && getline(&line, &capacity, stdin) > 0) {
        line[strcspn(line, "\n")] = '\0';
        char *rest = line;
        const char *command = strsep(&rest, " ");
        tierce_id ids[MOST_IDS] = {0};
        size_t count = 0;
        while (rest && count < MOST_IDS)
            ids[count++] = decode(strsep(&rest, " "));
        run(&probe, command, ids, count);
    }
    free(line);
    if (probe.cache)
        tierce_close(probe.cache);
    tierce_sql_close(probe.db);
    return 0;
}
