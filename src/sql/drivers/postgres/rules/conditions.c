#include "sql/drivers/postgres/rules/conditions.h"

#include "sql/drivers/postgres/rules/terms.h"

#define TEXT_KINDS (KINDS(KIND_TEXT) | KINDS(KIND_PADDED) | KINDS(KIND_CASELESS))

/* A pin, or with NO_PARAMETER a tie. */
struct fact {
    struct operand own, other;
    int part;
};

struct reading {
    struct shape *shape;
    const struct planned_query *query;
    unsigned id_kinds; /* an id has rows only if it is how this kind prints its value */
};

/* ---- Sides ---- */

static enum kind kind_of_cast(struct bytes type, const struct table_column *column) {
    bool is_own_type = bytes_equal(type, bytes_of(column->type));
    return is_own_type ? column->kind : tierce__postgres_kind(type);
}

/* Takes the casts that keep the value, and one to the text that the feed would print. */
static bool apply_cast(struct operand *operand, struct bytes type) {
    const unsigned printed = KINDS(KIND_INTEGER) | KINDS(KIND_DECIMAL) | KINDS(KIND_PADDED) |
                             KINDS(KIND_CASELESS) | KINDS(KIND_LABEL) | KINDS(KIND_UUID) |
                             KINDS(KIND_DATE);
    enum kind from = operand->kind, to = tierce__postgres_kind(type);
    if (!operand->cast && bytes_equal(type, bytes_of(operand->column->type)))
        return true;
    if (to == KIND_TEXT && KINDS(from) & printed) {
        operand->cast = "text";
        operand->kind = KIND_TEXT;
        return true;
    }
    return (from == to && to != KIND_OTHER) || (from == KIND_INTEGER && to == KIND_DECIMAL) ||
           (from == KIND_COLLATED && to == KIND_TEXT);
}

/* Partitions have the same columns, and only they have a replica identity. */
static const struct table *columns_of(const struct node *reader) {
    const struct node *scan = reader;
    while (scan->reader != reader)
        scan++;
    return &scan->relation->table;
}

/* NULL unless the side is a table's column. */
static const struct node *read_operand(const struct reading *reading, const struct node *user,
                                       const struct side *side, struct operand *operand) {
    const struct node *reader =
        *side->column.text ? tierce__tree_reader(reading->query->tree, side->alias.text, user)
                           : NULL;
    const struct table_column *column =
        reader && reader->head ? column_named(columns_of(reader), side->column.text) : NULL;
    if (!column)
        return NULL;
    *operand = (struct operand){reader->scan, column, NULL, column->kind};
    for (size_t i = side->cast_count; i-- > 0;)
        if (!apply_cast(operand, side->casts[i]))
            return NULL;
    return reader;
}

/* ---- Equalities ---- */

static bool spells(const struct reading *reading, enum kind kind, tierce_sql_id_type type) {
    return tierce__kind_spells(kind, type) || KINDS(kind) & reading->id_kinds;
}

static int part_compared(const struct reading *reading, const struct operand *own,
                         const struct side *value) {
    const struct signature *signature = reading->query->signature;
    if ((size_t)value->parameter >= signature->part_count)
        return NO_PARAMETER;
    tierce_sql_id_type type = signature->parts[value->parameter].type;
    bool is_exact = spells(reading, own->kind, type);
    for (size_t i = 0; i < value->cast_count; i++) {
        enum kind kind = kind_of_cast(value->casts[i], own->column);
        /* As a boolean, 2 would be 1. */
        is_exact &= spells(reading, kind, type) && (kind != KIND_BOOLEAN || value->cast_count == 1);
    }
    return is_exact ? value->parameter : NO_PARAMETER;
}

/* Only that test has the derived parameter, so the query cannot have written it. */
static int part_tested(const struct reading *reading, const struct equality *test,
                       const struct side *value) {
    const struct signature *signature = reading->query->signature;
    size_t index = (size_t)value->parameter - signature->part_count;
    if (index >= signature->derived_count || is_count(&signature->derived[index]))
        return NO_PARAMETER;
    size_t part = signature->derived[index].part;
    bool folds = signature->parts[part].type == TIERCE_SQL_TEXT_CI;
    return folds == test->is_folded ? (int)part : NO_PARAMETER;
}

/* What the equality, which `user` applies, says of the rows on one of its sides. */
static bool read_fact(const struct reading *reading, const struct node *user,
                      const struct equality *equality, size_t own_side, struct fact *fact) {
    const struct side *own = &equality->sides[own_side], *other = &equality->sides[!own_side];
    *fact = (struct fact){.part = NO_PARAMETER};
    const struct node *reader =
        *own->alias.text ? read_operand(reading, user, own, &fact->own) : NULL;
    if (!reader || !(user->reader ? reader == user->reader : tierce__is_filtered_by(reader, user)))
        return false;
    if (!equality->is_spelling_test && reading->query->has_odd_collation &&
        KINDS(fact->own.kind) & TEXT_KINDS)
        return false;
    if (other->parameter != NO_PARAMETER) {
        fact->part = equality->is_spelling_test ? part_tested(reading, equality, other)
                                                : part_compared(reading, &fact->own, other);
        return fact->part != NO_PARAMETER;
    }
    const struct node *source =
        *other->alias.text ? read_operand(reading, user, other, &fact->other) : NULL;
    return source && !equality->is_spelling_test && tierce__is_sole_source(source, user);
}

static void read_condition(const struct reading *reading, const struct node *user, const char *key,
                           struct buffer *facts) {
    struct tokens tokens;
    struct buffer equalities = {0};
    if (tierce__sql_tokenize(&tokens, text_at(user->json, key), DIALECT_POSTGRES,
                             (struct names){0}))
        tierce__postgres_equalities(tokens.all, &equalities);
    struct fact fact;
    for (EACH_ITEM(struct equality, equality, equalities))
        for (size_t side = 0; side < 2; side++)
            if (read_fact(reading, user, equality, side, &fact))
                buffer_append(facts, &fact, sizeof fact);
    reading->shape->pins.failed |= tokens.memory.failed || equalities.failed || facts->failed;
    tierce__buffer_free(&equalities);
    tierce__buffer_free(&tokens.memory);
}

/* ---- Nodes ---- */

static void read_scan(const struct reading *reading, const struct node *scan,
                      struct buffer *facts) {
    /* Which rows a sample takes depends on where the others are. */
    if (strcmp(scan->type, "Sample Scan") == 0)
        return;
    read_condition(reading, scan, "Filter", facts);
    read_condition(reading, scan, "Index Cond", facts);
    read_condition(reading, scan, "Recheck Cond", facts);
}

static bool is_same_operand(const struct operand *a, const struct operand *b) {
    return a->scan == b->scan && a->column == b->column && a->kind == b->kind;
}

static void keep_shared(struct buffer *facts, const struct buffer *others) {
    size_t count = 0;
    for (EACH_ITEM(struct fact, fact, *facts)) {
        bool is_shared = false;
        for (EACH_ITEM(struct fact, other, *others))
            is_shared |= fact->part == other->part && is_same_operand(&fact->own, &other->own) &&
                         is_same_operand(&fact->other, &other->other);
        if (is_shared)
            ITEM(*facts, struct fact, count++) = *fact;
    }
    facts->size = count * sizeof(struct fact);
}

/* What holds for each of its scans. */
static void read_reader(const struct reading *reading, const struct node *reader,
                        struct buffer *facts) {
    bool is_first = true;
    for (const struct node *scan = reader; scan < reader->end; scan++) {
        if (scan->reader != reader)
            continue;
        struct buffer more = {0};
        read_scan(reading, scan, is_first ? facts : &more);
        if (!is_first)
            keep_shared(facts, &more);
        tierce__buffer_free(&more);
        is_first = false;
    }
}

static void read_join(const struct reading *reading, const struct node *join,
                      struct buffer *facts) {
    read_condition(reading, join, "Hash Cond", facts);
    read_condition(reading, join, "Merge Cond", facts);
    read_condition(reading, join, "Join Filter", facts);
}

/* A load drops each row with another id in its id_column, however loosely the query compares. */
static void read_id_column(struct reading *reading) {
    const unsigned with_one_spelling =
        KINDS(KIND_PADDED) | KINDS(KIND_INTEGER) | KINDS(KIND_UUID) | KINDS(KIND_DATE);
    const struct node *top = reading->query->tree->nodes;
    if (top->reads && !top->reader)
        for (top++; top->reader != reading->query->tree->nodes;)
            top++;
    const json_t *outputs = json_object_get(top->json, "Output");
    const char *output = json_string_value(json_array_get(outputs, reading->query->id_column));
    struct tokens tokens = {0};
    struct side side;
    struct operand own;
    const struct node *reader = NULL;
    if (output && tierce__sql_tokenize(&tokens, output, DIALECT_POSTGRES, (struct names){0}) &&
        tierce__postgres_side(tokens.all, &side))
        reader = read_operand(reading, top, &side, &own);
    tierce__buffer_free(&tokens.memory);
    if (!reader || own.kind == KIND_BOOLEAN || !tierce__is_sole_source(reader, NULL))
        return;
    reading->id_kinds = KINDS(own.column->kind) & with_one_spelling;
    if (tierce__is_filtered_by(reader, NULL))
        tierce__shape_pin(reading->shape, own, 0);
}

void tierce__postgres_conditions(struct shape *shape, const struct planned_query *query) {
    struct reading reading = {shape, query, 0};
    if (query->id_column != SIZE_MAX)
        read_id_column(&reading);
    for (const struct node *node = query->tree->nodes; node < query->tree->end; node++) {
        struct buffer facts = {0};
        if (node->reads)
            read_reader(&reading, node, &facts);
        else if (is_join(node))
            read_join(&reading, node, &facts);
        for (EACH_ITEM(struct fact, fact, facts)) {
            if (fact->part == NO_PARAMETER)
                tierce__shape_tie(shape, fact->own, fact->other);
            else
                tierce__shape_pin(shape, fact->own, (size_t)fact->part);
        }
        tierce__buffer_free(&facts);
    }
}
