/* A plan as a tree, and the ways in which rows and values pass through it. */
#ifndef TIERCE_SQL_POSTGRES_NODES_H
#define TIERCE_SQL_POSTGRES_NODES_H

#include "sql/drivers/postgres/rules/catalog.h"

struct node {
    const json_t *json;
    const char *type;
    struct node *parent;
    struct node *end; /* its descendants follow it, up to here */

    /* It scans a relation, or appends the scans of all that descend from one. */
    bool reads;
    const struct relation *head;     /* that the query names; NULL if it is not known */
    struct node *reader;             /* for a scan: itself, or the node that appends it */
    const struct relation *relation; /* for a scan, or NULL if it is not known */
    size_t scan;                     /* of a reader, in the shape */
};

struct tree {
    struct node *nodes, *end; /* the top first */
    bool is_opaque;           /* it may read tables that it does not name */
    bool has_dead_branch;
};

/* `opened` are the relations that the planner has opened. False without memory. */
bool tierce__tree_read(struct tree *tree, const json_t *plan, const struct catalog *catalog,
                       const struct set *opened);

/* The reader whose columns the plan prints with this alias at `user`, or NULL. */
struct node *tierce__tree_reader(const struct tree *tree, const char *alias,
                                 const struct node *user);

/* Whether the reader's columns hold only its own values, or NULL, where `user` reads them. A NULL
 * user is the client. */
bool tierce__is_sole_source(const struct node *reader, const struct node *user);

/* Whether a row of the reader has no effect once `user` rejects its columns' values. */
bool tierce__is_filtered_by(const struct node *reader, const struct node *user);

static inline bool is_join(const struct node *node) {
    return json_object_get(node->json, "Join Type") != NULL;
}

#endif
