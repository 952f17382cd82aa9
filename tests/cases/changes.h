/* Stories about changes that depend on what is cached, which must hold on every topology. */
#ifndef TIERCE_TEST_CHANGES_H
#define TIERCE_TEST_CHANGES_H

#include "fixture.h"

/* A node whose space has no loader. */
struct node *writer_open(struct fixture *f);

/* What a read gives now. NULL is no value. */
#define assert_holds(node, id, text) assert_true(holds(node, id, text))
bool holds(struct node *node, const char *id, const char *text);

/* How many ids match, in all pages. */
int count_ids(struct node *node, const char *pattern);

/* Each change, made on one node and seen on the other, which may be the same. */
void assert_changes_work(struct node *a, struct node *b);

/* Threads on these nodes increment one key, and race to add and to take others. */
void assert_changes_are_atomic(struct node *const *nodes, size_t count, int increments);

/* All of that, and a listing, on three new nodes. */
void assert_changes_work_across_nodes(struct fixture *f);

#endif
