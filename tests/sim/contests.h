/* Contests: a few calls from all nodes on one key, most of them changes that depend on its value.
 * contests.c makes them, and oracle_contests.c looks for an order in which they all make sense.
 *
 * No two calls write the same number. One that stores gives the top bits a number of its own, and
 * an increment adds a bit of its own, so one that is made twice shows. */
#ifndef TIERCE_CONTESTS_H
#define TIERCE_CONTESTS_H

#include "history.h"

enum { MOST_MOVES = 24, MOST_MARKS = 8, NO_VALUE = -1 };

enum move_kind {
    MOVE_ADD,
    MOVE_REPLACE,
    MOVE_INCREMENT,
    MOVE_INCREMENT_EXISTING,
    MOVE_EXPIRE,
    MOVE_TAKE,
    MOVE_DELETE,
    MOVE_SET,
    MOVE_MARK, /* a clear, or the tag that every value has */
    MOVE_READ,
};

struct move {
    enum move_kind kind;
    int node, result;
    int64_t begin, end;
    int64_t number; /* that it stores or adds */
    int64_t answer; /* the sum, or the value that it found; NO_VALUE if it was told of none */
    bool stale;
};

struct contest {
    char id[16];
    bool is_marked; /* it is in the space that has marks, and so has no `set`, which is blind */
    size_t count;
    struct move moves[MOST_MOVES];
};

struct contests {
    ARRAY(struct contest *) all;
    struct contest marks; /* which concern every contest that is marked */
    int64_t keys_lost_at; /* when a server first evicted any, or 0 */
    int64_t calm_at;      /* from then no earlier fault can show */
    int64_t load_timeout;
    bool hides_info;
};

/* Adds to the judgement. */
void contests_judge(const struct contests *contests, const struct history *history,
                    struct judgement *judgement, FILE *report);

#endif
