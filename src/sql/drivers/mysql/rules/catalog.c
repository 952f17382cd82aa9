#include "sql/drivers/mysql/rules/catalog.h"

#include <mysqld_error.h>
#include <stdlib.h>

#include "base/hash.h"
#include "sql/drivers/mysql/rules/types.h"
#include "sql/syntax/outline.h"
#include "sql/text.h"

#define KEEP(catalog, ...) tierce__region_format((catalog)->region, __VA_ARGS__)

/* ---- Names ---- */

const char *tierce__mysql_name(struct region *region, const struct token *token) {
    char quote = *token->text;
    if (quote != '`' && quote != '"')
        return starts_word(quote) || is_digit(quote)
                   ? tierce__region_format(region, "%.*s", (int)token->size, token->text)
                   : NULL;
    struct buffer name = {0};
    for (size_t i = 1; i + 1 < token->size; i += 1 + (token->text[i] == quote))
        buffer_byte(&name, token->text[i]);
    return tierce__region_take(region, &name);
}

const char *tierce__mysql_take_name(struct region *region, struct span *rest, const char **schema) {
    const char *name = span_size(*rest) ? tierce__mysql_name(region, rest->begin++) : NULL;
    if (!name || span_size(*rest) < 2 || *rest->begin->text != '.')
        return name;
    *schema = name;
    rest->begin += 2;
    return tierce__mysql_name(region, rest->begin - 1);
}

static const char *quote(struct catalog *catalog, const char *name) {
    struct buffer quoted = {0};
    buffer_byte(&quoted, '`');
    for (const char *at = name; *at; at++)
        buffer_append(&quoted, (char[]){*at, *at}, *at == '`' ? 2 : 1);
    buffer_byte(&quoted, '`');
    return tierce__region_take(catalog->region, &quoted);
}

size_t tierce__mysql_column_at(const struct relation *relation, const char *name) {
    for (size_t i = 0; name && i < relation->table.column_count; i++)
        if (strcasecmp(relation->table.columns[i].name, name) == 0)
            return i;
    return SIZE_MAX;
}

/* ---- Asking ---- */

static bool note(struct catalog *catalog, enum outcome outcome) {
    if (catalog->outcome == SQL_DONE)
        catalog->outcome = outcome;
    return outcome == SQL_DONE;
}

/* NULL after a failure. */
static MYSQL_RES *ask_about(struct catalog *catalog, const struct relation *relation,
                            const char *question, const char *order) {
    struct buffer where = {0};
    tierce__mysql_write_literal(&where, "utf8mb4", bytes_of(relation->schema));
    buffer_text(&where, " AND TABLE_NAME = ");
    tierce__mysql_write_literal(&where, "utf8mb4", bytes_of(relation->bare_name));
    MYSQL_RES *rows = NULL;
    if (catalog->outcome == SQL_DONE)
        note(catalog, where.failed ? tierce__sql_no_memory()
                                   : tierce__mysql_ask(catalog->session, &rows,
                                                       "%s WHERE TABLE_SCHEMA = %s%s", question,
                                                       where.data, order));
    tierce__buffer_free(&where);
    return rows;
}

static MYSQL_ROW next_row(MYSQL_RES *rows) {
    return rows ? mysql_fetch_row(rows) : NULL;
}

static void add_to_hash(struct relation *relation, const char *text) {
    relation->hash = hash_text(text, relation->hash);
}

static void lack_right(struct catalog *catalog, struct relation *relation, const char *right) {
    relation->obstacle = KEEP(catalog, "which this user cannot inspect; run: GRANT %s ON %s TO %s",
                              right, relation->quoted, catalog->account);
}

/* ---- Columns ---- */

static void read_columns(struct catalog *catalog, struct relation *relation) {
    enum { NAME, POSITION, TYPE, WHOLE_TYPE, CHARSET, COLLATION, EXTRA, FIELDS };
    MYSQL_RES *rows = ask_about(catalog, relation,
                                "SELECT COLUMN_NAME, ORDINAL_POSITION, DATA_TYPE, COLUMN_TYPE,"
                                " CHARACTER_SET_NAME, COLLATION_NAME, EXTRA"
                                " FROM information_schema.COLUMNS",
                                " ORDER BY ORDINAL_POSITION");
    struct table *table = &relation->table;
    size_t count = rows ? mysql_num_rows(rows) : 0;
    table->columns = REGION_NEW(catalog->region, struct table_column, count);
    relation->facts = REGION_NEW(catalog->region, struct column_facts, count);
    for (MYSQL_ROW row; table->columns && relation->facts && (row = next_row(rows));) {
        struct layout_column *layout = &relation->facts[table->column_count].layout;
        struct table_column *column = &table->columns[table->column_count++];
        *column = (struct table_column){KEEP(catalog, "%s", text_in(row, NAME)),
                                        quote(catalog, text_in(row, NAME)), .has_old = true,
                                        .is_generated = strstr(text_in(row, EXTRA), "VIRTUAL")};
        layout->position = strtoul(text_in(row, POSITION), NULL, 10) - 1;
        struct declared_type declared = {text_in(row, TYPE), text_in(row, WHOLE_TYPE),
                                         text_in(row, CHARSET), text_in(row, COLLATION)};
        tierce__mysql_read_type(catalog->region, &declared, column, layout);
        if (column->is_generated)
            layout->coding = CODING_NONE;
        relation->has_old_times |= strstr(declared.whole, ") /* mariadb-5.3 */") != NULL;
        for (size_t i = 0; i < FIELDS; i++)
            add_to_hash(relation, text_in(row, i));
    }
    mysql_free_result(rows);
}

/* ---- Keys, from the table's definition, since a user who only reads is not shown them elsewhere
 */

static void read_index(struct catalog *catalog, struct relation *relation, struct span entry) {
    const struct token *group = tierce__sql_find_word(entry, "(");
    struct span columns = group < entry.end ? span_inside(group) : (struct span){0};
    size_t first = tierce__mysql_column_at(
        relation, span_size(columns) ? tierce__mysql_name(catalog->region, columns.begin) : NULL);
    if (first == SIZE_MAX)
        return;
    relation->facts[first].leads_index = true;
    if (span_size(columns) == 1 && span_starts_with(entry, "primary unique")) {
        relation->facts[first].is_unique = true;
        add_to_hash(relation, relation->table.columns[first].name);
    }
}

/* `rest` follows REFERENCES. */
static void read_reference(struct catalog *catalog, struct relation *relation, struct span rest) {
    struct cascade cascade = {.schema = relation->schema};
    cascade.parent = tierce__mysql_take_name(catalog->region, &rest, &cascade.schema);
    if (!cascade.parent || !span_starts_with(rest, "(")) {
        relation->obstacle = "whose foreign keys cannot be read";
        return;
    }
    struct span columns = span_inside(rest.begin);
    for (const struct token *at = token_after(rest.begin); at + 2 < rest.end; at++) {
        bool acts = tierce__sql_token_is(at, "on") && tierce__sql_token_is(at + 2, "cascade set");
        cascade.on_delete |= acts && tierce__sql_token_is(at + 1, "delete");
        cascade.on_update |= acts && tierce__sql_token_is(at + 1, "update");
    }
    cascade.columns = REGION_NEW(catalog->region, const char *, span_size(columns));
    if (!cascade.columns || (!cascade.on_delete && !cascade.on_update))
        return;
    for (const struct token *at = columns.begin; at < columns.end; at += 2)
        cascade.columns[cascade.column_count++] = tierce__mysql_name(catalog->region, at);
    relation->cascades[relation->cascade_count++] = cascade;
    relation->hash = hash_bytes(rest.begin->text, (size_t)(span_text_end(rest) - rest.begin->text),
                                relation->hash);
    add_to_hash(relation, cascade.schema);
    add_to_hash(relation, cascade.parent);
}

/* Returns how many columns it declares. */
static size_t read_entries(struct catalog *catalog, struct relation *relation,
                           struct span entries) {
    size_t column_count = 0;
    relation->cascades = REGION_NEW(catalog->region, struct cascade, span_size(entries) / 8 + 1);
    while (relation->cascades && span_size(entries)) {
        struct span entry = tierce__sql_split(&entries, ",");
        const struct token *references = tierce__sql_find_word(entry, "references");
        if (span_starts_with(entry, "primary unique key"))
            read_index(catalog, relation, entry);
        else if (span_starts_with(entry, "constraint foreign") && references < entry.end)
            read_reference(catalog, relation, (struct span){references + 1, entry.end});
        else
            column_count +=
                !span_starts_with(entry, "constraint check fulltext spatial vector period");
    }
    return column_count;
}

static void read_keys(struct catalog *catalog, struct relation *relation) {
    MYSQL_RES *rows;
    enum outcome outcome =
        tierce__mysql_ask(catalog->session, &rows, "SHOW CREATE TABLE %s", relation->quoted);
    unsigned error = mysql_errno(catalog->session->handle);
    struct tokens tokens = {0};
    if (error == ER_TABLEACCESS_DENIED_ERROR) {
        lack_right(catalog, relation, "SELECT");
    } else if (error == ER_NO_SUCH_TABLE) {
        relation->is_missing = true;
    } else if (note(catalog, outcome) && tierce__sql_tokenize(&tokens, text_in(next_row(rows), 1),
                                                              DIALECT_MYSQL, (struct names){0})) {
        const struct token *group = tierce__sql_find_word(tokens.all, "(");
        if (group == tokens.all.end ||
            read_entries(catalog, relation, span_inside(group)) != relation->table.column_count)
            lack_right(catalog, relation, "SELECT");
    }
    catalog->region->failed |= tokens.memory.failed;
    tierce__buffer_free(&tokens.memory);
    mysql_free_result(rows);
}

/* ---- Relations ---- */

static void read_view(struct catalog *catalog, struct relation *view) {
    MYSQL_RES *rows =
        ask_about(catalog, view, "SELECT VIEW_DEFINITION FROM information_schema.VIEWS", "");
    view->definition = KEEP(catalog, "%s", text_in(next_row(rows), 0));
    mysql_free_result(rows);
    add_to_hash(view, view->definition);
    if (!*view->definition)
        lack_right(catalog, view, "SELECT, SHOW VIEW");
}

static void read_relation(struct catalog *catalog, struct relation *relation) {
    MYSQL_RES *rows = ask_about(catalog, relation,
                                "SELECT TABLE_TYPE, ENGINE FROM information_schema.TABLES", "");
    MYSQL_ROW row = next_row(rows);
    const char *type = text_in(row, 0), *engine = text_in(row, 1);
    relation->is_missing = !row;
    if (row)
        read_columns(catalog, relation);
    if (is_one_of(relation->schema, "mysql information_schema performance_schema sys"))
        relation->obstacle = "a system table; write ignore for it under changes";
    else if (strcmp(type, "VIEW") == 0)
        read_view(catalog, relation);
    else if (row &&
             (!is_one_of(engine, "innodb myisam aria memory rocksdb") || !strcmp(type, "SEQUENCE")))
        relation->obstacle = KEEP(catalog,
                                  "whose rows can change outside the binlog (its engine is %s); "
                                  "write ignore for it under changes",
                                  engine);
    else if (row && catalog->outcome == SQL_DONE)
        read_keys(catalog, relation);
    if (relation->is_missing)
        lack_right(catalog, relation, "SELECT");
    mysql_free_result(rows);
}

struct relation *tierce__mysql_relation(struct catalog *catalog, const char *schema,
                                        const char *name) {
    uint64_t id = tierce__mysql_table_id(bytes_of(schema), bytes_of(name), catalog->folds_case);
    for (EACH_ITEM(struct relation *, known, catalog->relations))
        if ((*known)->table.id == id)
            return catalog->outcome == SQL_DONE ? *known : NULL;
    struct relation *relation = REGION_NEW(catalog->region, struct relation, 1);
    if (relation) {
        bool is_near = strcmp(schema, catalog->schema) == 0;
        *relation =
            (struct relation){{id, .name = is_near ? name : KEEP(catalog, "%s.%s", schema, name)},
                              &relation->table,
                              schema,
                              name,
                              KEEP(catalog, "%s.%s", quote(catalog, schema), quote(catalog, name)),
                              .hash = id};
        buffer_append(&catalog->relations, (const void *)&relation, sizeof(struct relation *));
        read_relation(catalog, relation);
    }
    if (catalog->region->failed || catalog->relations.failed)
        note(catalog, tierce__sql_no_memory());
    return catalog->outcome == SQL_DONE ? relation : NULL;
}

void tierce__mysql_catalog_open(struct catalog *catalog, const struct session *session,
                                struct region *region) {
    *catalog = (struct catalog){session, region, .schema = ""};
    MYSQL_RES *rows;
    if (note(catalog,
             tierce__mysql_ask(session, &rows,
                               "SELECT DATABASE(), @@lower_case_table_names, " ACCOUNT_SQL))) {
        MYSQL_ROW row = next_row(rows);
        catalog->schema = KEEP(catalog, "%s", text_in(row, 0));
        catalog->folds_case = *text_in(row, 1) != '0';
        catalog->account = KEEP(catalog, "%s", text_in(row, 2));
        mysql_free_result(rows);
        note(catalog,
             tierce__mysql_ask(session, &rows,
                               "SELECT ROUTINE_NAME FROM information_schema.ROUTINES WHERE"
                               " ROUTINE_SCHEMA = DATABASE() AND ROUTINE_TYPE = 'FUNCTION'"));
    }
    for (MYSQL_ROW row; (row = next_row(rows));) {
        const char *name = KEEP(catalog, "%s", text_in(row, 0));
        buffer_append(&catalog->functions, (const void *)&name, sizeof name);
    }
    region->failed |= catalog->functions.failed;
    mysql_free_result(rows);
}

void tierce__mysql_catalog_close(struct catalog *catalog) {
    tierce__buffer_free(&catalog->functions);
    tierce__buffer_free(&catalog->relations);
}
