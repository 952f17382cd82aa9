/* Reserved address space that is used from its start. It never moves, so readers
 * need no protection from growth, and it is resident only as far as it is used. */
#ifndef TIERCE_REGION_H
#define TIERCE_REGION_H

#include <stdbool.h>
#include <stddef.h>

#define CACHE_LINE 64
#define HUGE_PAGE ((size_t)2 << 20)

struct region {
    char *start;
    size_t size;
};

/* Gives each region, whose size is set, a zeroed part of one new mapping. */
bool tierce__regions_map(struct region *mapping, struct region *regions, size_t count);
void tierce__regions_unmap(struct region mapping);

/* Asks for huge pages below `end`, but not for the first, so that an idle cache stays small. */
void tierce__region_prefer_huge(struct region region, size_t end);

/* Returns the whole pages in [from, to) to the system. */
void tierce__region_release(struct region region, size_t from, size_t to);

/* Zeroes [0, to), without touching pages that can be released instead. */
void tierce__region_zero(struct region region, size_t to);

#endif
