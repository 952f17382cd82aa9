/* A pooler in statement mode holds no snapshot from one request to the next. So the catalog is
 * studied once to learn what to watch, then fingerprinted, and then studied again for the rules. */
#include "sql/drivers/postgres/rules/rules.h"

#include "base/hash.h"
#include "sql/drivers/postgres/rules/study.h"
#include "sql/fail.h"

enum { MOST_STUDIES = 4 };

/* One for each space, and then one for them all. */
struct fingerprints {
    struct region region;
    const char **queries;
    uint64_t *values;
};

static uint64_t hash_of(struct bytes sum) {
    return hash_bytes(sum.data, sum.size, 0);
}

static enum outcome write_queries(struct fingerprints *prints, const struct study *study) {
    size_t count = study->draft.brief->space_count;
    *prints = (struct fingerprints){0};
    prints->queries = REGION_NEW(&prints->region, const char *, count + 1);
    prints->values = REGION_NEW(&prints->region, uint64_t, count + 1);
    struct watchlist all = {0};
    tierce__set_add(&all.sets[WATCH_PUBLICATION_NAME], bytes_of(study->draft.brief->publication));
    for (size_t i = 0; i <= count && prints->queries; i++) {
        struct buffer sql = {0};
        if (i < count)
            tierce__watchlist_merge(&all, &study->watches[i]);
        tierce__watchlist_write(&sql, i < count ? &study->watches[i] : &all,
                                major_version(study->catalog.session));
        prints->queries[i] = tierce__region_take(&prints->region, &sql);
    }
    tierce__watchlist_free(&all);
    return prints->region.failed ? tierce__sql_no_memory() : SQL_DONE;
}

static bool read_sum(const struct cell *cells, void *fingerprint) {
    *(uint64_t *)fingerprint = hash_of((struct bytes){cells->data, cells->size});
    return true;
}

/* That of them all comes first, so that it shows whatever the others have missed. */
static enum outcome take_fingerprints(struct fingerprints *prints, const struct session *session,
                                      size_t count) {
    enum outcome outcome = SQL_DONE;
    for (size_t i = count + 1; i-- > 0 && outcome == SQL_DONE;) {
        struct buffer sql = {0};
        tierce__buffer_format(&sql, "SELECT to_json(coalesce((%s), ''))", prints->queries[i]);
        json_t *sum;
        outcome = tierce__postgres_ask(session, &sql, &sum);
        prints->values[i] =
            hash_of((struct bytes){json_string_value(sum), json_string_length(sum)});
        json_decref(sum);
    }
    return outcome == SQL_BAD_DATA ? SQL_FAILED : outcome;
}

static bool watch_the_same(const struct fingerprints *a, const struct fingerprints *b,
                           size_t count) {
    bool same = a->queries && b->queries;
    for (size_t i = 0; same && i <= count; i++)
        same = strcmp(a->queries[i], b->queries[i]) == 0;
    return same;
}

static enum outcome make_book(struct study *study, const struct fingerprints *prints,
                              struct rulebook **book) {
    struct draft *draft = &study->draft;
    size_t count = draft->brief->space_count;
    const char *query = tierce__region_format(&draft->region, "%s", prints->queries[count]);
    uint64_t *values = REGION_NEW(&draft->region, uint64_t, count);
    if (!values || !(*book = tierce__draft_bind(draft)))
        return tierce__sql_no_memory();
    (*book)->fingerprint = prints->values[count];
    (*book)->space_fingerprints = memcpy(values, prints->values, count * sizeof *values);
    (*book)->fingerprint_query =
        source_of(tierce__follow_statement_key(draft->brief), query, (struct names){0});
    return SQL_DONE;
}

enum outcome tierce__postgres_derive(struct connection *loads, const struct brief *brief,
                                     struct rulebook **book) {
    struct fingerprints before = {0};
    enum outcome outcome = SQL_DONE;
    *book = NULL;
    for (int i = 0; i < MOST_STUDIES && outcome == SQL_DONE && !*book; i++) {
        struct study study;
        struct fingerprints next = {0};
        outcome = tierce__postgres_study(&study, &loads->session, brief);
        if (outcome == SQL_DONE)
            outcome = write_queries(&next, &study);
        if (outcome == SQL_DONE)
            outcome = watch_the_same(&before, &next, brief->space_count)
                          ? make_book(&study, &before, book)
                          : take_fingerprints(&next, &loads->session, brief->space_count);
        tierce__study_free(&study);
        tierce__region_free(&before.region);
        before = next;
    }
    tierce__region_free(&before.region);
    if (outcome != SQL_DONE || *book)
        return outcome;
    tierce__sql_fail(TIERCE_ELOAD, "the followed tables kept being altered while they were read");
    return SQL_FAILED;
}

enum outcome tierce__postgres_fingerprint(struct connection *loads, const struct rulebook *book,
                                          uint64_t *fingerprint) {
    struct statement *statement;
    enum outcome outcome = tierce__sql_prepare(loads, &book->fingerprint_query, &statement);
    return outcome == SQL_DONE
               ? sql_execute(loads, statement, &(struct execution){NULL, read_sum, fingerprint})
               : outcome;
}
