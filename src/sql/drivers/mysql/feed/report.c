#include "sql/drivers/mysql/feed/report.h"

#include <stdarg.h>
#include <stdio.h>

#include "sql/drivers/mysql/feed/feed.h"
#include "sql/drivers/mysql/rules/study.h"
#include "sql/follow/words.h"

enum { LIMIT_MS = 10000 };

struct reporting {
    const struct brief *brief;
    struct buffer *out;
    struct binlog_server server;
    struct cause first_error;
};

static void note_error(struct reporting *reporting, const char *space, const char *cause) {
    if (!*reporting->first_error.text)
        snprintf(reporting->first_error.text, ERROR_SIZE, "%s%s%s%s", space ? "space " : "",
                 space ? space : "", space ? ": " : "", cause);
    tierce__buffer_format(reporting->out, "%serror: %s\n", space ? "  " : "", cause);
}

/* Unless the space, whose lines begin at `start`, has it already. */
__attribute__((format(printf, 3, 4))) static void add_line(struct buffer *out, size_t start,
                                                           const char *format, ...) {
    char line[2 * ERROR_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    make_one_line(line);
    if (!out->failed && !memmem(out->data + start, out->size - start, line, strlen(line)))
        tierce__buffer_format(out, "  %s\n", line);
}

static void warn_of_entry(struct buffer *out, size_t start, const struct entry *entry) {
    const struct relation *table = relation_of(entry->family.head);
    if (table->has_old_times)
        add_line(out, start,
                 "warning: each change to %s clears the space, since it stores times in the format "
                 "of MariaDB 5.3; ALTER TABLE with FORCE renews that",
                 table->table.name);
    for (size_t i = 0; i < entry->rule.column_count; i++)
        if (table->facts[entry->rule.types[i] - table->table.columns].layout.coding == CODING_NONE)
            add_line(out, start,
                     "warning: each change to %s clears the space, since the feed cannot read the "
                     "value of %s",
                     table->table.name, entry->rule.types[i]->quoted);
    for (const struct hop *hop = entry->hops; hop && hop < entry->hops + entry->hop_count; hop++) {
        const struct relation *joined = relation_of(hop->family.head);
        bool has_index = !hop->column_count;
        for (size_t i = 0; i < hop->column_count; i++)
            has_index |= joined->facts[hop->columns[i] - joined->table.columns].leads_index;
        if (!has_index)
            add_line(out, start, "warning: a look-up reads all of %s; add an index on %s",
                     joined->table.name, hop->columns[hop->column_count - 1]->quoted);
    }
}

static void write_space(struct reporting *reporting, const struct mysql_study *study,
                        size_t space) {
    struct buffer *out = reporting->out;
    const char *name = reporting->brief->spaces[space].name;
    size_t start = out->size;
    tierce__buffer_format(out, "space %s:\n", name);
    tierce__write_rules(out, &study->draft, space);
    for (EACH_ITEM(struct dependence, each, study->dependences))
        if (each->space == space && each->cascade && !reporting->server.logs_cascades)
            add_line(out, start, "%s %s clears the space, since the binlog lacks its cascade to %s",
                     !each->cascade->on_update   ? "a delete from"
                     : !each->cascade->on_delete ? "a change of key in"
                                                 : "a delete or change of key in",
                     each->relation->table.name, each->reached->table.name);
    for (EACH_ITEM(struct entry, entry, study->draft.entries))
        if (entry->rule.space == space &&
            tierce__entry_acts(&study->draft, entry, entry->family.head))
            warn_of_entry(out, start, entry);
    if (study->notes[space])
        add_line(out, start, "note: %s", study->notes[space]);
    if (study->draft.refusals[space])
        note_error(reporting, name, study->draft.refusals[space]);
}

static enum outcome write_spaces(struct connection *loads, void *user) {
    struct reporting *reporting = user;
    struct mysql_study study;
    enum outcome outcome = tierce__mysql_study(&study, loads, reporting->brief);
    for (size_t i = 0; i < reporting->brief->space_count && outcome == SQL_DONE; i++)
        write_space(reporting, &study, i);
    tierce__mysql_study_free(&study);
    return outcome;
}

/* No statement tells whether the user may read the binlog, so it begins to. */
static enum outcome try_feed(struct reporting *reporting) {
    static const struct layouts none = {0};
    struct dump dump = {.brief = reporting->brief};
    struct gtids seen = {0};
    tierce__binlog_adopt(&dump.binlog, &none);
    enum outcome outcome = tierce__mysql_dump_connect(&dump);
    reporting->server = dump.server;
    if (outcome == SQL_DONE && !dump.server.fault_count &&
        (outcome = tierce__mysql_ask_loads(&dump, &seen)) == SQL_DONE &&
        (outcome = tierce__mysql_find_end(&dump.beside, &dump.server, &dump.end)) == SQL_DONE)
        outcome = tierce__mysql_dump_begin(&dump, NULL, dump.end.position);
    tierce__buffer_free(&seen.ranges);
    tierce__mysql_dump_close(&dump);
    return outcome;
}

int tierce__mysql_report(const struct brief *brief, struct buffer *report) {
    struct reporting reporting = {brief, .out = report};
    const struct binlog_server *server = &reporting.server;
    if (try_feed(&reporting) != SQL_DONE)
        note_error(&reporting, NULL, tierce__sql_cause().text);
    for (size_t i = 0; i < server->fault_count; i++)
        note_error(&reporting, NULL, server->faults[i].text);
    struct pool_job job = {write_spaces, &reporting, LIMIT_MS, clock_now() + from_ms(LIMIT_MS),
                           LEND_EXTRA};
    if ((server->name.hash || brief->primary != brief->db) &&
        tierce__sql_pool_run(brief->db->pool, &job) != SQL_DONE)
        note_error(&reporting, NULL, tierce__sql_cause().text);
    if (server->has_minimal_rows)
        buffer_text(report, "warning: binlog_row_image is MINIMAL, so a change clears each space "
                            "whose rule needs more than the primary key; set it to FULL\n");
    if (server->compresses)
        buffer_text(report, "warning: the server compresses its binlog, and each compressed change "
                            "clears the spaces; turn that off\n");
    if (server->name.hash && !server->has_gtids)
        buffer_text(report, "note: gtid_mode is OFF, so a failover clears the spaces\n");
    return tierce__sql_fail(*reporting.first_error.text ? TIERCE_ELOAD : TIERCE_OK, "%s",
                            reporting.first_error.text);
}
