/* Derives and applies a feed's rules, without a feed. Each line of input is a JSON array, and gets
 * a line of JSON: {"error": cause} after a failure.
 *   ["open", url, options]        the brief's hash
 *   ["derive"]                    the book
 *   ["fingerprint", times]        it, and the microseconds that one took
 *   ["change", table, row]        each space and what to invalidate there
 *   ["tidy"]                      drops the slots that have been idle since the last one
 *   ["vet"], ["check"] */
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "sql/drivers/postgres/feed/feed.h"
#include "sql/drivers/postgres/rules/ask.h"
#include "sql/drivers/postgres/rules/rules.h"

enum { LIMIT_MS = 20000, MOST_SPACES = 128, MOST_CHANGES = 8 };

struct probe {
    tierce_sql *db;
    json_t *given;
    tierce_sql_follow_options options;
    tierce_sql_followed spaces[MOST_SPACES];
    struct {
        tierce_sql_options sql;
        tierce_sql_part parts[TIERCE_MAX_PARTS];
        tierce_sql_change changes[MOST_CHANGES];
    } each[MOST_SPACES];
    struct brief *brief;
    struct rulebook *book;
    const json_t *command;
    json_t *reply;
    char idle_slots[REPLY_TEXT_SIZE];
};

static const char *text_or_null(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static const char *text_in(const json_t *array, size_t index) {
    return json_string_value(json_array_get(array, index));
}

static json_t *hex(uint64_t number) {
    return json_sprintf("%016" PRIx64, number);
}

/* An id is a type, or pairs of a name and a type. A change is a table, an action and a text. */
static void read_space(struct probe *probe, size_t index, const json_t *json) {
    const json_t *id = json_object_get(json, "id"), *item;
    tierce_sql_options *sql = &probe->each[index].sql;
    tierce_sql_part *parts = probe->each[index].parts;
    tierce_sql_change *changes = probe->each[index].changes;
    *sql = (tierce_sql_options){sizeof *sql, text_or_null(json, "query"),
                                .id_column = text_or_null(json, "id_column"), .parts = parts};
    if (json_is_string(id))
        tierce_sql_parse_id_type(json_string_value(id), &sql->id);
    else if (id && !json_array_size(id))
        sql->id = TIERCE_SQL_NO_ID;
    for (EACH_VALUE(item, id)) {
        parts[sql->part_count].name = text_in(item, 0);
        tierce_sql_parse_id_type(text_in(item, 1), &parts[sql->part_count++].type);
    }
    tierce_sql_followed *space = &probe->spaces[index];
    *space = (tierce_sql_followed){text_or_null(json, "name"), id ? sql : NULL, changes, 0};
    for (EACH_VALUE(item, json_object_get(json, "changes")))
        changes[space->change_count++] = (tierce_sql_change){
            text_in(item, 0), json_integer_value(json_array_get(item, 1)), text_in(item, 2)};
}

static void close_all(struct probe *probe) {
    tierce__rulebook_free(probe->book);
    tierce__follow_brief_close(probe->brief);
    tierce_sql_close(probe->db);
    json_decref(probe->given);
    *probe = (struct probe){.command = probe->command};
}

static void open_brief(struct probe *probe) {
    close_all(probe);
    const json_t *given = probe->given = json_incref(json_array_get(probe->command, 2)), *space;
    probe->options = (tierce_sql_follow_options){
        sizeof probe->options, text_or_null(given, "origin"), probe->spaces,
        .url = text_or_null(given, "url"), .publication = text_or_null(given, "publication")};
    for (EACH_VALUE(space, json_object_get(given, "spaces")))
        read_space(probe, probe->options.space_count++, space);
    if (tierce_sql_open(&probe->db, text_in(probe->command, 1), NULL) == TIERCE_OK &&
        tierce__follow_brief_open(&probe->brief, probe->db, &probe->options) == TIERCE_OK)
        probe->reply = hex(probe->brief->hash);
}

static json_t *describe_rule(const struct probe *probe, const struct table_rules *table,
                             const struct rule *rule) {
    static const char *const kinds[] = {"key", "lookup", "clear"};
    json_t *columns = json_array();
    for (size_t i = 0; i < rule->column_count; i++)
        json_array_append_new(columns, json_string(rule->columns[i]));
    return json_pack("{ss ss ss so ss? si}", "space", probe->brief->spaces[rule->space].name,
                     "table", table->name, "kind", kinds[rule->kind], "columns", columns, "lookup",
                     rule->lookup.sql, "parts", (int)rule->key.part_count);
}

static enum outcome derive(struct connection *connection, void *user) {
    struct probe *probe = user;
    tierce__rulebook_free(probe->book);
    enum outcome outcome = tierce__postgres_derive(connection, probe->brief, &probe->book);
    if (outcome != SQL_DONE)
        return outcome;
    const struct rulebook *book = probe->book;
    json_t *rules = json_array(), *refusals = json_object(), *fingerprints = json_object();
    for (const struct table_rules *table = book->tables; table < book->tables + book->table_count;
         table++)
        for (size_t i = 0; i < table->rule_count; i++)
            json_array_append_new(rules, describe_rule(probe, table, &table->rules[i]));
    for (size_t i = 0; i < probe->brief->space_count; i++) {
        const char *name = probe->brief->spaces[i].name;
        json_object_set_new(fingerprints, name, hex(book->space_fingerprints[i]));
        if (book->refusals[i])
            json_object_set_new(refusals, name, json_string(book->refusals[i]));
    }
    probe->reply = json_pack("{so so so so si}", "rules", rules, "refusals", refusals,
                             "fingerprints", fingerprints, "fingerprint", hex(book->fingerprint),
                             "depth", (int)book->lookup_depth);
    return SQL_DONE;
}

static enum outcome take_fingerprint(struct connection *connection, void *user) {
    struct probe *probe = user;
    uint64_t fingerprint = 0;
    json_int_t times = json_integer_value(json_array_get(probe->command, 1));
    int64_t began_at = clock_now();
    enum outcome outcome = SQL_DONE;
    for (json_int_t i = 0; i < times && outcome == SQL_DONE; i++)
        outcome = tierce__postgres_fingerprint(connection, probe->book, &fingerprint);
    if (outcome == SQL_DONE)
        probe->reply = json_pack("[of]", hex(fingerprint),
                                 (double)(clock_now() - began_at) * 1e6 / SECOND / (double)times);
    return outcome;
}

struct aiming {
    const struct probe *probe;
    const struct rule *rule;
    size_t column_count;
    json_t *aims;
};

static void add_aim(const struct aiming *aiming, enum aim aim, const tierce_sql_id *id) {
    static const char *const names[] = {"nothing", "key", "prefix", "space"};
    if (aim != AIM_NOTHING)
        json_array_append_new(
            aiming->aims, json_pack("[sss]", aiming->probe->brief->spaces[aiming->rule->space].name,
                                    names[aim], aim == AIM_SPACE ? "" : id->data));
}

static bool aim_at_row(const struct cell *cells, void *user) {
    const struct aiming *aiming = user;
    tierce_sql_id id;
    add_aim(
        aiming,
        tierce__lookup_aim(aiming->probe->brief, aiming->rule, cells, aiming->column_count, &id),
        &id);
    return true;
}

/* A column that the row lacks is unknown. */
static enum outcome apply(struct connection *connection, struct aiming *aiming, const json_t *row) {
    const struct rule *rule = aiming->rule;
    struct field fields[MOST_RULE_COLUMNS];
    tierce_id values[MOST_RULE_COLUMNS];
    bool has_null = false, has_unknown = false;
    for (size_t i = 0; i < rule->column_count; i++) {
        const json_t *value = json_object_get(row, rule->columns[i]);
        values[i] = (tierce_id){json_string_value(value), json_string_length(value)};
        fields[i] = (struct field){values[i].data ? FIELD_TEXT
                                   : value        ? FIELD_NULL
                                                  : FIELD_UNKNOWN,
                                   {values[i].data, values[i].size}};
        has_null |= json_is_null(value);
        has_unknown |= !value;
    }
    tierce_sql_id id;
    if (rule->kind == RULE_KEY)
        add_aim(aiming, tierce__rule_aim(aiming->probe->brief, rule, fields, &id), &id);
    else if (rule->kind == RULE_CLEAR || has_unknown)
        add_aim(aiming, AIM_SPACE, NULL);
    if (rule->kind != RULE_LOOKUP || has_null || has_unknown)
        return SQL_DONE;
    struct statement *statement;
    enum outcome outcome = tierce__sql_prepare(connection, &rule->lookup, &statement);
    if (outcome != SQL_DONE)
        return outcome;
    aiming->column_count = statement->column_count;
    return sql_execute(connection, statement, &(struct execution){values, aim_at_row, aiming});
}

static enum outcome change(struct connection *connection, void *user) {
    struct probe *probe = user;
    const struct table_rules *table = tierce__rules_of(
        probe->book, (uint64_t)json_integer_value(json_array_get(probe->command, 1)));
    struct aiming aiming = {probe, .aims = json_array()};
    enum outcome outcome = SQL_DONE;
    for (size_t i = 0; table && i < table->rule_count && outcome == SQL_DONE; i++) {
        aiming.rule = &table->rules[i];
        outcome = apply(connection, &aiming, json_array_get(probe->command, 2));
    }
    if (outcome == SQL_DONE)
        probe->reply = json_incref(aiming.aims);
    json_decref(aiming.aims);
    return outcome;
}

static enum outcome vet(struct connection *connection, void *user) {
    enum outcome outcome = tierce__postgres_vet(&connection->session);
    ((struct probe *)user)->reply = outcome == SQL_DONE ? json_true() : NULL;
    return outcome;
}

static enum outcome tidy(struct connection *connection, void *user) {
    struct probe *probe = user;
    enum outcome outcome = tierce__postgres_drop_forgotten(connection, probe->idle_slots);
    probe->reply = outcome == SQL_DONE ? json_true() : NULL;
    return outcome;
}

static void check(struct probe *probe) {
    tierce_value report = {0};
    int result = tierce_sql_follow_check(probe->db, &probe->options, &report);
    probe->reply = json_pack("[s?s?]", result == TIERCE_OK ? NULL : tierce_error(), report.data);
    tierce_value_free(&report);
}

static void run(struct probe *probe, tierce_sql *db,
                enum outcome (*work)(struct connection *, void *)) {
    struct pool_job job = {work, probe, LIMIT_MS, clock_now() + from_ms(LIMIT_MS), LEND_SHARED};
    tierce__sql_pool_run(db->pool, &job);
}

static void obey(struct probe *probe, const char *name) {
    if (strcmp(name, "open") == 0)
        open_brief(probe);
    else if (!probe->brief)
        tierce_error_set(TIERCE_EINVAL, "nothing is open");
    else if (strcmp(name, "check") == 0)
        check(probe);
    else if (strcmp(name, "vet") == 0)
        run(probe, probe->brief->primary, vet);
    else if (strcmp(name, "tidy") == 0)
        run(probe, probe->brief->primary, tidy);
    else
        run(probe, probe->db,
            strcmp(name, "derive") == 0   ? derive
            : strcmp(name, "change") == 0 ? change
                                          : take_fingerprint);
}

int main(void) {
    struct probe *probe = calloc(1, sizeof *probe);
    char *line = NULL;
    size_t capacity = 0;
    while (probe && getline(&line, &capacity, stdin) > 0) {
        json_t *command = json_loads(line, 0, NULL);
        probe->command = command;
        probe->reply = NULL;
        obey(probe, text_in(command, 0));
        json_t *reply = probe->reply ? probe->reply : json_pack("{ss}", "error", tierce_error());
        json_dumpf(reply, stdout, JSON_ENCODE_ANY);
        putchar('\n');
        fflush(stdout);
        json_decref(reply);
        json_decref(command);
    }
    if (probe)
        close_all(probe);
    free(probe);
    free(line);
    return 0;
}
