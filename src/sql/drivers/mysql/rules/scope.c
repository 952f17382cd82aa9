#include "sql/drivers/mysql/rules/scope.h"

#include "sql/syntax/outline.h"
#include "sql/text.h"

enum { DEEPEST_BRACKETS = 64 };

/* ---- Names ---- */

struct search {
    const struct output *found;
    size_t count;
    bool is_vague, has_alias;
};

static struct search search_in(const struct name_scope *scope, const char *alias, const char *name,
                               bool folds_case) {
    struct search search = {0};
    for (size_t i = scope->first; i < scope->end; i++) {
        const struct rowset *rowset = &ITEM(*scope->rowsets, struct rowset, i);
        if (alias &&
            (!rowset->alias || (folds_case ? strcasecmp : strcmp)(rowset->alias, alias) != 0))
            continue;
        search.is_vague |= rowset->is_vague || (alias && search.has_alias);
        search.has_alias = alias;
        for (size_t j = 0; j < rowset->count; j++)
            if (strcasecmp(rowset->outputs[j].name, name) == 0 && !search.count++)
                search.found = &rowset->outputs[j];
    }
    /* The server lets several have it only if USING has joined them. */
    if (search.is_vague || (search.count > 1 && scope->has_right_join))
        search.found = NULL;
    return search;
}

const struct output *tierce__mysql_find_output(const struct name_scope *scope, const char *name) {
    return name ? search_in(scope, NULL, name, false).found : NULL;
}

static bool is_ascii(const char *name) {
    while (*name && !(*name & 0x80))
        name++;
    return !*name;
}

const struct output *tierce__mysql_resolve(const struct catalog *catalog,
                                           const struct name_scope *scope, struct span expression) {
    expression = tierce__sql_unwrap(expression);
    size_t size = span_size(expression);
    /* Double quotes make a string, unless the sql_mode says otherwise. */
    if (!tierce__sql_is_column(expression) || (size == 1 && *expression.begin->text == '"'))
        return NULL;
    const char *name = tierce__mysql_name(catalog->region, expression.end - 1);
    const char *alias = size > 1 ? tierce__mysql_name(catalog->region, expression.end - 3) : NULL;
    for (const struct name_scope *at = scope; name && at; at = at->outer) {
        if (!alias && at != scope && at->hides_bare_names)
            break;
        struct search search = search_in(at, alias, name, catalog->folds_case);
        /* With a schema, the same alias further out may be meant. */
        if (search.found && size > 3 && at->outer &&
            tierce__mysql_resolve(catalog, at->outer, expression))
            break;
        if (search.count || search.is_vague || search.has_alias || !is_ascii(name))
            return search.found;
    }
    return NULL;
}

/* ---- Conditions ---- */

static void add_terms(struct span condition, struct buffer *terms, int depth) {
    condition = tierce__sql_unwrap(condition);
    if (depth == DEEPEST_BRACKETS || tierce__sql_find_word(condition, "or xor | :") < condition.end)
        return;
    if (tierce__sql_find_word(condition, "and") == condition.end) {
        buffer_append(terms, &condition, sizeof condition);
        return;
    }
    while (span_size(condition))
        add_terms(tierce__sql_split(&condition, "and"), terms, depth + 1);
}

void tierce__mysql_terms(struct span condition, struct buffer *terms) {
    if (span_size(condition))
        add_terms(condition, terms, 0);
}

static bool is_filtered(const struct output *output, struct filtered filtered) {
    return output && output->passes && output->operand.scan >= filtered.first &&
           output->operand.scan < filtered.end;
}

/* The server compares any two types, but a look-up would not do it in the same way. */
void tierce__mysql_tie(struct equalities *equalities, const struct output *a,
                       const struct output *b, struct filtered filtered) {
    if (!a || !b || !a->passes || !b->passes)
        return;
    const struct table_column *first = a->operand.column, *second = b->operand.column;
    if (first->kind == KIND_OTHER || (!(is_number(first->kind) && is_number(second->kind)) &&
                                      strcmp(first->type, second->type) != 0))
        return;
    if (is_filtered(a, filtered))
        tierce__shape_tie(equalities->shape, a->operand, b->operand);
    if (is_filtered(b, filtered))
        tierce__shape_tie(equalities->shape, b->operand, a->operand);
}

/* What stands between these words, or an empty span. Each list has a space after each word. */
static struct span between(struct span span, const char *before, const char *after) {
    for (struct bytes words = bytes_of(before); words.size; span.begin++) {
        struct bytes word = bytes_split(&words, ' ');
        if (!span_size(span) || span.begin->size != word.size ||
            strncasecmp(span.begin->text, word.data, word.size) != 0)
            return (struct span){0};
    }
    size_t count = 0;
    for (const char *at = after; *at; at++)
        count += *at == ' ';
    if (span_size(span) <= count)
        return (struct span){0};
    struct span inside = {span.begin, span.end - count};
    const struct token *token = inside.end;
    for (struct bytes words = bytes_of(after); words.size; token++) {
        struct bytes word = bytes_split(&words, ' ');
        if (token->size != word.size || strncasecmp(token->text, word.data, word.size) != 0)
            return (struct span){0};
    }
    return inside;
}

/* Takes off what adapt.c writes around each side of a test of the spelling. */
static struct span spelling_of(struct span side, bool is_folded) {
    if (is_folded)
        side = between(side, "cast ( lower ( convert ( ", "using latin1 ) ) as binary ) ");
    return between(side, "cast ( convert ( ", "using utf8mb4 ) as binary ) ");
}

static const tierce_sql_part *part_in(const struct equalities *equalities, struct span value) {
    value = tierce__sql_unwrap(value);
    return span_size(value) == 1 &&
                   (size_t)value.begin->parameter < equalities->signature->part_count
               ? &equalities->signature->parts[value.begin->parameter]
               : NULL;
}

static bool holds_text(const struct table_column *column) {
    return column->kind == KIND_TEXT || column->kind == KIND_CASELESS;
}

/* A text would be compared with a number as a number, so that '7a' and '07' are 7. */
static bool spells(const struct table_column *column, tierce_sql_id_type type) {
    return holds_text(column)
               ? type == TIERCE_SQL_UUID || (is_text_type(type) && column->kind == KIND_TEXT)
               : tierce__kind_spells(column->kind, type);
}

static void read_pin(struct equalities *equalities, const struct name_scope *scope, struct span key,
                     struct span value, struct filtered filtered) {
    const tierce_sql_part *parts = equalities->signature->parts, *part;
    const struct output *own = tierce__mysql_resolve(equalities->catalog, scope, key);
    if (is_filtered(own, filtered) && (part = part_in(equalities, value))) {
        struct pin pin = {own->operand, (size_t)(part - parts)};
        if (spells(pin.own.column, part->type))
            tierce__shape_pin(equalities->shape, pin.own, pin.part);
        else if (holds_text(pin.own.column) && is_text_type(part->type))
            buffer_append(&equalities->loose, &pin, sizeof pin);
    }
    if (is_filtered(own, filtered) && strcmp(own->operand.column->type, "binary(16)") == 0 &&
        (part = part_in(equalities, between(value, "uuid_to_bin ( ", ") "))) &&
        part->type == TIERCE_SQL_UUID)
        tierce__shape_pin(equalities->shape, own->operand, (size_t)(part - parts));
    for (int is_folded = 0; is_folded < 2; is_folded++) {
        own = tierce__mysql_resolve(equalities->catalog, scope, spelling_of(key, is_folded));
        if (is_filtered(own, filtered) && holds_text(own->operand.column) &&
            (part = part_in(equalities, spelling_of(value, is_folded))) &&
            (is_folded ? part->type == TIERCE_SQL_TEXT_CI : is_text_type(part->type)))
            tierce__shape_pin(equalities->shape, own->operand, (size_t)(part - parts));
    }
}

void tierce__mysql_read_term(struct equalities *equalities, const struct name_scope *scope,
                             struct span term, struct filtered filtered) {
    struct span right = term, left = tierce__sql_split(&right, "= in");
    if (!span_size(left) || !span_size(right))
        return;
    read_pin(equalities, scope, left, right, filtered);
    read_pin(equalities, scope, right, left, filtered);
    tierce__mysql_tie(equalities, tierce__mysql_resolve(equalities->catalog, scope, left),
                      tierce__mysql_resolve(equalities->catalog, scope, right), filtered);
}
