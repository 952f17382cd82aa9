#include "sql/drivers/mysql/rules/study.h"

#include "sql/drivers/mysql/rules/query.h"
#include "sql/fail.h"
#include "sql/follow/calls.h"
#include "sql/follow/derive.h"
#include "sql/syntax/outline.h"

/* The work on one space. */
struct subject {
    struct mysql_study *study;
    struct connection *loads;
    struct draft *draft;
    struct catalog *catalog;
    size_t index;
    const struct followed_space *space;
    struct relation **written; /* for each of its changes, or NULL if that names none */
    struct query_reading query;
};

#define REFUSE(subject, ...) tierce__draft_refuse((subject)->draft, (subject)->index, __VA_ARGS__)
#define KEEP(subject, ...) tierce__region_format(&(subject)->draft->region, __VA_ARGS__)

/* NULL, with the cause, if the server does not take it. */
static struct statement *try_statement(struct subject *subject, struct source source) {
    struct statement *statement;
    enum outcome outcome = subject->catalog->outcome;
    if (outcome == SQL_DONE)
        outcome = tierce__sql_prepare(subject->loads, &source, &statement);
    if (spoils_connection(outcome))
        subject->catalog->outcome = outcome;
    return outcome == SQL_DONE ? statement : NULL;
}

static void depend(struct subject *subject, struct dependence dependence) {
    dependence.space = subject->index;
    buffer_append(&subject->study->dependences, &dependence, sizeof dependence);
}

/* ---- Written rules ---- */

static void resolve_written(struct subject *subject) {
    for (size_t i = 0; i < subject->space->change_count; i++) {
        struct tokens tokens;
        const char *schema = subject->catalog->schema, *name = NULL;
        if (tierce__sql_tokenize(&tokens, subject->space->changes[i].table, DIALECT_MYSQL,
                                 (struct names){0}))
            name = tierce__mysql_take_name(&subject->draft->region, &tokens.all, &schema);
        if (name && !span_size(tokens.all))
            subject->written[i] = tierce__mysql_relation(subject->catalog, schema, name);
        subject->draft->region.failed |= tokens.memory.failed;
        tierce__buffer_free(&tokens.memory);
    }
}

static const struct written_rule *rule_written_for(const struct subject *subject,
                                                   const struct relation *relation) {
    for (size_t i = 0; i < subject->space->change_count; i++)
        if (subject->written[i] == relation)
            return &subject->space->changes[i];
    return NULL;
}

static bool names_a_call(const struct subject *subject, const struct written_rule *change) {
    for (EACH_ITEM(const char *, function, subject->query.functions))
        if (tierce__ignores_call(change, *function))
            return true;
    return false;
}

/* Each value comes as text, and is given its column's type. The server would not always do that. */
static void type_parameters(struct subject *subject, struct entry *entry) {
    struct rule *rule = &entry->rule;
    struct buffer sql = {0};
    struct tokens tokens;
    const char *copied = rule->lookup.sql;
    if (tierce__sql_tokenize(&tokens, copied, DIALECT_MYSQL, rule->lookup.parameters.names))
        for (const struct token *at = tokens.all.begin; at < tokens.all.end; at++) {
            entry->hop_count +=
                entry->hop_count < MOST_HOPS && tierce__sql_token_is(at, "from join ,");
            if (at->parameter == NO_PARAMETER)
                continue;
            const struct table_column *column = rule->types[at->parameter];
            tierce__buffer_format(&sql, "%.*s%s%.*s%s", (int)(at->text - copied), copied,
                                  column->before_value, (int)at->size, at->text,
                                  column->after_value);
            copied = at->text + at->size;
        }
    buffer_text(&sql, copied);
    sql.failed |= tokens.memory.failed;
    rule->lookup.sql = tierce__region_take(&subject->draft->region, &sql);
    tierce__buffer_free(&tokens.memory);
}

static void add_written(struct subject *subject, const struct written_rule *change,
                        struct relation *relation) {
    struct entry entry;
    if ((!relation || relation->is_missing) && !names_a_call(subject, change) &&
        !(relation && change->action == TIERCE_SQL_IGNORE && relation->is_read)) {
        REFUSE(subject,
               "changes: there is no table %s that this user may read; create it, grant SELECT on "
               "it, or name it as a query would",
               change->table);
    } else if (relation && relation->definition && !relation->obstacle) {
        REFUSE(subject, "changes: %s is a view; name the tables that it reads", change->table);
    } else if (!relation || change->action == TIERCE_SQL_IGNORE) {
        return;
    } else if (relation->obstacle) {
        REFUSE(subject, "changes: it names %s, %s", relation->table.name, relation->obstacle);
    } else if (tierce__draft_written(subject->draft, subject->index, change, family_of(relation),
                                     &entry)) {
        if (entry.rule.kind == RULE_LOOKUP)
            type_parameters(subject, &entry);
        tierce__draft_add(subject->draft, &entry);
    }
}

/* ---- Derived rules ---- */

static void judge_scans(struct subject *subject) {
    for (EACH_ITEM(struct scan, scan, subject->query.shape.scans)) {
        struct relation *relation = relation_of(scan->family.head);
        relation->is_read = true;
        if (rule_written_for(subject, relation))
            scan->family.member_count = 0;
        else if (relation->obstacle)
            REFUSE(subject, "its query reads %s, %s", relation->table.name, relation->obstacle);
    }
}

static void study_query(struct subject *subject) {
    const struct followed_space *space = subject->space;
    const char **note = &subject->study->notes[subject->index];
    struct query_reading *query = &subject->query;
    struct names names = {space->signature.names, parameter_count(&space->signature)};
    if (!try_statement(subject, source_of(ONE_OFF, space->query, names))) {
        REFUSE(subject, "its query fails: %s", tierce_error());
        return;
    }
    tierce__mysql_read_query(query, subject->catalog, space);
    for (EACH_ITEM(struct relation *, view, query->views))
        depend(subject, (struct dependence){.relation = *view});
    if (query->has_loose_text)
        *note = KEEP(subject,
                     "its query also finds other spellings of :%s; give the id as a list of parts, "
                     "such as [%s text], and each key has only its own rows",
                     space->signature.names[0], space->signature.names[0]);
    for (EACH_ITEM(const char *, function, query->functions))
        tierce__judge_call(subject->draft, subject->index, *function, note);
    if (query->doubt && !tierce__has_written_rules(space))
        REFUSE(subject,
               "the tables of its query cannot be told, since %s; give each table's rule under "
               "changes",
               query->doubt);
    if (query->doubt) {
        *note = KEEP(subject, "changes must name each table that its query reads, since %s",
                     query->doubt);
        /* What has been read of it may be wrong, but its tables are among those that it reads. */
        query->shape.pins.size = query->shape.ties.size = 0;
    }
    judge_scans(subject);
    tierce__derive_rules(subject->draft, subject->index, &query->shape);
}

/* ---- What the rules need ---- */

static void try_lookup(struct subject *subject, struct entry *entry) {
    const struct statement *statement = try_statement(subject, entry->rule.lookup);
    if (statement)
        tierce__draft_lookup_selects(subject->draft, entry, statement->column_count);
    else
        tierce__draft_lookup_fails(subject->draft, entry);
}

static void add_parents(struct subject *subject, const struct relation *child,
                        const struct relation *reached) {
    for (size_t i = 0; i < child->cascade_count; i++) {
        const struct cascade *cascade = &child->cascades[i];
        bool is_known = false;
        for (EACH_ITEM(struct dependence, known, subject->study->dependences))
            is_known |= known->space == subject->index && known->reached == reached &&
                        known->cascade == cascade;
        struct relation *parent =
            is_known ? NULL
                     : tierce__mysql_relation(subject->catalog, cascade->schema, cascade->parent);
        if (!parent || subject->study->dependences.failed)
            continue;
        if (parent->obstacle)
            REFUSE(subject, "rows of %s change by a foreign key with those of %s, %s",
                   reached->table.name, parent->table.name, parent->obstacle);
        depend(subject, (struct dependence){0, parent, reached, cascade});
        add_parents(subject, parent, reached);
    }
}

static void study_space(struct subject *subject) {
    const struct followed_space *space = subject->space;
    struct buffer *entries = &subject->draft->entries;
    size_t first = ITEM_COUNT(*entries, struct entry);
    resolve_written(subject);
    if (space->query)
        study_query(subject);
    for (size_t i = 0; i < space->change_count; i++)
        add_written(subject, &space->changes[i], subject->written[i]);
    for (size_t i = first; i < ITEM_COUNT(*entries, struct entry); i++) {
        struct entry *entry = &ITEM(*entries, struct entry, i);
        if (entry->rule.kind == RULE_LOOKUP)
            try_lookup(subject, entry);
        add_parents(subject, relation_of(entry->family.head), relation_of(entry->family.head));
    }
}

enum outcome tierce__mysql_study(struct mysql_study *study, struct connection *loads,
                                 const struct brief *brief) {
    *study = (struct mysql_study){0};
    struct draft *draft = &study->draft;
    if (!tierce__draft_begin(draft, brief) ||
        !(study->notes = REGION_NEW(&draft->region, const char *, brief->space_count)))
        return tierce__sql_no_memory();
    tierce__mysql_catalog_open(&study->catalog, &loads->session, &draft->region);
    for (size_t i = 0; i < brief->space_count && study->catalog.outcome == SQL_DONE; i++) {
        const struct followed_space *space = &brief->spaces[i];
        struct subject subject = {
            study,
            loads,
            draft,
            &study->catalog,
            i,
            space,
            .written = REGION_NEW(&draft->region, struct relation *, space->change_count)};
        if (subject.written)
            study_space(&subject);
        tierce__mysql_reading_free(&subject.query);
    }
    return draft->region.failed || study->dependences.failed ? tierce__sql_no_memory()
                                                             : study->catalog.outcome;
}

void tierce__mysql_study_free(struct mysql_study *study) {
    tierce__buffer_free(&study->dependences);
    tierce__mysql_catalog_close(&study->catalog);
    tierce__draft_free(&study->draft);
}
