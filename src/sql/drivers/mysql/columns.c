/* Columns whose type the server does not describe well enough. */
#include "sql/drivers/mysql/ask.h"
#include "sql/syntax/outline.h"
#include "sql/text.h"

/* ---- BIT ----
 * Such a value comes as its bits or as decimal digits, by the expression and by the plan that the
 * server chose, and the field does not always say which. */

/* At other widths, bytes that look like digits are too many or too large to be the bits. */
static bool is_ambiguous(const MYSQL_FIELD *field) {
    return field->type == MYSQL_TYPE_BIT && (field->length + 7) % 8 >= 5;
}

uint64_t tierce__mysql_read_bits(const MYSQL_FIELD *field, const char *text, size_t size) {
    uint64_t bits = 0;
    uint64_t number = 0;
    bool digits = true;
    for (size_t i = 0; i < size; i++) {
        bits = bits << 8 | (unsigned char)text[i];
        number = number * 10 + (uint64_t)(text[i] - '0');
        digits = digits && is_digit(text[i]);
    }
    /* MariaDB flags expressions so, and also the columns of a UNION, which come from no table. */
    if (size == (field->length + 7) / 8 && is_ambiguous(field))
        digits = digits && field->flags & BINARY_FLAG && (*field->org_table || !*field->org_name);
    return digits ? number : bits;
}

/* MySQL may also convert the bits of an expression as if they were text. */
static bool is_unreliable(const MYSQL_FIELD *field) {
    return is_ambiguous(field) || (field->type == MYSQL_TYPE_BIT && !*field->org_table);
}

/* The items after the last star are counted from the end. */
static void write_items(struct buffer *out, const char **copied, struct span items,
                        const MYSQL_FIELD *fields, size_t count) {
    size_t total = 0;
    size_t first_star = SIZE_MAX;
    size_t last_star = 0;
    for (struct span rest = items; span_size(rest); total++) {
        if (tierce__sql_item(tierce__sql_split(&rest, ",")).is_star) {
            first_star = first_star < total ? first_star : total;
            last_star = total;
        }
    }
    for (size_t i = 0; i < total && total <= count; i++) {
        struct span entry = tierce__sql_split(&items, ",");
        size_t column = i < first_star ? i : count - (total - i);
        if ((i >= first_star && i <= last_star) || !is_unreliable(&fields[column]))
            continue;
        tierce__buffer_format(out, "%.*s 0 | ", (int)(entry.begin->text - *copied), *copied);
        *copied = entry.begin->text;
    }
}

void tierce__mysql_bits_as_numbers(struct buffer *out, const char *sql, const MYSQL_FIELD *fields,
                                   size_t count) {
    size_t first = 0;
    while (first < count && !is_unreliable(&fields[first]))
        first++;
    struct tokens tokens = {0};
    struct outline select;
    const char *copied = sql;
    if (first < count && tierce__sql_tokenize(&tokens, sql, DIALECT_MYSQL, (struct names){0}) &&
        tierce__sql_outline(&select, tokens.all) && !tierce__sql_contains(select.tail, "select"))
        write_items(out, &copied, select.items, fields, count);
    if (copied != sql)
        tierce__buffer_format(out, "%s", copied);
    tierce__buffer_free(&tokens.memory);
}

/* ---- MariaDB's JSON, which is text with a mark ---- */

bool tierce__mysql_marked_json(const MYSQL_FIELD *field) {
    MARIADB_CONST_STRING format;
    return !mariadb_field_attr(&format, field, MARIADB_FIELD_ATTR_FORMAT_NAME) &&
           format.length == 4 && memcmp(format.str, "json", 4) == 0;
}

static void write_name(struct buffer *sql, const char *before, const char *name) {
    buffer_text(sql, before);
    tierce__mysql_write_literal(sql, "utf8mb4", bytes_of(name));
}

/* The mark stands for the column's constraint. Only MariaDB runs what is in this comment. */
bool tierce__mysql_unmarked_json(MYSQL *mysql, const MYSQL_FIELD *field) {
    unsigned long extensions = 0;
    mariadb_get_infov(mysql, MARIADB_CONNECTION_EXTENDED_SERVER_CAPABILITIES, &extensions);
    if (extensions & (MARIADB_CLIENT_EXTENDED_METADATA >> 32) || field->type != MYSQL_TYPE_BLOB ||
        !(field->flags & BINARY_FLAG) || field->charsetnr == BINARY_CHARSET || !*field->org_table)
        return false;
    struct buffer sql = {0};
    buffer_text(&sql, "SELECT 0 /*M! + count(*) FROM information_schema.CHECK_CONSTRAINTS");
    write_name(&sql, " WHERE CONSTRAINT_SCHEMA = ", field->db);
    write_name(&sql, " AND TABLE_NAME = ", field->org_table);
    write_name(&sql, " AND CHECK_CLAUSE = concat('json_valid(`', ", field->org_name);
    tierce__buffer_format(&sql, ", '`)') */");
    MYSQL_RES *rows = sql.failed || mysql_query(mysql, sql.data) ? NULL : mysql_store_result(mysql);
    MYSQL_ROW row = rows ? mysql_fetch_row(rows) : NULL;
    bool is_json = row && row[0] && *row[0] != '0';
    mysql_free_result(rows);
    tierce__buffer_free(&sql);
    return is_json;
}
