#include "sql/drivers/mysql/rules/items.h"

#include <stdlib.h>

#define AGGREGATES                                                                                 \
    "avg bit_and bit_or bit_xor count group_concat json_arrayagg json_objectagg max min "          \
    "st_collect std stddev stddev_pop stddev_samp sum var_pop var_samp variance"

static bool is_grouped_by(const struct catalog *catalog, const struct name_scope *scope,
                          struct span group, const struct output *output, size_t position) {
    enum kind kind = output->operand.kind;
    bool is_key = false;
    while (span_size(group) && (kind == KIND_INTEGER || kind == KIND_DATE || kind == KIND_UUID)) {
        struct span key = tierce__sql_split(&group, ",");
        is_key |= tierce__mysql_resolve(catalog, scope, key) == output ||
                  (span_size(key) == 1 && strtoul(key.begin->text, NULL, 10) == position + 1);
    }
    return is_key;
}

static void add_star(struct buffer *outputs, struct rowset *result, struct region *region,
                     const struct name_scope *scope, struct span star) {
    const char *alias = span_size(star) > 2 ? tierce__mysql_name(region, star.end - 3) : NULL;
    bool is_found = false;
    for (EACH_ITEM(struct rowset, rowset, *scope->rowsets)) {
        if (alias && (!rowset->alias || strcmp(rowset->alias, alias) != 0))
            continue;
        is_found = true;
        result->is_vague |= rowset->is_vague;
        buffer_append(outputs, rowset->outputs, rowset->count * sizeof *rowset->outputs);
    }
    result->is_vague |= !is_found || scope->has_right_join;
}

/* Where rows are counted, merged or cut off, one matters to others than those that show it. */
struct rowset tierce__mysql_read_items(const struct catalog *catalog, struct name_scope scope,
                                       const struct outline *select, struct span whole,
                                       bool weighs_all_rows) {
    struct region *region = catalog->region;
    scope.outer = NULL;
    bool keeps_apart = !span_size(select->tail) && !weighs_all_rows &&
                       !tierce__sql_contains(whole, "over rollup distinctrow rownum") &&
                       !tierce__sql_contains(select->modifiers, "distinct");
    bool merges = span_size(select->group);
    for (const struct token *at = whole.begin; at + 1 < whole.end; at++)
        merges |= *at[1].text == '(' && tierce__sql_token_is(at, AGGREGATES);
    struct rowset result = {0};
    struct buffer outputs = {0};
    for (struct span items = select->items; span_size(items);) {
        struct item item = tierce__sql_item(tierce__sql_split(&items, ","));
        size_t first = ITEM_COUNT(outputs, struct output);
        const struct output *shown = tierce__mysql_resolve(catalog, &scope, item.expression);
        struct output output = shown ? *shown : (struct output){0};
        output.name = item.name ? tierce__mysql_name(region, item.name) : NULL;
        result.is_vague |= !output.name && !item.is_star;
        output.name = output.name ? output.name : "";
        if (item.is_star)
            add_star(&outputs, &result, region, &scope, item.expression);
        else
            buffer_append(&outputs, &output, sizeof output);
        bool passes =
            keeps_apart &&
            (!merges || (shown && is_grouped_by(catalog, &scope, select->group, shown, first)));
        for (size_t i = first; i < ITEM_COUNT(outputs, struct output); i++)
            ITEM(outputs, struct output, i).passes &= passes;
    }
    result.outputs = REGION_NEW(region, struct output, ITEM_COUNT(outputs, struct output));
    if (result.outputs && outputs.size) {
        memcpy(result.outputs, outputs.data, outputs.size);
        result.count = ITEM_COUNT(outputs, struct output);
    }
    region->failed |= outputs.failed;
    tierce__buffer_free(&outputs);
    return result;
}
