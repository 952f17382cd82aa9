#include "sql/drivers/mysql/rules/types.h"

#include <stdlib.h>

#include "sql/syntax/tokens.h"

enum { UUID_SIZE = 16 };

static void set_type(struct table_column *column, enum kind kind, const char *type,
                     const char *before, const char *after) {
    column->kind = kind;
    column->type = type;
    column->before_value = before;
    column->after_value = after;
}

/* "enum('a','b''c')". The catalog prints a character that it cannot hold as a question mark. */
static void read_labels(struct region *region, const char *whole, struct layout_column *layout) {
    layout->labels = REGION_NEW(region, const char *, strlen(whole) / 3);
    bool blank;
    for (const char *at = whole, *end;
         layout->labels && *at && (end = tierce__sql_token_end(at, DIALECT_MYSQL, &blank));
         at = end) {
        if (*at != '\'')
            continue;
        struct buffer label = {0};
        for (const char *letter = at + 1; letter < end - 1; letter += 1 + (*letter == '\''))
            buffer_byte(&label, *letter);
        const char *text = tierce__region_take(region, &label);
        layout->labels[layout->label_count++] = strpbrk(text, "?\\") ? NULL : text;
    }
}

static void read_text(struct region *region, const struct declared_type *declared,
                      struct table_column *column, struct layout_column *layout) {
    bool is_exact =
        strstr(declared->collation, "_0900_bin") || strstr(declared->collation, "nopad_bin");
    bool is_label = strcmp(declared->name, "enum") == 0;
    column->is_padded = strcmp(declared->name, "char") == 0;
    set_type(column, is_exact && !is_label ? KIND_TEXT : KIND_CASELESS,
             tierce__region_format(region, "%s", declared->collation), "", "");
    layout->charset = tierce__region_format(region, "%s", declared->charset);
    layout->coding = is_label                                              ? CODING_LABEL
                     : strncmp(declared->charset, "utf8", 4) == 0          ? CODING_UTF8
                     : is_one_of(declared->charset, "latin1 latin2 ascii") ? CODING_OVER_ASCII
                                                                           : CODING_FOREIGN;
    if (is_label)
        read_labels(region, declared->whole, layout);
}

/* Sixteen bytes are taken for a UUID. */
static void read_bytes(const struct declared_type *declared, struct table_column *column,
                       struct layout_column *layout) {
    const char *bracket = strchr(declared->whole, '(');
    size_t size = bracket ? strtoul(bracket + 1, NULL, 10) : 0;
    layout->fixed_size = strcmp(declared->name, "binary") == 0 ? size : 0;
    layout->coding = size == UUID_SIZE ? CODING_UUID : CODING_BYTES;
    if (size == UUID_SIZE)
        set_type(column, KIND_UUID, "binary(16)", "UNHEX(REPLACE(", ", '-', ''))");
    else
        set_type(column, KIND_TEXT, "binary", "CAST(", " AS BINARY)");
}

void tierce__mysql_read_type(struct region *region, const struct declared_type *declared,
                             struct table_column *column, struct layout_column *layout) {
    const char *name = declared->name, *sizes = strchrnul(declared->whole, '(');
    bool is_unsigned = strstr(declared->whole, "unsigned");
    set_type(column, KIND_OTHER, "", "", "");
    if (strstr(declared->whole, " COMPRESSED*/")) {
        layout->coding = CODING_NONE;
    } else if (is_one_of(name, "tinyint smallint mediumint int bigint")) {
        /* MySQL cuts a parameter that is cast to UNSIGNED down to the largest signed number. */
        bool is_wide = is_unsigned && is_one_of(name, "bigint");
        set_type(column, KIND_INTEGER, "integer", "CAST(",
                 is_wide ? " AS DECIMAL(20,0))" : " AS SIGNED)");
        layout->coding = is_unsigned ? CODING_UNSIGNED : CODING_SIGNED;
    } else if (is_one_of(name, "decimal")) {
        set_type(
            column, KIND_DECIMAL, "decimal", "CAST(",
            tierce__region_format(region, " AS DECIMAL%.*s)", (int)strcspn(sizes, " "), sizes));
        layout->coding = CODING_DECIMAL;
    } else if (is_one_of(name, "date")) {
        set_type(column, KIND_DATE, "date", "CAST(", " AS DATE)");
        layout->coding = CODING_DATE;
    } else if (is_one_of(name, "uuid")) {
        set_type(column, KIND_UUID, "uuid", "CAST(", " AS UUID)");
        *layout = (struct layout_column){layout->position, CODING_UUID, .fixed_size = UUID_SIZE};
    } else if (is_one_of(name, "char varchar tinytext text mediumtext longtext enum")) {
        read_text(region, declared, column, layout);
    } else if (is_one_of(name, "binary varbinary tinyblob blob mediumblob longblob")) {
        read_bytes(declared, column, layout);
    }
}
