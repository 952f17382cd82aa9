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
    const struct signature *signature;
    struct outline single, batch;
    struct span keys[TIERCE_MAX_PARTS]; /* the query's, by part */
    unsigned keyed;                     /* the parts that have one */
    struct span batch_keys;             /* with commas between them */
    struct span id_item;                /* the batch's */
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

/* Whether the ids stand only in conditions that every row must meet, or in the tail. */
static bool confines_ids(const struct outline *select) {
    struct span where = tierce__sql_unwrap(select->where);
    return tierce__sql_find_word(where, "or xor |") == where.end && has_ids(where) &&
           !has_ids(select->with) && !has_ids(select->items) && !has_ids(select->from) &&
           !has_ids(select->group) && !has_ids(select->having) && !has_ids(select->order);
}

/* Whether each condition with a parameter plainly compares it with its key, which the first one
 * sets. The parameters that may be folded have a bit in `foldable`. */
static bool find_keys(const struct outline *select, unsigned foldable, bool allows_list,
                      struct span *keys) {
    for (struct span rest = tierce__sql_unwrap(select->where); span_size(rest);) {
        struct span term = tierce__sql_split(&rest, "and");
        struct comparison found;
        if (!has_ids(term))
            continue;
        if (!tierce__sql_comparison(&found, term) || tierce__sql_contains(term, "collate") ||
            (found.is_list && !allows_list) ||
            !(found.is_plain || (found.is_folded && (foldable & PART(found.parameter)))))
            return false;
        struct span *key = &keys[found.parameter];
        if (!key->begin)
            *key = found.key;
        if (!tierce__sql_same_expression(found.key, *key))
            return false;
    }
    return confines_ids(select);
}

static bool compare_keys(struct pair *pair) {
    const struct signature *signature = pair->signature;
    unsigned foldable = 0;
    for (size_t i = 0; i < signature->part_count; i++)
        foldable |= signature->parts[i].type == TIERCE_SQL_TEXT_CI ? PART(i) : 0;
    if (!find_keys(&pair->single, foldable, false, pair->keys) ||
        !find_keys(&pair->batch, signature->is_named ? 0 : foldable, true, &pair->batch_keys))
        return false;
    pair->batch_keys = tierce__sql_unwrap(pair->batch_keys);
    for (size_t i = 0; i < signature->part_count; i++)
        pair->keyed |= pair->keys[i].begin ? PART(i) : 0;
    return true;
}

static unsigned parts_with_key(const struct pair *pair, struct span expression) {
    unsigned parts = 0;
    for (size_t i = 0; i < pair->signature->part_count; i++)
        if ((pair->keyed & PART(i)) && tierce__sql_same_expression(expression, pair->keys[i]))
            parts |= PART(i);
    return parts;
}

/* The batch may list the keys in any order. */
static bool match_keys(const struct pair *pair, struct agreement *agreement) {
    unsigned left = pair->keyed;
    agreement->key_count = 0;
    for (struct span rest = pair->batch_keys; span_size(rest);) {
        unsigned parts = parts_with_key(pair, tierce__sql_split(&rest, ",")) & left;
        if (!parts)
            return false;
        size_t part = (size_t)__builtin_ctz(parts);
        agreement->key_parts[agreement->key_count++] = part;
        left &= ~PART(part);
    }
    return !left;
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

static struct span owner_of(const struct pair *pair, size_t part) {
    return tierce__sql_owner(pair->keys[part], pair->signature->parts[part].type);
}

static bool find_id_item(struct pair *pair) {
    const char *name = pair->options->id_column;
    pair->id_item = tierce__sql_item_of_key(&pair->batch, pair->keys[0], name);
    if (!span_size(pair->id_item))
        pair->id_item = tierce__sql_item_of_key(&pair->batch, owner_of(pair, 0), name);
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

static bool is_key_or_owner(const struct pair *pair, struct span expression) {
    for (size_t i = 0; i < pair->signature->part_count; i++)
        if ((pair->keyed & PART(i)) && tierce__sql_same_expression(expression, owner_of(pair, i)))
            return true;
    return parts_with_key(pair, expression);
}

static bool same_items_but_for_keys(const struct pair *pair) {
    struct span single = pair->single.items;
    for (struct span batch = pair->batch.items; span_size(batch);) {
        struct span other = tierce__sql_item(tierce__sql_split(&batch, ",")).expression;
        struct span rest = single;
        struct span own = tierce__sql_item(tierce__sql_split(&rest, ",")).expression;
        if (tierce__sql_same_expression(own, other))
            single = rest;
        else if (!is_key_or_owner(pair, other))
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

/* Skips the keys, which are the same in all the rows of one id. */
static struct term next_term(const struct pair *pair, const struct outline *select,
                             struct span *rest, unsigned *keys_seen) {
    while (span_size(*rest)) {
        struct span whole = tierce__sql_split(rest, ",");
        const struct token *end = tierce__sql_find_word(whole, "asc desc nulls");
        struct term term = {resolve(select, (struct span){whole.begin, end}), {end, whole.end}};
        unsigned parts = parts_with_key(pair, term.expression);
        if (!parts)
            return term;
        *keys_seen |= parts;
    }
    return (struct term){*rest, *rest};
}

static bool same_terms(const struct pair *pair, struct span single, struct span batch,
                       unsigned *batch_keys) {
    unsigned unused = 0;
    while (span_size(single) || span_size(batch)) {
        struct term own = next_term(pair, &pair->single, &single, &unused);
        struct term other = next_term(pair, &pair->batch, &batch, batch_keys);
        if (!tierce__sql_same_expression(own.expression, other.expression) ||
            !tierce__sql_same_expression(own.direction, other.direction))
            return false;
    }
    return true;
}

static bool same_groups(const struct pair *pair, struct agreement *agreement) {
    unsigned by_keys = 0;
    const struct outline *single = &pair->single;
    bool sums_all = !span_size(single->group) && uses(single, aggregates);
    agreement->skips_empty = sums_all;
    return same_terms(pair, single->group, pair->batch.group, &by_keys) &&
           by_keys == (sums_all || span_size(single->group) ? pair->keyed : 0) &&
           tierce__sql_same_expression(single->having, pair->batch.having);
}

static bool read_limit(struct span tail, struct agreement *agreement) {
    uint64_t limit = 0;
    if (span_size(tail) == 2 && span_starts_with(tail, "limit") &&
        bytes_to_number((struct bytes){tail.begin[1].text, tail.begin[1].size}, &limit))
        agreement->most_rows = limit;
    return !span_size(tail) || limit;
}

static bool read_page(const struct pair *pair, struct agreement *agreement) {
    for (struct span rest = pair->single.tail; span_size(rest);) {
        const struct token *word = rest.begin++;
        struct count count;
        if (!tierce__sql_token_is(word, "limit offset ,") ||
            !tierce__sql_count_read(&count, word, &rest, integer_parts(pair->signature)))
            return false;
        *(count.is_offset ? &agreement->offset : &agreement->limit) = count;
    }
    return true;
}

static const char *objection_to_items(struct pair *pair) {
    bool is_named = pair->signature->is_named;
    if (!is_named && !find_id_item(pair))
        return "id_column is not the column that they compare with the id";
    bool same = is_named ? same_items_but_for_keys(pair)
                         : same_items(pair, false) || same_items(pair, true);
    return same && tierce__sql_same_expression(pair->single.modifiers, pair->batch.modifiers)
               ? NULL
               : "they select different things";
}

/* The batch's groups go by the column's collation, and the query's by the exact text. */
static bool could_merge_texts(const struct pair *pair) {
    bool has_text = false;
    for (size_t i = 0; pair->signature->is_named && i < pair->signature->part_count; i++)
        has_text |= is_text_type(pair->signature->parts[i].type);
    return has_text && (span_size(pair->batch.group) ||
                        tierce__sql_contains(pair->batch.modifiers, "distinct"));
}

static const char *objection_to_rows(const struct pair *pair, struct agreement *agreement) {
    const struct outline *single = &pair->single;
    const struct outline *batch = &pair->batch;
    bool is_named = pair->signature->is_named;
    bool is_paged = is_named && span_size(single->order) && span_size(single->tail);
    unsigned unused = 0;
    if (span_size(batch->tail) || uses(batch, "over") ||
        !(is_paged ? read_page(pair, agreement) : read_limit(single->tail, agreement)) ||
        tierce__sql_contains(batch->modifiers, "on"))
        return is_named && !span_size(batch->tail) && !span_size(single->order) &&
                       tierce__sql_contains(single->tail, "offset")
                   ? "pages need an ORDER BY"
                   : "a LIMIT, UNION, window or DISTINCT ON would span the ids of a batch";
    if (!same_groups(pair, agreement))
        return is_named ? "its GROUP BY must be that of query, with the id's columns added"
                        : "its GROUP BY must be that of query, with the id_column added";
    if (could_merge_texts(pair))
        return "its GROUP BY or DISTINCT could merge two spellings of a text part";
    if ((pair->options->result == TIERCE_SQL_ROWS || is_paged) &&
        !same_terms(pair, single->order, batch->order, &unused))
        return "their ORDER BY clauses differ";
    return NULL;
}

static const char *find_objection(struct pair *pair, struct agreement *agreement) {
    const struct outline *single = &pair->single;
    const struct outline *batch = &pair->batch;
    if (!compare_keys(pair))
        return pair->signature->is_named ? "they must use their ids only as WHERE a = :a AND b = "
                                           ":b and WHERE (a, b) IN (:ids)"
                                         : "they must use their ids only as WHERE column = :id and "
                                           "WHERE column IN (:ids)";
    if (!match_keys(pair, agreement))
        return "they compare their ids with different columns";
    if (!tierce__sql_same_tokens(single->with, batch->with) ||
        !tierce__sql_same_tokens(without_alias(single->from), without_alias(batch->from)))
        return "their FROM clauses differ";
    if (!has_conditions_of(single->where, batch->where) ||
        !has_conditions_of(batch->where, single->where))
        return "their WHERE clauses differ";
    const char *objection = objection_to_items(pair);
    return objection ? objection : objection_to_rows(pair, agreement);
}

/* For a list of rows SQLite uses at most the start of an index, and for comparisons all of it. Goes
 * on from `text`, and returns how far it came. */
static const char *write_as_comparisons(const struct pair *pair, struct agreement *agreement,
                                        const char *text) {
    span_write(&agreement->row, pair->batch_keys);
    buffer_byte(&agreement->row, '\0');
    for (struct span rest = tierce__sql_unwrap(pair->batch.where); span_size(rest);) {
        struct span term = tierce__sql_split(&rest, "and");
        if (!has_ids(term))
            continue;
        tierce__buffer_format(&agreement->statement, "%.*s(:ids)", (int)(term.begin->text - text),
                              text);
        text = span_text_end(term);
    }
    return text;
}

static void write_statement(const struct pair *pair, struct agreement *agreement,
                            enum dialect dialect) {
    struct buffer *out = &agreement->statement;
    const char *text = pair->options->batch_query;
    const char *after_items = span_text_end(pair->batch.items);
    buffer_append(out, text, (size_t)(after_items - text));
    struct span keys = pair->batch_keys;
    for (size_t i = 0; i < agreement->key_count; i++) {
        tierce_sql_id_type type = pair->signature->parts[agreement->key_parts[i]].type;
        buffer_text(out, ", ");
        span_write(out, tierce__sql_owner(tierce__sql_split(&keys, ","), type));
        tierce__buffer_format(out, " AS tierce_key%zu", i + 1);
    }
    buffer_byte(out, ' ');
    if (dialect == DIALECT_SQLITE && agreement->key_count > 1)
        after_items = write_as_comparisons(pair, agreement, after_items);
    tierce__buffer_format(out, "%s", after_items);
}

bool tierce__sql_agreement(struct agreement *agreement, const tierce_sql_options *options,
                           const struct signature *signature, enum dialect dialect) {
    *agreement =
        (struct agreement){.objection = "one of them is no plain SELECT", .most_rows = SIZE_MAX};
    struct tokens single = {0};
    struct tokens batch = {0};
    bool has_memory =
        tierce__sql_tokenize(&single, options->query, dialect, part_names(signature)) &&
        tierce__sql_tokenize(&batch, options->batch_query, dialect, batch_names());
    struct pair pair = {.options = options, .signature = signature};
    if (has_memory && tierce__sql_outline(&pair.single, single.all) &&
        tierce__sql_outline(&pair.batch, batch.all))
        agreement->objection = find_objection(&pair, agreement);
    if (!signature->is_named)
        agreement->key_count = 1; /* a check runs even a batch that is objected to */
    else if (has_memory && pair.batch.items.end && !agreement->objection)
        write_statement(&pair, agreement, dialect);
    tierce__buffer_free(&single.memory);
    tierce__buffer_free(&batch.memory);
    return has_memory && !agreement->statement.failed && !agreement->row.failed;
}

void tierce__sql_agreement_free(struct agreement *agreement) {
    tierce__buffer_free(&agreement->statement);
    tierce__buffer_free(&agreement->row);
}
