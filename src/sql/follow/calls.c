#include "sql/follow/calls.h"

bool tierce__ignores_call(const struct written_rule *change, const char *function) {
    const char *dot = strrchr(change->table, '.'), *name = dot ? dot + 1 : change->table;
    name += *name == '"' || *name == '`';
    size_t size = strcspn(name, "\"`(");
    return change->action == TIERCE_SQL_IGNORE && size == strlen(function) &&
           strncasecmp(name, function, size) == 0;
}

bool tierce__has_written_rules(const struct followed_space *space) {
    for (size_t i = 0; i < space->change_count; i++)
        if (space->changes[i].action != TIERCE_SQL_IGNORE)
            return true;
    return false;
}

void tierce__judge_call(struct draft *draft, size_t space, const char *function,
                        const char **note) {
    const struct followed_space *followed = &draft->brief->spaces[space];
    for (size_t i = 0; i < followed->change_count; i++)
        if (tierce__ignores_call(&followed->changes[i], function))
            return;
    if (tierce__has_written_rules(followed))
        *note = tierce__region_format(
            &draft->region,
            "its query calls %s(), so changes must name each table which that reads", function);
    else
        tierce__draft_refuse(draft, space,
                             "its query calls %s(), which may read tables out of sight; give those "
                             "tables' rules under changes, or write \"%s(): ignore\" there if it "
                             "reads none",
                             function, function);
}
