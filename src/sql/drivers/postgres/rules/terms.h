/* Expressions as EXPLAIN prints them, with brackets around each operation. */
#ifndef TIERCE_SQL_POSTGRES_TERMS_H
#define TIERCE_SQL_POSTGRES_TERMS_H

#include "base/bytes.h"
#include "sql/syntax/tokens.h"

enum { MOST_CASTS = 4 };

struct name {
    char text[64];
};

/* What a word or a quoted name stands for; "" for any other token. */
struct name tierce__postgres_name(const struct token *token);

/* A column or a parameter, maybe with casts. */
struct side {
    struct name alias, column; /* a plan of one table may leave the alias out */
    int parameter;             /* or NO_PARAMETER */
    size_t cast_count;
    struct bytes casts[MOST_CASTS]; /* the outermost first */
};

/* False if it is anything else. */
bool tierce__postgres_side(struct span text, struct side *side);

struct equality {
    struct side sides[2];
    /* The condition that makes a text part match only its own spelling; see syntax/adapt.h. */
    bool is_spelling_test;
    bool is_folded; /* such a test, with lower() around both sides */
};

/* Appends each equality that must hold for the condition to hold. */
void tierce__postgres_equalities(struct span condition, struct buffer *equalities);

#endif
