#include "sql/drivers/postgres/rules/study.h"

#include <stdlib.h>

#include "sql/drivers/postgres/rules/conditions.h"
#include "sql/drivers/postgres/rules/explain.h"
#include "sql/drivers/postgres/rules/mentions.h"
#include "sql/fail.h"
#include "sql/follow/calls.h"
#include "sql/follow/derive.h"

/* The work on one space. */
struct subject {
    struct study *study;
    struct draft *draft;
    struct catalog *catalog;
    size_t index;
    const struct followed_space *space;
    struct watchlist *watch;
    struct relation **written; /* for each of its changes, or NULL if that names none */
    struct mentions mentions;
    struct buffer opened; /* a pointer to each relation that the planner has opened */
    size_t first_entry;
};

#define REFUSE(subject, ...) tierce__draft_refuse((subject)->draft, (subject)->index, __VA_ARGS__)

/* NULL for a table whose changes a feed can carry. */
static const char *out_of_sight(const struct relation *relation) {
    if (relation->is_system)
        return "a system table";
    if (relation->kind == 'f')
        return "a foreign table";
    if (relation->kind == 'm')
        return "a materialized view";
    if (relation->kind != PLAIN_TABLE)
        return "not a table";
    return relation->is_logged ? NULL : "an unlogged table";
}

/* With `only_ignored`, whether its changes are to be ignored. */
static bool is_written(const struct subject *subject, const struct relation *relation,
                       bool only_ignored) {
    for (size_t i = 0; i < subject->space->change_count; i++)
        if (subject->written[i] && tierce__descends(relation, subject->written[i]) &&
            (!only_ignored || subject->space->changes[i].action == TIERCE_SQL_IGNORE))
            return true;
    return false;
}

/* An ignored table may be emptied or refreshed without a clear. */
static void watch_relation(struct subject *subject, const struct relation *relation) {
    struct set *sets = subject->watch->sets;
    if (relation->kind != VIEW && is_written(subject, relation, true))
        tierce__set_add_id(&sets[WATCH_COLUMNS], relation->table.id);
    else
        tierce__watch_relation(subject->watch, relation);
    /* A relation of the same name may come before it in the search path. */
    if (subject->mentions.path_length > 1)
        tierce__set_add(&sets[WATCH_RELATION_NAMES], bytes_of(relation->bare_name));
}

/* Leaves out the members that are out of sight, after a refusal unless they are ignored. */
static struct family visible_members(struct subject *subject, struct family family,
                                     bool is_derived) {
    size_t count = 0;
    for (size_t i = 0; i < family.member_count; i++) {
        const struct relation *member = relation_of(family.members[i]);
        const char *what = out_of_sight(member);
        if (is_derived ? is_written(subject, member, false)
                       : what && is_written(subject, member, true))
            continue;
        if (what)
            REFUSE(subject,
                   "%s is %s, so no feed shows its changes; to follow the rest, write "
                   "\"%s: ignore\" under changes",
                   member->table.name, what, member->table.name);
        else
            family.members[count++] = family.members[i];
    }
    family.member_count = count;
    return family;
}

static struct family alone(const struct subject *subject, const struct relation *relation) {
    const struct table **members = REGION_NEW(&subject->draft->region, const struct table *, 1);
    if (members)
        *members = &relation->table;
    return (struct family){&relation->table, members != NULL, members};
}

/* ---- Derived rules ---- */

/* A look-up must see each row that the query sees. A view may see more than its user, and what a
 * subquery hides may change in the same transaction. */
static const char *bar_to_lookups(const struct subject *subject, const struct relation *head) {
    bool has_view = false;
    for (EACH_ITEM(struct relation *, relation, subject->opened))
        has_view |= (*relation)->kind == VIEW;
    if (!head->hides_rows || (!has_view && !head->has_policy_subquery))
        return NULL;
    return tierce__region_format(&subject->draft->region,
                                 "row security could hide rows of %s from a look-up",
                                 head->table.name);
}

static void add_scan(struct subject *subject, struct shape *shape, struct node *reader) {
    const struct relation *head = reader->head;
    if (!head) {
        const char *schema = text_at(reader->json, "Schema");
        const char *name = text_at(reader->json, "Relation Name");
        REFUSE(subject,
               "%s.%s is a system table, so no feed shows its changes; to follow the rest, write "
               "\"%s.%s: ignore\" under changes",
               schema, name, schema, name);
        return;
    }
    bool is_alone = head == reader->relation;
    struct family family =
        is_alone ? alone(subject, head) : tierce__family_of(subject->catalog, head);
    struct scan scan = {visible_members(subject, family, true),
                        tierce__region_format(&subject->draft->region, "%s%s",
                                              is_alone && head->may_have_children ? "ONLY " : "",
                                              head->table.name),
                        bar_to_lookups(subject, head)};
    reader->scan = ITEM_COUNT(shape->scans, struct scan);
    buffer_append(&shape->scans, &scan, sizeof scan);
}

/* A table that was opened and is not scanned cannot change the result, as in a join that the
 * planner has dropped. But a function or an extension may be what reads it. */
static void clear_for_unscanned(struct subject *subject, const struct tree *tree) {
    if (!tree->is_opaque && !subject->mentions.functions.count)
        return;
    for (EACH_ITEM(struct relation *, relation, subject->opened)) {
        const struct node *node = tree->nodes;
        while (node < tree->end && node->relation != *relation)
            node++;
        if (node < tree->end || !strchr("rfm", (*relation)->kind))
            continue;
        struct family family = visible_members(subject, alone(subject, *relation), true);
        if (family.member_count)
            tierce__draft_add_clear(subject->draft, subject->index, family,
                                    "the plan does not show how it is read");
    }
}

static enum outcome derive_from(struct subject *subject, const struct explanation *explanation) {
    struct tree tree;
    if (!tierce__tree_read(&tree, explanation->plan, subject->catalog, &explanation->relations))
        return tierce__sql_no_memory();
    struct shape shape = {0};
    for (struct node *node = tree.nodes; node < tree.end; node++)
        if (node->reads)
            add_scan(subject, &shape, node);
    struct planned_query query = {&tree, &subject->space->signature, explanation->id_column,
                                  subject->mentions.has_odd_collation};
    tierce__postgres_conditions(&shape, &query);
    tierce__derive_rules(subject->draft, subject->index, &shape);
    tierce__shape_free(&shape);
    clear_for_unscanned(subject, &tree);
    return SQL_DONE;
}

static enum outcome read_mentions(struct subject *subject, const struct explanation *explanation) {
    enum outcome outcome = tierce__catalog_read(subject->catalog, &explanation->relations);
    for (EACH_NAME(id, explanation->relations)) {
        struct relation *relation = tierce__catalog_find(subject->catalog, strtoull(id, NULL, 10));
        if (relation) {
            buffer_append(&subject->opened, &relation, sizeof relation);
            tierce__mention_text(&subject->mentions, relation->definition);
        }
    }
    tierce__mention_text(&subject->mentions, subject->space->query);
    tierce__mention_plan(&subject->mentions, explanation->plan);
    return subject->opened.failed ? tierce__sql_no_memory() : outcome;
}

static enum outcome study_query(struct subject *subject) {
    const struct followed_space *space = subject->space;
    const struct signature *signature = &space->signature;
    const struct session *session = subject->catalog->session;
    struct question question = {space->query,
                                {signature->names, parameter_count(signature)},
                                integer_parts(signature),
                                space->owner_column,
                                false};
    struct explanation explanation;
    enum outcome outcome = tierce__postgres_explain(session, &question, &explanation);
    if (outcome == SQL_BAD_DATA) {
        REFUSE(subject, "its query fails: %s", tierce_error());
        tierce__explanation_free(&explanation);
        return tierce__watch_for_cure(subject->watch, subject->catalog, space->query);
    }
    if (outcome == SQL_DONE)
        outcome = read_mentions(subject, &explanation);
    if (outcome == SQL_DONE)
        outcome = tierce__mentions_look_up(&subject->mentions, session, subject->watch);
    if (outcome == SQL_DONE)
        outcome = derive_from(subject, &explanation);
    for (EACH_ITEM(struct relation *, relation, subject->opened))
        watch_relation(subject, *relation);
    tierce__explanation_free(&explanation);
    return outcome;
}

/* ---- Written rules ---- */

static void judge_functions(struct subject *subject) {
    for (EACH_NAME(function, subject->mentions.suspects))
        tierce__judge_call(subject->draft, subject->index, function,
                           &subject->study->notes[subject->index]);
}

static enum outcome resolve_written(struct subject *subject) {
    const struct followed_space *space = subject->space;
    subject->written = REGION_NEW(&subject->draft->region, struct relation *, space->change_count);
    if (!subject->written)
        return tierce__sql_no_memory();
    for (size_t i = 0; i < space->change_count; i++) {
        const struct written_rule *change = &space->changes[i];
        enum outcome outcome =
            tierce__catalog_resolve(subject->catalog, change->table, &subject->written[i]);
        if (outcome == SQL_BAD_DATA && change->action != TIERCE_SQL_IGNORE)
            REFUSE(subject, "changes: %s: %s", change->table, tierce_error());
        else if (outcome != SQL_DONE && outcome != SQL_BAD_DATA)
            return outcome;
    }
    return SQL_DONE;
}

static enum outcome add_written(struct subject *subject, const struct written_rule *change,
                                const struct relation *relation) {
    if (!relation) {
        for (EACH_NAME(function, subject->mentions.sets[MENTION_CALLS]))
            if (tierce__ignores_call(change, function))
                return SQL_DONE;
        REFUSE(subject, "changes: there is no table %s; create it, or name it as a query would",
               change->table);
        return tierce__watch_for_cure(subject->watch, subject->catalog, change->table);
    }
    for (EACH_ITEM(struct relation *, each, subject->catalog->relations))
        if (tierce__descends(*each, relation))
            watch_relation(subject, *each);
    struct entry entry;
    if (relation->kind == VIEW) {
        REFUSE(subject, "changes: %s is a view; name the tables that it reads", change->table);
    } else if (change->action != TIERCE_SQL_IGNORE) {
        struct family family = tierce__family_of(subject->catalog, relation);
        if (tierce__draft_written(subject->draft, subject->index, change,
                                  visible_members(subject, family, false), &entry))
            tierce__draft_add(subject->draft, &entry);
    }
    return SQL_DONE;
}

/* ---- Trying the look-ups ---- */

static void read_lookup_plan(struct subject *subject, struct entry *entry, const json_t *node) {
    const char *table = text_at(node, "Relation Name");
    entry->hop_count += *table != '\0';
    if (*table && !json_object_get(node, "Index Cond") && !json_object_get(node, "Recheck Cond"))
        entry->note = tierce__region_format(&subject->draft->region, "reads all of %s", table);
    const json_t *child;
    for (EACH_VALUE(child, json_object_get(node, "Plans")))
        read_lookup_plan(subject, entry, child);
}

/* A derived one may lack a right that the query has through a view. */
static enum outcome try_lookup(struct subject *subject, struct entry *entry) {
    struct source lookup = entry->rule.lookup;
    struct question question = {lookup.sql, lookup.parameters.names, .uses_indexes = true};
    struct explanation explanation;
    enum outcome outcome =
        tierce__postgres_explain(subject->catalog->session, &question, &explanation);
    if (outcome == SQL_DONE && entry->rule.is_written) {
        tierce__draft_lookup_selects(subject->draft, entry, explanation.column_count);
        read_lookup_plan(subject, entry, explanation.plan);
    }
    tierce__explanation_free(&explanation);
    if (outcome != SQL_BAD_DATA)
        return outcome;
    tierce__draft_lookup_fails(subject->draft, entry);
    return tierce__watch_for_cure(subject->watch, subject->catalog, lookup.sql);
}

/* ---- The publication ---- */

static void require_published(struct subject *subject, const struct relation *table) {
    const struct publication *publication = &subject->catalog->publication;
    if (!publication->id)
        REFUSE(subject, NO_PUBLICATION SEE_CHECK, publication->quoted);
    else if (*publication->missing_operation)
        REFUSE(subject, "the publication %s leaves out each %s" SEE_CHECK, publication->quoted,
               publication->missing_operation);
    else if (table->is_partition && publication->is_via_root)
        REFUSE(subject,
               "the publication %s has publish_via_partition_root, which hides the TRUNCATE of a "
               "partition" SEE_CHECK,
               publication->quoted);
    else if (!tierce__is_published(subject->catalog, table))
        REFUSE(subject, "the publication %s lacks the table %s" SEE_CHECK, publication->quoted,
               table->table.name);
    else if (table->is_filtered)
        REFUSE(subject, "the publication %s has only some rows or columns of %s" SEE_CHECK,
               publication->quoted, table->table.name);
}

/* ---- All of it ---- */

static enum outcome study_space(struct subject *subject) {
    const struct followed_space *space = subject->space;
    struct draft *draft = subject->draft;
    enum outcome outcome = resolve_written(subject);
    if (outcome == SQL_DONE)
        outcome = space->query ? study_query(subject)
                               : tierce__mentions_look_up(
                                     &subject->mentions, subject->catalog->session, subject->watch);
    for (size_t i = 0; i < space->change_count && outcome == SQL_DONE; i++)
        outcome = add_written(subject, &space->changes[i], subject->written[i]);
    judge_functions(subject);
    size_t count = ITEM_COUNT(draft->entries, struct entry);
    for (size_t i = subject->first_entry; i < count && outcome == SQL_DONE; i++)
        if (ITEM(draft->entries, struct entry, i).rule.kind == RULE_LOOKUP)
            outcome = try_lookup(subject, &ITEM(draft->entries, struct entry, i));
    for (size_t i = subject->first_entry; i < count; i++) {
        struct family family = ITEM(draft->entries, struct entry, i).family;
        for (size_t member = 0; member < family.member_count; member++)
            require_published(subject, relation_of(family.members[member]));
    }
    return outcome;
}

enum outcome tierce__postgres_study(struct study *study, const struct session *session,
                                    const struct brief *brief) {
    *study = (struct study){0};
    struct draft *draft = &study->draft;
    if (!tierce__draft_begin(draft, brief) ||
        !(study->notes = REGION_NEW(&draft->region, const char *, brief->space_count)) ||
        !(study->watches = calloc(brief->space_count + 1, sizeof *study->watches)))
        return tierce__sql_no_memory();
    enum outcome outcome =
        tierce__catalog_open(&study->catalog, session, &draft->region, brief->publication);
    for (size_t i = 0; i < brief->space_count && outcome == SQL_DONE; i++) {
        struct watchlist *watch = &study->watches[i];
        tierce__set_add(&watch->sets[WATCH_PUBLICATION_NAME], bytes_of(brief->publication));
        if (study->catalog.publication.id)
            tierce__set_add_id(&watch->sets[WATCH_PUBLICATION], study->catalog.publication.id);
        struct subject subject = {study,
                                  draft,
                                  &study->catalog,
                                  i,
                                  &brief->spaces[i],
                                  watch,
                                  .first_entry = ITEM_COUNT(draft->entries, struct entry)};
        outcome = study_space(&subject);
        if (outcome != SQL_DONE)
            tierce__sql_fail(TIERCE_ELOAD, "space %s: %s", subject.space->name, tierce_error());
        tierce__mentions_free(&subject.mentions);
        tierce__buffer_free(&subject.opened);
    }
    return draft->region.failed ? tierce__sql_no_memory() : outcome;
}

void tierce__study_free(struct study *study) {
    for (size_t i = 0; study->watches && i < study->draft.brief->space_count; i++)
        tierce__watchlist_free(&study->watches[i]);
    free(study->watches);
    tierce__catalog_close(&study->catalog);
    tierce__draft_free(&study->draft);
}
