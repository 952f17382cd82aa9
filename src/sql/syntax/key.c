#include "sql/syntax/key.h"

static const char join_words[] = ", join straight_join natural left right full inner outer cross";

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

/* ---- Finding the keys ---- */

struct search {
    int parameter;
    struct comparison comparison;
    struct scope scope;
};

static bool take_comparison(const struct comparison *found, const struct scope *scope, void *user) {
    struct search *search = user;
    bool is_literal = span_size(found->key) == 1 && !tierce__sql_is_column(found->key);
    if (found->parameter != search->parameter || is_literal)
        return false;
    search->comparison = *found;
    search->scope = *scope;
    return true;
}

struct keys {
    struct search first;
    struct span each[TIERCE_MAX_PARTS];
    size_t count;
};

/* Returns the parts that have one. */
static unsigned find_keys(struct keys *keys, struct span statement, unsigned wanted) {
    unsigned parts = 0;
    for (int i = 0; i < TIERCE_MAX_PARTS; i++) {
        struct search search = {.parameter = i};
        if (!(wanted & PART(i)) ||
            !tierce__sql_visit_comparisons(statement, take_comparison, &search))
            continue;
        if (!parts)
            keys->first = search;
        keys->each[keys->count++] = search.comparison.key;
        parts |= PART(i);
    }
    return parts;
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

static void write_select(struct buffer *sql, const struct keys *keys, const char *alias,
                         struct span from) {
    if (!has_ids(keys->first.scope.with))
        span_write(sql, keys->first.scope.with);
    for (size_t i = 0; i < keys->count; i++) {
        buffer_text(sql, i ? ", " : " SELECT ");
        span_write(sql, keys->each[i]);
    }
    tierce__buffer_format(sql, "%s FROM ", alias);
    span_write(sql, from);
}

static void write_other_conditions(struct buffer *sql, const struct search *search) {
    buffer_text(sql, " WHERE (");
    span_write(sql, search->comparison.key);
    buffer_text(sql, ") IS NOT NULL");
    for (struct span rest = tierce__sql_unwrap(search->scope.select.where); span_size(rest);) {
        struct span term = tierce__sql_split(&rest, "and");
        if (has_ids(term))
            continue;
        buffer_text(sql, " AND (");
        span_write(sql, term);
        buffer_text(sql, ")");
    }
}

static void write_samples(struct key_outline *key, const struct keys *keys) {
    struct span from = keys->first.scope.select.from;
    struct span table = table_of(keys->each[0], from);
    if (!has_ids(table)) {
        write_select(&key->sample, keys, "", table);
        tierce__buffer_format(&key->sample, " LIMIT %d", SAMPLE_ROWS);
    }
    if (!has_ids(from)) {
        write_select(&key->matching_sample, keys, "", from);
        write_other_conditions(&key->matching_sample, &keys->first);
        tierce__buffer_format(&key->matching_sample, " LIMIT %d", SAMPLE_ROWS / 32);
    }
}

/* Only the first rows are searched, as no index need begin with this key. */
static void write_probe(struct buffer *sql, const struct keys *keys) {
    struct span from = keys->first.scope.select.from;
    buffer_text(sql, "SELECT 1 FROM (");
    write_select(sql, keys, " AS tierce_key", has_ids(from) ? table_of(keys->each[0], from) : from);
    if (!has_ids(from))
        write_other_conditions(sql, &keys->first);
    tierce__buffer_format(sql, " LIMIT %d) AS tierce_rows WHERE tierce_key = ", SAMPLE_ROWS);
}

static void write_probes(struct key_outline *key, const struct keys *keys, const char *sql,
                         const struct signature *signature) {
    const struct comparison *found = &keys->first.comparison;
    const char *name = signature->names[found->parameter];
    if (!signature->is_named) {
        if (found->is_folded)
            tierce__buffer_format(&key->unfolded, "%.*s :%s %s",
                                  (int)(found->value.begin->text - sql), sql, name,
                                  span_text_end(found->value));
        return;
    }
    if (!key->is_plain || !key->sample.data)
        return;
    write_probe(&key->probe, keys);
    span_write(&key->probe, found->collated);
    tierce__buffer_format(&key->probe, " LIMIT 1");
    if (found->is_folded) {
        write_probe(&key->unfolded, keys);
        tierce__buffer_format(&key->unfolded, ":%s LIMIT 1", name);
    }
}

static void name_column(struct key_outline *key, struct span statement, int parameter) {
    struct outline select;
    if (!tierce__sql_outline(&select, statement) || tierce__sql_contains(select.tail, "select"))
        return;
    struct span rest = tierce__sql_unwrap(select.where);
    if (tierce__sql_find_word(rest, "or xor |") != rest.end)
        return;
    while (span_size(rest) && !key->column.size) {
        struct comparison found;
        if (!tierce__sql_comparison(&found, tierce__sql_split(&rest, "and")) || !found.is_plain ||
            found.is_list || found.parameter != parameter)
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

bool tierce__sql_key_read(struct key_outline *key, const char *sql, enum dialect dialect,
                          const struct signature *signature, unsigned parts) {
    *key = (struct key_outline){0};
    struct tokens tokens;
    bool has_memory = tierce__sql_tokenize(&tokens, sql, dialect, part_names(signature));
    struct keys keys = {0};
    key->parts = has_memory ? find_keys(&keys, tokens.all, parts) : 0;
    if (key->parts)
        write_samples(key, &keys);
    if (keys.count == 1) {
        const struct comparison *found = &keys.first.comparison;
        key->is_plain = found->is_plain || found->is_folded;
        key->is_column = tierce__sql_is_column(found->key);
        name_column(key, tokens.all, found->parameter);
        write_probes(key, &keys, sql, signature);
    }
    tierce__buffer_free(&tokens.memory);
    return has_memory && !key->sample.failed && !key->matching_sample.failed &&
           !key->probe.failed && !key->unfolded.failed && !key->column.failed;
}

void tierce__sql_key_free(struct key_outline *key) {
    tierce__buffer_free(&key->sample);
    tierce__buffer_free(&key->matching_sample);
    tierce__buffer_free(&key->probe);
    tierce__buffer_free(&key->unfolded);
    tierce__buffer_free(&key->column);
}
