/* Sets of names or ids to ask about, and their literals in SQL. Start a set from {0}. */
#ifndef TIERCE_SQL_POSTGRES_SETS_H
#define TIERCE_SQL_POSTGRES_SETS_H

#include "base/buffer.h"
#include "base/bytes.h"

struct set {
    struct buffer texts; /* each with its NUL, in the order of their coming */
    size_t count;
};

/* A name is cut as the server would cut it. One that is not UTF-8 is left out. */
void tierce__set_add(struct set *set, struct bytes name);
void tierce__set_add_id(struct set *set, uint64_t id);
void tierce__set_merge(struct set *set, const struct set *more);
bool tierce__set_has(const struct set *set, const char *name);

/* For the brackets of a `for`. */
#define EACH_NAME(name, set)                                                                       \
    const char *name = (set).texts.data;                                                           \
    (set).count && (name) < (set).texts.data + (set).texts.size;                                   \
    (name) += strlen(name) + 1

void tierce__postgres_write_literal(struct buffer *sql, const char *text);

/* Appends `text`, with an array literal of `sets[0]` for each "$a", of `sets[1]` for "$b", and so
 * on. */
void tierce__postgres_write_sets(struct buffer *sql, const char *text, const struct set *sets);

#endif
