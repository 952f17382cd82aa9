#include "sql/syntax/adapt.h"

#include <stdlib.h>

#include "sql/syntax/comparison.h"

/* With a part, it adds a condition to some tokens. Else the parameter replaces them. */
struct edit {
    struct span tokens;
    const char *parameter;
    struct span key;
    const tierce_sql_part *part;
};

struct editing {
    struct signature *signature;
    enum dialect dialect;
    struct buffer edits;
};

/* Each part may need a derived parameter too. */
enum { MOST_COUNTS = MOST_DERIVED - TIERCE_MAX_PARTS };

static const char *derive(struct signature *signature, struct derived derived) {
    static const char *const names[MOST_DERIVED] = {
        "tierce_1", "tierce_2", "tierce_3", "tierce_4",  "tierce_5",  "tierce_6",
        "tierce_7", "tierce_8", "tierce_9", "tierce_10", "tierce_11", "tierce_12"};
    const char *name = names[signature->derived_count];
    signature->names[parameter_count(signature)] = name;
    signature->derived[signature->derived_count++] = derived;
    return name;
}

static void note_counts(struct editing *editing, struct span all) {
    struct signature *signature = editing->signature;
    const struct token *comma = NULL;
    for (const struct token *at = all.begin; at < all.end; at++) {
        struct span rest = {at + 1, all.end};
        struct count count;
        if ((at != comma && !tierce__sql_token_is(at, "limit offset")) ||
            !tierce__sql_count_read(&count, at, &rest, integer_parts(signature)))
            continue;
        comma = tierce__sql_token_is(at, "limit") && count.is_offset ? rest.begin : NULL;
        if (!count.parts || signature->derived_count == MOST_COUNTS)
            continue;
        struct edit edit = {{at + 1, rest.begin},
                            .parameter = derive(signature, (struct derived){.count = count})};
        buffer_append(&editing->edits, &edit, sizeof edit);
    }
}

/* PostgreSQL gives a parameter its column's type, which would hide how the text was spelt. */
static const char *name_of_text(const struct editing *editing, size_t part) {
    struct signature *signature = editing->signature;
    if (editing->dialect != DIALECT_POSTGRES)
        return signature->names[part];
    for (size_t i = 0; i < signature->derived_count; i++)
        if (!is_count(&signature->derived[i]) && signature->derived[i].part == part)
            return signature->names[signature->part_count + i];
    return derive(signature, (struct derived){.part = part});
}

static bool note_text_comparison(const struct comparison *found, const struct scope *scope,
                                 void *user) {
    (void)scope;
    struct editing *editing = user;
    const tierce_sql_part *part = &editing->signature->parts[found->parameter];
    bool is_call = span_size(found->key) > 2 && token_after(found->key.begin + 1) == found->key.end;
    if (is_text_type(part->type) && (found->is_plain || found->is_folded) &&
        (tierce__sql_is_column(found->key) || is_call)) {
        struct edit edit = {found->term, name_of_text(editing, (size_t)found->parameter),
                            tierce__sql_owner(found->key, part->type), part};
        buffer_append(&editing->edits, &edit, sizeof edit);
    }
    return false;
}

static void write_exact_condition(struct buffer *out, const struct edit *edit,
                                  enum dialect dialect) {
    /* What stands around each side, for text and for text_ci, which folds only ASCII. */
    static const char *const wrappers[][2][2] = {
        [DIALECT_SQLITE] = {{"CAST(", " AS TEXT) COLLATE BINARY"},
                            {"CAST(", " AS TEXT) COLLATE NOCASE"}},
        [DIALECT_POSTGRES] = {{"CAST(", " AS text) COLLATE \"C\""},
                              {"lower(CAST(", " AS text) COLLATE \"C\")"}},
        [DIALECT_MYSQL] = {{"CAST(CONVERT(", " USING utf8mb4) AS BINARY)"},
                           {"CAST(LOWER(CONVERT(CAST(CONVERT(",
                            " USING utf8mb4) AS BINARY) USING latin1)) AS BINARY)"}},
    };
    const char *const *around = wrappers[dialect][edit->part->type == TIERCE_SQL_TEXT_CI];
    buffer_text(out, " (");
    span_write(out, edit->tokens);
    tierce__buffer_format(out, " AND (%s", around[0]);
    span_write(out, edit->key);
    tierce__buffer_format(out, "%s = %s:%s%s", around[1], around[0], edit->parameter, around[1]);
    if (dialect == DIALECT_POSTGRES) {
        /* Bytes have one spelling, which is not their text. */
        buffer_text(out, " OR pg_typeof(");
        span_write(out, edit->key);
        buffer_text(out, ") = 'bytea'::regtype");
    }
    buffer_text(out, "))");
}

static int compare_edits(const void *a, const void *b) {
    const struct token *first = ((const struct edit *)a)->tokens.begin;
    const struct token *second = ((const struct edit *)b)->tokens.begin;
    return (first > second) - (first < second);
}

static void write_edited(struct buffer *out, const char *query, struct buffer *list,
                         enum dialect dialect) {
    struct edit *edits = (struct edit *)list->data;
    size_t count = list->size / sizeof *edits;
    if (count)
        qsort(edits, count, sizeof *edits, compare_edits);
    for (size_t i = 0; i < count; i++) {
        const struct edit *edit = &edits[i];
        if (edit->tokens.begin->text < query)
            continue;
        buffer_append(out, query, (size_t)(edit->tokens.begin->text - query));
        if (!edit->part)
            tierce__buffer_format(out, " :%s ", edit->parameter);
        else
            write_exact_condition(out, edit, dialect);
        query = span_text_end(edit->tokens);
    }
    tierce__buffer_format(out, "%s", query);
}

bool tierce__sql_adapt(struct buffer *statement, struct signature *signature, const char *query,
                       enum dialect dialect) {
    struct tokens tokens;
    struct editing editing = {.signature = signature, .dialect = dialect};
    bool has_memory = tierce__sql_tokenize(&tokens, query, dialect, part_names(signature));
    if (has_memory) {
        note_counts(&editing, tokens.all);
        tierce__sql_visit_comparisons(tokens.all, note_text_comparison, &editing);
        write_edited(statement, query, &editing.edits, dialect);
    }
    has_memory = has_memory && !editing.edits.failed && !statement->failed;
    tierce__buffer_free(&editing.edits);
    tierce__buffer_free(&tokens.memory);
    return has_memory;
}
