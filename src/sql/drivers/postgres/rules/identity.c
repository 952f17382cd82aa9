#include "sql/drivers/postgres/rules/identity.h"

static size_t kept(const struct columns *columns) {
    return columns->count < MOST_INDEX_COLUMNS ? columns->count : MOST_INDEX_COLUMNS;
}

bool tierce__columns_have(const struct columns *columns, const struct table_column *column) {
    for (size_t i = 0; i < kept(columns); i++)
        if (columns->each[i] == column)
            return true;
    return false;
}

void tierce__columns_add(struct columns *columns, const struct table_column *column) {
    if (column && !tierce__columns_have(columns, column) && columns->count++ < MOST_INDEX_COLUMNS)
        columns->each[columns->count - 1] = column;
}

void tierce__columns_write(struct buffer *out, const struct columns *columns) {
    for (size_t i = 0; i < kept(columns); i++)
        tierce__buffer_format(out, "%s%s", i ? ", " : "", columns->each[i]->quoted);
}

bool tierce__columns_fit_index(const struct columns *columns) {
    enum { MOST_PADDING = 8 };
    size_t width = 0;
    for (size_t i = 0; i < kept(columns); i++)
        width += columns->each[i]->width + MOST_PADDING;
    return columns->count <= MOST_INDEX_COLUMNS && width <= WIDEST_INDEX_ENTRY;
}

/* From version 18, updates fail if the identity has a generated column that is not published. */
static bool is_harmful(const struct catalog *catalog, const struct table_column *column) {
    enum { FIRST_TO_REFUSE_GENERATED = 18 };
    return column->is_generated && major_version(catalog->session) >= FIRST_TO_REFUSE_GENERATED;
}

bool tierce__may_publish(const struct catalog *catalog, const struct relation *table) {
    bool has_identity = table->identity == IDENTITY_FULL;
    for (size_t i = 0; i < table->table.column_count; i++) {
        const struct table_column *column = &table->table.columns[i];
        if (column->has_old && is_harmful(catalog, column))
            return false;
        has_identity |= column->has_old;
    }
    return has_identity;
}

static bool covers(const struct index *index, const struct columns *wanted) {
    struct columns all = {0};
    for (size_t i = 0; i < index->column_count; i++)
        tierce__columns_add(&all, index->columns[i]);
    bool covers = wanted->count <= all.count;
    for (size_t i = 0; covers && i < wanted->count; i++)
        covers = tierce__columns_have(&all, wanted->each[i]);
    return covers;
}

/* The primary key, or else the key with the fewest columns. */
static const struct index *key_covering(const struct relation *table,
                                        const struct columns *wanted) {
    const struct index *best = NULL;
    for (const struct index *index = table->indexes; index < table->indexes + table->index_count;
         index++) {
        bool is_usable = index->is_key && covers(index, wanted);
        for (size_t i = 0; is_usable && i < index->column_count; i++)
            is_usable = !index->columns[i]->is_generated;
        if (is_usable && (!best || index->is_primary ||
                          (!best->is_primary && index->column_count < best->column_count)))
            best = index;
    }
    return best;
}

/* It holds a whole key, so no write can break its uniqueness. */
static bool extend_key(const struct relation *table, struct columns *columns) {
    const struct index *key = key_covering(table, &(struct columns){0});
    for (size_t i = 0; key && i < key->column_count; i++)
        tierce__columns_add(columns, key->columns[i]);
    bool is_possible = key && tierce__columns_fit_index(columns);
    for (size_t i = 0; is_possible && i < columns->count; i++)
        is_possible = !columns->each[i]->is_nullable && !columns->each[i]->is_generated;
    return is_possible;
}

struct identity tierce__choose_identity(const struct catalog *catalog, const struct relation *table,
                                        const struct columns *needed) {
    bool is_enough = tierce__is_published(catalog, table) || tierce__may_publish(catalog, table);
    for (size_t i = 0; i < kept(needed); i++)
        is_enough &= needed->each[i]->has_old;
    if (is_enough)
        return (struct identity){.choice = KEEP_IDENTITY};
    bool is_shared = false, is_filtered = false, has_harmful_column = false;
    for (const struct relation *each = table; each; each = partition_parent(each)) {
        is_shared |= each->is_listed_elsewhere;
        is_filtered |= each->is_filtered_elsewhere;
    }
    if (is_filtered || (table->is_filtered && !catalog->publication.is_ours))
        return (struct identity){NO_SAFE_IDENTITY,
                                 .obstacle = "a publication filters it, and with another replica "
                                             "identity its updates could fail"};
    /* Another feed's readers go on getting each old value that they get now. */
    struct identity identity = {USE_INDEX, .columns = *needed};
    for (size_t i = 0; i < table->table.column_count; i++) {
        const struct table_column *column = &table->table.columns[i];
        has_harmful_column |= is_harmful(catalog, column);
        if (is_shared && column->has_old)
            tierce__columns_add(&identity.columns, column);
    }
    identity.index = key_covering(table, &identity.columns);
    identity.choice = identity.index                         ? USE_INDEX
                      : extend_key(table, &identity.columns) ? USE_NEW_INDEX
                      : has_harmful_column                   ? NO_SAFE_IDENTITY
                                                             : USE_FULL;
    identity.obstacle =
        "it has a generated column, which rules out REPLICA IDENTITY FULL; give it a "
        "unique index on columns that are NOT NULL, with those that its rules need";
    return identity;
}
