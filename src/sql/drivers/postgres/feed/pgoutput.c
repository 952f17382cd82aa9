#include "sql/drivers/postgres/feed/pgoutput.h"

#include <stdlib.h>

enum { OID_SIZE = 4, LSN_SIZE = 8, TIME_SIZE = 8, IS_IDENTITY = 1 };

/* A table as the feed last described it. */
struct relation {
    uint64_t id;
    size_t column_count;
    bool *is_identity; /* the columns whose old values are sent */
    const char *columns[];
};

static struct relation **relations_of(const struct pgoutput *decoder, size_t *count) {
    *count = decoder->relations.size / sizeof(struct relation *);
    return (struct relation **)decoder->relations.data;
}

/* The index that it has, or would have. */
static size_t place_of(const struct pgoutput *decoder, uint64_t id) {
    size_t low = 0, high;
    struct relation **relations = relations_of(decoder, &high);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (relations[middle]->id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct relation *find(const struct pgoutput *decoder, uint64_t id) {
    size_t count, place = place_of(decoder, id);
    struct relation **relations = relations_of(decoder, &count);
    return place < count && relations[place]->id == id ? relations[place] : NULL;
}

static bool keep(struct pgoutput *decoder, struct relation *relation) {
    struct relation *old = find(decoder, relation->id);
    size_t count, place = place_of(decoder, relation->id);
    if (!buffer_reserve(&decoder->relations, sizeof(struct relation *)))
        return false;
    struct relation **relations = relations_of(decoder, &count);
    if (!old) {
        memmove((void *)(relations + place + 1), (void *)(relations + place),
                (count - place) * sizeof *relations);
        decoder->relations.size += sizeof *relations;
    }
    free(old);
    relations[place] = relation;
    return true;
}

/* With its NUL. */
static struct bytes wire_string(struct wire *wire) {
    return wire_bytes(wire, strnlen(wire->rest.data, wire->rest.size) + 1);
}

static bool take_relation(struct pgoutput *decoder, struct wire *wire) {
    uint64_t id = wire_number(wire, OID_SIZE);
    wire_string(wire); /* its schema, its name and its kind of identity */
    wire_string(wire);
    wire_bytes(wire, 1);
    size_t count = wire_number(wire, 2);
    if (wire->has_failed || count > wire->rest.size)
        return false;
    struct relation *relation =
        malloc(sizeof *relation + count * (sizeof(char *) + sizeof(bool)) + wire->rest.size);
    if (!relation)
        return false;
    *relation = (struct relation){id, count, (bool *)(relation->columns + count)};
    char *texts = (char *)(relation->is_identity + count);
    for (size_t i = 0; i < count; i++) {
        relation->is_identity[i] = wire_number(wire, 1) & IS_IDENTITY;
        struct bytes name = wire_string(wire);
        relation->columns[i] = texts;
        texts = mempcpy(texts, name.data, name.size);
        wire_bytes(wire, OID_SIZE + 4); /* its type */
    }
    bool is_kept = !wire->has_failed && keep(decoder, relation);
    if (!is_kept)
        free(relation);
    return is_kept;
}

/* A long value that has not changed is left out, and so unknown. */
static bool read_tuple(struct wire *wire, const struct relation *relation, struct field *fields) {
    if (wire_number(wire, 2) != relation->column_count)
        return false;
    for (size_t i = 0; i < relation->column_count; i++) {
        uint64_t kind = wire_number(wire, 1);
        fields[i] = (struct field){kind == 'n' ? FIELD_NULL : FIELD_UNKNOWN, {"", 0}};
        if (kind == 't')
            fields[i] = (struct field){FIELD_TEXT, wire_bytes(wire, wire_number(wire, 4))};
        else if (kind != 'n' && kind != 'u')
            return false;
    }
    return !wire->has_failed;
}

/* An update has an old row only if its identity has changed, or is the whole row. */
static void complete_update(const struct relation *relation, struct field *before, bool has_before,
                            struct field *after) {
    for (size_t i = 0; i < relation->column_count; i++) {
        if (!has_before)
            before[i] = after[i];
        if (after[i].state == FIELD_UNKNOWN && relation->is_identity[i])
            after[i] = before[i];
    }
}

static bool read_row(struct pgoutput *decoder, char action, struct wire *wire,
                     struct message *message) {
    const struct relation *relation = find(decoder, wire_number(wire, OID_SIZE));
    if (!relation ||
        !buffer_reserve(&decoder->fields, 2 * relation->column_count * sizeof(struct field)))
        return false;
    struct field *before = (struct field *)decoder->fields.data;
    struct field *after = before + relation->column_count;
    uint64_t part = wire_number(wire, 1);
    bool has_before = part == 'K' || part == 'O';
    if (has_before ? action == 'I' || !read_tuple(wire, relation, before) : action == 'D')
        return false;
    if (action != 'D' &&
        ((has_before ? wire_number(wire, 1) : part) != 'N' || !read_tuple(wire, relation, after)))
        return false;
    if (action == 'U')
        complete_update(relation, before, has_before, after);
    for (size_t i = 0; action != 'I' && part != 'O' && i < relation->column_count; i++)
        if (!relation->is_identity[i]) /* it is sent as a NULL */
            before[i] = (struct field){FIELD_UNKNOWN, {"", 0}};
    *message = (struct message){MESSAGE_ROW,
                                .tables = &relation->id,
                                .table_count = 1,
                                .columns = relation->columns,
                                .column_count = relation->column_count,
                                .before = action == 'I' ? NULL : before,
                                .after = action == 'D' ? NULL : after};
    return !wire->rest.size;
}

static bool read_truncate(struct pgoutput *decoder, struct wire *wire, struct message *message) {
    size_t count = wire_number(wire, 4);
    wire_bytes(wire, 1);
    if (wire->has_failed || wire->rest.size != count * OID_SIZE ||
        !buffer_reserve(&decoder->tables, count * sizeof(uint64_t)))
        return false;
    uint64_t *tables = (uint64_t *)decoder->tables.data;
    for (size_t i = 0; i < count; i++)
        tables[i] = wire_number(wire, OID_SIZE);
    *message = (struct message){MESSAGE_EMPTIED, .tables = tables, .table_count = count};
    return true;
}

static bool read_boundary(struct pgoutput *decoder, char kind, struct wire *wire,
                          struct message *message) {
    if (decoder->in_transaction != (kind == 'C'))
        return false;
    decoder->in_transaction = kind == 'B';
    if (kind == 'B') {
        message->kind = MESSAGE_BEGIN;
        message->position = wire_number(wire, LSN_SIZE) + 1; /* past the start of its commit */
        wire_bytes(wire, TIME_SIZE);
        message->transaction = wire_number(wire, 4);
    } else {
        wire_bytes(wire, 1 + LSN_SIZE);
        message->kind = MESSAGE_PROGRESS;
        message->position = wire_number(wire, LSN_SIZE);
    }
    return !wire->has_failed;
}

bool tierce__pgoutput_decode(struct pgoutput *decoder, struct bytes bytes,
                             struct message *message) {
    struct wire wire = {bytes, false};
    char kind = (char)wire_number(&wire, 1);
    *message = (struct message){.kind = MESSAGE_NO_CHANGE};
    if (kind == 'B' || kind == 'C')
        return read_boundary(decoder, kind, &wire, message);
    if (kind == 'R')
        return take_relation(decoder, &wire);
    if (kind == 'Y' || kind == 'O') /* a type's name, or the origin of a transaction */
        return true;
    bool is_read = kind == 'T' ? read_truncate(decoder, &wire, message)
                               : (kind == 'I' || kind == 'U' || kind == 'D') &&
                                     read_row(decoder, kind, &wire, message);
    if (!is_read)
        *message = (struct message){.kind = MESSAGE_OBSCURE};
    return decoder->in_transaction;
}

void tierce__pgoutput_free(struct pgoutput *decoder) {
    size_t count;
    struct relation **relations = relations_of(decoder, &count);
    for (size_t i = 0; i < count; i++)
        free(relations[i]);
    tierce__buffer_free(&decoder->relations);
    tierce__buffer_free(&decoder->fields);
    tierce__buffer_free(&decoder->tables);
}
