/* Sets of global transaction ids, which name a transaction alike on a primary and its replicas.
 *
 * MySQL's is a server's UUID, perhaps a tag, and a number. MariaDB's is a domain, a server and a
 * number that rises within the domain, so that one id stands for the earlier ones too. */
#ifndef TIERCE_SQL_BINLOG_GTIDS_H
#define TIERCE_SQL_BINLOG_GTIDS_H

#include "base/buffer.h"
#include "base/bytes.h"

enum { GTID_UUID_SIZE = 16, LONGEST_GTID_TAG = 32 };

/* What does not apply is all zeros. */
struct gtid_source {
    char uuid[GTID_UUID_SIZE], tag[LONGEST_GTID_TAG];
    uint32_t domain, server;
};

struct gtid_range {
    struct gtid_source source;
    uint64_t first, last; /* MariaDB's begin at 0 */
};

/* Start from {0}. */
struct gtids {
    struct buffer ranges; /* in order, and apart from each other */
};

void tierce__gtids_add(struct gtids *set, const struct gtid_range *range);

/* Adds those of a text as either server prints it. False if it is no such text. */
bool tierce__gtids_read(struct gtids *set, struct bytes text);
void tierce__gtids_write(struct buffer *text, const struct gtids *set);

/* As MySQL takes a set in a request for the binlog. */
void tierce__gtids_encode(struct buffer *out, const struct gtids *set);

/* 0 if `whole` has all of `part`, and otherwise a hash of what it lacks. */
uint64_t tierce__gtids_lacking(const struct gtids *whole, const struct gtids *part);

/* For MariaDB, whose replicas keep only the last id of each domain: whether `applied` has got as
 * far as `wanted` in each. What the server `own` wrote itself does not count. */
bool tierce__gtids_reach(const struct gtids *applied, const struct gtids *wanted, uint32_t own);

#endif
