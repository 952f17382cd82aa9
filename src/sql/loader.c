/* A space's loads, as jobs for the pool. One load is a batch of one. */
#include "sql/loader.h"

#include "sql/fail.h"
#include "sql/lookup.h"
#include "sql/survey.h"

struct batch {
    struct lookup lookup;
    struct answer *answers;
    size_t count;
};

static enum outcome run_batch(struct connection *connection, void *user) {
    struct batch *batch = user;
    struct lookup *lookup = &batch->lookup;
    lookup->connection = connection;
    for (size_t i = 0; i < batch->count; i++)
        tierce__sql_answer_clear(&batch->answers[i]);
    enum outcome outcome = tierce__sql_fit(lookup->query, connection, &lookup->fits);
    return outcome == SQL_DONE ? tierce__sql_look_up(lookup, batch->answers, batch->count)
                               : outcome;
}

/* Completes every load, and returns what completing the last one did. */
static int answer_all(tierce_sql_query *query, struct answer *answers, size_t count) {
    int64_t left_ms = 0;
    for (size_t i = 0; i < count; i++)
        left_ms = max_i64(left_ms, tierce_load_time_left_ms(answers[i].load));
    struct batch batch = {.lookup.query = query, .answers = answers, .count = count};
    struct pool_job job = {run_batch, &batch, query->limit_ms, clock_now() + from_ms(left_ms + 1),
                           LEND_SHARED};
    enum outcome outcome = tierce__sql_pool_run(query->db->pool, &job);
    if (outcome == SQL_BAD_DATA && count > 1) {
        /* Halve the batch until the id at fault stands alone. */
        answer_all(query, answers, count / 2);
        return answer_all(query, answers + count / 2, count - count / 2);
    }
    struct cause why = outcome == SQL_DONE ? (struct cause){""} : tierce__sql_cause();
    if (outcome == SQL_DONE)
        query->space_dataset = batch.lookup.fits.dataset;
    int result = TIERCE_OK;
    for (struct answer *answer = answers; answer < answers + count; answer++) {
        result = outcome == SQL_DONE
                     ? tierce__sql_answer_complete(answer, query, &batch.lookup.fits)
                 : outcome == SQL_BAD_DATA ? tierce_load_reject(answer->load, why.text)
                 : outcome == SQL_LOST     ? tierce_load_unreachable(answer->load, why.text)
                                           : tierce_load_fail(answer->load, why.text);
        tierce__sql_answer_clear(answer);
    }
    return result;
}

static int normalize(const struct signature *signature, tierce_id id, tierce_sql_id *normal) {
    return signature->part_count
               ? tierce_sql_normalize_parts(signature->parts, signature->part_count, id.data,
                                            id.size, normal)
               : tierce_sql_normalize(TIERCE_SQL_NO_ID, id.data, id.size, normal);
}

/* TIERCE_LOAD if the id is in its normal form; any other load is completed here. */
static int screen(tierce_sql_query *query, tierce_load *load) {
    tierce_id id = tierce_load_id(load);
    tierce_sql_id normal;
    if (normalize(&query->signature, id, &normal) != TIERCE_OK) {
        if (query->asks_malformed &&
            tierce_sql_normalize(TIERCE_SQL_TEXT, id.data, id.size, &normal) == TIERCE_OK)
            return answer_all(query, &(struct answer){load, id, .malformed = true}, 1);
        return tierce_load_absent(load);
    }
    struct arguments arguments;
    if (compare_ids(id, (tierce_id){normal.data, normal.size}) == 0)
        return tierce__sql_arguments(&arguments, &query->signature, id) ? TIERCE_LOAD
                                                                        : tierce_load_absent(load);
    tierce__sql_fail(TIERCE_EINVAL, "the normal form of this id is %s; see tierce_sql_normalize%s",
                     sql_quote(normal.data).text, query->signature.is_named ? "_parts" : "");
    return tierce_load_reject(load, tierce__sql_cause().text);
}

int tierce__sql_load(tierce_load *load, const char *id, size_t id_len, void *user) {
    (void)id;
    (void)id_len;
    int result = screen(user, load);
    if (result != TIERCE_LOAD)
        return result;
    return answer_all(user, &(struct answer){.load = load, .id = tierce_load_id(load)}, 1);
}

int tierce__sql_load_many(tierce_load **loads, size_t count, void *user) {
    struct answer answers[WIDEST_BATCH];
    for (size_t next = 0; next < count;) {
        size_t taken = 0;
        for (; next < count && taken < WIDEST_BATCH; next++)
            if (screen(user, loads[next]) == TIERCE_LOAD)
                answers[taken++] =
                    (struct answer){.load = loads[next], .id = tierce_load_id(loads[next])};
        if (taken)
            answer_all(user, answers, taken);
    }
    return TIERCE_OK;
}
