#include "sql/syntax/comparison.h"

enum { DEEPEST_SEARCH = 16 };

/* The argument of a call of one of these functions, or an empty span. */
static struct span argument_of(struct span call, const char *functions) {
    bool matches = span_size(call) > 2 && tierce__sql_token_is(call.begin, functions) &&
                   call.begin[1].extent > 1 && token_after(call.begin + 1) == call.end;
    return matches ? span_inside(call.begin + 1) : (struct span){call.end, call.end};
}

struct span tierce__sql_owner(struct span key, tierce_sql_id_type type) {
    struct span lowered = argument_of(key, "lower");
    return type == TIERCE_SQL_TEXT_CI && span_size(lowered) ? lowered : key;
}

static bool is_the_id(struct span value) {
    for (int depth = 0; depth < DEEPEST_SEARCH; depth++) {
        value = tierce__sql_unwrap(value);
        struct span rest = value;
        value = tierce__sql_split(&rest, ":: as");
        /* Anything but a type's name after the cast makes it an expression. */
        if (tierce__sql_find_word(rest, "+ - * / % | & ^ ~ # < >") != rest.end)
            return false;
        if (span_size(value) == 1)
            return has_ids(value);
        value = argument_of(value, "any array cast");
    }
    return false;
}

bool tierce__sql_comparison(struct comparison *comparison, struct span term) {
    struct span right = tierce__sql_unwrap(term);
    struct span left = tierce__sql_split(&right, "= in");
    right.begin += span_starts_with(right, "=");
    /* In a subquery the id meets another key. */
    if (!span_size(left) || !span_size(right) || has_ids(left) == has_ids(right) ||
        span_starts_with(left, "not") || tierce__sql_token_is(left.end - 1, "< > ! not") ||
        tierce__sql_contains(term, "select"))
        return false;
    struct span key = has_ids(left) ? right : left;
    struct span collated = has_ids(left) ? left : right;
    struct span inner = tierce__sql_unwrap(key);
    struct span rest = collated;
    struct span value = tierce__sql_split(&rest, "collate");
    *comparison = (struct comparison){.term = term,
                                      .key = key,
                                      .value = value,
                                      .collated = collated,
                                      .parameter = first_parameter(collated),
                                      .is_plain = is_the_id(value),
                                      .is_folded = is_the_id(argument_of(value, "lower")),
                                      .is_list = tierce__sql_find_word(inner, ",") != inner.end};
    return true;
}

struct search {
    comparison_visitor *visit;
    void *user;
    struct scope scope;
};

static bool search_conditions(const struct search *search, struct span conditions,
                              const char *joiners, int depth) {
    while (span_size(conditions) && depth < DEEPEST_SEARCH) {
        struct span term = tierce__sql_split(&conditions, joiners);
        struct span inner = tierce__sql_unwrap(term);
        struct comparison found;
        if (tierce__sql_find_word(inner, "and or") != inner.end
                ? search_conditions(search, inner, "and or", depth + 1)
                : tierce__sql_comparison(&found, term) && !found.is_list &&
                      search->visit(&found, &search->scope, search->user))
            return true;
    }
    return false;
}

static bool search_select(struct search *search, struct span statement, int depth) {
    struct outline select;
    if (depth == DEEPEST_SEARCH)
        return false;
    /* What follows a UNION is a SELECT of its own. */
    struct span next = {statement.end, statement.end};
    if (tierce__sql_outline(&select, statement)) {
        if (span_size(select.with))
            search->scope.with = select.with;
        search->scope.select = select;
        next.begin = statement.end = tierce__sql_find_word(select.tail, "select");
        if (span_size(select.from) &&
            (search_conditions(search, select.where, "and or", 0) ||
             search_conditions(search, select.from, "on and or , join left right full inner cross",
                               0)))
            return true;
    }
    for (const struct token *at = statement.begin; at < statement.end;) {
        bool subquery = tierce__sql_is_subquery(at);
        if (subquery && search_select(search, span_inside(at), depth + 1))
            return true;
        at = subquery ? token_after(at) : at + 1;
    }
    return span_size(next) && search_select(search, next, depth + 1);
}

bool tierce__sql_visit_comparisons(struct span statement, comparison_visitor *visit, void *user) {
    return search_select(&(struct search){.visit = visit, .user = user}, statement, 0);
}
