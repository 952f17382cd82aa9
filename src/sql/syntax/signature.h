/* The parameters of a statement: the parts of an id, and the values that follow from them. */
#ifndef TIERCE_SQL_SIGNATURE_H
#define TIERCE_SQL_SIGNATURE_H

#include "sql/syntax/count.h"
#include "tierce-sql.h"

enum { MOST_DERIVED = 12, MOST_PARAMETERS = TIERCE_MAX_PARTS + MOST_DERIVED };

/* A parameter that Tierce adds: a count, or else a part once more. */
struct derived {
    struct count count;
    size_t part;
};

struct signature {
    bool is_named; /* its parts were listed; else it has one, :id */
    size_t part_count, derived_count;
    tierce_sql_part parts[TIERCE_MAX_PARTS];
    struct derived derived[MOST_DERIVED];
    const char *names[MOST_PARAMETERS]; /* of the parts, then of the derived ones */
};

static inline bool is_count(const struct derived *derived) {
    return derived->count.size;
}

/* A set of parts has a bit for each. */
#define PART(index) (1U << (index))
#define FIRST_PARTS(count) (PART(count) - 1)

static inline struct names part_names(const struct signature *signature) {
    return (struct names){signature->names, signature->part_count};
}

static inline size_t parameter_count(const struct signature *signature) {
    return signature->part_count + signature->derived_count;
}

static inline struct names batch_names(void) {
    static const char *const names[] = {"ids"};
    return (struct names){names, 1};
}

static inline bool is_text_type(tierce_sql_id_type type) {
    return type == TIERCE_SQL_TEXT || type == TIERCE_SQL_TEXT_CI;
}

static inline unsigned integer_parts(const struct signature *signature) {
    unsigned parts = 0;
    for (size_t i = 0; i < signature->part_count; i++)
        parts |= signature->parts[i].type == TIERCE_SQL_INT ? PART(i) : 0;
    return parts;
}

#endif
