/* Questions to the server that are answered in JSON. Each is one transaction and one round trip,
 * and leaves nothing behind, so it may go through any pooler. Outcomes are those of
 * tierce__postgres_finish_trial. */
#ifndef TIERCE_SQL_POSTGRES_ASK_H
#define TIERCE_SQL_POSTGRES_ASK_H

#include <jansson.h>

#include "base/bytes.h"
#include "sql/drivers/postgres/postgres.h"

/* Objects below this id come with the server. */
#define FIRST_USER_OID "16384"

/* `*answers` gets an array, with the value of each statement that selects one of type json. */
enum outcome tierce__postgres_ask_all(const struct session *session, const char *const *statements,
                                      size_t count, json_t **answers);

/* One such statement, which it frees. The answer may be null. */
enum outcome tierce__postgres_ask(const struct session *session, struct buffer *sql,
                                  json_t **answer);

static inline int major_version(const struct session *session) {
    return PQserverVersion(connection_of(session)) / 10000;
}

/* A member that is missing or null reads as "", false or 0. */
static inline const char *text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static inline bool is_true_at(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

static inline uint64_t number_at(const json_t *object, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

/* For the brackets of a `for`, with an array that has no NULL in it, or is NULL itself. */
#define EACH_VALUE(value, array)                                                                   \
    size_t value##_index = 0;                                                                      \
    ((value) = json_array_get(array, value##_index));                                              \
    value##_index++

/* ---- Sets of names or ids, to ask about. Start from {0}. ---- */

struct set {
    struct buffer texts; /* each with its NUL, in the order of their coming */
    size_t count;
};

/* A name is cut as the server would cut it. One that is not UTF-8 is left out. */
void tierce__set_add(struct set *set, struct bytes name);
void tierce__set_add_id(struct set *set, uint64_t id);
void tierce__set_merge(struct set *set, const struct set *more);
bool tierce__set_has(const struct set *set, const char *name);

/* For the brackets of a `for`. */
#define EACH_NAME(name, set)                                                                       \
    const char *name = (set).texts.data;                                                           \
    (set).count && (name) < (set).texts.data + (set).texts.size;                                   \
    (name) += strlen(name) + 1

void tierce__postgres_write_literal(struct buffer *sql, const char *text);

/* Appends `text`, with an array literal of `sets[0]` for each "$a", of `sets[1]` for "$b", and so
 * on. */
void tierce__postgres_write_sets(struct buffer *sql, const char *text, const struct set *sets);

#endif
