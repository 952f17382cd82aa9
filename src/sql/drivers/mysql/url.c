/* A URL's parameters, of which most are one framework's way to ask for TLS. */
#include "sql/connect/url.h"

#include "base/list.h"
#include "sql/connect/place.h"
#include "sql/drivers/mysql/mariadb.h"

static const char *const levels[] = {
    [TLS_OFF] = "disabled disable false 0 no off",
    [TLS_IF_OFFERED] = "preferred prefer",
    [TLS_REQUIRED] = "required require trust skipverify noverify acceptinvalidcerts",
    [TLS_TRUSTED] = "verifyca",
    [TLS_VERIFIED] = "verifyidentity verifyfull strict true 1 yes on",
};

static const struct {
    const char *names, *option;
} files[] = {
    {"tlsca sslca sslrootcert serversslcert", "tls_ca"},
    {"sslcapath", "ssl_capath"},
    {"tlscert sslcert", "ssl_cert"},
    {"tlskey sslkey", "ssl_key"},
};

enum { UNSAID = -1 };

struct wishes {
    int level; /* the highest that was asked for */
    bool any_host;
};

static void wish(struct wishes *wishes, int level) {
    wishes->level = level > wishes->level ? level : wishes->level;
}

/* Node's drivers take JSON, as in ssl={"rejectUnauthorized":true}. */
static int level_named(const char *value) {
    static const char start[] = "{\"rejectUnauthorized\":";
    if (strncmp(value, start, strlen(start)) == 0 && !strchr(value, ','))
        return strstr(value, "false") ? TLS_REQUIRED : TLS_VERIFIED;
    for (size_t i = 0; i < COUNT_OF(levels); i++)
        if (tierce__sql_word_in(value, levels[i]))
            return (int)i;
    return UNSAID;
}

static int read_switch(struct wishes *wishes, const char *name, const char *value) {
    bool yes = means_yes(value);
    if (!yes && !means_no(value))
        return tierce__sql_url_wrong_value(name, "true or false");
    if (tierce__sql_word_in(name, "ssldisabled"))
        wish(wishes, yes ? TLS_OFF : UNSAID);
    else if (tierce__sql_word_in(name, "usessl"))
        wish(wishes, yes ? TLS_REQUIRED : TLS_OFF);
    else if (tierce__sql_word_in(name, "requiressl"))
        wish(wishes, yes ? TLS_REQUIRED : UNSAID);
    else if (tierce__sql_word_in(name, "sslverifycert verifyservercertificate"))
        wish(wishes, yes ? TLS_TRUSTED : UNSAID);
    else if (yes)
        wish(wishes, TLS_VERIFIED);
    else
        wishes->any_host = true;
    return TIERCE_OK;
}

static int read_parameter(struct address *address, const char *folder, struct wishes *wishes,
                          const char *name, const char *value) {
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (!tierce__sql_word_in(name, files[i].names))
            continue;
        tierce__sql_pairs_set(&address->options, files[i].option,
                              tierce__sql_anchor(address, folder, value));
        wish(wishes, strcmp(name, "tls_ca") == 0 ? TLS_VERIFIED : UNSAID);
        return TIERCE_OK;
    }
    if (tierce__sql_word_in(name, "ssldisabled usessl requiressl sslverifycert "
                                  "verifyservercertificate sslverifyidentity sslcheckhostname "
                                  "sslverify sslverifyservercert"))
        return read_switch(wishes, name, value);
    if (tierce__sql_word_in(name, "tls ssl sslmode sslaccept")) {
        if (level_named(value) == UNSAID)
            return tierce__sql_url_wrong_value(
                name, "true, false, preferred, required, verify_ca or verify_identity");
        wish(wishes, level_named(value));
    } else if (tierce__sql_word_in(name, "socket unixsocket socketpath localsocket")) {
        address->hosts[0].name = tierce__sql_anchor(address, folder, value);
        address->host_count = 1;
    } else if (tierce__sql_word_in(name, "initcommand")) {
        tierce__sql_pairs_set(&address->options, "init_command", value);
    } else {
        return tierce__sql_url_leftover(address, name);
    }
    return TIERCE_OK;
}

static enum tls_level settle_tls(struct address *address, struct wishes wishes) {
    struct pairs *options = &address->options;
    const char *certificate = tierce__sql_pairs_get(options, "ssl_cert");
    /* To Prisma, sslcert is the authority. */
    if (tierce__sql_pairs_get(&address->parameters, "sslcert") &&
        !tierce__sql_pairs_get(options, "ssl_key") && !tierce__sql_pairs_get(options, "tls_ca")) {
        tierce__sql_pairs_set(options, "tls_ca", certificate);
        tierce__sql_pairs_set(options, "ssl_cert", NULL);
    }
    if (wishes.level == TLS_OFF)
        return TLS_OFF;
    if (tierce__sql_pairs_get(options, "tls_ca") || tierce__sql_pairs_get(options, "ssl_capath"))
        wish(&wishes, wishes.level == UNSAID && !wishes.any_host ? TLS_VERIFIED : TLS_TRUSTED);
    if (tierce__sql_pairs_get(options, "ssl_cert"))
        wish(&wishes, TLS_REQUIRED);
    /* A socket has no name to verify, and nobody to listen in. */
    if (is_path(address->hosts[0].name) && wishes.level <= TLS_IF_OFFERED)
        return TLS_OFF;
    return wishes.level == UNSAID ? TLS_IF_OFFERED : (enum tls_level)wishes.level;
}

int tierce__mysql_locate(struct address *address, const char *folder) {
    struct wishes wishes = {.level = UNSAID};
    const struct pairs *given = &address->parameters;
    for (size_t i = 0; i < given->count; i++)
        if (read_parameter(address, folder, &wishes, given->names[i], given->values[i]))
            return TIERCE_EINVAL;
    for (struct host *host = address->hosts; host < address->hosts + address->host_count; host++) {
        host->name = *host->name ? host->name : "localhost";
        host->port = is_path(host->name) ? "" : *host->port ? host->port : "3306";
    }
    address->tls = settle_tls(address, wishes);
    /* The connector verifies the host that it connects to. */
    address->connects_by_name = address->tls >= TLS_TRUSTED;
    tierce__sql_url_name(address, "mysql");
    return TIERCE_OK;
}
