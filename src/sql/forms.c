#include "sql/forms.h"

#include "base/bytes.h"
#include "sql/text.h"

enum { UUID_BYTES = 16 };

unsigned tierce__sql_forms_of(tierce_sql_id_type type) {
    if (type == TIERCE_SQL_UUID)
        return FORMS(FORM_COUNT) - FORMS(FORM_TEXT);
    return INTEGER_FORMS | FORMS(FORM_TEXT) | FORMS(FORM_TEXT_AS_BYTES);
}

enum binding tierce__sql_binding(enum form form) {
    return form == FORM_INT64                                 ? BIND_INT64
           : form == FORM_WIDE_INTEGER                        ? BIND_WIDE_INTEGER
           : form == FORM_BYTES || form == FORM_TEXT_AS_BYTES ? BIND_BYTES
                                                              : BIND_TEXT;
}

/* The id may be any text. */
static enum form integer_form(tierce_id id) {
    bool negative = *id.data == '-';
    const char *digits = id.data + negative;
    size_t count = id.size - negative;
    if (!count || strspn(digits, "0123456789") != count || (*digits == '0' && id.size > 1))
        return FORM_COUNT;
    const char *largest = negative ? "9223372036854775808" : "9223372036854775807";
    return bytes_compare((struct bytes){digits, count}, bytes_of(largest)) <= 0 ? FORM_INT64
                                                                                : FORM_WIDE_INTEGER;
}

static size_t spell_uuid(enum form form, tierce_id id, char *text) {
    bool braces = form == FORM_BRACES || form == FORM_UPPER_BRACES;
    bool upper = form == FORM_UPPER || form == FORM_UPPER_HEX || form == FORM_UPPER_BRACES;
    bool hyphens = braces || form == FORM_UPPER;
    size_t size = 0;
    if (braces)
        text[size++] = '{';
    for (const char *at = id.data; at < id.data + id.size; at++)
        if (*at != '-' || hyphens)
            text[size++] = (char)(upper && *at >= 'a' ? *at - ('a' - 'A') : *at);
    if (braces)
        text[size++] = '}';
    if (form != FORM_BYTES)
        return size;
    for (size_t i = 0; i < UUID_BYTES; i++)
        text[i] = (char)(hex_value(text[2 * i]) * 16 + hex_value(text[2 * i + 1]));
    return UUID_BYTES;
}

tierce_id tierce__sql_spell(enum form form, tierce_id id, struct spelling *room) {
    if (FORMS(form) & INTEGER_FORMS)
        return integer_form(id) == form ? id : (tierce_id){NULL, 0};
    if (form == FORM_TEXT || form == FORM_TEXT_AS_BYTES)
        return id;
    size_t size = spell_uuid(form, id, room->text);
    room->text[size] = '\0';
    return (tierce_id){room->text, size};
}

/* A decimal column writes 7 as 7.00. */
static size_t size_without_zero_scale(const char *text, size_t size) {
    size_t end = size;
    while (end && text[end - 1] == '0')
        end--;
    return end && end < size && text[end - 1] == '.' ? end - 1 : size;
}

bool tierce__sql_cell_id(tierce_sql_id_type type, const struct cell *cell, tierce_sql_id *id) {
    const char *text = cell->data;
    size_t size = type == TIERCE_SQL_INT ? size_without_zero_scale(text, cell->size) : cell->size;
    char hex[2 * UUID_BYTES];
    if (type == TIERCE_SQL_INT && cell->kind == CELL_LITERAL && (*text == 't' || *text == 'f')) {
        text = *text == 't' ? "1" : "0";
        size = 1;
    }
    if (type == TIERCE_SQL_UUID && cell->kind == CELL_BLOB && size == UUID_BYTES) {
        for (size_t i = 0; i < sizeof hex; i++)
            hex[i] = hex_digit((unsigned char)text[i / 2] >> (i % 2 ? 0 : 4));
        text = hex;
        size = sizeof hex;
    }
    return cell->kind != CELL_NULL && tierce_sql_normalize(type, text, size, id) == TIERCE_OK;
}

enum form tierce__sql_cell_form(tierce_sql_id_type type, enum holding holds,
                                const struct cell *cell, const tierce_sql_id *id) {
    tierce_id normal = {id->data, id->size};
    /* PostgreSQL takes 0 and 1 for a boolean only as text. */
    if (type == TIERCE_SQL_INT && cell->kind == CELL_LITERAL && holds == HOLDS_TEXT)
        return FORM_TEXT;
    /* Only SQLite compares text with a number as they are, and only in a column without a type. */
    if (type == TIERCE_SQL_INT ? cell->kind == CELL_LITERAL || holds == HOLDS_NUMBERS
                               : cell->kind == CELL_LITERAL && holds == HOLDS_ANYTHING)
        return integer_form(normal);
    for (enum form form = FORM_TEXT; form < FORM_COUNT; form++) {
        if (!(tierce__sql_forms_of(type) & FORMS(form)) ||
            (tierce__sql_binding(form) == BIND_BYTES) != (cell->kind == CELL_BLOB))
            continue;
        struct spelling room;
        tierce_id spelt = tierce__sql_spell(form, normal, &room);
        if (spelt.size == cell->size && memcmp(spelt.data, cell->data, spelt.size) == 0)
            return form;
    }
    return FORM_COUNT;
}
