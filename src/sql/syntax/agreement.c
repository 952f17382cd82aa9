#include "sql/syntax/agreement.h"

#include "base/bytes.h"
#include "sql/syntax/key.h"

static const char aggregates[] =
    "count sum avg min max total every bool_and bool_or bit_and bit_or bit_xor any_value "
    "group_concat string_agg array_agg json_agg jsonb_agg json_object_agg jsonb_object_agg "
    "json_arrayagg json_objectagg json_group_array json_group_object jsonb_group_array "
    "jsonb_group_object std stddev stddev_pop stddev_samp variance var_pop var_samp "
    "percentile_cont percentile_disc mode st_collect";

struct pair {
    const tierce_sql_options *options;
    struct outline single, batch;
    struct span key;
    struct span id_item; /* the batch's */
};

/* A subquery sees no other id's rows, so its calls do not count. */
static bool calls(struct span span, const char *functions) {
    for (const struct token *at = span.begin; at + 1 < span.end;) {
        if (tierce__sql_token_is(at, functions) &&
            (*at[1].text == '(' || tierce__sql_token_is(at, "over")))
            return true;
        at = tierce__sql_is_subquery(at) ? token_after(at) : at + 1;
    }
    return false;
}

static bool uses(const struct outline *select, const char *functions) {
    return calls(select->items, functions) || calls(select->having, functions) ||
           calls(select->order, functions);
}

/* Whether each condition with ids is a plain comparison with the key, which the first one sets. */
static bool compares_key(const struct pair *pair, const struct outline *select, struct span *key) {
    struct span rest = tierce__sql_unwrap(select->where);
    if (tierce__sql_find_word(rest, "or xor |") != rest.end || !has_ids(rest))
        return false;
    while (span_size(rest)) {
        struct span term = tierce__sql_split(&rest, "and");
        struct comparison found;
        if (!has_ids(term))
            continue;
        if (!tierce__sql_comparison(&found, term) || tierce__sql_contains(term, "collate") ||
            !(found.is_plain || (found.is_folded && pair->options->id == TIERCE_SQL_TEXT_CI)))
            return false;
        if (!key->begin)
            *key = found.key;
        if (!tierce__sql_same_expression(found.key, *key))
            return false;
    }
    return !has_ids(select->with) && !has_ids(select->items) && !has_ids(select->from) &&
           !has_ids(select->group) && !has_ids(select->having) && !has_ids(select->order);
}

/* A table that stands alone needs none. */
static struct span without_alias(struct span from) {
    struct span table = tierce__sql_item(from).expression;
    return tierce__sql_is_column(table) ? table : from;
}

static bool has_conditions_of(struct span where, struct span other) {
    for (struct span rest = tierce__sql_unwrap(other); span_size(rest);) {
        struct span term = tierce__sql_split(&rest, "and");
        bool found = has_ids(term);
        for (struct span own = tierce__sql_unwrap(where); span_size(own) && !found;)
            found = tierce__sql_same_expression(tierce__sql_split(&own, "and"), term);
        if (!found)
            return false;
    }
    return true;
}

static bool find_id_item(struct pair *pair) {
    const char *name = pair->options->id_column;
    struct span folded = tierce__sql_lowered(pair->key);
    pair->id_item = tierce__sql_item_of_key(&pair->batch, pair->key, name);
    if (!span_size(pair->id_item) && span_size(folded) && pair->options->id == TIERCE_SQL_TEXT_CI)
        pair->id_item = tierce__sql_item_of_key(&pair->batch, folded, name);
    return span_size(pair->id_item);
}

static bool same_items(const struct pair *pair, bool without_id) {
    struct span single = pair->single.items;
    for (struct span batch = pair->batch.items; span_size(batch);) {
        struct span entry = tierce__sql_split(&batch, ",");
        if (without_id && entry.begin == pair->id_item.begin)
            continue;
        struct item own = tierce__sql_item(tierce__sql_split(&single, ","));
        if (!tierce__sql_same_expression(own.expression, tierce__sql_item(entry).expression))
            return false;
    }
    return !span_size(single);
}

/* What a term of GROUP BY or ORDER BY means, if it is the number or the alias of an item. */
static struct span resolve(const struct outline *select, struct span term) {
    uint64_t position = 0;
    if (span_size(term) != 1)
        return term;
    bytes_to_number((struct bytes){term.begin->text, term.begin->size}, &position);
    uint64_t count = 0;
    for (struct span rest = select->items; span_size(rest);) {
        struct item item = tierce__sql_item(tierce__sql_split(&rest, ","));
        if (position && item.is_star)
            return select->items; /* which is the same only if both lists are */
        if (position ? ++count == position
                     : item.name && tierce__sql_same_name(item.name, term.begin))
            return item.expression;
    }
    return term;
}

struct term {
    struct span expression, direction;
};

/* Skips the key, which is the same in all the rows of one id. */
static struct term next_term(const struct pair *pair, const struct outline *select,
                             struct span *rest, bool *saw_key) {
    while (span_size(*rest)) {
        struct span whole = tierce__sql_split(rest, ",");
        const struct token *end = tierce__sql_find_word(whole, "asc desc nulls");
        struct term term = {resolve(select, (struct span){whole.begin, end}), {end, whole.end}};
        if (!tierce__sql_same_expression(term.expression, pair->key))
            return term;
        *saw_key = true;
    }
    return (struct term){*rest, *rest};
}

static bool same_terms(const struct pair *pair, struct span single, struct span batch,
                       bool *batch_has_key) {
    bool unused;
    while (span_size(single) || span_size(batch)) {
        struct term own = next_term(pair, &pair->single, &single, &unused);
        struct term other = next_term(pair, &pair->batch, &batch, batch_has_key);
        if (!tierce__sql_same_expression(own.expression, other.expression) ||
            !tierce__sql_same_expression(own.direction, other.direction))
            return false;
    }
    return true;
}

static bool same_groups(const struct pair *pair, struct agreement *agreement) {
    bool by_key = false;
    const struct outline *single = &pair->single;
    bool sums_all = !span_size(single->group) && uses(single, aggregates);
    agreement->skips_empty = sums_all;
    return same_terms(pair, single->group, pair->batch.group, &by_key) &&
           by_key == (sums_all || span_size(single->group)) &&
           tierce__sql_same_expression(single->having, pair->batch.having);
}

static bool read_limit(struct span tail, struct agreement *agreement) {
    uint64_t limit = 0;
    if (span_size(tail) == 2 && span_starts_with(tail, "limit") &&
        bytes_to_number((struct bytes){tail.begin[1].text, tail.begin[1].size}, &limit))
        agreement->most_rows = limit;
    return !span_size(tail) || limit;
}

static const char *find_objection(struct pair *pair, struct agreement *agreement) {
    const struct outline *single = &pair->single;
    const struct outline *batch = &pair->batch;
    bool unused;
    struct span batch_key = {0};
    if (!compares_key(pair, single, &pair->key) || !compares_key(pair, batch, &batch_key))
        return "they must use their ids only as WHERE column = :id and WHERE column IN (:ids)";
    if (!tierce__sql_same_expression(pair->key, batch_key))
        return "they compare their ids with different columns";
    if (!tierce__sql_same_tokens(single->with, batch->with) ||
        !tierce__sql_same_tokens(without_alias(single->from), without_alias(batch->from)))
        return "their FROM clauses differ";
    if (!has_conditions_of(single->where, batch->where) ||
        !has_conditions_of(batch->where, single->where))
        return "their WHERE clauses differ";
    if (!find_id_item(pair))
        return "id_column is not the column that they compare with the id";
    if (!tierce__sql_same_expression(single->modifiers, batch->modifiers) ||
        !(same_items(pair, false) || same_items(pair, true)))
        return "they select different things";
    if (span_size(batch->tail) || !read_limit(single->tail, agreement) || uses(batch, "over") ||
        tierce__sql_contains(batch->modifiers, "on"))
        return "a LIMIT, UNION, window or DISTINCT ON would span the ids of a batch";
    if (!same_groups(pair, agreement))
        return "its GROUP BY must be that of query, with the id_column added";
    if (pair->options->result == TIERCE_SQL_ROWS &&
        !same_terms(pair, single->order, batch->order, &unused))
        return "their ORDER BY clauses differ";
    return NULL;
}

bool tierce__sql_agreement(struct agreement *agreement, const tierce_sql_options *options,
                           enum dialect dialect) {
    *agreement = (struct agreement){"one of them is no plain SELECT", SIZE_MAX, false};
    struct tokens single = {0};
    struct tokens batch = {0};
    bool has_memory = tierce__sql_tokenize(&single, options->query, dialect) &&
                      tierce__sql_tokenize(&batch, options->batch_query, dialect);
    struct pair pair = {.options = options};
    if (has_memory && tierce__sql_outline(&pair.single, single.all) &&
        tierce__sql_outline(&pair.batch, batch.all))
        agreement->objection = find_objection(&pair, agreement);
    tierce__buffer_free(&single.memory);
    tierce__buffer_free(&batch.memory);
    return has_memory;
}
