#include "sql/follow/brief.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/sized.h"
#include "sql/fail.h"
#include "sql/options.h"
#include "sql/syntax/adapt.h"
#include "sql/text.h"

/* Part of the hash: raise it when the same options could invalidate other keys. */
enum { RULES_VERSION = 1 };

enum { LONGEST_PUBLICATION = 63 };

#define DEFAULT_MAX_WAL_BYTES (INT64_C(1) << 30)

static const char *keep(struct brief *brief, const char *text) {
    return text ? tierce__region_format(&brief->region, "%s", text) : NULL;
}

/* ---- A space ---- */

static int check_id_alone(const tierce_sql_options *sql) {
    if (sql->part_count && sql->id)
        return tierce__sql_fail(TIERCE_EINVAL, "id: give a type or parts, not both");
    if ((unsigned)sql->id > TIERCE_SQL_NO_ID)
        return tierce__sql_fail(TIERCE_EINVAL, "id: %d is not an id type", (int)sql->id);
    return tierce__sql_check_parts(sql->parts, sql->part_count);
}

static int read_query(struct brief *brief, struct followed_space *space,
                      const tierce_sql_options *given) {
    enum dialect dialect = brief->db->pool->driver->dialect;
    tierce_sql_options sql;
    int result = sized_copy(&sql, sizeof sql, given, "tierce_sql_options");
    if (result == TIERCE_OK)
        result = sql.query ? tierce__sql_check_options(&sql, dialect) : check_id_alone(&sql);
    if (result != TIERCE_OK)
        return result;
    struct signature *signature = &space->signature;
    tierce__sql_signature(signature, &sql);
    space->part_count = signature->part_count;
    for (size_t i = 0; i < signature->part_count; i++)
        signature->names[i] = signature->parts[i].name = keep(brief, signature->names[i]);
    if (sql.query && signature->is_named) {
        struct buffer adapted = {0};
        brief->region.failed |= !tierce__sql_adapt(&adapted, signature, sql.query, dialect);
        space->query = tierce__region_take(&brief->region, &adapted);
    } else if (sql.query) {
        space->query = keep(brief, sql.query);
        if (is_text_type(sql.id))
            space->owner_column = keep(brief, sql.id_column ? sql.id_column : "id");
    }
    return TIERCE_OK;
}

/* In brackets a colon may make a slice, unless it begins an element. */
static int read_lookup(struct brief *brief, struct written_rule *rule) {
    enum dialect dialect = brief->db->pool->driver->dialect;
    int brackets = 0;
    char previous = '\0';
    bool blank;
    for (const char *at = rule->text, *end;
         *at && (end = tierce__sql_token_end(at, dialect, &blank)); at = end) {
        struct bytes name = {at + 1, (size_t)(end - at - 1)};
        if (*at == ':' && starts_word(at[1]) && (!brackets || previous == '[' || previous == ',') &&
            tierce__column_index(&rule->columns, name, &brief->region) < 0)
            return TIERCE_EINVAL;
        brackets += (*at == '[') - (*at == ']');
        previous = blank ? previous : *at;
    }
    return tierce__sql_check_text(dialect, rule->text,
                                  (struct names){rule->columns.texts, rule->columns.count});
}

static int read_action(struct brief *brief, const struct followed_space *space,
                       struct written_rule *rule) {
    if (!space->part_count)
        return tierce__sql_fail(TIERCE_EINVAL, "the space holds one value, so write clear");
    if (!rule->text || !*rule->text)
        return tierce__sql_fail(TIERCE_EINVAL, "it is empty");
    return rule->action == TIERCE_SQL_LOOKUP
               ? read_lookup(brief, rule)
               : tierce__template_read(&rule->key, &rule->columns, rule->text, &space->signature,
                                       &brief->region);
}

static int read_change(struct brief *brief, const struct followed_space *space,
                       struct written_rule *rule, const tierce_sql_change *given) {
    if (!given->table || !*given->table)
        return tierce__sql_fail(TIERCE_EINVAL, "changes: each needs a table");
    if (given->action < TIERCE_SQL_KEY || given->action > TIERCE_SQL_IGNORE)
        return tierce__sql_fail(TIERCE_EINVAL, "changes: %s: it takes key, lookup, clear or ignore",
                                given->table);
    *rule = (struct written_rule){keep(brief, given->table), .action = given->action};
    if (rule->action != TIERCE_SQL_KEY && rule->action != TIERCE_SQL_LOOKUP)
        return TIERCE_OK;
    rule->text = keep(brief, given->text);
    int result = read_action(brief, space, rule);
    return result
               ? tierce__sql_fail(result, "changes: %s: %s: %s", rule->table,
                                  rule->action == TIERCE_SQL_KEY ? "key" : "lookup", tierce_error())
               : TIERCE_OK;
}

static int compare_changes(const void *a, const void *b) {
    const struct written_rule *first = a, *second = b;
    int order = strcmp(first->table, second->table);
    if (!order)
        order = (int)first->action - (int)second->action;
    return order || !first->text ? order : strcmp(first->text, second->text);
}

static int read_space(struct brief *brief, struct followed_space *space,
                      const tierce_sql_followed *given) {
    int result = read_query(brief, space, given->sql);
    if (result != TIERCE_OK)
        return result;
    if (given->change_count && !given->changes)
        return tierce__sql_fail(TIERCE_EINVAL, "changes: it is NULL, but has a count");
    if (!space->query && !given->change_count)
        return tierce__sql_fail(TIERCE_EINVAL,
                                "it has no query to derive rules from, so it needs changes");
    space->changes = REGION_NEW(&brief->region, struct written_rule, given->change_count);
    if (!space->changes)
        return sql_out_of_memory();
    space->change_count = given->change_count;
    for (size_t i = 0; i < space->change_count && result == TIERCE_OK; i++)
        result = read_change(brief, space, &space->changes[i], &given->changes[i]);
    if (result == TIERCE_OK)
        qsort(space->changes, space->change_count, sizeof *space->changes, compare_changes);
    return result;
}

/* ---- All of them ---- */

static int compare_spaces(const void *a, const void *b) {
    return strcmp(((const struct followed_space *)a)->name,
                  ((const struct followed_space *)b)->name);
}

static bool is_name(const char *text, size_t longest) {
    return text && *text && strlen(text) <= longest;
}

static int read_spaces(struct brief *brief, const tierce_sql_follow_options *options) {
    if (options->space_count > TIERCE_MAX_SPACES || (options->space_count && !options->spaces))
        return tierce__sql_fail(TIERCE_EINVAL, "spaces: it takes a list of at most %d",
                                TIERCE_MAX_SPACES);
    brief->spaces = REGION_NEW(&brief->region, struct followed_space, options->space_count);
    if (!brief->spaces)
        return sql_out_of_memory();
    brief->space_count = options->space_count;
    for (size_t i = 0; i < brief->space_count; i++) {
        const tierce_sql_followed *given = &options->spaces[i];
        if (!is_name(given->space, TIERCE_MAX_NAME))
            return tierce__sql_fail(TIERCE_EINVAL, "spaces: each needs a name of 1 to %d bytes",
                                    TIERCE_MAX_NAME);
        brief->spaces[i].name = keep(brief, given->space);
        int result = read_space(brief, &brief->spaces[i], given);
        if (result != TIERCE_OK)
            return tierce__sql_fail(result, "space %s: %s", given->space, tierce_error());
    }
    qsort(brief->spaces, brief->space_count, sizeof *brief->spaces, compare_spaces);
    for (size_t i = 1; i < brief->space_count; i++)
        if (compare_spaces(&brief->spaces[i - 1], &brief->spaces[i]) == 0)
            return tierce__sql_fail(TIERCE_EINVAL, "space %s: it is listed twice",
                                    brief->spaces[i].name);
    return TIERCE_OK;
}

static uint64_t add_space(uint64_t hash, const struct followed_space *space) {
    hash = hash_text(space->owner_column, hash_text(space->query, hash_text(space->name, hash)));
    for (size_t i = 0; i < space->part_count; i++)
        hash = hash_text(space->signature.names[i], hash + space->signature.parts[i].type);
    for (const struct written_rule *rule = space->changes;
         rule < space->changes + space->change_count; rule++)
        hash = hash_text(rule->text, hash_text(rule->table, hash + rule->action));
    return hash;
}

static int check_primary(const struct brief *brief) {
    return brief->primary->pool->driver == brief->db->pool->driver
               ? TIERCE_OK
               : tierce__sql_fail(TIERCE_EINVAL, "url: %s is another kind of database than %s",
                                  tierce_sql_name(brief->primary), tierce_sql_name(brief->db));
}

static int read_options(struct brief *brief, const tierce_sql_follow_options *options) {
    if (brief->db->pool->driver->dialect == DIALECT_SQLITE)
        return tierce__sql_fail(
            TIERCE_EINVAL,
            "only PostgreSQL, MySQL and MariaDB can be followed, and this database is %s",
            tierce_sql_name(brief->db));
    if (!is_name(options->origin, TIERCE_MAX_NAME))
        return tierce__sql_fail(TIERCE_EINVAL, "origin: it needs a name of 1 to %d bytes",
                                TIERCE_MAX_NAME);
    if (options->publication && !is_name(options->publication, LONGEST_PUBLICATION))
        return tierce__sql_fail(TIERCE_EINVAL, "publication: it needs a name of 1 to %d bytes",
                                LONGEST_PUBLICATION);
    if (options->max_wal_bytes < 0)
        return tierce__sql_fail(TIERCE_EINVAL, "max_wal_bytes: it cannot be negative");
    brief->origin = keep(brief, options->origin);
    brief->publication =
        keep(brief, options->publication ? options->publication : DEFAULT_PUBLICATION);
    brief->max_wal_bytes = options->max_wal_bytes ? options->max_wal_bytes : DEFAULT_MAX_WAL_BYTES;
    brief->log = options->log;
    brief->log_user = options->log_user;
    int result = read_spaces(brief, options);
    if (result != TIERCE_OK)
        return result;
    brief->hash = hash_text(brief->publication, hash_text(brief->origin, RULES_VERSION));
    for (size_t i = 0; i < brief->space_count; i++)
        brief->hash = add_space(brief->hash, &brief->spaces[i]);
    if (!options->url)
        return TIERCE_OK;
    result = tierce_sql_open(&brief->primary, options->url, options->folder);
    return result ? tierce__sql_fail(result, "url: %s", tierce_error()) : check_primary(brief);
}

int tierce__follow_brief_open(struct brief **brief, tierce_sql *db,
                              const tierce_sql_follow_options *options) {
    *brief = NULL;
    if (!db || !options) {
        tierce__sql_fail(TIERCE_EINVAL, "a feed needs a database and options");
        return TIERCE_EINVAL;
    }
    tierce_sql_follow_options copy;
    if (sized_copy(&copy, sizeof copy, options, "tierce_sql_follow_options") != TIERCE_OK)
        return TIERCE_EINVAL;
    struct brief *opened = calloc(1, sizeof *opened);
    if (!opened)
        return sql_out_of_memory();
    opened->db = opened->primary = db;
    int result = read_options(opened, &copy);
    if (opened->region.failed)
        result = sql_out_of_memory();
    if (result == TIERCE_OK)
        *brief = opened;
    else
        tierce__follow_brief_close(opened);
    return result;
}

void tierce__follow_brief_close(struct brief *brief) {
    if (!brief)
        return;
    if (brief->primary != brief->db)
        tierce_sql_close(brief->primary);
    tierce__region_free(&brief->region);
    free(brief);
}

uint64_t tierce__follow_statement_key(const struct brief *brief) {
    pthread_mutex_lock(&brief->db->pool->lock);
    uint64_t key = ++brief->db->last_key;
    pthread_mutex_unlock(&brief->db->pool->lock);
    return key;
}

enum outcome tierce__follow_ask_loads(const struct brief *brief,
                                      enum outcome (*run)(struct connection *loads, void *user),
                                      void *user) {
    enum { USUAL_LIMIT_MS = 2000 };
    tierce_sql *db = brief->db;
    int64_t limit_ms = db->shared_limit_ms > 0 ? db->shared_limit_ms : USUAL_LIMIT_MS;
    struct pool_job job = {run, user, limit_ms, clock_now() + from_ms(limit_ms + 1), LEND_SHARED};
    return tierce__sql_pool_run(db->pool, &job);
}
