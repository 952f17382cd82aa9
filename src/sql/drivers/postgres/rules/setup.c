#include "sql/drivers/postgres/rules/setup.h"

#include <inttypes.h>
#include <stdlib.h>

#include "sql/drivers/postgres/rules/identity.h"
#include "sql/follow/words.h"

/* A table that holds followed rows. */
struct followed {
    const struct relation *table;
    const struct relation *head; /* that a rule names */
    struct columns needed;       /* by its rules */
    struct set slowed;           /* the spaces whose rules lack an old value */
    struct identity identity;
    bool is_safe;   /* to publish, once it has that identity */
    bool is_listed; /* with its head, in the SQL */
};

struct planning {
    struct setup *setup;
    struct study *study;
    const struct catalog *catalog;
    struct buffer tables; /* struct followed */
};

/* Appends the line unless it is there, as for each partition of a table. Empties `line`. */
static void add_line(struct buffer *lines, struct buffer *line) {
    buffer_byte(line, '\n');
    lines->failed |= line->failed;
    if (!line->failed && !(lines->size && memmem(lines->data, lines->size, line->data, line->size)))
        buffer_append(lines, line->data, line->size);
    tierce__buffer_free(line);
}

static struct followed *find_followed(const struct planning *planning, const struct table *table) {
    for (EACH_ITEM(struct followed, followed, planning->tables))
        if (&followed->table->table == table)
            return followed;
    return NULL;
}

/* ---- Replica identities ---- */

static void note_needs(struct planning *planning, const struct entry *entry,
                       const struct table *member) {
    struct followed added = {relation_of(member), .head = relation_of(entry->family.head)};
    if (!find_followed(planning, member))
        buffer_append(&planning->tables, &added, sizeof added);
    struct followed *followed = find_followed(planning, member);
    const struct draft *draft = &planning->study->draft;
    if (!followed || !tierce__entry_acts(draft, entry, member))
        return;
    const char *space = draft->brief->spaces[entry->rule.space].name;
    for (size_t i = 0; i < entry->rule.column_count; i++) {
        const struct table_column *column = column_named(member, entry->rule.columns[i]);
        struct buffer line = {0};
        if (column && column->is_generated) {
            tierce__buffer_format(&line,
                                  "each change to %s clears %s, since the feed does not carry the "
                                  "generated column %s",
                                  entry->family.head->name, space, column->quoted);
            add_line(&planning->setup->warnings, &line);
        } else if (column) {
            tierce__columns_add(&followed->needed, column);
            if (!column->has_old)
                tierce__set_add(&followed->slowed, bytes_of(space));
        }
    }
}

static void warn_of_identity(struct planning *planning, const struct followed *followed) {
    struct columns lacking = {0};
    for (size_t i = 0; i < followed->table->table.column_count; i++) {
        const struct table_column *column = &followed->table->table.columns[i];
        if (!column->has_old && tierce__columns_have(&followed->needed, column))
            tierce__columns_add(&lacking, column);
    }
    struct buffer line = {0};
    tierce__buffer_format(&line, "updates and deletes of %s clear ", followed->head->table.name);
    for (EACH_NAME(space, followed->slowed))
        tierce__buffer_format(&line, "%s, ", space);
    buffer_text(&line, "since its replica identity lacks the old ");
    tierce__columns_write(&line, &lacking);
    tierce__buffer_format(&line, "; %s",
                          followed->identity.choice == NO_SAFE_IDENTITY
                              ? followed->identity.obstacle
                              : "the SQL below adds that");
    add_line(&planning->setup->warnings, &line);
}

/* An index that failed to build keeps its name. */
static const char *new_index_name(struct region *region, const struct relation *table) {
    enum { LONGEST_STEM = 40 };
    size_t size = strspn(table->bare_name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    const char *stem = size <= LONGEST_STEM && !table->bare_name[size] && *table->bare_name > '9'
                           ? table->bare_name
                           : tierce__region_format(region, "table_%" PRIu64, table->table.id);
    const char *name = tierce__region_format(region, "%s_tierce_identity", stem);
    for (size_t i = 0, number = 1; i < table->index_count && !region->failed; i++) {
        if (strcmp(table->indexes[i].name, name) == 0) {
            name = tierce__region_format(region, "%s_tierce_identity_%zu", stem, ++number);
            i = SIZE_MAX; /* and again from the first */
        }
    }
    return name;
}

static void plan_identity(struct planning *planning, struct followed *followed) {
    struct setup *setup = planning->setup;
    const struct relation *table = followed->table;
    const struct identity *identity = &followed->identity;
    followed->identity = tierce__choose_identity(planning->catalog, table, &followed->needed);
    followed->is_safe =
        identity->choice != NO_SAFE_IDENTITY || tierce__may_publish(planning->catalog, table);
    if (followed->slowed.count)
        warn_of_identity(planning, followed);
    const char *index = identity->choice == USE_INDEX ? identity->index->name : NULL;
    if (identity->choice == USE_NEW_INDEX) {
        index = new_index_name(planning->catalog->region, table);
        tierce__buffer_format(&setup->indexes, "CREATE UNIQUE INDEX CONCURRENTLY %s ON %s (", index,
                              table->table.name);
        tierce__columns_write(&setup->indexes, &identity->columns);
        buffer_text(&setup->indexes, ");\n");
    }
    if (index || identity->choice == USE_FULL)
        tierce__buffer_format(&setup->alterations, "ALTER TABLE %s REPLICA IDENTITY %s%s;\n",
                              table->table.name, index ? "USING INDEX " : "FULL",
                              index ? index : "");
}

/* ---- Indexes for look-ups ---- */

/* Its first columns are all compared, and not only with parts of the id. */
static bool serves(const struct table_column *const *columns, size_t count, const struct hop *hop) {
    for (size_t i = 0; i < count && columns[i]; i++) {
        size_t at = 0;
        while (at < hop->column_count && strcmp(hop->columns[at]->name, columns[i]->name) != 0)
            at++;
        if (at == hop->column_count || at >= hop->shared_count)
            return at < hop->column_count;
    }
    return false;
}

static bool is_served(const struct planning *planning, const struct relation *table,
                      const struct hop *hop) {
    const struct followed *followed = find_followed(planning, &table->table);
    bool is_served = followed && followed->identity.choice == USE_NEW_INDEX &&
                     serves(followed->identity.columns.each, followed->identity.columns.count, hop);
    for (const struct index *index = table->indexes; index < table->indexes + table->index_count;
         index++)
        is_served |= index->finds_rows && serves(index->columns, index->column_count, hop);
    return is_served;
}

/* A hash index takes values of any size. */
static void write_index(struct buffer *line, const struct table *table, const struct hop *hop) {
    struct columns columns = {0};
    for (size_t i = 0; i < hop->column_count; i++)
        tierce__columns_add(&columns, hop->columns[i]);
    tierce__buffer_format(line, "CREATE INDEX CONCURRENTLY ON %s ", table->name);
    if (tierce__columns_fit_index(&columns)) {
        buffer_byte(line, '(');
        tierce__columns_write(line, &columns);
    } else {
        tierce__buffer_format(line, "USING hash (%s", hop->columns[hop->shared_count]->quoted);
    }
    buffer_text(line, ");");
}

static void warn_of_lookup(struct planning *planning, const struct entry *entry, const char *fault,
                           const char *cure) {
    struct buffer line = {0};
    tierce__buffer_format(&line, "the look-up for a change to %s %s; %s", entry->family.head->name,
                          fault, cure);
    add_line(&planning->setup->warnings, &line);
}

static void plan_hop(struct planning *planning, const struct entry *entry, const struct hop *hop) {
    const char *fault =
        tierce__region_format(planning->catalog->region, "reads all of %s", hop->family.head->name);
    if (hop->column_count == hop->shared_count) {
        warn_of_lookup(planning, entry, fault, "give the joined columns one type");
        return;
    }
    for (size_t i = 0; i < hop->family.member_count; i++) {
        if (is_served(planning, relation_of(hop->family.members[i]), hop))
            continue;
        warn_of_lookup(planning, entry, fault, "the SQL below adds an index");
        struct buffer line = {0};
        write_index(&line, hop->family.members[i], hop);
        add_line(&planning->setup->indexes, &line);
    }
}

static void plan_lookup(struct planning *planning, const struct entry *entry) {
    if (!entry->family.member_count ||
        !tierce__entry_acts(&planning->study->draft, entry, entry->family.members[0]))
        return;
    if (entry->note)
        warn_of_lookup(planning, entry, entry->note, "add an index that serves it");
    for (size_t i = 0; entry->hops && i < entry->hop_count; i++)
        plan_hop(planning, entry, &entry->hops[i]);
}

/* ---- The publication ---- */

/* Then each later partition is published too, and is born with an identity. */
static bool may_publish_whole(const struct planning *planning, const struct relation *head) {
    bool may = head->kind == PARTITIONED_TABLE && tierce__may_publish(planning->catalog, head) &&
               head->identity == IDENTITY_PRIMARY_KEY;
    struct family family = tierce__family_of(planning->catalog, head);
    for (size_t i = 0; may && i < family.member_count; i++) {
        const struct followed *member = find_followed(planning, family.members[i]);
        may = member && member->is_safe && !member->table->is_filtered;
    }
    return may;
}

static void list_table(struct buffer *list, const struct relation *table) {
    bool has_heirs = table->kind == PLAIN_TABLE && table->may_have_children;
    tierce__buffer_format(list, "%s%s%s", list->size ? ", " : "", has_heirs ? "ONLY " : "",
                          table->table.name);
}

static void list_missing(struct planning *planning, struct buffer *list) {
    for (EACH_ITEM(struct followed, followed, planning->tables)) {
        const struct relation *table = followed->table;
        if (followed->is_listed ||
            (tierce__is_published(planning->catalog, table) && !table->is_filtered))
            continue;
        if (!followed->is_safe) {
            tierce__buffer_format(
                &planning->setup->obstacles,
                "publishing %s would make its updates fail, for lack of a replica "
                "identity: %s\n",
                table->table.name, followed->identity.obstacle);
            continue;
        }
        const struct relation *listed =
            may_publish_whole(planning, followed->head) ? followed->head : table;
        list_table(list, listed);
        for (EACH_ITEM(struct followed, other, planning->tables))
            other->is_listed |= listed != table && tierce__descends(other->table, listed);
    }
}

/* A table that is not followed may lack the identity that a wider publication needs. */
static bool has_only_followed_tables(const struct planning *planning) {
    const struct publication *publication = &planning->catalog->publication;
    bool has_only = !publication->has_all_tables && !publication->has_schemas;
    for (EACH_NAME(id, publication->tables)) {
        const struct relation *listed =
            tierce__catalog_find(planning->catalog, strtoull(id, NULL, 10));
        if (!listed)
            return false;
        struct family family = tierce__family_of(planning->catalog, listed);
        for (size_t i = 0; i < family.member_count; i++) {
            const struct followed *member = find_followed(planning, family.members[i]);
            has_only &= member && member->is_safe;
        }
    }
    return has_only;
}

/* False if that would have to be done to a publication which others may read. */
static bool plan_repairs(struct planning *planning) {
    const struct publication *publication = &planning->catalog->publication;
    struct buffer *sql = &planning->setup->alterations;
    bool has_partitions = false, has_filters = false;
    for (EACH_ITEM(struct followed, followed, planning->tables)) {
        has_partitions |= followed->table->is_partition;
        has_filters |= followed->table->is_filtered;
    }
    bool needs_options =
        *publication->missing_operation || (has_partitions && publication->is_via_root);
    if ((needs_options || has_filters) &&
        !(publication->is_ours && has_only_followed_tables(planning))) {
        tierce__buffer_format(&planning->setup->obstacles,
                              "the publication %s may have other readers, which a change could "
                              "break; set follow's publication to a new name, and check again\n",
                              publication->quoted);
        return false;
    }
    if (needs_options)
        tierce__buffer_format(sql,
                              "ALTER PUBLICATION %s SET (publish = 'insert, update, delete, "
                              "truncate', publish_via_partition_root = false);\n",
                              publication->quoted);
    for (EACH_ITEM(struct followed, followed, planning->tables))
        if (followed->table->is_filtered)
            tierce__buffer_format(sql, "ALTER PUBLICATION %s DROP TABLE ONLY %s;\n",
                                  publication->quoted, followed->table->table.name);
    return true;
}

static void plan_publication(struct planning *planning) {
    const struct publication *publication = &planning->catalog->publication;
    struct buffer *sql = &planning->setup->alterations;
    struct buffer list = {0};
    list_missing(planning, &list);
    if (list.size && publication->id)
        tierce__buffer_format(sql, "ALTER PUBLICATION %s ADD TABLE %s;\n", publication->quoted,
                              list.data);
    else if (list.size)
        tierce__buffer_format(sql, "CREATE PUBLICATION %s FOR TABLE %s;\n", publication->quoted,
                              list.data);
    else if (!publication->id)
        tierce__buffer_format(sql, "CREATE PUBLICATION %s;\n", publication->quoted);
    sql->failed |= list.failed;
    tierce__buffer_free(&list);
}

void tierce__setup_plan(struct setup *setup, struct study *study) {
    struct planning planning = {setup, study, .catalog = &study->catalog};
    for (EACH_ITEM(struct entry, entry, study->draft.entries))
        for (size_t i = 0; i < entry->family.member_count; i++)
            note_needs(&planning, entry, entry->family.members[i]);
    for (EACH_ITEM(struct followed, followed, planning.tables))
        plan_identity(&planning, followed);
    for (EACH_ITEM(struct entry, entry, study->draft.entries))
        if (entry->rule.kind == RULE_LOOKUP)
            plan_lookup(&planning, entry);
    if (plan_repairs(&planning))
        plan_publication(&planning);
    setup->alterations.failed |= planning.tables.failed;
    for (EACH_ITEM(struct followed, followed, planning.tables))
        tierce__buffer_free(&followed->slowed.texts);
    tierce__buffer_free(&planning.tables);
}

void tierce__setup_free(struct setup *setup) {
    tierce__buffer_free(&setup->warnings);
    tierce__buffer_free(&setup->obstacles);
    tierce__buffer_free(&setup->indexes);
    tierce__buffer_free(&setup->alterations);
}
