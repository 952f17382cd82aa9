/* Loaders for SQLite, PostgreSQL and MySQL or MariaDB: a query in, JSON rows out.
 *
 * Results are those of tierce.h, and tierce_error gives the cause, never with a
 * password in it. Every function may be called from any thread.
 * SPDX-License-Identifier: MIT */
#ifndef TIERCE_SQL_H
#define TIERCE_SQL_H

#include "tierce.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct tierce_sql tierce_sql;
typedef struct tierce_sql_query tierce_sql_query;

/* ---- Ids ----
 * One row must have one key, or an invalidation misses a copy. Bring ids from
 * outside to their normal form before every read and invalidation: a loader
 * answers any other form with an error. */

typedef enum {
    TIERCE_SQL_INT = 1, /* signed, up to 78 digits: "+007" is "7" */
    TIERCE_SQL_UUID,    /* lower case, with hyphens */
    TIERCE_SQL_TEXT,    /* UTF-8 without NUL, as it is */
    TIERCE_SQL_TEXT_CI, /* the same, folded to ASCII lower case */
    TIERCE_SQL_DATE,    /* "2024-03-01", also from "2024-3-1" and "20240301" */
    TIERCE_SQL_NO_ID    /* only "": the space holds one value */
} tierce_sql_id_type;

typedef struct tierce_sql_id {
    size_t size;
    char data[TIERCE_MAX_ID + 1]; /* followed by a NUL */
} tierce_sql_id;

/* TIERCE_ABSENT: malformed, so no row can have it. TIERCE_ETOOBIG: over TIERCE_MAX_ID. */
int tierce_sql_normalize(tierce_sql_id_type type, const char *id, size_t id_len,
                         tierce_sql_id *normal);

/* One part of an id that has several, joined as by tierce_id_join. */
typedef struct tierce_sql_part {
    const char *name; /* "tenant", for :tenant in the query */
    tierce_sql_id_type type;
} tierce_sql_part;

/* The same for each part. An id with too few parts is malformed. */
int tierce_sql_normalize_parts(const tierce_sql_part *parts, size_t part_count, const char *id,
                               size_t id_len, tierce_sql_id *normal);

/* The same for the first few parts, or all: what follows <space>: in tierce_invalidate_prefix. */
int tierce_sql_normalize_prefix(const tierce_sql_part *parts, size_t part_count, const char *prefix,
                                size_t prefix_len, tierce_sql_id *normal);

/* ---- Databases ---- */

/* sqlite:PATH, postgres://... or mysql://..., also as frameworks write them. Checks the
 * URL, and does not connect. A relative PATH, or file in a parameter, starts at `folder`;
 * NULL is the current one. */
int tierce_sql_open(tierce_sql **db, const char *url, const char *folder);

/* After tierce_close. Also frees the queries that are still open. */
void tierce_sql_close(tierce_sql *db);

/* Its URL, without credentials. */
const char *tierce_sql_name(const tierce_sql *db);

/* Nodes share values only if their databases have one dataset. The servers show which they
 * hold, unless it is given a name: for a primary and its replicas, or one database at several
 * addresses. Call it before a space opens. */
int tierce_sql_set_dataset(tierce_sql *db, const char *name);

/* Closes the idle connections now, and the others when their work is done. */
void tierce_sql_reconnect(tierce_sql *db);

/* For spaces that share an origin; call it last before tierce_origin_open. Sets
 * the thread hooks, which keep at most one connection for each worker, and takes
 * `load_timeout_ms` as the limit that the server enforces, unless a space has its own. */
void tierce_sql_fill_origin(tierce_sql *db, tierce_origin_options *options);

/* ---- Queries; strings are copied ---- */

typedef enum {
    TIERCE_SQL_ROW,  /* a JSON object; no row is absent, and two are an error */
    TIERCE_SQL_ROWS, /* a JSON array, maybe empty */
    TIERCE_SQL_VALUE /* the bytes of the one column beside id_column; NULL is absent */
} tierce_sql_result;

typedef struct tierce_sql_options {
    size_t size;
    const char *query;       /* required, with :id */
    const char *batch_query; /* the same with IN (:ids), and the id_column; else unused */
    tierce_sql_id_type id;   /* required, unless there are parts */
    tierce_sql_result result;
    const char *id_column;   /* "id"; text ids and batches must select it */
    const char *const *tags; /* templates: "customer:{customer_id}" */
    size_t tag_count;
    const char *filter_query; /* selects every id; turns the key filter on */

    /* In place of `id` and `id_column`. The query then has :name for each, the batch_query
     * (a, b) IN (:ids), and the filter_query a column for each of the first few. */
    const tierce_sql_part *parts;
    size_t part_count;
} tierce_sql_options;

#ifndef __cplusplus
#define TIERCE_SQL_OPTIONS(...) TIERCE_SIZED(tierce_sql_options, __VA_ARGS__)
#endif

/* "int", "uuid", "text", "text_ci", "date"; "row", "rows", "value". Case does not count. */
int tierce_sql_parse_id_type(const char *text, tierce_sql_id_type *type);
int tierce_sql_parse_result(const char *text, tierce_sql_result *result);

/* Opens a space that loads through a query, which lives as long as `db`.
 * `options` may be NULL. */
int tierce_sql_space_open(tierce_space **space, tierce *cache, const char *name, tierce_sql *db,
                          const tierce_sql_options *query, const tierce_space_options *options);

/* The same in steps, for programs that replace queries as they run. Opening
 * checks all that can be checked without the database. An error about one
 * option begins with its field's name and a colon. */
int tierce_sql_query_open(tierce_sql_query **query, tierce_sql *db,
                          const tierce_sql_options *options);

/* Call it last before tierce_space_open or tierce_space_update. Sets load,
 * load_many, scan, parts, filter_parts, dataset, user and schema, which covers a schema that was
 * already set. */
void tierce_sql_fill_space(tierce_sql_query *query, tierce_space_options *options);

/* Once no space uses it: after tierce_space_update or tierce_space_close. */
void tierce_sql_query_close(tierce_sql_query *query);

/* Connects, checks the columns of each statement, and where the table has rows reads a few
 * through each and compares them. After TIERCE_OK, tierce_error has a warning or is empty. */
int tierce_sql_check(tierce_sql_query *query);

/* ---- Following: the database's own feed of changes invalidates the spaces ---- */

typedef struct tierce_sql_feed tierce_sql_feed;

typedef enum {
    TIERCE_SQL_KEY = 1, /* `text` gives the id, or its first parts: "{tenant_id}:{sku}" */
    TIERCE_SQL_LOOKUP,  /* `text` is a query that selects those, with :column for a row's values */
    TIERCE_SQL_CLEAR,
    TIERCE_SQL_IGNORE
} tierce_sql_action;

/* A written rule: what a changed row of this table means for a space. It replaces a derived one. */
typedef struct tierce_sql_change {
    const char *table; /* as a query would name it */
    tierce_sql_action action;
    const char *text;
} tierce_sql_change;

typedef struct tierce_sql_followed {
    const char *space;
    /* Rules are derived from its query. Without one it gives only `id` or `parts`, or is NULL. */
    const tierce_sql_options *sql;
    const tierce_sql_change *changes;
    size_t change_count;
} tierce_sql_followed;

typedef struct tierce_sql_follow_options {
    size_t size;
    const char *origin; /* required: what the option `followed` of each space says */
    const tierce_sql_followed *spaces;
    size_t space_count;
    const char *url;         /* of the primary, not through a pooler; NULL: that of `db` */
    const char *folder;      /* for `url`, as in tierce_sql_open */
    const char *publication; /* "tierce" */
    int64_t max_wal_bytes;   /* unacknowledged, before a temporary slot is dropped: 1 GiB */
    /* One line for each change of state, from the feed's thread. */
    void (*log)(tierce_log_level level, const char *line, void *user);
    void *log_user;
} tierce_sql_follow_options;

#ifndef __cplusplus
#define TIERCE_SQL_FOLLOW_OPTIONS(...) TIERCE_SIZED(tierce_sql_follow_options, __VA_ARGS__)
#endif

/* Starts a thread that leads the feed, or stands by while another node does. It checks all that can
 * be checked without the database, and waits up to two seconds for the feed to run. What is wrong
 * with the database is logged and tried again. Everything is copied. */
int tierce_sql_follow(tierce_sql_feed **feed, tierce *cache, tierce_sql *db,
                      const tierce_sql_follow_options *options);

/* Before tierce_close. Another node takes over. */
void tierce_sql_feed_close(tierce_sql_feed *feed);

/* Connects, and writes each table's rule in plain words, what is wrong, and the SQL that is still
 * needed. TIERCE_OK if the feed can run for every space. It changes nothing. */
int tierce_sql_follow_check(tierce_sql *db, const tierce_sql_follow_options *options,
                            tierce_value *report);

/* Drops the database's replication slots that Tierce made and no node uses. Returns how many. */
int tierce_sql_follow_drop(tierce_sql *db, const tierce_sql_follow_options *options);

/* Why a feed has cleared a space. */
typedef enum {
    TIERCE_SQL_CAUSE_START,    /* it had no position to resume from */
    TIERCE_SQL_CAUSE_SCHEMA,   /* a table, a view or the publication was altered */
    TIERCE_SQL_CAUSE_TRUNCATE, /* a table was emptied */
    TIERCE_SQL_CAUSE_RULE,     /* that is the table's rule */
    TIERCE_SQL_CAUSE_COLUMN,   /* a change did not say which keys it concerns */
    TIERCE_SQL_CAUSE_SIZE,     /* it concerned too many */
    TIERCE_SQL_CAUSE_LOOKUP,   /* a look-up failed */
    TIERCE_SQL_CAUSE_UNKNOWN,  /* a message could not be read */
    TIERCE_SQL_CAUSES
} tierce_sql_cause;

const char *tierce_sql_cause_name(tierce_sql_cause cause); /* "start"; NULL past the last */

/* Start from TIERCE_INIT. The counts are of what this node did while it led. */
typedef struct tierce_sql_feed_info {
    size_t size;
    bool leads;
    char leader[128];        /* its host and process id, or "" if there is none */
    char slot[64];           /* on the leader, as are the next two */
    bool slot_is_temporary;  /* so a change of leader clears the spaces */
    uint64_t wal_held_bytes; /* that the database keeps for the slot */
    char problem[512];       /* why this node cannot lead, or cannot follow some space; or "" */
    uint64_t transactions, rows, invalidations, lookups;
    uint64_t clears[TIERCE_SQL_CAUSES];
    char last_clear[256]; /* its space, table and cause in words, or "" */
} tierce_sql_feed_info;

int tierce_sql_feed_status(tierce_sql_feed *feed, tierce_sql_feed_info *info);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
