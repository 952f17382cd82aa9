/* From a study to the book, with the layouts by which the binlog is read. */
#include "sql/drivers/mysql/rules/rules.h"

#include <stdlib.h>

#include "base/hash.h"
#include "sql/drivers/mysql/rules/study.h"

static void add_column(struct layout *layout, const struct relation *relation, const char *name,
                       bool cascades) {
    size_t column = tierce__mysql_column_at(relation, name), at = 0;
    layout->is_unreadable |= column == SIZE_MAX;
    if (column == SIZE_MAX)
        return;
    name = relation->table.columns[column].name;
    while (at < layout->column_count && layout->names[at] != name)
        at++;
    if (at == layout->column_count) {
        layout->names[layout->column_count++] = name;
        layout->columns[at] = relation->facts[column].layout;
    }
    layout->columns[at].cascades |= cascades;
}

static void add_dependence(struct layout *layout, const struct dependence *dependence) {
    const struct cascade *cascade = dependence->cascade;
    if (!cascade)
        return;
    layout->deletes_cascade |= cascade->on_delete;
    for (size_t i = 0; cascade->on_update && i < cascade->column_count; i++)
        add_column(layout, dependence->relation, cascade->columns[i], true);
    layout->reach[layout->reach_count++] = dependence->reached->table.id;
}

/* False if nothing depends on the relation. */
static bool lay_out(struct layout *layout, struct mysql_study *study,
                    const struct relation *relation) {
    struct region *region = &study->draft.region;
    size_t count = relation->table.column_count, uses = 0;
    for (EACH_ITEM(struct dependence, dependence, study->dependences))
        uses += dependence->relation == relation;
    *layout = (struct layout){relation->table.id,
                              relation->schema,
                              relation->bare_name,
                              relation->has_old_times,
                              .width = count ? relation->facts[count - 1].layout.position + 1 : 0,
                              .names = REGION_NEW(region, const char *, count),
                              .columns = REGION_NEW(region, struct layout_column, count),
                              .reach = REGION_NEW(region, uint64_t, uses + 1)};
    if (region->failed)
        return false;
    layout->reach[layout->reach_count++] = layout->id;
    for (EACH_ITEM(struct dependence, dependence, study->dependences))
        if (dependence->relation == relation)
            add_dependence(layout, dependence);
    for (EACH_ITEM(struct entry, entry, study->draft.entries)) {
        if (entry->family.head != &relation->table)
            continue;
        uses++;
        for (size_t i = 0; i < entry->rule.column_count; i++)
            add_column(layout, relation, entry->rule.columns[i], false);
    }
    return uses;
}

static int compare_layouts(const void *a, const void *b) {
    uint64_t first = ((const struct layout *)a)->id, second = ((const struct layout *)b)->id;
    return (first > second) - (first < second);
}

static struct layouts *make_layouts(struct mysql_study *study) {
    struct region *region = &study->draft.region;
    struct layouts *layouts = REGION_NEW(region, struct layouts, 1);
    struct layout *tables =
        REGION_NEW(region, struct layout, ITEM_COUNT(study->catalog.relations, struct relation *));
    if (!layouts || !tables)
        return NULL;
    *layouts = (struct layouts){.folds_case = study->catalog.folds_case, .tables = tables};
    for (EACH_ITEM(struct relation *, relation, study->catalog.relations))
        layouts->count += lay_out(&tables[layouts->count], study, *relation);
    qsort(tables, layouts->count, sizeof *tables, compare_layouts);
    return layouts;
}

static void take_fingerprints(const struct mysql_study *study, uint64_t *fingerprints) {
    for (EACH_ITEM(struct entry, entry, study->draft.entries)) {
        uint64_t *own = &fingerprints[entry->rule.space];
        *own = hash_number(relation_of(entry->family.head)->hash, *own);
    }
    for (EACH_ITEM(struct dependence, dependence, study->dependences))
        fingerprints[dependence->space] =
            hash_number(dependence->relation->hash, fingerprints[dependence->space]);
}

enum outcome tierce__mysql_derive(struct connection *loads, const struct brief *brief,
                                  struct rulebook **book) {
    struct mysql_study study;
    enum outcome outcome = tierce__mysql_study(&study, loads, brief);
    if (outcome != SQL_DONE) {
        tierce__mysql_study_free(&study);
        return outcome;
    }
    /* A view has no rows, so this rule acts only when it is altered. */
    for (EACH_ITEM(struct dependence, dependence, study.dependences))
        if (!dependence->reached)
            tierce__draft_add_clear(&study.draft, dependence->space,
                                    family_of(dependence->relation), NULL);
    struct layouts *layouts = make_layouts(&study);
    uint64_t *fingerprints = REGION_NEW(&study.draft.region, uint64_t, brief->space_count);
    if (fingerprints)
        take_fingerprints(&study, fingerprints);
    if (layouts && fingerprints && (*book = tierce__draft_bind(&study.draft))) {
        for (size_t i = 0; i < brief->space_count; i++)
            layouts->hash = hash_number((*book)->refusals[i] ? 0 : fingerprints[i], layouts->hash);
        (*book)->fingerprint = layouts->hash;
        (*book)->space_fingerprints = fingerprints;
        (*book)->particulars = layouts;
    } else {
        outcome = tierce__sql_no_memory();
    }
    tierce__mysql_study_free(&study);
    return outcome;
}
