#include "sql/connect/connection.h"

#include <stdlib.h>

#include "sql/connect/dial.h"
#include "sql/fail.h"

/* For each connection. Servers limit the total, and closed queries leave theirs behind. */
enum { MOST_STATEMENTS = 128 };

struct cached_statement {
    struct list link;
    uint64_t key;
    struct statement statement;
};

static void drop_statement(struct connection *connection, struct session *session,
                           struct list *link) {
    struct cached_statement *cached = CONTAINER_OF(link, struct cached_statement, link);
    struct statement *statement = &cached->statement;
    connection->driver->release(session, statement);
    for (size_t i = 0; i < statement->column_count; i++)
        free(statement->columns[i].name);
    free(statement->columns);
    free(statement->cells);
    tierce__buffer_free(&statement->order);
    free(cached);
}

static enum outcome prepare_new(struct connection *connection, const struct source *source,
                                struct statement *statement) {
    const struct driver *driver = connection->driver;
    struct rewritten text = {0};
    bool valid = !tierce__sql_rewrite(&text, driver->dialect, source->sql, &source->parameters);
    statement->arity = source->parameters.arity;
    statement->value_count = source->parameters.width * statement->arity;
    statement->order = text.order;
    memcpy(statement->bindings, source->bindings, sizeof statement->bindings);
    enum outcome outcome =
        valid ? driver->prepare(&connection->session, statement, text.sql.data) : SQL_FAILED;
    tierce__buffer_free(&text.sql);
    if (outcome != SQL_DONE)
        return outcome == SQL_BAD_DATA ? SQL_FAILED : outcome; /* no id was bound yet */
    if (!statement->column_count) {
        tierce__sql_fail(TIERCE_ELOAD, "the statement selects no columns");
        return SQL_FAILED;
    }
    statement->cells = calloc(statement->column_count, sizeof *statement->cells);
    return statement->cells ? SQL_DONE : tierce__sql_no_memory();
}

static bool is_bound_as(const struct statement *statement, const struct source *source) {
    const struct parameters *parameters = &source->parameters;
    return statement->value_count == parameters->width * parameters->arity &&
           !memcmp(statement->bindings, source->bindings,
                   parameters->arity * sizeof *source->bindings);
}

static struct cached_statement *find(const struct list *head, const struct source *source) {
    for (struct list *link = head->prev; link != head; link = link->prev) {
        struct cached_statement *cached = CONTAINER_OF(link, struct cached_statement, link);
        if (cached->key == source->key &&
            (source->key == ONE_OFF || is_bound_as(&cached->statement, source)))
            return cached;
    }
    return NULL;
}

enum outcome tierce__sql_prepare(struct connection *connection, const struct source *source,
                                 struct statement **statement) {
    struct list *head = &connection->statements;
    struct cached_statement *cached = find(head, source);
    if (cached && source->key != ONE_OFF) {
        list_remove(&cached->link);
        list_append(head, &cached->link);
        *statement = &cached->statement;
        return SQL_DONE;
    }
    if (cached || connection->statement_count == MOST_STATEMENTS) {
        struct list *dropped = cached ? &cached->link : head->next;
        list_remove(dropped);
        drop_statement(connection, &connection->session, dropped);
        connection->statement_count--;
    }
    cached = calloc(1, sizeof *cached);
    if (!cached)
        return tierce__sql_no_memory();
    enum outcome outcome = prepare_new(connection, source, &cached->statement);
    if (outcome != SQL_DONE) {
        /* Telling the server would replace the message. */
        drop_statement(connection, NULL, &cached->link);
        return outcome;
    }
    cached->key = source->key;
    list_append(head, &cached->link);
    connection->statement_count++;
    *statement = &cached->statement;
    return SQL_DONE;
}

void tierce__sql_connection_close(struct connection *connection) {
    tierce__sql_hang_up(connection->driver, &connection->session);
    for (struct list *link; (link = list_pop(&connection->statements));)
        drop_statement(connection, NULL, link);
    free(connection);
}
