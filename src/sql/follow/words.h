/* A space's rules in plain words. */
#ifndef TIERCE_SQL_WORDS_H
#define TIERCE_SQL_WORDS_H

#include "sql/follow/draft.h"

/* An indented line for each rule. */
void tierce__write_rules(struct buffer *out, const struct draft *draft, size_t space);

/* Whether the entry does anything: a clear of its space leaves it nothing to do. */
bool tierce__entry_acts(const struct draft *draft, const struct entry *entry,
                        const struct table *member);

#endif
