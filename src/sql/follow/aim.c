/* From a row's values to the key or the prefix that they spell. */
#include "sql/follow/rules.h"
#include "sql/forms.h"

enum spelt { SPELT, NO_KEY_HAS_IT, NOT_UNDERSTOOD };

/* Joins the parts that are known. */
static enum aim aim_at(const struct followed_space *space, const tierce_sql_id *rooms, size_t count,
                       tierce_sql_id *id) {
    if (!count)
        return AIM_SPACE;
    if (space->part_count == 1)
        return AIM_KEY; /* its room is `id` */
    tierce_id parts[TIERCE_MAX_PARTS];
    for (size_t i = 0; i < count; i++)
        parts[i] = (tierce_id){rooms[i].data, rooms[i].size};
    if (tierce_id_join(id->data, &id->size, parts, count, space->part_count) != TIERCE_OK)
        return AIM_NOTHING;
    id->data[id->size] = '\0';
    return count == space->part_count ? AIM_KEY : AIM_PREFIX;
}

static enum spelt spell_cell(tierce_sql_id_type type, const struct cell *cell,
                             tierce_sql_id *normal) {
    if (!cell->size || cell->size > TIERCE_MAX_ID)
        return NO_KEY_HAS_IT;
    if (type)
        return tierce__sql_cell_id(type, cell, normal) ? SPELT : NO_KEY_HAS_IT;
    memcpy(normal->data, cell->data, cell->size);
    normal->data[normal->size = cell->size] = '\0';
    return SPELT;
}

static struct bytes value_of(const struct rule *rule, const struct field *fields,
                             const struct piece *piece) {
    if (piece->literal.data)
        return piece->literal;
    struct bytes text = fields[piece->column].text;
    while (rule->types[piece->column]->is_padded && text.size && text.data[text.size - 1] == ' ')
        text.size--;
    return text;
}

/* `pieces` are those of one part. */
static enum spelt spell_part(const struct rule *rule, const struct field *fields,
                             const struct piece *pieces, size_t count, tierce_sql_id_type type,
                             tierce_sql_id *normal) {
    unsigned kinds = 0;
    for (const struct piece *piece = pieces; piece < pieces + count; piece++) {
        if (piece->literal.data)
            continue;
        if (fields[piece->column].state == FIELD_UNKNOWN)
            return NOT_UNDERSTOOD;
        kinds |= KINDS(rule->types[piece->column]->kind);
    }
    if (kinds & KINDS(KIND_BYTES))
        return NOT_UNDERSTOOD;
    char joined[TIERCE_MAX_ID];
    struct bytes text = count == 1 ? value_of(rule, fields, pieces) : (struct bytes){joined, 0};
    for (size_t i = 0; count > 1 && i < count; i++) {
        struct bytes more = value_of(rule, fields, &pieces[i]);
        if (more.size > sizeof joined - text.size)
            return NO_KEY_HAS_IT;
        if (more.size)
            memcpy(joined + text.size, more.data, more.size);
        text.size += more.size;
    }
    struct cell cell;
    cell_set(&cell, kinds == KINDS(KIND_BOOLEAN) ? CELL_LITERAL : CELL_TEXT, text.data, text.size);
    enum spelt spelt = spell_cell(type, &cell, normal);
    /* A float may print 1e+15, and a timestamp more than its date. */
    return spelt != SPELT && kinds & KINDS(KIND_OTHER) ? NOT_UNDERSTOOD : spelt;
}

enum aim tierce__rule_aim(const struct brief *brief, const struct rule *rule,
                          const struct field *fields, tierce_sql_id *id) {
    for (size_t i = 0; i < rule->column_count; i++)
        if (fields[i].state == FIELD_NULL)
            return AIM_NOTHING;
    const struct followed_space *space = &brief->spaces[rule->space];
    tierce_sql_id rooms[TIERCE_MAX_PARTS];
    const struct piece *piece = rule->key.pieces, *end = piece + rule->key.piece_count;
    size_t part = 0;
    for (; piece < end; part++) {
        const struct piece *first = piece;
        while (piece < end && piece->part == part)
            piece++;
        enum spelt spelt = spell_part(rule, fields, first, (size_t)(piece - first),
                                      space->signature.parts[part].type,
                                      space->part_count > 1 ? &rooms[part] : id);
        if (spelt == NO_KEY_HAS_IT)
            return AIM_NOTHING;
        if (spelt == NOT_UNDERSTOOD)
            break;
    }
    return aim_at(space, rooms, part, id);
}

enum aim tierce__lookup_aim(const struct brief *brief, const struct rule *rule,
                            const struct cell *cells, size_t count, tierce_sql_id *id) {
    const struct followed_space *space = &brief->spaces[rule->space];
    if (count > space->part_count)
        return AIM_SPACE;
    for (size_t i = 0; i < count; i++)
        if (cells[i].kind == CELL_NULL || !cells[i].size)
            return AIM_NOTHING;
    tierce_sql_id rooms[TIERCE_MAX_PARTS];
    size_t part = 0;
    for (; part < count; part++) {
        tierce_sql_id_type type = space->signature.parts[part].type;
        if (spell_cell(type, &cells[part], space->part_count > 1 ? &rooms[part] : id) == SPELT)
            continue;
        /* A written look-up may select a type that prints otherwise than the part. */
        if (!rule->is_written || !type || is_text_type(type))
            return AIM_NOTHING;
        break;
    }
    return aim_at(space, rooms, part, id);
}
