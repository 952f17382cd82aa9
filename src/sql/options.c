#include "sql/options.h"

#include "base/list.h"
#include "sql/fail.h"
#include "sql/program.h"
#include "sql/syntax/rewrite.h"
#include "sql/tags.h"
#include "sql/text.h"

#define TYPE_LIST "int, uuid, text, text_ci or date"

static const char *const type_names[] = {"int", "uuid", "text", "text_ci", "date"};

const char *tierce__sql_type_name(tierce_sql_id_type type) {
    return type_names[type - TIERCE_SQL_INT];
}

static int find_word(const char *text, const char *const *words, int count) {
    for (int i = 0; text && i < count; i++)
        if (strcasecmp(text, words[i]) == 0)
            return i;
    return -1;
}

int tierce_sql_parse_id_type(const char *text, tierce_sql_id_type *type) {
    int index = find_word(text, type_names, COUNT_OF(type_names));
    if (index < 0)
        return tierce__sql_fail(TIERCE_EINVAL, "id: %s is not " TYPE_LIST,
                                sql_quote(text ? text : "").text);
    *type = (tierce_sql_id_type)(TIERCE_SQL_INT + index);
    return TIERCE_OK;
}

int tierce_sql_parse_result(const char *text, tierce_sql_result *result) {
    static const char *const words[] = {"row", "rows", "value"};
    int index = find_word(text, words, COUNT_OF(words));
    if (index < 0)
        return tierce__sql_fail(TIERCE_EINVAL, "result: %s is not row, rows or value",
                                sql_quote(text ? text : "").text);
    *result = (tierce_sql_result)index;
    return TIERCE_OK;
}

void tierce__sql_signature(struct signature *signature, const tierce_sql_options *options) {
    bool is_named = options->part_count || options->id == TIERCE_SQL_NO_ID;
    *signature = (struct signature){is_named, .part_count = is_named ? options->part_count : 1};
    for (size_t i = 0; i < signature->part_count; i++) {
        signature->parts[i] = is_named ? options->parts[i] : (tierce_sql_part){"id", options->id};
        signature->names[i] = signature->parts[i].name;
    }
}

static bool is_part_type(tierce_sql_id_type type) {
    return type >= TIERCE_SQL_INT && type <= TIERCE_SQL_DATE;
}

static int check_name(const char *name) {
    bool is_word = starts_word(*name);
    for (const char *at = name; *at; at++)
        is_word &= starts_word(*at) || is_digit(*at);
    if (!is_word)
        return tierce__sql_fail(TIERCE_EINVAL,
                                "id: the name %s must be a letter, then letters, digits or _",
                                sql_quote(name).text);
    if (strcmp(name, "ids") == 0 || strncmp(name, "tierce_", strlen("tierce_")) == 0)
        return tierce__sql_fail(TIERCE_EINVAL, "id: the name %s is reserved", sql_quote(name).text);
    return TIERCE_OK;
}

int tierce__sql_check_parts(const tierce_sql_part *parts, size_t count) {
    if (count > TIERCE_MAX_PARTS || (count && !parts))
        return tierce__sql_fail(TIERCE_EINVAL, "id: it takes a list of at most %d parts",
                                TIERCE_MAX_PARTS);
    for (size_t i = 0; i < count; i++) {
        const char *name = parts[i].name ? parts[i].name : "";
        if (check_name(name) != TIERCE_OK)
            return TIERCE_EINVAL;
        if (!is_part_type(parts[i].type))
            return tierce__sql_fail(TIERCE_EINVAL, "id: the part %s must be " TYPE_LIST, name);
        for (size_t j = 0; j < i; j++)
            if (parts[j].name && strcmp(parts[j].name, name) == 0)
                return tierce__sql_fail(TIERCE_EINVAL, "id: two parts are named %s", name);
    }
    return TIERCE_OK;
}

static int check_id(const tierce_sql_options *options) {
    if (options->part_count && options->id)
        return tierce__sql_fail(TIERCE_EINVAL, "id: give a type or parts, not both");
    if (!options->part_count && !is_part_type(options->id) && options->id != TIERCE_SQL_NO_ID)
        return tierce__sql_fail(TIERCE_EINVAL, "id: a query needs parts, or " TYPE_LIST);
    if (options->id_column && !is_part_type(options->id))
        return tierce__sql_fail(TIERCE_EINVAL, "id_column: an id with a list of parts needs none");
    if (options->id_column && !*options->id_column)
        return tierce__sql_fail(TIERCE_EINVAL, "id_column: it is empty");
    if (options->id == TIERCE_SQL_NO_ID && (options->batch_query || options->filter_query))
        return tierce__sql_fail(TIERCE_EINVAL, "%s: a space without parts has only one key",
                                options->batch_query ? "batch_query" : "filter_query");
    return tierce__sql_check_parts(options->parts, options->part_count);
}

static int check_text(enum dialect dialect, const char *option, const char *sql,
                      struct names names) {
    int result = sql ? tierce__sql_check_text(dialect, sql, names) : TIERCE_OK;
    return result ? tierce__sql_fail(result, "%s: %s", option, tierce_error()) : TIERCE_OK;
}

int tierce__sql_check_options(const tierce_sql_options *options, enum dialect dialect) {
    if (!options->query)
        return tierce__sql_fail(TIERCE_EINVAL, "query: it is required");
    if (check_id(options) != TIERCE_OK)
        return TIERCE_EINVAL;
    if ((unsigned)options->result > TIERCE_SQL_VALUE)
        return tierce__sql_fail(TIERCE_EINVAL, "result: it must be row, rows or value");
    if (options->tag_count > TIERCE_MAX_TAGS)
        return tierce__sql_fail(TIERCE_EINVAL, "tags: the limit is %d", TIERCE_MAX_TAGS);
    struct signature signature;
    tierce__sql_signature(&signature, options);
    int result = check_text(dialect, "query", options->query, part_names(&signature));
    if (result == TIERCE_OK)
        result = check_text(dialect, "batch_query", options->batch_query, batch_names());
    if (result == TIERCE_OK)
        result = check_text(dialect, "filter_query", options->filter_query, (struct names){0});
    for (size_t i = 0; i < options->tag_count && result == TIERCE_OK; i++)
        result = tierce__sql_tag_check(options->tags && options->tags[i] ? options->tags[i] : "",
                                       &signature, NULL);
    return result;
}
