/* What a changed row means for each space. Nothing here is particular to one database. */
#ifndef TIERCE_SQL_RULES_H
#define TIERCE_SQL_RULES_H

#include "sql/follow/brief.h"
#include "sql/follow/table.h"

enum rule_kind {
    RULE_KEY,    /* its columns spell an id, or the first parts of one */
    RULE_LOOKUP, /* a query takes its columns, and each row that it finds has such parts */
    RULE_CLEAR
};

struct rule {
    size_t space; /* in the brief */
    enum rule_kind kind;
    size_t column_count;
    const char *columns[MOST_RULE_COLUMNS]; /* of the changed row */
    struct source lookup;                   /* takes a value for each column, as text */
    const struct table_column *types[MOST_RULE_COLUMNS]; /* of `columns` */
    struct key_template key;                             /* a look-up has only its part_count */
    bool is_written;
};

/* A table that holds rows itself, so each partition is one. */
struct table_rules {
    uint64_t id; /* as the feed names it */
    const char *name;
    size_t rule_count;
    const struct rule *rules;
};

/* It holds for as long as the catalog has this fingerprint. */
struct rulebook {
    uint64_t fingerprint;
    size_t table_count;
    const struct table_rules *tables;
    const char **refusals; /* for each space: why it cannot be followed and the cure, or NULL */
    size_t lookup_depth;   /* the most tables that one look-up joins */
    /* For each space. Where it is that of an earlier book, nothing that the space reads has been
     * altered since, so the space needs no clear. */
    uint64_t *space_fingerprints;
    struct source fingerprint_query;
    struct region region;
};

const struct table_rules *tierce__rules_of(const struct rulebook *book, uint64_t id); /* or NULL */
void tierce__rulebook_free(struct rulebook *book);

/* One column of a changed row. */
struct field {
    enum { FIELD_UNKNOWN, FIELD_NULL, FIELD_TEXT } state;
    struct bytes text; /* as the database prints it */
};

/* What to invalidate. With an unknown column that may be a shorter prefix, or the whole space. */
enum aim { AIM_NOTHING, AIM_KEY, AIM_PREFIX, AIM_SPACE };

/* For RULE_KEY, with a field for each of its columns. `id` gets the normal form. */
enum aim tierce__rule_aim(const struct brief *brief, const struct rule *rule,
                          const struct field *fields, tierce_sql_id *id);

/* The same for one row that a look-up has found. */
enum aim tierce__lookup_aim(const struct brief *brief, const struct rule *rule,
                            const struct cell *cells, size_t count, tierce_sql_id *id);

#endif
