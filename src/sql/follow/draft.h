/* The rules as they are worked out, with what it takes to explain them. */
#ifndef TIERCE_SQL_DRAFT_H
#define TIERCE_SQL_DRAFT_H

#include "sql/follow/rules.h"

enum { MOST_HOPS = 6 };

/* One table that a derived look-up reads, and the columns by which it finds the rows. */
struct hop {
    struct family family;
    size_t column_count;
    const struct table_column *columns[MOST_RULE_COLUMNS];
    size_t shared_count; /* the first so many are parts of the id, which narrow it little */
};

/* One rule, for each member of a family. */
struct entry {
    struct rule rule;
    struct family family;
    const char *note; /* why it clears, or what is slow about it; or NULL */
    size_t hop_count; /* the tables that its look-up reads */
    struct hop *hops; /* NULL unless that was derived */
};

struct draft {
    const struct brief *brief;
    struct region region;
    struct buffer entries; /* in order of space */
    const char **refusals; /* for each space */
};

bool tierce__draft_begin(struct draft *draft, const struct brief *brief);
void tierce__draft_free(struct draft *draft);

/* The first refusal of a space stands. */
void tierce__draft_refuse(struct draft *draft, size_t space, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* What the database says of a look-up. If it fails, with its cause in tierce_error, a written one
 * refuses its space and a derived one becomes a clear. */
void tierce__draft_lookup_fails(struct draft *draft, struct entry *entry);
void tierce__draft_lookup_selects(struct draft *draft, struct entry *entry, size_t column_count);

/* Unless the draft has one that does the same. */
void tierce__draft_add(struct draft *draft, const struct entry *entry);

void tierce__draft_add_clear(struct draft *draft, size_t space, struct family family,
                             const char *why);

/* Finds its columns in the family's head. False, with a refusal, if one is missing. */
bool tierce__draft_written(struct draft *draft, size_t space, const struct written_rule *written,
                           struct family family, struct entry *entry);

/* Whether the entry's space is cleared anyway when this table changes. */
bool tierce__draft_clears(const struct draft *draft, size_t space, const struct table *table);

/* The book takes the region. It has no fingerprints yet. NULL without memory. */
struct rulebook *tierce__draft_bind(struct draft *draft);

#endif
