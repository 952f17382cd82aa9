/* A URL's parameters as libpq's options and the session's settings. */
#include "sql/connect/url.h"

#include <openssl/x509.h>
#include <stdlib.h>

#include "base/list.h"
#include "sql/drivers/postgres/postgres.h"
#include "sql/fail.h"
#include "sql/text.h"

/* Takes the next word off libpq's `options`, in which a backslash protects a space. */
static char *next_word(struct address *address, const char **rest) {
    while (is_space(**rest))
        ++*rest;
    char *word = tierce__sql_keep(address, "%s", *rest);
    if (!*word)
        return NULL;
    char *end = word;
    for (; **rest && !is_space(**rest); ++*rest) {
        *rest += **rest == '\\' && (*rest)[1];
        *end++ = **rest;
    }
    *end = '\0';
    return word;
}

/* A pooler refuses or drops the settings in a login, so they are made afterwards. What else stands
 * in `options` tells a hosted service where to send the connection, and stays. */
static int read_options(struct address *address, const char *options) {
    const char *left = "";
    for (const char *start = options; *start; start = options) {
        char *word = next_word(address, &options);
        if (!word)
            break;
        char *name = strcmp(word, "-c") == 0 ? next_word(address, &options)
                     : strncmp(word, "-c", 2) == 0 || strncmp(word, "--", 2) == 0 ? word + 2
                                                                                  : NULL;
        char *value = name ? strchr(name, '=') : NULL;
        if (!value || strncmp(name, "cluster=", 8) == 0) {
            left = tierce__sql_keep(address, "%s%.*s", left, (int)(options - start), start);
            continue;
        }
        if (address->settings.count > MOST_PAIRS / 2)
            return tierce__sql_url_wrong_value("options", "fewer settings");
        *value++ = '\0';
        for (char *dash; (dash = strchr(name, '-'));)
            *dash = '_';
        tierce__sql_pairs_set(&address->settings, name, value);
    }
    tierce__sql_pairs_set(&address->options, "options", left);
    return TIERCE_OK;
}

/* Prisma names one schema, exactly as it is spelt. */
static const char *quote_name(struct address *address, const char *name) {
    const char *quoted = "";
    for (const char *quote; (quote = strchr(name, '"')); name = quote + 1)
        quoted = tierce__sql_keep(address, "%s%.*s\"\"", quoted, (int)(quote - name), name);
    return tierce__sql_keep(address, "\"%s%s\"", quoted, name);
}

struct choice {
    const char *words, *meaning;
};

static const struct choice tls_modes[] = {
    {"disable", "disable"},          {"allow", "allow"},           {"prefer", "prefer"},
    {"require noverify", "require"}, {"verifyca", "verify-ca"},    {"verifyfull", "verify-full"},
    {"false 0 no off", "disable"},   {"true 1 yes on", "require"}, {0}};

static const struct choice server_types[] = {{"any", "any"},
                                             {"primary master", "read-write"},
                                             {"secondary slave", "read-only"},
                                             {"prefersecondary preferslave", "prefer-standby"},
                                             {0}};

/* NULL if the value is none of the choices. */
static const char *choose(const struct choice *choices, const char *value) {
    while (choices->words && !tierce__sql_word_in(value, choices->words))
        choices++;
    return choices->meaning;
}

static int set_choice(struct address *address, const char *option, const struct choice *choices,
                      const char *name, const char *value, const char *expected) {
    const char *meaning = choose(choices, value);
    if (meaning)
        tierce__sql_pairs_set(&address->options, option, meaning);
    return meaning ? TIERCE_OK : tierce__sql_url_wrong_value(name, expected);
}

static int set_ips(struct address *address, const char *list) {
    char *rest = tierce__sql_keep(address, "%s", list);
    bool named = *address->hosts[0].name;
    for (size_t i = 0; rest; i++) {
        if (i == (named ? address->host_count : MOST_HOSTS))
            return tierce__sql_url_wrong_value("hostaddr", "one address for each host");
        if (i == address->host_count)
            address->hosts[address->host_count++] = address->hosts[0];
        const char *ip = strsep(&rest, ",");
        address->hosts[i].ip = *ip ? ip : NULL;
    }
    return TIERCE_OK;
}

/* What frameworks say of TLS besides sslmode. */
struct tls_wishes {
    bool verified, unverified;
    bool from_prisma;
};

static int read_parameter(struct address *address, const PQconninfoOption *known,
                          struct tls_wishes *tls, const char *name, const char *value) {
    struct pairs *settings = &address->settings;
    tls->from_prisma |= tierce__sql_word_in(name, "schema sslaccept");
    if (tierce__sql_word_in(name, "options"))
        return read_options(address, value);
    if (tierce__sql_word_in(name, "hostaddr"))
        return set_ips(address, value);
    if (tierce__sql_word_in(name, "sslmode ssl"))
        return set_choice(address, "sslmode", tls_modes, name, value,
                          "disable, allow, prefer, require, verify-ca or verify-full");
    if (tierce__sql_word_in(name, "targetservertype"))
        return set_choice(address, "target_session_attrs", server_types, name, value,
                          "any, primary, secondary or preferSecondary");
    if (tierce__sql_word_in(name, "schema")) {
        tierce__sql_pairs_set(settings, "search_path", quote_name(address, value));
    } else if (tierce__sql_word_in(name, "currentschema searchpath schemasearchpath")) {
        tierce__sql_pairs_set(settings, "search_path", value);
    } else if (tierce__sql_word_in(name, "role assumerole")) {
        tierce__sql_pairs_set(settings, "role", value);
    } else if (tierce__sql_word_in(name, "sslaccept")) {
        tls->verified = !tierce__sql_word_in(value, "acceptinvalidcerts");
    } else if (tierce__sql_word_in(name, "sslfactory") && strstr(value, ".NonValidatingFactory")) {
        tls->unverified = true;
    } else {
        while (known->keyword && !tierce__sql_word_in(name, known->keyword))
            known++;
        if (!known->keyword || tierce__sql_word_in(name, "clientencoding loadbalancehosts"))
            return tierce__sql_url_leftover(address, name);
        tierce__sql_pairs_set(&address->options, tierce__sql_keep(address, "%s", known->keyword),
                              value);
    }
    return TIERCE_OK;
}

static bool option_is(const struct pairs *options, const char *name, const char *value) {
    const char *found = tierce__sql_pairs_get(options, name);
    return found && strcmp(found, value) == 0;
}

static void settle_tls(struct address *address, struct tls_wishes tls) {
    struct pairs *options = &address->options;
    const struct pairs *given = &address->parameters;
    const char *certificate = tierce__sql_pairs_get(options, "sslcert");
    /* To Prisma, sslcert is the authority. */
    if (tls.from_prisma && certificate && !tierce__sql_pairs_get(options, "sslkey")) {
        tierce__sql_pairs_set(options, "sslrootcert", certificate);
        tierce__sql_pairs_set(options, "sslcert", NULL);
    }
    /* To JDBC, ssl=true alone asks for a verified server. */
    const char *ssl = tierce__sql_pairs_get(given, "ssl");
    const char *mode = tierce__sql_pairs_get(given, "sslmode");
    if (mode)
        tierce__sql_pairs_set(options, "sslmode", choose(tls_modes, mode));
    else if (ssl && means_yes(ssl) && strncmp(address->scheme, "jdbc:", 5) == 0)
        tls.verified = !tls.unverified;
    if (tls.verified && !tierce__sql_pairs_get(options, "sslrootcert"))
        tierce__sql_pairs_set(options, "sslrootcert", "system");
    bool by_system = option_is(options, "sslrootcert", "system");
    if ((tls.verified || by_system) && !option_is(options, "sslmode", "disable"))
        tierce__sql_pairs_set(options, "sslmode", "verify-full");
    /* Older releases of libpq take that word for a file's name. */
    const char *bundle = getenv(X509_get_default_cert_file_env());
    if (by_system && PQlibVersion() < 160000)
        tierce__sql_pairs_set(
            options, "sslrootcert",
            tierce__sql_keep(address, "%s", bundle ? bundle : X509_get_default_cert_file()));
}

static void anchor_files(struct address *address, const char *folder) {
    static const char *const files[] = {"sslrootcert", "sslcert",   "sslkey",
                                        "sslcrl",      "sslcrldir", "passfile"};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const char *path = tierce__sql_pairs_get(&address->options, files[i]);
        /* To libpq, sslrootcert=system and sslkey=ENGINE:KEY name no file. */
        if (path && strcmp(path, "system") != 0 && !strchr(path, ':'))
            tierce__sql_pairs_set(&address->options, files[i],
                                  tierce__sql_anchor(address, folder, path));
    }
}

static char *default_of(struct address *address, const PQconninfoOption *known,
                        const char *keyword) {
    while (known->keyword && strcmp(known->keyword, keyword) != 0)
        known++;
    return known->val && *known->val ? tierce__sql_keep(address, "%s", known->val) : NULL;
}

/* Hosts from PGHOST and the like need their own deadlines too. Only libpq can read a service. */
static int fill_from_environment(struct address *address, const PQconninfoOption *known) {
    const struct host *first = address->hosts;
    address->connects_by_name = tierce__sql_pairs_get(&address->options, "service");
    if (address->connects_by_name || address->host_count > 1 || first->ip)
        return TIERCE_OK;
    const char *ips = default_of(address, known, "hostaddr");
    int result =
        tierce__sql_url_set_hosts(address, *first->name ? NULL : default_of(address, known, "host"),
                                  *first->port ? NULL : default_of(address, known, "port"));
    return result == TIERCE_OK && ips ? set_ips(address, ips) : result;
}

int tierce__postgres_locate(struct address *address, const char *folder) {
    PQconninfoOption *known = PQconndefaults();
    if (!known) /* also if PGSERVICE names none, which connecting will report */
        known = PQconninfoParse("", NULL);
    if (!known)
        return sql_out_of_memory();
    struct tls_wishes tls = {0};
    const struct pairs *given = &address->parameters;
    int result = TIERCE_OK;
    for (size_t i = 0; i < given->count && result == TIERCE_OK; i++)
        result = read_parameter(address, known, &tls, given->names[i], given->values[i]);
    if (result == TIERCE_OK)
        result = fill_from_environment(address, known);
    PQconninfoFree(known);
    if (result != TIERCE_OK)
        return result;
    settle_tls(address, tls);
    anchor_files(address, folder);
    struct pairs *options = &address->options;
    /* libpq sees one host at a time, and would settle for the first primary. */
    address->has_second_choice = option_is(options, "target_session_attrs", "prefer-standby");
    if (address->has_second_choice)
        tierce__sql_pairs_set(options, "target_session_attrs", "standby");
    tierce__sql_pairs_set(options, "user", address->user);
    tierce__sql_pairs_set(options, "password", address->password);
    tierce__sql_pairs_set(options, "dbname", address->database);
    tierce__sql_pairs_set(options, "client_encoding", "UTF8");
    tierce__sql_url_name(address, "postgres");
    return TIERCE_OK;
}
