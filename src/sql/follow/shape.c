#include "sql/follow/shape.h"

/* Bounds the work on a query that joins dozens of tables. */
enum { MOST_TIES = 2048 };

void tierce__shape_free(struct shape *shape) {
    tierce__buffer_free(&shape->scans);
    tierce__buffer_free(&shape->pins);
    tierce__buffer_free(&shape->ties);
}

bool tierce__kind_spells(enum kind kind, tierce_sql_id_type type) {
    switch (kind) {
    case KIND_TEXT:
    case KIND_LABEL:
        return true;
    case KIND_PADDED:
    case KIND_CASELESS:
        return !is_text_type(type);
    case KIND_INTEGER:
    case KIND_DECIMAL:
    case KIND_BOOLEAN:
        return type == TIERCE_SQL_INT;
    case KIND_UUID:
        return type == TIERCE_SQL_UUID;
    case KIND_DATE:
        return type == TIERCE_SQL_DATE;
    default:
        return false;
    }
}

static bool is_same_column(const struct operand *a, const struct operand *b) {
    return a->scan == b->scan && a->column == b->column;
}

void tierce__shape_pin(struct shape *shape, struct operand own, size_t part) {
    if (own.column->kind == KIND_OTHER || own.column->kind == KIND_BYTES)
        return;
    for (EACH_ITEM(struct pin, known, shape->pins))
        if (known->part == part && is_same_column(&known->own, &own))
            return;
    buffer_append(&shape->pins, &(struct pin){own, part}, sizeof(struct pin));
}

/* Whether a look-up that compares the two would do as the query does. */
static bool are_comparable(const struct operand *a, const struct operand *b) {
    if (is_number(a->kind) && is_number(b->kind))
        return true;
    if (a->kind != b->kind || a->kind == KIND_COLLATED)
        return false;
    return (a->kind != KIND_OTHER && a->kind != KIND_LABEL) ||
           strcmp(a->column->type, b->column->type) == 0;
}

void tierce__shape_tie(struct shape *shape, struct operand own, struct operand other) {
    if (own.scan == other.scan || !are_comparable(&own, &other) ||
        ITEM_COUNT(shape->ties, struct tie) == MOST_TIES)
        return;
    for (EACH_ITEM(struct tie, known, shape->ties))
        if (is_same_column(&known->own, &own) && is_same_column(&known->other, &other))
            return;
    buffer_append(&shape->ties, &(struct tie){own, other}, sizeof(struct tie));
}

/* a.x = b.y and b.y = c.z tie a to c, whichever two of the three the plan compares. */
static void chain_ties(struct shape *shape) {
    size_t given = ITEM_COUNT(shape->ties, struct tie);
    for (size_t i = 0; i < ITEM_COUNT(shape->ties, struct tie); i++) {
        for (size_t j = 0; j < given; j++) {
            struct tie near = ITEM(shape->ties, struct tie, i);
            struct tie far = ITEM(shape->ties, struct tie, j);
            if (is_same_column(&near.other, &far.own) && !near.other.cast == !far.own.cast)
                tierce__shape_tie(shape, near.own, far.other);
        }
    }
}

/* Whether two equal values have one normal form. 7.0 equals 7.00, but not as text. */
static bool carries_part(const struct tie *tie, tierce_sql_id_type type) {
    unsigned kinds = KINDS(tie->own.column->kind) | KINDS(tie->other.column->kind);
    if (tie->own.kind == KIND_CASELESS)
        return !is_text_type(type);
    return !(kinds & KINDS(KIND_DECIMAL)) || type == TIERCE_SQL_INT;
}

void tierce__shape_close(struct shape *shape, const struct signature *signature) {
    chain_ties(shape);
    for (size_t i = 0; i < ITEM_COUNT(shape->pins, struct pin); i++) {
        struct pin pin = ITEM(shape->pins, struct pin, i);
        for (EACH_ITEM(struct tie, tie, shape->ties))
            if (is_same_column(&tie->other, &pin.own) &&
                carries_part(tie, signature->parts[pin.part].type))
                tierce__shape_pin(shape, tie->own, pin.part);
    }
}
