#include "sql/syntax/key.h"

enum { DEEPEST_SEARCH = 16 };

static const char join_words[] = ", join straight_join natural left right full inner outer cross";

/* The argument of a call of one of these functions, or an empty span. */
static struct span argument_of(struct span call, const char *functions) {
    bool matches = span_size(call) > 2 && tierce__sql_token_is(call.begin, functions) &&
                   call.begin[1].extent > 1 && token_after(call.begin + 1) == call.end;
    return matches ? span_inside(call.begin + 1) : (struct span){call.end, call.end};
}

struct span tierce__sql_lowered(struct span expression) {
    return argument_of(expression, "lower");
}

static bool is_the_id(struct span value) {
    for (int depth = 0; depth < DEEPEST_SEARCH; depth++) {
        value = tierce__sql_unwrap(value);
        struct span rest = value;
        value = tierce__sql_split(&rest, ":: as");
        /* Anything but a type's name after the cast makes it an expression. */
        if (tierce__sql_find_word(rest, "+ - * / % | & ^ ~ # < >") != rest.end)
            return false;
        if (span_size(value) == 1)
            return has_ids(value);
        value = argument_of(value, "any array cast");
    }
    return false;
}

bool tierce__sql_comparison(struct comparison *comparison, struct span term) {
    struct span right = tierce__sql_unwrap(term);
    struct span left = tierce__sql_split(&right, "= in");
    right.begin += span_starts_with(right, "=");
    if (!span_size(left) || !span_size(right) || has_ids(left) == has_ids(right) ||
        span_starts_with(left, "not") || tierce__sql_token_is(left.end - 1, "< > ! not"))
        return false;
    struct span key = has_ids(left) ? right : left;
    struct span value = has_ids(left) ? left : right;
    /* A list is no key, and in a subquery the id meets another. */
    struct span inner = tierce__sql_unwrap(key);
    if (tierce__sql_find_word(inner, ",") != inner.end || tierce__sql_contains(term, "select"))
        return false;
    struct span compared = value;
    compared = tierce__sql_split(&compared, "collate");
    *comparison = (struct comparison){key, compared, is_the_id(compared),
                                      is_the_id(tierce__sql_lowered(compared))};
    return true;
}

static bool star_gives(struct span star, struct span key, const char *name) {
    if (!tierce__sql_is_column(key) || (name && !tierce__sql_has_name(key.end - 1, name)))
        return false;
    return span_size(star) < 3 || span_size(key) < 3 ||
           tierce__sql_same_name(star.end - 3, key.end - 3);
}

struct span tierce__sql_item_of_key(const struct outline *outline, struct span key,
                                    const char *name) {
    struct span star = {key.end, key.end};
    bool shadowed = false;
    for (struct span rest = outline->items; span_size(rest);) {
        struct span entry = tierce__sql_split(&rest, ",");
        struct item item = tierce__sql_item(entry);
        bool named = item.name && (!name || tierce__sql_has_name(item.name, name));
        if (named && tierce__sql_same_expression(item.expression, key))
            return entry;
        shadowed |= item.name && tierce__sql_same_name(item.name, key.end - 1);
        if (item.is_star && star_gives(entry, key, name))
            star = entry;
    }
    return shadowed ? (struct span){key.end, key.end} : star;
}

/* ---- Finding the key ---- */

struct search {
    struct comparison comparison;
    struct outline select; /* that it stands in */
    struct span with;      /* the nearest such clause */
};

static bool search_conditions(struct search *search, struct span conditions, const char *joiners,
                              int depth) {
    while (span_size(conditions) && depth < DEEPEST_SEARCH) {
        struct span term = tierce__sql_split(&conditions, joiners);
        struct span inner = tierce__sql_unwrap(term);
        bool nested = tierce__sql_find_word(inner, "and or") != inner.end;
        if (nested ? search_conditions(search, inner, "and or", depth + 1)
                   : tierce__sql_comparison(&search->comparison, term))
            return true;
    }
    return false;
}

static bool search_select(struct search *search, struct span statement, int depth) {
    struct outline select;
    if (depth == DEEPEST_SEARCH || !tierce__sql_outline(&select, statement))
        return false;
    if (span_size(select.with))
        search->with = select.with;
    search->select = select;
    if (span_size(select.from) &&
        (search_conditions(search, select.where, "and or", 0) ||
         search_conditions(search, select.from, "on and or , join left right full inner cross", 0)))
        return true;
    for (const struct token *at = statement.begin; at < statement.end;) {
        bool subquery = tierce__sql_is_subquery(at);
        if (subquery && search_select(search, span_inside(at), depth + 1))
            return true;
        at = subquery ? token_after(at) : at + 1;
    }
    return false;
}

/* ---- Writing statements ---- */

/* Only the key's own table, if its name says which that is: a join may be dear. */
static struct span table_of(struct span key, struct span from) {
    const struct token *dot = key.begin;
    while (dot < key.end && *dot->text != '.')
        dot++;
    bool qualified = dot > key.begin && dot < key.end &&
                     !tierce__sql_contains((struct span){dot + 1, key.end}, ".");
    for (struct span rest = from; qualified && span_size(rest);) {
        struct span joined = tierce__sql_split(&rest, join_words);
        struct span table = tierce__sql_split(&joined, "on using");
        if (span_size(table) && tierce__sql_same_name(table.end - 1, dot - 1))
            return table;
    }
    return from;
}

static bool begin_sample(struct buffer *sql, const struct search *search, struct span from) {
    if (has_ids(from))
        return false;
    if (!has_ids(search->with))
        span_write(sql, search->with);
    buffer_text(sql, " SELECT ");
    span_write(sql, search->comparison.key);
    buffer_text(sql, " FROM ");
    span_write(sql, from);
    return true;
}

static void write_samples(struct key_outline *key, const struct search *search) {
    if (begin_sample(&key->sample, search, table_of(search->comparison.key, search->select.from)))
        tierce__buffer_format(&key->sample, " LIMIT %d", SAMPLE_ROWS);
    struct buffer *sql = &key->matching_sample;
    if (!begin_sample(sql, search, search->select.from))
        return;
    buffer_text(sql, " WHERE (");
    span_write(sql, search->comparison.key);
    buffer_text(sql, ") IS NOT NULL");
    for (struct span rest = tierce__sql_unwrap(search->select.where); span_size(rest);) {
        struct span term = tierce__sql_split(&rest, "and");
        if (has_ids(term))
            continue;
        buffer_text(sql, " AND (");
        span_write(sql, term);
        buffer_text(sql, ")");
    }
    tierce__buffer_format(sql, " LIMIT %d", SAMPLE_ROWS / 32);
}

static void name_column(struct key_outline *key, struct span statement) {
    struct outline select;
    if (!tierce__sql_outline(&select, statement) || tierce__sql_contains(select.tail, "select"))
        return;
    struct span rest = tierce__sql_unwrap(select.where);
    if (tierce__sql_find_word(rest, "or xor |") != rest.end)
        return;
    while (span_size(rest) && !key->column.size) {
        struct comparison found;
        if (!tierce__sql_comparison(&found, tierce__sql_split(&rest, "and")) || !found.is_plain)
            continue;
        struct span entry = tierce__sql_item_of_key(&select, found.key, NULL);
        if (!span_size(entry))
            continue;
        struct item item = tierce__sql_item(entry);
        const struct token *name = item.is_star ? found.key.end - 1 : item.name;
        int quote = strchr("\"`[", *name->text) != NULL;
        tierce__buffer_format(&key->column, "%.*s", (int)name->size - 2 * quote,
                              name->text + quote);
    }
}

bool tierce__sql_key_read(struct key_outline *key, const char *sql, enum dialect dialect) {
    *key = (struct key_outline){0};
    struct tokens tokens;
    bool has_memory = tierce__sql_tokenize(&tokens, sql, dialect);
    struct search search = {0};
    if (has_memory && search_select(&search, tokens.all, 0)) {
        const struct comparison *found = &search.comparison;
        key->is_plain = found->is_plain || found->is_folded;
        key->is_column = tierce__sql_is_column(found->key);
        write_samples(key, &search);
        name_column(key, tokens.all);
        if (found->is_folded)
            tierce__buffer_format(&key->unfolded, "%.*s :id %s",
                                  (int)(found->value.begin->text - sql), sql,
                                  found->value.end[-1].text + 1);
    }
    tierce__buffer_free(&tokens.memory);
    return has_memory && !key->sample.failed && !key->matching_sample.failed &&
           !key->unfolded.failed && !key->column.failed;
}

void tierce__sql_key_free(struct key_outline *key) {
    tierce__buffer_free(&key->sample);
    tierce__buffer_free(&key->matching_sample);
    tierce__buffer_free(&key->unfolded);
    tierce__buffer_free(&key->column);
}
