#include "sql/drivers/mysql/binlog/statements.h"

#include "sql/syntax/tokens.h"
#include "sql/text.h"

static bool is_letter(char c) {
    return (starts_word(c) && !(c & 0x80)) || is_digit(c);
}

static bool take_start(struct bytes *rest, const char *start) {
    bool starts = bytes_start_with(*rest, bytes_of(start));
    *rest = bytes_after(*rest, starts ? strlen(start) : 0);
    return starts;
}

/* What stands in a comment with a version has run, or the server would have taken its mark away. */
static void skip_blanks(struct bytes *rest) {
    while (rest->size) {
        if (is_space(*rest->data)) {
            *rest = bytes_after(*rest, 1);
        } else if (take_start(rest, "/*!") || take_start(rest, "/*M!")) {
            while (rest->size && is_digit(*rest->data))
                *rest = bytes_after(*rest, 1);
        } else if (take_start(rest, "/*")) {
            while (rest->size && !take_start(rest, "*/"))
                *rest = bytes_after(*rest, 1);
        } else if (take_start(rest, "#") || take_start(rest, "--")) {
            bytes_split(rest, '\n');
        } else if (!take_start(rest, "*/")) {
            return;
        }
    }
}

/* Takes the next word if it is one of these. */
static bool take_word(struct bytes *rest, const char *words) {
    skip_blanks(rest);
    struct token word = {.text = rest->data};
    while (word.size < rest->size && is_letter(rest->data[word.size]))
        word.size++;
    bool is_one = word.size && tierce__sql_token_is(&word, words);
    *rest = bytes_after(*rest, is_one ? word.size : 0);
    return is_one;
}

/* Anywhere, and in any case. A digit before it may be a comment's version. */
static bool has_word(struct bytes text, const char *word) {
    size_t size = strlen(word);
    for (size_t at = 0; at + size <= text.size; at++) {
        size_t same = 0;
        while (same < size && ascii_lower(text.data[at + same]) == ascii_lower(word[same]))
            same++;
        if (same == size && (!at || !is_letter(text.data[at - 1]) || is_digit(text.data[at - 1])) &&
            (at + size == text.size || !is_letter(text.data[at + size])))
            return true;
    }
    return false;
}

static enum deed deed_of_xa(struct bytes rest, struct bytes *xid) {
    enum deed deed = take_word(&rest, "start begin") ? DEED_XA_START
                     : take_word(&rest, "end")       ? DEED_XA_END
                     : take_word(&rest, "commit")    ? DEED_XA_COMMIT
                     : take_word(&rest, "rollback")  ? DEED_XA_ROLLBACK
                                                     : DEED_UNKNOWN;
    skip_blanks(&rest);
    *xid = rest;
    return deed;
}

/* In row format the server logs a CREATE TABLE without its SELECT. */
static enum deed deed_of_create(struct bytes rest) {
    while (take_word(&rest, "or replace temporary"))
        continue;
    return take_word(&rest, "table") && has_word(rest, "select") ? DEED_UNKNOWN : DEED_ALTERS;
}

enum deed tierce__binlog_deed(struct bytes statement, struct bytes *xid) {
    struct bytes rest = statement;
    if (take_word(&rest, "begin commit rollback savepoint release"))
        return DEED_NONE;
    if (take_word(&rest, "xa"))
        return deed_of_xa(rest, xid);
    if (take_word(&rest, "insert update delete replace"))
        return DEED_WRITES;
    if (take_word(&rest, "truncate"))
        return DEED_EMPTIES;
    if (take_word(&rest, "create"))
        return deed_of_create(rest);
    if (take_word(&rest, "alter drop rename repair"))
        return DEED_ALTERS;
    if (take_word(&rest, "grant revoke flush optimize"))
        return DEED_ADMINISTERS;
    /* MariaDB's ANALYZE UPDATE and SET STATEMENT run a write. */
    bool administers = take_word(&rest, "analyze")
                           ? take_word(&rest, "table tables local")
                           : take_word(&rest, "set") && take_word(&rest, "password default");
    return administers ? DEED_ADMINISTERS : DEED_UNKNOWN;
}

/* Another name is spelt in several ways, by the quotes and the client's character set. */
static bool may_have(struct bytes statement, const char *name) {
    for (const char *at = name; *at; at++)
        if (*at & 0x80 || *at == '`' || *at == '"')
            return true;
    return has_word(statement, name);
}

bool tierce__binlog_names(struct bytes statement, const struct layout *table) {
    struct bytes rest = statement;
    if (take_word(&rest, "drop create")) {
        while (take_word(&rest, "or replace"))
            continue;
        if (take_word(&rest, "database schema"))
            return may_have(rest, table->schema);
    }
    return may_have(statement, table->name);
}
