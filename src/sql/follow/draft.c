#include "sql/follow/draft.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "sql/fail.h"

bool tierce__draft_begin(struct draft *draft, const struct brief *brief) {
    *draft = (struct draft){.brief = brief};
    draft->refusals = REGION_NEW(&draft->region, const char *, brief->space_count);
    return draft->refusals != NULL;
}

void tierce__draft_free(struct draft *draft) {
    tierce__buffer_free(&draft->entries);
    tierce__region_free(&draft->region);
}

void tierce__draft_refuse(struct draft *draft, size_t space, const char *format, ...) {
    char text[2 * ERROR_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    make_one_line(text);
    if (!draft->refusals[space])
        draft->refusals[space] = tierce__region_format(&draft->region, "%s", text);
}

void tierce__draft_lookup_fails(struct draft *draft, struct entry *entry) {
    size_t space = entry->rule.space;
    if (entry->rule.is_written)
        tierce__draft_refuse(draft, space, "changes: %s: its lookup fails: %s",
                             entry->family.head->name, tierce_error());
    else
        *entry = (struct entry){
            {space, .kind = RULE_CLEAR},
            entry->family,
            .note = tierce__region_format(&draft->region, "a look-up fails: %s", tierce_error())};
}

void tierce__draft_lookup_selects(struct draft *draft, struct entry *entry, size_t column_count) {
    size_t most = draft->brief->spaces[entry->rule.space].part_count;
    entry->rule.key.part_count = column_count;
    if (column_count > most)
        tierce__draft_refuse(
            draft, entry->rule.space,
            "changes: %s: its lookup selects %zu columns, but the id has %zu part%s",
            entry->family.head->name, column_count, most, most > 1 ? "s" : "");
}

static bool is_same_key(const struct key_template *a, const struct key_template *b) {
    bool same = a->piece_count == b->piece_count;
    for (size_t i = 0; same && i < a->piece_count; i++)
        same = a->pieces[i].part == b->pieces[i].part &&
               a->pieces[i].column == b->pieces[i].column &&
               bytes_equal(a->pieces[i].literal, b->pieces[i].literal);
    return same;
}

static bool is_same_rule(const struct rule *a, const struct rule *b) {
    bool same = a->space == b->space && a->kind == b->kind && a->column_count == b->column_count;
    for (size_t i = 0; same && i < a->column_count; i++)
        same = strcmp(a->columns[i], b->columns[i]) == 0;
    return same && (a->kind == RULE_LOOKUP ? strcmp(a->lookup.sql, b->lookup.sql) == 0
                                           : is_same_key(&a->key, &b->key));
}

void tierce__draft_add(struct draft *draft, const struct entry *entry) {
    for (EACH_ITEM(struct entry, known, draft->entries))
        if (known->family.head == entry->family.head &&
            known->family.member_count == entry->family.member_count &&
            is_same_rule(&known->rule, &entry->rule))
            return;
    buffer_append(&draft->entries, entry, sizeof *entry);
    draft->region.failed |= draft->entries.failed;
}

void tierce__draft_add_clear(struct draft *draft, size_t space, struct family family,
                             const char *why) {
    tierce__draft_add(draft, &(struct entry){{space, .kind = RULE_CLEAR}, family, .note = why});
}

/* SQL ignores the case of a name without quotes, so people do too. */
static const struct table_column *column_like(const struct table *table, const char *name) {
    const struct table_column *column = column_named(table, name);
    for (size_t i = 0; !column && i < table->column_count; i++)
        if (strcasecmp(table->columns[i].name, name) == 0)
            column = &table->columns[i];
    return column;
}

bool tierce__draft_written(struct draft *draft, size_t space, const struct written_rule *written,
                           struct family family, struct entry *entry) {
    enum rule_kind kind = written->action == TIERCE_SQL_KEY      ? RULE_KEY
                          : written->action == TIERCE_SQL_LOOKUP ? RULE_LOOKUP
                                                                 : RULE_CLEAR;
    *entry =
        (struct entry){{space, kind, .key = written->key, .is_written = true}, .family = family};
    struct rule *rule = &entry->rule;
    for (size_t i = 0; i < written->columns.count; i++) {
        const struct table_column *column = column_like(family.head, written->columns.texts[i]);
        if (!column) {
            tierce__draft_refuse(draft, space, "changes: %s has no column %s", family.head->name,
                                 sql_quote(written->columns.texts[i]).text);
            return false;
        }
        rule->types[rule->column_count] = column;
        rule->columns[rule->column_count++] = column->name;
    }
    if (kind == RULE_LOOKUP)
        rule->lookup = source_of(ONE_OFF, written->text,
                                 (struct names){written->columns.texts, written->columns.count});
    return true;
}

bool tierce__draft_clears(const struct draft *draft, size_t space, const struct table *table) {
    for (EACH_ITEM(struct entry, entry, draft->entries)) {
        if (entry->rule.space != space || entry->rule.kind != RULE_CLEAR)
            continue;
        for (size_t i = 0; i < entry->family.member_count; i++)
            if (entry->family.members[i] == table)
                return true;
    }
    return false;
}

/* ---- The book ---- */

struct posting {
    const struct table *table;
    const struct rule *rule;
};

/* Within a table and a space, a clear comes first. */
static int compare_postings(const void *a, const void *b) {
    const struct posting *first = a, *second = b;
    if (first->table->id != second->table->id)
        return first->table->id < second->table->id ? -1 : 1;
    if (first->rule->space != second->rule->space)
        return first->rule->space < second->rule->space ? -1 : 1;
    int order = (second->rule->kind == RULE_CLEAR) - (first->rule->kind == RULE_CLEAR);
    return order ? order : (first->rule > second->rule) - (first->rule < second->rule);
}

static void fill_tables(struct rulebook *book, struct buffer *postings, struct region *region) {
    size_t count = ITEM_COUNT(*postings, struct posting);
    struct table_rules *tables = REGION_NEW(region, struct table_rules, count);
    struct rule *rules = REGION_NEW(region, struct rule, count);
    book->tables = tables;
    if (!tables || !rules || !count)
        return;
    qsort(postings->data, count, sizeof(struct posting), compare_postings);
    struct table_rules *table = NULL;
    for (EACH_ITEM(struct posting, posting, *postings)) {
        if (!table || table->id != posting->table->id) {
            table = &tables[book->table_count++];
            *table = (struct table_rules){posting->table->id, posting->table->name, 0, rules};
        } else if (rules[-1].kind == RULE_CLEAR && rules[-1].space == posting->rule->space) {
            continue;
        }
        *rules++ = *posting->rule;
        table->rule_count++;
    }
}

struct rulebook *tierce__draft_bind(struct draft *draft) {
    struct rulebook *book = calloc(1, sizeof *book);
    if (!book)
        return NULL;
    struct buffer postings = {0};
    for (EACH_ITEM(struct entry, entry, draft->entries)) {
        if (draft->refusals[entry->rule.space])
            continue;
        if (entry->rule.kind == RULE_LOOKUP) {
            entry->rule.lookup.key = tierce__follow_statement_key(draft->brief);
            if (entry->hop_count > book->lookup_depth)
                book->lookup_depth = entry->hop_count;
        }
        for (size_t i = 0; i < entry->family.member_count; i++) {
            struct posting posting = {entry->family.members[i], &entry->rule};
            buffer_append(&postings, &posting, sizeof posting);
        }
    }
    fill_tables(book, &postings, &draft->region);
    bool failed = postings.failed || draft->region.failed;
    tierce__buffer_free(&postings);
    if (failed) {
        free(book);
        return NULL;
    }
    book->refusals = draft->refusals;
    book->region = draft->region;
    draft->region = (struct region){0};
    return book;
}
