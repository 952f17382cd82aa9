/* A scan knows some parts of the id from its own columns, and may learn more through a tie to
 * another scan: its guide. Guides never form a circle. If they did, a transaction that deletes
 * the rows on both sides would leave neither look-up anything to find. */
#include "sql/follow/derive.h"

#include <stdlib.h>

#include "sql/text.h"

#define NO_GUIDE SIZE_MAX

struct route {
    const struct table_column *own[TIERCE_MAX_PARTS]; /* or NULL */
    unsigned own_parts, parts;                        /* the second with those of its guides */
    size_t guide, depth;
    bool is_settled;
    const char *obstacle; /* that kept it from a guide, or NULL */
};

struct deriving {
    struct draft *draft;
    size_t space;
    const struct shape *shape;
    struct route *routes; /* for each scan */
    size_t count;
};

static size_t leading(unsigned parts) {
    return (size_t)__builtin_ctz(~parts);
}

/* ---- Choosing guides ---- */

static const char *generated(struct deriving *deriving, const struct table_column *column) {
    return tierce__region_format(&deriving->draft->region,
                                 "the feed does not carry its generated column %s", column->quoted);
}

static void take_pins(struct deriving *deriving) {
    for (EACH_ITEM(struct pin, pin, deriving->shape->pins)) {
        struct route *route = &deriving->routes[pin->own.scan];
        const struct table_column *column = pin->own.column, *known = route->own[pin->part];
        if (column->is_generated) {
            route->obstacle = generated(deriving, column);
        } else if (!known || (column->has_old && !known->has_old)) {
            route->own[pin->part] = column;
            route->parts = route->own_parts |= PART(pin->part);
        }
    }
}

static bool is_usable(const struct tie *tie, size_t scan, size_t guide) {
    return tie->own.scan == scan && tie->other.scan == guide && !tie->own.column->is_generated;
}

static bool is_better(unsigned parts, size_t depth, const struct route *than) {
    if (leading(parts) != leading(than->parts))
        return leading(parts) > leading(than->parts);
    return !parts != !than->parts ? parts != 0 : depth < than->depth;
}

static void offer_guide(struct deriving *deriving, size_t guide) {
    const struct route *known = &deriving->routes[guide];
    const char *bar = known->depth == MOST_HOPS ? "a look-up would join too many tables"
                                                : scan_at(deriving->shape, guide)->bar;
    for (EACH_ITEM(struct tie, tie, deriving->shape->ties)) {
        struct route *route = &deriving->routes[tie->own.scan];
        unsigned parts = route->own_parts | known->parts;
        if (tie->other.scan != guide || route->is_settled ||
            !is_better(parts, known->depth + 1, route))
            continue;
        if (bar || tie->own.column->is_generated) {
            route->obstacle = bar ? bar : generated(deriving, tie->own.column);
            continue;
        }
        route->parts = parts;
        route->guide = guide;
        route->depth = known->depth + 1;
    }
}

/* The scan that knows most is settled first, and only settled scans guide. */
static void choose_guides(struct deriving *deriving) {
    for (;;) {
        struct route *best = NULL;
        for (struct route *route = deriving->routes; route < deriving->routes + deriving->count;
             route++)
            if (!route->is_settled && route->parts &&
                (!best || is_better(route->parts, route->depth, best)))
                best = route;
        if (!best)
            return;
        best->is_settled = true;
        offer_guide(deriving, (size_t)(best - deriving->routes));
    }
}

/* ---- Writing a look-up ---- */

struct writing {
    struct deriving *deriving;
    struct entry *entry;
    size_t chain[MOST_HOPS + 1]; /* the changed row's scan, and then its guides */
    size_t length;
    const char **names; /* of the parameters */
    struct buffer sql;
    size_t condition_count;
    bool is_too_wide;
};

static size_t column_index(struct rule *rule, const struct table_column *column) {
    size_t index = 0;
    while (index < rule->column_count && rule->types[index] != column)
        index++;
    if (index == rule->column_count && index < MOST_RULE_COLUMNS) {
        rule->types[index] = column;
        rule->columns[rule->column_count++] = column->name;
    }
    return index;
}

static bool is_plain_name(const char *name) {
    bool is_plain = starts_word(*name) && strncmp(name, "tierce_", strlen("tierce_")) != 0;
    for (const char *at = name; *at; at++)
        is_plain &= starts_word(*at) || is_digit(*at);
    return is_plain;
}

static void write_parameter(struct writing *writing, const struct table_column *column,
                            bool needs_type) {
    size_t index = column_index(&writing->entry->rule, column);
    if (index == MOST_RULE_COLUMNS) {
        writing->is_too_wide = true;
        return;
    }
    writing->names[index] =
        is_plain_name(column->name)
            ? column->name
            : tierce__region_format(&writing->deriving->draft->region, "tierce_%zu", index + 1);
    if (needs_type)
        tierce__buffer_format(&writing->sql, "CAST(:%s AS %s)", writing->names[index],
                              column->type);
    else
        tierce__buffer_format(&writing->sql, ":%s", writing->names[index]);
}

/* `link` is its scan's place in the chain. */
static void write_operand(struct writing *writing, const struct operand *operand, size_t link,
                          bool needs_type) {
    buffer_text(&writing->sql, operand->cast ? "CAST(" : "");
    if (!link)
        write_parameter(writing, operand->column, needs_type);
    else if (writing->length == 2)
        buffer_text(&writing->sql, operand->column->quoted);
    else
        tierce__buffer_format(&writing->sql, "t%zu.%s", link, operand->column->quoted);
    if (operand->cast)
        tierce__buffer_format(&writing->sql, " AS %s)", operand->cast);
}

static void write_condition(struct writing *writing, const struct tie *tie, size_t link) {
    buffer_text(&writing->sql, writing->condition_count++ ? " AND " : " WHERE ");
    write_operand(writing, &tie->other, link, false);
    buffer_text(&writing->sql, " = ");
    write_operand(writing, &tie->own, link - 1,
                  tie->own.cast || tie->other.cast ||
                      strcmp(tie->own.column->type, tie->other.column->type) != 0);
    struct hop *hop = &writing->entry->hops[link - 1];
    for (size_t i = 0; i < hop->column_count; i++)
        if (hop->columns[i] == tie->other.column)
            return;
    if (!tie->other.cast && hop->column_count < MOST_RULE_COLUMNS)
        hop->columns[hop->column_count++] = tie->other.column;
}

static bool is_tied(const struct shape *shape, const struct tie *wanted) {
    for (EACH_ITEM(struct tie, tie, shape->ties))
        if (is_usable(tie, wanted->own.scan, wanted->other.scan) &&
            tie->own.column == wanted->own.column && tie->other.column == wanted->other.column)
            return true;
    return false;
}

/* A plan does not compare two columns that both equal a part, such as a tenant's. The look-up
 * does, unless that would cost it an old value which the feed lacks. */
static void write_shared_parts(struct writing *writing, size_t link) {
    const struct deriving *deriving = writing->deriving;
    const struct signature *signature = &deriving->draft->brief->spaces[deriving->space].signature;
    size_t scan = writing->chain[link - 1], guide = writing->chain[link];
    for (size_t part = 0; part < signature->part_count; part++) {
        const struct table_column *own = deriving->routes[scan].own[part];
        const struct table_column *other = deriving->routes[guide].own[part];
        if (!own || !other || own->kind != other->kind || (link == 1 && !own->has_old))
            continue;
        struct tie tie = {{scan, own, NULL, own->kind}, {guide, other, NULL, other->kind}};
        bool has_one_form =
            own->kind == KIND_INTEGER || own->kind == KIND_UUID || own->kind == KIND_DATE ||
            (own->kind == KIND_TEXT && signature->parts[part].type == TIERCE_SQL_TEXT);
        if (has_one_form && !is_tied(deriving->shape, &tie))
            write_condition(writing, &tie, link);
    }
}

static void write_conditions(struct writing *writing, size_t link) {
    const struct shape *shape = writing->deriving->shape;
    struct hop *hop = &writing->entry->hops[link - 1];
    hop->family = scan_at(shape, writing->chain[link])->family;
    write_shared_parts(writing, link);
    hop->shared_count = hop->column_count;
    for (EACH_ITEM(struct tie, tie, shape->ties))
        if (is_usable(tie, writing->chain[link - 1], writing->chain[link]))
            write_condition(writing, tie, link);
}

/* The chain ends where it has every part that the changed row does not surely bring. */
static void choose_chain(struct writing *writing, size_t scan, size_t part_count) {
    const struct route *routes = writing->deriving->routes;
    unsigned missing = 0;
    for (size_t i = 0; i < part_count; i++)
        missing |= routes[scan].own[i] && routes[scan].own[i]->has_old ? 0 : PART(i);
    writing->chain[writing->length++] = scan;
    while (routes[scan].guide != NO_GUIDE && missing & routes[routes[scan].guide].parts) {
        scan = routes[scan].guide;
        writing->chain[writing->length++] = scan;
        missing &= ~routes[scan].own_parts;
    }
}

static void write_selection(struct writing *writing, size_t part_count) {
    const struct route *routes = writing->deriving->routes;
    struct operand selected[TIERCE_MAX_PARTS];
    size_t links[TIERCE_MAX_PARTS];
    unsigned kinds = 0;
    for (size_t part = 0; part < part_count; part++) {
        size_t link = 1;
        while (link < writing->length && !routes[writing->chain[link]].own[part])
            link++;
        links[part] = link < writing->length ? link : 0;
        selected[part] = (struct operand){.column = routes[writing->chain[links[part]]].own[part]};
        kinds |= KINDS(selected[part].column->kind);
    }
    /* DISTINCT would keep one of two spellings, which are two keys. */
    unsigned loose = KINDS(KIND_CASELESS) | KINDS(KIND_COLLATED) | KINDS(KIND_DECIMAL);
    buffer_text(&writing->sql, kinds & loose ? "SELECT " : "SELECT DISTINCT ");
    for (size_t part = 0; part < part_count; part++) {
        buffer_text(&writing->sql, part ? ", " : "");
        write_operand(writing, &selected[part], links[part], true);
    }
}

/* It leaves out the query's other conditions, so it finds more keys, and never fewer. */
static bool write_lookup(struct deriving *deriving, size_t scan, struct entry *entry) {
    struct region *region = &deriving->draft->region;
    struct writing writing = {deriving, entry,
                              .names = REGION_NEW(region, const char *, MOST_RULE_COLUMNS)};
    entry->hops = REGION_NEW(region, struct hop, MOST_HOPS);
    if (!writing.names || !entry->hops)
        return false;
    choose_chain(&writing, scan, entry->rule.key.part_count);
    write_selection(&writing, entry->rule.key.part_count);
    for (size_t link = 1; link < writing.length; link++) {
        buffer_text(&writing.sql, link == 1 ? " FROM " : ", ");
        buffer_text(&writing.sql, scan_at(deriving->shape, writing.chain[link])->from);
        if (writing.length > 2)
            tierce__buffer_format(&writing.sql, " t%zu", link);
    }
    for (size_t link = 1; link < writing.length; link++)
        write_conditions(&writing, link);
    entry->hop_count = writing.length - 1;
    entry->rule.kind = RULE_LOOKUP;
    entry->rule.lookup = source_of(ONE_OFF, tierce__region_take(region, &writing.sql),
                                   (struct names){writing.names, entry->rule.column_count});
    return !writing.is_too_wide;
}

/* ---- Each scan's rule ---- */

static bool write_key(struct deriving *deriving, const struct route *route, struct rule *rule) {
    struct key_template *key = &rule->key;
    key->pieces = REGION_NEW(&deriving->draft->region, struct piece, key->part_count);
    for (; key->pieces && key->piece_count < key->part_count; key->piece_count++)
        key->pieces[key->piece_count] = (struct piece){
            key->piece_count, .column = column_index(rule, route->own[key->piece_count])};
    return key->pieces != NULL;
}

static const char *reason_to_clear(const struct deriving *deriving, const struct route *route) {
    const struct followed_space *space = &deriving->draft->brief->spaces[deriving->space];
    if (!space->part_count)
        return "the space holds one value";
    if (route->obstacle)
        return route->obstacle;
    return tierce__region_format(&deriving->draft->region,
                                 "no plain equality leads from its rows to :%s",
                                 space->signature.names[0]);
}

static void add_rule(struct deriving *deriving, size_t index) {
    const struct scan *scan = scan_at(deriving->shape, index);
    const struct route *route = &deriving->routes[index];
    size_t part_count = leading(route->parts);
    struct entry entry = {{deriving->space, RULE_KEY, .key.part_count = part_count},
                          .family = scan->family};
    if (!part_count)
        tierce__draft_add_clear(deriving->draft, deriving->space, scan->family,
                                reason_to_clear(deriving, route));
    else if (part_count == leading(route->own_parts) ? write_key(deriving, route, &entry.rule)
                                                     : write_lookup(deriving, index, &entry))
        tierce__draft_add(deriving->draft, &entry);
    else
        tierce__draft_add_clear(deriving->draft, deriving->space, scan->family,
                                "its join compares too many columns");
}

void tierce__derive_rules(struct draft *draft, size_t space, struct shape *shape) {
    tierce__shape_close(shape, &draft->brief->spaces[space].signature);
    size_t count = ITEM_COUNT(shape->scans, struct scan);
    struct deriving deriving = {draft, space, shape, calloc(count + 1, sizeof(struct route)),
                                count};
    if (!deriving.routes || shape->scans.failed || shape->pins.failed || shape->ties.failed) {
        draft->region.failed = true;
        free(deriving.routes);
        return;
    }
    for (size_t i = 0; i < count; i++)
        deriving.routes[i].guide = NO_GUIDE;
    take_pins(&deriving);
    choose_guides(&deriving);
    for (size_t i = 0; i < count; i++)
        if (scan_at(shape, i)->family.member_count)
            add_rule(&deriving, i);
    free(deriving.routes);
}
