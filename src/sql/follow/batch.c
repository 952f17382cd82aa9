#include "sql/follow/batch.h"

#include <stdio.h>
#include <stdlib.h>

#include "sql/fail.h"

enum { MOST_CHANGES = 4096, MOST_TRANSACTIONS = 4096, MOST_LOOKUPS = 128, MOST_TEXT = 1 << 20 };

/* Past this many keys for one transaction or one look-up, a clear is cheaper. */
enum { MOST_KEYS_OF_A_TRANSACTION = 100000, MOST_KEYS_FOUND = 10000, COST_OF_A_LOOKUP = 100 };

#define CLEAR_INTERVAL (100 * MILLISECOND)
#define LOG_INTERVAL (60 * SECOND)

/* Their texts lie in the batch's, which move as they grow. */
struct noted_change {
    size_t space, start, size;
    tierce_feed_scope kind;
};

struct noted_lookup {
    const struct table_rules *table;
    const struct rule *rule;
    size_t start, size; /* of its values, each followed by a NUL */
};

static const struct {
    const char *name, *words;
} causes[TIERCE_SQL_CAUSES] = {
    {"start", "it had no position to resume from, or the database restarted"},
    {"schema", "a table, a view or the publication was altered"},
    {"truncate", "the table was emptied"},
    {"rule", "that is the rule for the table"},
    {"column", "a change did not say which keys it concerns, and tierce check may have a cure"},
    {"size", "the changes concerned too many keys"},
    {"lookup", "a look-up failed"},
    {"unknown", "a change could not be read"},
};

const char *tierce_sql_cause_name(tierce_sql_cause cause) {
    return (unsigned)cause < TIERCE_SQL_CAUSES ? causes[cause].name : NULL;
}

bool tierce__batch_init(struct batch *batch, struct watch *watch) {
    *batch = (struct batch){.watch = watch,
                            .spaces = calloc(watch->brief->space_count, sizeof *batch->spaces)};
    return batch->spaces;
}

void tierce__batch_free(struct batch *batch) {
    free(batch->spaces);
    tierce__buffer_free(&batch->transactions);
    tierce__buffer_free(&batch->lookups);
    tierce__buffer_free(&batch->changes);
    tierce__buffer_free(&batch->texts);
}

/* ---- Noting the work ---- */

/* `table` may be NULL. After a failed look-up, tierce_error has its cause. */
static void note_clear(struct batch *batch, size_t space, const struct table_rules *table,
                       tierce_sql_cause cause) {
    struct space_work *work = &batch->spaces[space];
    tierce_sql_feed_info *info = &batch->watch->draft;
    if (work->is_to_clear)
        return;
    work->is_to_clear = true;
    batch->spaces_to_clear++;
    info->clears[cause]++;
    bool has_error = cause == TIERCE_SQL_CAUSE_LOOKUP;
    snprintf(info->last_clear, sizeof info->last_clear, "%s%s%s: %s%s%s",
             batch->watch->brief->spaces[space].name, table ? ", for " : "",
             table ? table->name : "", causes[cause].words, has_error ? ": " : "",
             has_error ? tierce_error() : "");
    int64_t now = clock_now();
    if (!table || cause == TIERCE_SQL_CAUSE_RULE ||
        (work->logged_at[cause] && now < work->logged_at[cause] + LOG_INTERVAL))
        return;
    work->logged_at[cause] = now;
    tierce__watch_log(batch->watch, TIERCE_LOG_WARNING, "clears the space %s", info->last_clear);
}

void tierce__batch_clear_all(struct batch *batch, tierce_sql_cause cause) {
    for (size_t i = 0; i < batch->watch->brief->space_count; i++)
        if (!batch->book->refusals[i])
            note_clear(batch, i, NULL, cause);
    int64_t now = clock_now();
    if (cause == TIERCE_SQL_CAUSE_UNKNOWN && batch->warned_at &&
        now < batch->warned_at + LOG_INTERVAL)
        return;
    batch->warned_at = cause == TIERCE_SQL_CAUSE_UNKNOWN ? now : batch->warned_at;
    tierce__watch_log(batch->watch,
                      cause == TIERCE_SQL_CAUSE_UNKNOWN ? TIERCE_LOG_WARNING : TIERCE_LOG_INFO,
                      "clears its spaces: %s", causes[cause].words);
}

void tierce__batch_clear_altered(struct batch *batch, const struct rulebook *old) {
    const struct rulebook *book = batch->book;
    for (size_t i = 0; i < batch->watch->brief->space_count; i++) {
        if (book->refusals[i] ||
            (!old->refusals[i] && old->space_fingerprints[i] == book->space_fingerprints[i]))
            continue;
        note_clear(batch, i, NULL, TIERCE_SQL_CAUSE_SCHEMA);
        tierce__watch_log(batch->watch, TIERCE_LOG_INFO, "clears the space %s: %s",
                          batch->watch->brief->spaces[i].name,
                          causes[TIERCE_SQL_CAUSE_SCHEMA].words);
    }
}

/* The whole transaction is visible before the clear is sent, so its other rows add nothing. */
static void clear_for_transaction(struct batch *batch, const struct table_rules *table,
                                  const struct rule *rule, tierce_sql_cause cause) {
    note_clear(batch, rule->space, table, cause);
    batch->spaces[rule->space].cost = SIZE_MAX;
}

static void note_change(struct batch *batch, size_t space, enum aim aim, const tierce_sql_id *id) {
    struct noted_change change = {space, batch->texts.size, id->size,
                                  aim == AIM_KEY ? TIERCE_FEED_KEY : TIERCE_FEED_PREFIX};
    buffer_append(&batch->texts, id->data, id->size + 1);
    buffer_append(&batch->changes, &change, sizeof change);
}

static bool is_noted(const struct batch *batch, const struct noted_lookup *lookup) {
    const struct noted_lookup *noted = (const struct noted_lookup *)batch->lookups.data;
    for (size_t i = 0; i < ITEM_COUNT(batch->lookups, *noted); i++)
        if (noted[i].rule == lookup->rule && noted[i].size == lookup->size &&
            !memcmp(batch->texts.data + noted[i].start, batch->texts.data + lookup->start,
                    lookup->size))
            return true;
    return false;
}

static void note_lookup(struct batch *batch, const struct table_rules *table,
                        const struct rule *rule, const struct field *fields) {
    bool is_known = true;
    for (size_t i = 0; i < rule->column_count; i++) {
        if (fields[i].state == FIELD_NULL)
            return;
        is_known &= fields[i].state == FIELD_TEXT;
    }
    if (!is_known || batch->avoids_lookups) {
        clear_for_transaction(batch, table, rule,
                              is_known ? TIERCE_SQL_CAUSE_SIZE : TIERCE_SQL_CAUSE_COLUMN);
        return;
    }
    struct noted_lookup lookup = {table, rule, .start = batch->texts.size};
    for (size_t i = 0; i < rule->column_count; i++) {
        buffer_append(&batch->texts, fields[i].text.data, fields[i].text.size);
        buffer_byte(&batch->texts, '\0');
    }
    lookup.size = batch->texts.size - lookup.start;
    if (batch->texts.failed || is_noted(batch, &lookup)) {
        batch->texts.size = lookup.start;
        return;
    }
    buffer_append(&batch->lookups, &lookup, sizeof lookup);
    batch->spaces[rule->space].cost += COST_OF_A_LOOKUP;
}

static void apply_rule(struct batch *batch, const struct table_rules *table,
                       const struct rule *rule, const struct field *fields) {
    struct space_work *work = &batch->spaces[rule->space];
    if (work->cost == SIZE_MAX)
        return;
    if (rule->kind == RULE_LOOKUP) {
        note_lookup(batch, table, rule, fields);
        return;
    }
    tierce_sql_id id;
    enum aim aim = tierce__rule_aim(batch->watch->brief, rule, fields, &id);
    if (aim == AIM_SPACE) {
        clear_for_transaction(batch, table, rule, TIERCE_SQL_CAUSE_COLUMN);
    } else if (aim != AIM_NOTHING) {
        note_change(batch, rule->space, aim, &id);
        work->cost++;
    }
}

/* False if the transaction's further changes make no difference to the rule's space. */
static bool concerns(struct batch *batch, const struct table_rules *table,
                     const struct rule *rule) {
    struct space_work *work = &batch->spaces[rule->space];
    if (work->transaction != batch->watch->draft.transactions) {
        work->transaction = batch->watch->draft.transactions;
        work->cost = 0;
    }
    if (work->is_to_clear)
        work->cost = SIZE_MAX;
    if (work->cost >= MOST_KEYS_OF_A_TRANSACTION && work->cost != SIZE_MAX)
        clear_for_transaction(batch, table, rule, TIERCE_SQL_CAUSE_SIZE);
    return work->cost != SIZE_MAX;
}

static bool is_same(const struct field *one, const struct field *other) {
    return one->state == other->state && bytes_equal(one->text, other->text);
}

static void take_row(struct batch *batch, const struct table_rules *table, const struct rule *rule,
                     const struct message *row) {
    struct field before[MOST_RULE_COLUMNS], after[MOST_RULE_COLUMNS];
    bool has_moved = !row->after;
    for (size_t i = 0; i < rule->column_count; i++) {
        size_t at = 0;
        while (at < row->column_count && strcmp(row->columns[at], rule->columns[i]) != 0)
            at++;
        const struct field unknown = {FIELD_UNKNOWN, {"", 0}};
        before[i] = row->before && at < row->column_count ? row->before[at] : unknown;
        after[i] = row->after && at < row->column_count ? row->after[at] : unknown;
        has_moved |= !is_same(&before[i], &after[i]);
    }
    if (row->before && has_moved)
        apply_rule(batch, table, rule, before);
    if (row->after)
        apply_rule(batch, table, rule, after);
}

static void take_change(struct batch *batch, uint64_t table_id, const struct message *message) {
    const struct table_rules *table = tierce__rules_of(batch->book, table_id);
    for (size_t i = 0; table && i < table->rule_count; i++) {
        const struct rule *rule = &table->rules[i];
        if (!concerns(batch, table, rule))
            continue;
        if (message->kind == MESSAGE_EMPTIED)
            clear_for_transaction(batch, table, rule, TIERCE_SQL_CAUSE_TRUNCATE);
        else if (message->kind == MESSAGE_ALTERED)
            clear_for_transaction(batch, table, rule, TIERCE_SQL_CAUSE_SCHEMA);
        else if (message->kind == MESSAGE_OBSCURE)
            clear_for_transaction(batch, table, rule, TIERCE_SQL_CAUSE_UNKNOWN);
        else if (message->kind == MESSAGE_CASCADED || rule->kind == RULE_CLEAR)
            clear_for_transaction(batch, table, rule, TIERCE_SQL_CAUSE_RULE);
        else
            take_row(batch, table, rule, message);
    }
}

void tierce__batch_take(struct batch *batch, const struct message *message) {
    tierce_sql_feed_info *info = &batch->watch->draft;
    if (message->kind == MESSAGE_BEGIN) {
        /* Even one that makes no work is waited for, since a later clear must come after it. */
        info->transactions++;
        buffer_append(&batch->transactions, &message->transaction, sizeof message->transaction);
        batch->position = message->position;
    } else if (message->kind == MESSAGE_GAP) {
        tierce__batch_clear_all(batch, TIERCE_SQL_CAUSE_START);
    } else if (message->kind == MESSAGE_OBSCURE && !message->table_count) {
        tierce__batch_clear_all(batch, TIERCE_SQL_CAUSE_UNKNOWN);
    } else if (message->kind != MESSAGE_PROGRESS && message->kind != MESSAGE_NO_CHANGE) {
        info->rows += message->kind == MESSAGE_ROW;
        for (size_t i = 0; i < message->table_count; i++)
            take_change(batch, message->tables[i], message);
    }
}

static bool has_failed(const struct batch *batch) {
    return batch->transactions.failed || batch->lookups.failed || batch->changes.failed ||
           batch->texts.failed;
}

bool tierce__batch_is_full(const struct batch *batch) {
    return ITEM_COUNT(batch->changes, struct noted_change) >= MOST_CHANGES ||
           ITEM_COUNT(batch->transactions, uint64_t) >= MOST_TRANSACTIONS ||
           ITEM_COUNT(batch->lookups, struct noted_lookup) >= MOST_LOOKUPS ||
           batch->texts.size >= MOST_TEXT || has_failed(batch);
}

int64_t tierce__batch_due_at(const struct batch *batch) {
    if (batch->changes.size || batch->lookups.size || tierce__batch_is_full(batch))
        return 0;
    int64_t at = NEVER;
    for (size_t i = 0; batch->spaces_to_clear && i < batch->watch->brief->space_count; i++)
        if (batch->spaces[i].is_to_clear)
            at = min_i64(at, batch->spaces[i].cleared_at + CLEAR_INTERVAL);
    return at;
}

struct horizon tierce__batch_horizon(const struct batch *batch) {
    return (struct horizon){(const uint64_t *)batch->transactions.data,
                            ITEM_COUNT(batch->transactions, uint64_t), .position = batch->position};
}

/* ---- Doing it ---- */

struct finding {
    struct batch *batch;
    const struct noted_lookup *lookup;
    size_t column_count, rows;
};

static bool take_found(const struct cell *cells, void *user) {
    struct finding *finding = user;
    struct batch *batch = finding->batch;
    const struct rule *rule = finding->lookup->rule;
    tierce_sql_id id;
    if (++finding->rows > MOST_KEYS_FOUND ||
        ITEM_COUNT(batch->changes, struct noted_change) > MOST_KEYS_OF_A_TRANSACTION) {
        note_clear(batch, rule->space, finding->lookup->table, TIERCE_SQL_CAUSE_SIZE);
        return finding->rows <= 2 * (size_t)MOST_KEYS_FOUND; /* giving up costs the connection */
    }
    enum aim aim = tierce__lookup_aim(batch->watch->brief, rule, cells, finding->column_count, &id);
    if (aim == AIM_SPACE)
        note_clear(batch, rule->space, finding->lookup->table, TIERCE_SQL_CAUSE_COLUMN);
    else if (aim != AIM_NOTHING)
        note_change(batch, rule->space, aim, &id);
    return true;
}

static enum outcome run_lookup(struct batch *batch, const struct noted_lookup *lookup,
                               struct connection *loads) {
    tierce_id values[MOST_RULE_COLUMNS];
    const char *text = batch->texts.data + lookup->start;
    for (size_t i = 0; i < lookup->rule->column_count; text += values[i++].size + 1)
        values[i] = (tierce_id){text, strlen(text)}; /* they are sent before a row is noted */
    struct statement *statement;
    sql_renew_deadline(loads);
    batch->watch->draft.lookups++;
    enum outcome outcome = tierce__sql_prepare(loads, &lookup->rule->lookup, &statement);
    if (outcome != SQL_DONE)
        return outcome;
    struct finding finding = {batch, lookup, .column_count = statement->column_count};
    return sql_execute(loads, statement, &(struct execution){values, take_found, &finding});
}

enum outcome tierce__batch_look_up(struct batch *batch, struct connection *loads) {
    for (; batch->lookups.size && !has_failed(batch);
         batch->lookups.size -= sizeof(struct noted_lookup)) {
        const struct noted_lookup *lookup =
            (const struct noted_lookup *)(batch->lookups.data + batch->lookups.size) - 1;
        if (batch->spaces[lookup->rule->space].is_to_clear)
            continue;
        enum outcome outcome = run_lookup(batch, lookup, loads);
        if (outcome != SQL_DONE)
            note_clear(batch, lookup->rule->space, lookup->table, TIERCE_SQL_CAUSE_LOOKUP);
        if (spoils_connection(outcome))
            return outcome;
    }
    return SQL_DONE;
}

static int send_clears(struct batch *batch, tierce_feed *feed, bool is_urgent) {
    int64_t now = clock_now();
    for (size_t i = 0; batch->spaces_to_clear && i < batch->watch->brief->space_count; i++) {
        struct space_work *work = &batch->spaces[i];
        if (!work->is_to_clear || (!is_urgent && now < work->cleared_at + CLEAR_INTERVAL))
            continue;
        int taken = tierce_feed_send(feed, &(tierce_feed_change){i, .kind = TIERCE_FEED_SPACE}, 1);
        if (taken < 1)
            return taken < 0 ? taken : TIERCE_BUSY;
        work->is_to_clear = false;
        work->cleared_at = now;
        batch->spaces_to_clear--;
    }
    return TIERCE_OK;
}

static int send_changes(struct batch *batch, tierce_feed *feed) {
    const struct noted_change *noted = (const struct noted_change *)batch->changes.data;
    for (size_t left; (left = ITEM_COUNT(batch->changes, *noted) - batch->changes_sent);) {
        tierce_feed_change changes[512];
        size_t count = left < COUNT_OF(changes) ? left : COUNT_OF(changes);
        for (size_t i = 0; i < count; i++) {
            const struct noted_change *each = &noted[batch->changes_sent + i];
            changes[i] = (tierce_feed_change){
                each->space, each->kind, {batch->texts.data + each->start, each->size}};
        }
        int taken = tierce_feed_send(feed, changes, count);
        if (taken < 1)
            return taken < 0 ? taken : TIERCE_BUSY;
        batch->changes_sent += (size_t)taken;
        batch->watch->draft.invalidations += (size_t)taken;
    }
    return TIERCE_OK;
}

int tierce__batch_send(struct batch *batch, tierce_feed *feed, bool is_urgent) {
    if (has_failed(batch))
        return sql_out_of_memory();
    int result = send_changes(batch, feed);
    if (result != TIERCE_OK || (result = send_clears(batch, feed, is_urgent)) != TIERCE_OK)
        return result;
    batch->transactions.size = batch->changes.size = batch->texts.size = batch->changes_sent = 0;
    return TIERCE_OK;
}
