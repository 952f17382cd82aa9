#include "sql/lookup.h"

#include <stdlib.h>

#include "sql/fail.h"
#include "sql/survey.h"

/* Several parts whose forms are all guesses would otherwise cost thousands of queries a load. */
enum { MOST_COMBINATIONS = 64 };

struct question {
    struct answer *answer;
    struct arguments arguments;
    tierce_sql_id owner;         /* what the columns at layout.id hold in its rows */
    int64_t skipped, most_taken; /* of those rows, in a batch */
    int64_t seen;
};

/* The way of some answers through the query's forms, and through each statement's rows. */
struct pass {
    struct lookup *lookup;
    bool batched;
    struct layout layout;
    tierce_sql_part owner_parts[TIERCE_MAX_PARTS];
    struct id_columns owner;
    struct question *asked[WIDEST_BATCH]; /* by the present statement, in order of owner */
    size_t count;

    /* The first row that belongs to no id that was asked for. */
    bool has_stray;
    bool stray_is_text;
    tierce_sql_id stray; /* empty if it holds no id at all */
};

/* ---- Rows ---- */

static tierce_id owner_of(const struct question *question) {
    return (tierce_id){question->owner.data, question->owner.size};
}

static size_t first_with_owner(const struct pass *pass, tierce_id owner) {
    size_t low = 0;
    for (size_t high = pass->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (compare_ids(owner_of(pass->asked[middle]), owner) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add_row(const struct pass *pass, struct question *question) {
    const struct lookup *lookup = pass->lookup;
    struct answer *answer = question->answer;
    int64_t position = question->seen++ - question->skipped;
    if (position < 0 || position >= question->most_taken)
        return;
    answer->undecided |= pass->batched && answer->rows == lookup->query->agreement.most_rows;
    if (!answer->rejected && !answer->undecided)
        tierce__sql_answer_add_row(answer, lookup->query, &lookup->fits, &question->arguments,
                                   &pass->layout);
}

static bool visit_row(const struct cell *cells, void *user) {
    struct pass *pass = user;
    size_t column = pass->layout.id;
    if (column == NO_COLUMN) {
        add_row(pass, pass->asked[0]);
        return true;
    }
    tierce_sql_id found;
    size_t culprit;
    if (!tierce__sql_row_id(&pass->owner, &cells[column], &found, &culprit))
        found.data[found.size = 0] = '\0';
    tierce_id owner = {found.data, found.size};
    size_t first = first_with_owner(pass, owner);
    size_t next = first;
    for (; next < pass->count && compare_ids(owner_of(pass->asked[next]), owner) == 0; next++)
        add_row(pass, pass->asked[next]);
    if (next == first && !pass->has_stray) {
        pass->has_stray = true;
        pass->stray = found;
        pass->stray_is_text = cells[column].kind != CELL_LITERAL &&
                              pass->layout.statement->columns[column].holds != HOLDS_UUIDS;
    }
    return true;
}

/* ---- Questions ---- */

static bool is_open(const struct answer *answer) {
    return !answer->rows && !answer->rejected;
}

/* The parts that a row's owner is made of: in a batch its keys, else the one id. */
static size_t owner_part(const struct pass *pass, size_t index) {
    return pass->batched ? pass->lookup->query->agreement.key_parts[index] : index;
}

static void begin_pass(struct pass *pass, struct lookup *lookup, bool batched) {
    const tierce_sql_query *query = lookup->query;
    size_t total = batched ? query->agreement.key_count : has_text_ids(query);
    pass->lookup = lookup;
    pass->batched = batched;
    pass->has_stray = false;
    pass->owner = (struct id_columns){pass->owner_parts, total, FIRST_PARTS(total), NULL};
    for (size_t i = 0; i < total; i++)
        pass->owner_parts[i] = query->signature.parts[owner_part(pass, i)];
}

/* False if no row can answer it. */
static bool pose(struct question *question, const struct pass *pass, struct answer *answer) {
    const tierce_sql_query *query = pass->lookup->query;
    const struct agreement *agreement = &query->agreement;
    const tierce_id *values = question->arguments.values;
    question->answer = answer;
    question->skipped = 0;
    question->most_taken = INT64_MAX;
    if (!tierce__sql_arguments(&question->arguments, &query->signature, answer->id))
        return false;
    tierce_id keys[TIERCE_MAX_PARTS];
    size_t total = pass->owner.total;
    for (size_t i = 0; i < total; i++)
        keys[i] = values[owner_part(pass, i)];
    /* In another order, more of them may need escapes. */
    if (tierce_id_join(question->owner.data, &question->owner.size, keys, total, total)) {
        answer->undecided = true;
        return false;
    }
    return !pass->batched ||
           (tierce__sql_count_value(&agreement->offset, values, &question->skipped) &&
            (!agreement->limit.size ||
             tierce__sql_count_value(&agreement->limit, values, &question->most_taken)));
}

static int compare_owners(const void *a, const void *b) {
    return compare_ids(owner_of(*(struct question *const *)a),
                       owner_of(*(struct question *const *)b));
}

/* The questions of one pass, and room for the values that it binds. */
struct workspace {
    size_t count;
    struct question *sorted[WIDEST_BATCH];
    tierce_id values[MOST_VALUES];
    struct {
        struct spelling rooms[MOST_PARAMETERS];
        struct question question;
    } each[];
};

/* Asks for the answers that have no rows yet, in the present combination of forms. */
static enum outcome ask_in_forms(struct pass *pass, struct workspace *space,
                                 const struct choice *choice) {
    const struct lookup *lookup = pass->lookup;
    size_t arity = pass->batched ? pass->owner.total : choice->count;
    pass->count = 0;
    for (size_t i = 0; i < space->count; i++) {
        struct question *question = space->sorted[i];
        tierce_id spelt[MOST_PARAMETERS];
        if (!is_open(question->answer) ||
            !tierce__sql_choice_spell(choice, question->arguments.values, spelt,
                                      space->each[i].rooms))
            continue;
        for (size_t j = 0; j < arity; j++)
            space->values[pass->count * arity + j] = spelt[owner_part(pass, j)];
        question->seen = 0;
        pass->asked[pass->count++] = question;
    }
    if (!pass->count)
        return SQL_DONE;
    /* Widths are powers of two, so that a query needs few statements. The last id fills up. */
    size_t width = pass->batched ? 2 : 1;
    while (width < pass->count)
        width *= 2;
    for (size_t i = pass->count * arity; i < width * arity; i++)
        space->values[i] = space->values[i - arity];
    enum binding bindings[MOST_PARAMETERS];
    tierce__sql_choice_bindings(choice, bindings);
    enum outcome outcome =
        tierce__sql_layout(&pass->layout, lookup->query, lookup->connection, width, bindings);
    if (outcome != SQL_DONE)
        return outcome;
    return sql_execute(lookup->connection, pass->layout.statement,
                       &(struct execution){space->values, visit_row, pass});
}

static bool found_any(const struct pass *pass) {
    size_t i = 0;
    while (i < pass->count && is_open(pass->asked[i]->answer))
        i++;
    return i < pass->count;
}

static bool is_a_further_guess(const struct lookup *lookup, const struct choice *choice) {
    for (size_t i = 0; i < lookup->query->signature.part_count; i++)
        if (lookup->fits.parts[i].guessing && choice->forms[i] != choice->first[i])
            return true;
    return false;
}

/* Rows were found in these forms, so those that were guesses are the only ones from now on. */
static void settle(struct lookup *lookup, struct choice *choice) {
    for (size_t i = 0; i < lookup->query->signature.part_count; i++) {
        if (lookup->fits.parts[i].guessing) {
            tierce__sql_settle_form(&lookup->query->parts[i], &lookup->fits.parts[i],
                                    choice->forms[i]);
            choice->sets[i] = FORMS(choice->forms[i]);
        }
    }
}

static enum outcome ask_in_each_form(struct pass *pass, struct workspace *space,
                                     struct choice *choice) {
    size_t tried = 0;
    for (bool more = tierce__sql_choice_begin(choice); more;
         more = tierce__sql_choice_next(choice)) {
        enum outcome outcome = ask_in_forms(pass, space, choice);
        /* A function in the query may refuse a form that is only a guess. */
        if (spoils_connection(outcome) ||
            (outcome != SQL_DONE && !is_a_further_guess(pass->lookup, choice)))
            return outcome;
        if (outcome != SQL_DONE)
            for (size_t i = 0; i < pass->count; i++)
                tierce__sql_answer_clear(pass->asked[i]->answer);
        else if (found_any(pass))
            settle(pass->lookup, choice);
        if (pass->count && ++tried > MOST_COMBINATIONS) {
            tierce__sql_fail(TIERCE_ELOAD, "id: it is not known how the columns hold these UUIDs; "
                                           "compare each part with its column as column = :part");
            return SQL_FAILED;
        }
    }
    return SQL_DONE;
}

static enum outcome ask(struct pass *pass, struct lookup *lookup, struct answer *answers,
                        size_t count, bool batched) {
    begin_pass(pass, lookup, batched);
    struct workspace *space = malloc(sizeof *space + count * sizeof *space->each);
    if (!space)
        return tierce__sql_no_memory();
    space->count = 0;
    for (size_t i = 0; i < count; i++)
        if (pose(&space->each[i].question, pass, &answers[i]))
            space->sorted[space->count++] = &space->each[i].question;
    qsort(space->sorted, space->count, sizeof(struct question *), compare_owners);
    struct choice choice = {.count = 1, .sets = {FORMS(FORM_TEXT)}};
    if (!answers->malformed)
        tierce__sql_choose(&choice, &lookup->query->signature, &lookup->fits);
    enum outcome outcome = answers->malformed && tierce__sql_choice_begin(&choice)
                               ? ask_in_forms(pass, space, &choice)
                               : ask_in_each_form(pass, space, &choice);
    free(space);
    return outcome;
}

/* ---- Answers ---- */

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
        tierce__sql_blame_id_type(lookup->query->parts, &cell);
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
    enum mismatch mismatch = worst_fit(&lookup->fits)->mismatch;
    enum outcome outcome = mismatch == MISMATCH_ALL ? SQL_DONE
                           : count == 1             ? look_up_alone(lookup, answers)
                                                    : look_up_together(lookup, answers, count);
    for (size_t i = 0; i < count && outcome == SQL_DONE && mismatch >= MISMATCH_ABSENCE; i++) {
        if (is_open(&answers[i])) {
            tierce__sql_fail(TIERCE_ELOAD, "%s", worst_fit(&lookup->fits)->why);
            tierce__sql_answer_reject(&answers[i]);
        }
    }
    return outcome;
}
