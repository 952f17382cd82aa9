/* How each part of a query's ids fits the column that it is compared with. */
#ifndef TIERCE_SQL_FIT_H
#define TIERCE_SQL_FIT_H

#include "base/error.h"
#include "sql/forms.h"

/* Each is worse than the one before it. */
enum mismatch {
    MISMATCH_NONE,
    MISMATCH_SOME_IDS, /* the column has values that are no ids of this type */
    MISMATCH_ABSENCE,  /* a lookup may miss a row that is there */
    MISMATCH_ALL       /* it may also find another id's */
};

struct fit {
    uint64_t dataset; /* that was looked at; 0 until one has been */
    int64_t due_at;   /* of the next look */
    bool provisional; /* it holds for one load only */
    unsigned forms;   /* that ids are tried in, beginning with `first` */
    enum form first;
    bool guessing;       /* the first form that finds a row is to be the only one */
    bool asks_malformed; /* the column could hold an id that is malformed for its type */
    bool prints_as_id;   /* the column's text is the id's normal form */
    enum mismatch mismatch;
    char why[ERROR_SIZE];
};

/* What one job knows of all the parts. */
struct fits {
    uint64_t dataset;
    struct fit parts[TIERCE_MAX_PARTS];
    size_t worst; /* the part with the worst mismatch */
};

static inline const struct fit *worst_fit(const struct fits *fits) {
    return &fits->parts[fits->worst];
}

#endif
