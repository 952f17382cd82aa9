/* The file of invalidations that were acknowledged before Redis had them. For one thread. */
#ifndef TIERCE_SERVER_JOURNAL_H
#define TIERCE_SERVER_JOURNAL_H

#include "server/state/record.h"
#include "tierce.h"

struct journal {
    int folder, fd;
    struct buffer contents; /* what the file holds after the next commit */
    size_t written;         /* how much of that it holds now; 0: it must be replaced */
    size_t marked;
    size_t limit;
    bool full;    /* collapsing did not make room */
    bool damaged; /* as found */
};

/* Close the journal even if this fails. */
int journal_open(struct journal *journal, int folder, size_t limit);
void journal_close(struct journal *journal);

bool journal_empty(const struct journal *journal);

/* At its limit, the journal turns its keys and prefixes into clears of their spaces, and its tags
 * into clears of the cache's spaces. This and journal_commit return 0 or an errno value. */
int journal_add(struct journal *journal, const struct journal_record *record, tierce *cache);

/* Returns once every record is on the disk. */
int journal_commit(struct journal *journal);

/* The second forgets the records that were there at the first. */
void journal_mark(struct journal *journal);
void journal_drop_marked(struct journal *journal);

/* Adds a clear of each open space. */
void journal_clear_spaces(struct buffer *file, tierce *cache);

#endif
