/* A table and its columns, as far as rules depend on them. */
#ifndef TIERCE_SQL_TABLE_H
#define TIERCE_SQL_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* How a type prints its values, and when it takes two for equal. */
enum kind {
    KIND_OTHER,
    KIND_INTEGER,
    KIND_DECIMAL,
    KIND_BOOLEAN,
    KIND_TEXT,     /* equal only if the bytes are */
    KIND_PADDED,   /* the same, but for trailing spaces */
    KIND_CASELESS, /* the same, but for case */
    KIND_COLLATED, /* equal if a collation says so */
    KIND_LABEL,    /* of an enumeration */
    KIND_UUID,
    KIND_DATE,
    KIND_BYTES
};

#define KINDS(kind) (1U << (kind))

static inline bool is_number(enum kind kind) {
    return kind == KIND_INTEGER || kind == KIND_DECIMAL;
}

struct table_column {
    const char *name;
    const char *quoted;                     /* as SQL writes the name */
    const char *type;                       /* as CAST takes it */
    const char *before_value, *after_value; /* or NULL; the SQL that turns a text into this type */
    enum kind kind;
    bool is_padded;    /* trailing spaces are no part of its value */
    bool is_generated; /* so the feed leaves it out */
    bool has_old;      /* the feed gives the value that it had before a change */
    bool is_nullable;
    size_t width; /* the most bytes in a value */
};

struct table {
    uint64_t id;
    const char *name; /* as a query would write it */
    size_t column_count;
    struct table_column *columns;
};

/* Tables that a query reads under one name: one alone, or all the partitions of one. */
struct family {
    const struct table *head;
    size_t member_count; /* they hold the rows, and each has the head's columns */
    const struct table **members;
};

static inline const struct table_column *column_named(const struct table *table, const char *name) {
    for (size_t i = 0; i < table->column_count; i++)
        if (strcmp(table->columns[i].name, name) == 0)
            return &table->columns[i];
    return NULL;
}

#endif
