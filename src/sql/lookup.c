#include "sql/lookup.h"

#include "sql/fail.h"
#include "sql/survey.h"

/* One statement's way through its rows. */
struct pass {
    struct lookup *lookup;
    bool batched;
    struct layout layout;
    struct answer *asked[WIDEST_BATCH]; /* in order of id */
    size_t count;

    /* The first row whose id_column holds no id that was asked for. */
    bool has_stray;
    bool stray_is_text;
    tierce_sql_id stray; /* empty if it holds no id at all */
};

static size_t first_with_id(const struct pass *pass, tierce_id id) {
    size_t low = 0;
    for (size_t high = pass->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (compare_ids(pass->asked[middle]->id, id) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add_row(const struct pass *pass, struct answer *answer) {
    const tierce_sql_query *query = pass->lookup->query;
    answer->undecided |= pass->batched && answer->rows == query->agreement.most_rows;
    if (!answer->rejected && !answer->undecided)
        tierce__sql_answer_add_row(answer, query, &pass->lookup->fit, &pass->layout);
}

static bool visit_row(const struct cell *cells, void *user) {
    struct pass *pass = user;
    size_t column = pass->layout.id;
    if (column == NO_COLUMN) {
        add_row(pass, pass->asked[0]);
        return true;
    }
    tierce_sql_id found;
    if (!tierce__sql_cell_id(pass->lookup->query->id_type, &cells[column], &found))
        found.data[found.size = 0] = '\0';
    tierce_id id = {found.data, found.size};
    size_t first = first_with_id(pass, id);
    size_t next = first;
    for (; next < pass->count && compare_ids(pass->asked[next]->id, id) == 0; next++)
        add_row(pass, pass->asked[next]);
    if (next == first && !pass->has_stray) {
        pass->has_stray = true;
        pass->stray = found;
        pass->stray_is_text = cells[column].kind != CELL_LITERAL &&
                              pass->layout.statement->columns[column].holds != HOLDS_UUIDS;
    }
    return true;
}

static bool is_open(const struct answer *answer) {
    return !answer->rows && !answer->rejected;
}

/* Asks for the answers that have no rows yet, in one form. */
static enum outcome ask_in_form(struct pass *pass, struct answer *answers, size_t count,
                                enum form form) {
    tierce_id ids[WIDEST_BATCH];
    struct spelling rooms[WIDEST_BATCH];
    pass->count = 0;
    for (struct answer *answer = answers; answer < answers + count; answer++)
        if (is_open(answer) &&
            (ids[pass->count] = tierce__sql_spell(form, answer->id, &rooms[pass->count])).data)
            pass->asked[pass->count++] = answer;
    if (!pass->count)
        return SQL_DONE;
    /* Widths are powers of two, so that a query needs few statements. The last id fills up. */
    size_t width = pass->batched ? 2 : 1;
    while (width < pass->count)
        width *= 2;
    for (size_t i = pass->count; i < width; i++)
        ids[i] = ids[i - 1];
    const struct lookup *lookup = pass->lookup;
    enum outcome outcome = tierce__sql_layout(&pass->layout, lookup->query, lookup->connection,
                                              width, tierce__sql_binding(form));
    if (outcome != SQL_DONE)
        return outcome;
    return sql_execute(lookup->connection, pass->layout.statement,
                       &(struct execution){ids, width, visit_row, pass});
}

static bool found_any(const struct pass *pass) {
    size_t i = 0;
    while (i < pass->count && is_open(pass->asked[i]))
        i++;
    return i < pass->count;
}

static enum outcome ask(struct pass *pass, struct lookup *lookup, struct answer *answers,
                        size_t count, bool batched) {
    pass->lookup = lookup;
    pass->batched = batched;
    pass->has_stray = false;
    struct fit *fit = &lookup->fit;
    if (answers->malformed)
        return ask_in_form(pass, answers, count, FORM_TEXT);
    enum form first = fit->first;
    for (unsigned i = 0; i < FORM_COUNT; i++) {
        enum form form = (first + i) % FORM_COUNT;
        if (!(fit->forms & FORMS(form)))
            continue;
        enum outcome outcome = ask_in_form(pass, answers, count, form);
        /* A function in the query may refuse a form that is only a guess. */
        if (spoils_connection(outcome) || (outcome != SQL_DONE && !(fit->guessing && i)))
            return outcome;
        if (outcome != SQL_DONE)
            for (size_t j = 0; j < pass->count; j++)
                tierce__sql_answer_clear(pass->asked[j]);
        else if (fit->guessing && found_any(pass))
            tierce__sql_settle_form(lookup->query, fit, form);
    }
    return SQL_DONE;
}

/* The query found only rows that id_column gives to another id. If that id finds them too, this one
 * is just another spelling of it under the column's collation, and has no row of its own. */
static enum outcome explain_stray(const struct pass *pass, struct answer *answer) {
    const tierce_sql_query *query = pass->lookup->query;
    struct answer other = {.id = {pass->stray.data, pass->stray.size}};
    struct pass again;
    enum outcome outcome = other.id.size ? ask(&again, pass->lookup, &other, 1, false) : SQL_DONE;
    /* A sum over no rows has a NULL for the id. */
    bool is_spelling = other.id.size ? !is_open(&other)
                                     : query->key.column.data && strcasecmp(query->key.column.data,
                                                                            query->id_column) == 0;
    tierce__sql_answer_clear(&other);
    if ((outcome != SQL_DONE && outcome != SQL_BAD_DATA) || (is_spelling && pass->stray_is_text))
        return outcome == SQL_BAD_DATA ? SQL_DONE : outcome;
    if (is_spelling)
        tierce__sql_fail(TIERCE_ELOAD, "id: the database takes %s for %s; set id to int or uuid",
                         sql_quote(answer->id.data).text, sql_quote(pass->stray.data).text);
    else
        tierce__sql_fail(TIERCE_ELOAD, "id_column: the row for %s has %s in %s; %s",
                         sql_quote(answer->id.data).text, sql_quote(pass->stray.data).text,
                         sql_quote(query->id_column).text,
                         strcasecmp(answer->id.data, pass->stray.data) == 0
                             ? "set id to text_ci"
                             : "name the column that the query compares with :id");
    tierce__sql_answer_reject(answer);
    return SQL_DONE;
}

static enum outcome look_up_alone(struct lookup *lookup, struct answer *answer) {
    struct pass pass;
    enum outcome outcome = ask(&pass, lookup, answer, 1, false);
    if (answer->malformed && outcome == SQL_BAD_DATA && is_open(answer))
        return SQL_DONE;
    if (answer->malformed && !is_open(answer)) {
        struct cell cell = {.kind = CELL_TEXT, answer->id.data, answer->id.size};
        tierce__sql_blame_id_type(lookup->query, &cell);
        tierce__sql_answer_reject(answer);
    }
    return outcome == SQL_DONE && pass.has_stray && is_open(answer) ? explain_stray(&pass, answer)
                                                                    : outcome;
}

enum outcome tierce__sql_look_up_by_batch(struct lookup *lookup, struct answer *answers,
                                          size_t count, bool *strays) {
    struct pass pass;
    enum outcome outcome = ask(&pass, lookup, answers, count, true);
    *strays = pass.has_stray;
    for (size_t i = 0; i < count; i++)
        answers[i].undecided |= is_open(&answers[i]) && lookup->query->agreement.skips_empty;
    return outcome;
}

static enum outcome look_up_together(struct lookup *lookup, struct answer *answers, size_t count) {
    bool strays;
    enum outcome outcome = tierce__sql_look_up_by_batch(lookup, answers, count, &strays);
    for (size_t i = 0; i < count && outcome == SQL_DONE; i++) {
        if (answers[i].undecided || (strays && is_open(&answers[i]))) {
            tierce__sql_answer_clear(&answers[i]);
            outcome = look_up_alone(lookup, &answers[i]);
        }
    }
    return outcome;
}

enum outcome tierce__sql_look_up(struct lookup *lookup, struct answer *answers, size_t count) {
    enum mismatch mismatch = lookup->fit.mismatch;
    enum outcome outcome = mismatch == MISMATCH_ALL ? SQL_DONE
                           : count == 1             ? look_up_alone(lookup, answers)
                                                    : look_up_together(lookup, answers, count);
    for (size_t i = 0; i < count && outcome == SQL_DONE && mismatch >= MISMATCH_ABSENCE; i++) {
        if (is_open(&answers[i])) {
            tierce__sql_fail(TIERCE_ELOAD, "%s", lookup->fit.why);
            tierce__sql_answer_reject(&answers[i]);
        }
    }
    return outcome;
}
