/* Questions to the server that are answered in JSON. Each is one transaction and one round trip,
 * and leaves nothing behind, so it may go through any pooler. Outcomes are those of
 * tierce__postgres_finish_trial. */
#ifndef TIERCE_SQL_POSTGRES_ASK_H
#define TIERCE_SQL_POSTGRES_ASK_H

#include <jansson.h>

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

#endif
