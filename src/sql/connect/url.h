/* Database URLs, as applications keep them for their own frameworks. No message quotes one. */
#ifndef TIERCE_SQL_URL_H
#define TIERCE_SQL_URL_H

#include "sql/connect/address.h"

/* Fills in the first part of a zeroed address. */
int tierce__sql_url_parse(struct address *address, const char *url);

/* Replaces the hosts, the ports or both. Each is NULL, or a list that lasts and may be cut up. */
int tierce__sql_url_set_hosts(struct address *address, char *hosts, char *ports);

/* Undoes percent-encoding in place. False if the text is not encoded properly. */
bool tierce__sql_url_decode(char *text);

/* Whether `word` is one of `words`, which have spaces between them. Frameworks differ in case and
 * in "-", "_" and ".", so those do not count. A "*" in `words` stands for any ending. */
bool tierce__sql_word_in(const char *word, const char *words);

static inline bool means_yes(const char *value) {
    return tierce__sql_word_in(value, "true 1 yes on");
}

static inline bool means_no(const char *value) {
    return tierce__sql_word_in(value, "false 0 no off");
}

/* For a parameter that the driver has no use for. One that only tunes the application's own pool
 * or driver is noted as unused. Any other might change what is read or how safely, and is refused.
 */
int tierce__sql_url_leftover(struct address *address, const char *name);

/* `expected` lists the values that the parameter takes. */
int tierce__sql_url_wrong_value(const char *name, const char *expected);

/* Sets `name` from the hosts and the database. */
void tierce__sql_url_name(struct address *address, const char *scheme);

#endif
