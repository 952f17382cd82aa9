#include "sql/arguments.h"

#include <inttypes.h>
#include <stdio.h>

static tierce_id keep(char **room, tierce_id value) {
    char *start = *room;
    *room = mempcpy(start, value.data, value.size);
    *(*room)++ = '\0';
    return (tierce_id){start, value.size};
}

bool tierce__sql_arguments(struct arguments *arguments, const struct signature *signature,
                           tierce_id id) {
    tierce_id *values = arguments->values;
    char *room = arguments->text;
    char decoded[TIERCE_MAX_ID];
    if (tierce_id_split(id, signature->part_count, values, decoded) != (int)signature->part_count)
        return false;
    for (size_t i = 0; i < signature->part_count; i++)
        values[i] = keep(&room, values[i]);
    for (size_t i = 0; i < signature->derived_count; i++) {
        const struct derived *derived = &signature->derived[i];
        tierce_id *value = &values[signature->part_count + i];
        int64_t number;
        char digits[DECIMAL_SIZE + 1];
        if (!is_count(derived))
            *value = values[derived->part];
        else if (tierce__sql_count_value(&derived->count, values, &number))
            *value = keep(&room, (tierce_id){digits, (size_t)snprintf(digits, sizeof digits,
                                                                      "%" PRId64, number)});
        else
            return false;
    }
    return true;
}

/* ---- Choosing forms ---- */

void tierce__sql_choose(struct choice *choice, const struct signature *signature,
                        const struct fits *fits) {
    *choice = (struct choice){.count = parameter_count(signature)};
    for (size_t i = 0; i < signature->part_count; i++) {
        choice->sets[i] = fits->parts[i].forms;
        choice->first[i] = fits->parts[i].first;
    }
    for (size_t i = 0; i < signature->derived_count; i++)
        choice->sets[signature->part_count + i] =
            FORMS(is_count(&signature->derived[i]) ? FORM_INT64 : FORM_TEXT);
}

/* Turns one wheel to the next form in its set, from `skipped` forms past its first. */
static bool turn(struct choice *choice, size_t wheel, unsigned skipped) {
    for (; skipped < FORM_COUNT; skipped++) {
        choice->forms[wheel] = (choice->first[wheel] + skipped) % FORM_COUNT;
        if (choice->sets[wheel] & FORMS(choice->forms[wheel]))
            return true;
    }
    return false;
}

bool tierce__sql_choice_begin(struct choice *choice) {
    for (size_t i = 0; i < choice->count; i++)
        if (!turn(choice, i, 0))
            return false;
    return true;
}

bool tierce__sql_choice_next(struct choice *choice) {
    for (size_t i = 0; i < choice->count; i++) {
        if (turn(choice, i, (choice->forms[i] + FORM_COUNT - choice->first[i]) % FORM_COUNT + 1))
            return true;
        turn(choice, i, 0);
    }
    return false;
}

void tierce__sql_choice_bindings(const struct choice *choice, enum binding *bindings) {
    for (size_t i = 0; i < choice->count; i++)
        bindings[i] = tierce__sql_binding(choice->forms[i]);
}

void tierce__sql_first_bindings(const struct signature *signature, const struct fits *fits,
                                enum binding *bindings) {
    struct choice choice;
    tierce__sql_choose(&choice, signature, fits);
    tierce__sql_choice_begin(&choice);
    tierce__sql_choice_bindings(&choice, bindings);
}

bool tierce__sql_choice_spell(const struct choice *choice, const tierce_id *values,
                              tierce_id *spelt, struct spelling *rooms) {
    for (size_t i = 0; i < choice->count; i++)
        if (!(spelt[i] = tierce__sql_spell(choice->forms[i], values[i], &rooms[i])).data)
            return false;
    return true;
}

/* ---- Ids in rows ---- */

static const char *stand_in_for(const struct id_columns *columns, tierce_sql_id_type type) {
    return type == TIERCE_SQL_INT    ? columns->stand_in
           : type == TIERCE_SQL_UUID ? "00000000-0000-0000-0000-000000000000"
           : type == TIERCE_SQL_DATE ? "2000-01-01"
                                     : "a";
}

bool tierce__sql_row_id(const struct id_columns *columns, const struct cell *cells,
                        tierce_sql_id *id, size_t *culprit) {
    tierce_sql_id rooms[TIERCE_MAX_PARTS];
    tierce_id parts[TIERCE_MAX_PARTS];
    size_t count = 0;
    for (*culprit = 0; count < columns->total; count++) {
        tierce_sql_id_type type = columns->parts[count].type;
        if (columns->held & PART(count)) {
            *culprit = count;
            if (!tierce__sql_cell_id(type, cells++, &rooms[count]))
                return false;
            parts[count] = (tierce_id){rooms[count].data, rooms[count].size};
        } else if (columns->stand_in) {
            const char *text = stand_in_for(columns, type);
            parts[count] = (tierce_id){text, strlen(text)};
        } else {
            break;
        }
    }
    if (tierce_id_join(id->data, &id->size, parts, count, columns->total) != TIERCE_OK) {
        *culprit = columns->total;
        return false;
    }
    id->data[id->size] = '\0';
    return true;
}
