#include "sql/connect/url.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/list.h"
#include "sql/fail.h"
#include "sql/text.h"

/* Leaves room in a driver's pairs for those that it adds. */
enum { MOST_PARAMETERS = MOST_PAIRS - 16 };

static const char *const schemes[] = {
    [DIALECT_SQLITE] = "sqlite sqlite3 pdosqlite spatialite file",
    [DIALECT_POSTGRES] = "postgres postgresql pgsql psql pdopgsql postgis timescale timescalegis",
    [DIALECT_MYSQL] = "mysql mysql2 pdomysql mariadb mysqlgis mysqlconnector trilogy",
};

/* Tierce has its own pool, timeouts, statements, character set and time zone. */
static const char application_tuning[] =
    "pool* connectionlimit maxconnection* maxidle* maxpool* minpool* maxconns minconns connmax* "
    "connhealthchecks checkouttimeout idletimeout reapingfrequency waitforconnections queuelimit "
    "timeout sockettimeout readtimeout writetimeout logintimeout statementtimeout querytimeout "
    "commandtimeout locktimeout busytimeout idleintransaction* tcpkeepalive reconnect "
    "autoreconnect* failoverreadonly maxreconnects loadbalancehosts hostrecheckseconds "
    "pgbouncer supa workaround prepare* statementcache* cacheprepstmts prepstmtcache* "
    "useserverprepstmts preferquerymode defaultqueryexecmode binaryparameters rewritebatched* "
    "defaultrowfetchsize usecursorfetch allowmultiqueries multistatements multiplestatements "
    "interpolateparams advisorylocks atomicrequests autocommit disableserversidecursors "
    "serversidebinding isolationlevel readonly serverversion uselibpqcompat stringtype "
    "applicationname programname minmessages compress usecompression localinfile "
    "allowloadlocalinfile allowpublickeyretrieval createdatabaseifnotexist permitmysqlscheme "
    "charset encoding clientencoding characterencoding useunicode collation binaryprefix "
    "timezone servertimezone connectiontimezone loc parsetime datestrings zerodatetimebehavior "
    "uselegacydatetimecode usejdbccomplianttimezoneshift supportbignumbers bignumberstrings "
    "sqlmode strict foreignkeys foreignkeyconstraints journalmode synchronous transactionmode "
    "checksamethread detecttypes cache uri";

static const char *skip_joiners(const char *at) {
    return at + strspn(at, "-_.");
}

bool tierce__sql_word_in(const char *word, const char *words) {
    while (*words) {
        const char *given = skip_joiners(word);
        while (*given && *words != ' ' && ascii_lower(*given) == *words) {
            given = skip_joiners(given + 1);
            words = skip_joiners(words + 1);
        }
        if (*words == '*' || (!*given && (!*words || *words == ' ')))
            return true;
        words += strcspn(words, " ");
        words += *words == ' ';
    }
    return false;
}

bool tierce__sql_url_decode(char *text) {
    for (const char *at = text; *at; at++) {
        if (*at != '%') {
            *text++ = *at;
            continue;
        }
        int high = hex_value(at[1]);
        int low = high < 0 ? -1 : hex_value(at[2]);
        if (low < 0 || !(high | low))
            return false;
        *text++ = (char)(high * 16 + low);
        at += 2;
    }
    *text = '\0';
    return true;
}

static int malformed(const char *what) {
    return tierce__sql_fail(TIERCE_EINVAL,
                            "the URL %s; inside a part, write @ / ? # & %% as "
                            "%%40 %%2F %%3F %%23 %%26 %%25",
                            what);
}

static int decode(char *text) {
    return tierce__sql_url_decode(text) ? TIERCE_OK : malformed("has a stray %");
}

int tierce__sql_url_leftover(struct address *address, const char *name) {
    if (!tierce__sql_word_in(name, application_tuning))
        return tierce__sql_fail(TIERCE_EINVAL, "Tierce cannot honour the URL's parameter %s",
                                sql_quote(name).text);
    tierce__buffer_format(&address->unused, "%s%s", address->unused.size ? ", " : "", name);
    return TIERCE_OK;
}

int tierce__sql_url_wrong_value(const char *name, const char *expected) {
    return tierce__sql_fail(TIERCE_EINVAL, "the URL's parameter %s takes %s", sql_quote(name).text,
                            expected);
}

void tierce__sql_url_name(struct address *address, const char *scheme) {
    const char *name = tierce__sql_keep(address, "%s://", scheme);
    for (size_t i = 0; i < address->host_count; i++) {
        const struct host *host = &address->hosts[i];
        name = tierce__sql_keep(address, "%s%s%s%s%s", name, i ? "," : "", host->name,
                                *host->port ? ":" : "", host->port);
    }
    address->name = tierce__sql_keep(address, "%s/%s", name, address->database);
}

/* Ends the text at `separator`, and returns what follows it, or NULL. */
static char *cut(char *text, char separator) {
    char *found = strchr(text, separator);
    if (found)
        *found++ = '\0';
    return found;
}

static bool is_port(const char *text) {
    return !text[strspn(text, "0123456789")] && strtol(text, NULL, 10) <= UINT16_MAX;
}

/* Takes "a:1,[::1]:2". In a parameter, which is decoded already, a name may have colons too. */
static int add_hosts(struct address *address, char *list, bool encoded) {
    for (char *name; (name = strsep(&list, ","));) {
        if (address->host_count == MOST_HOSTS)
            return tierce__sql_fail(TIERCE_EINVAL, "the URL has more than %d hosts", MOST_HOSTS);
        char *port = NULL;
        if (*name == '[') {
            port = cut(++name, ']');
            if (!port || (*port && *port++ != ':'))
                return malformed("has a [ that holds no address");
        } else if (encoded || (*name != '/' && strchr(name, ':') == strrchr(name, ':'))) {
            port = cut(name, ':');
        }
        if (port && !is_port(port))
            return malformed("has a port that is no number");
        if (encoded && decode(name))
            return TIERCE_EINVAL;
        address->hosts[address->host_count++] = (struct host){name, port ? port : "", NULL};
    }
    return TIERCE_OK;
}

/* One port serves every host. */
static int set_ports(struct address *address, char *list) {
    bool for_all = !strchr(list, ',');
    for (size_t i = 0; i < address->host_count; i++) {
        const char *port = for_all ? list : strsep(&list, ",");
        if (!port || !is_port(port))
            return tierce__sql_url_wrong_value("port", "one number, or one for each host");
        address->hosts[i].port = port;
    }
    return TIERCE_OK;
}

/* Parameters override the URL's other parts. */
struct overrides {
    char *hosts, *ports;
};

static void read_parameter(struct address *address, struct overrides *overrides, char *name,
                           char *value) {
    bool of_server = address->dialect != DIALECT_SQLITE;
    if (of_server && tierce__sql_word_in(name, "user username"))
        address->user = value;
    else if (of_server && tierce__sql_word_in(name, "password passwd"))
        address->password = value;
    else if (of_server && tierce__sql_word_in(name, "dbname database"))
        address->database = value;
    else if (of_server && tierce__sql_word_in(name, "host"))
        overrides->hosts =
            overrides->hosts ? tierce__sql_keep(address, "%s,%s", overrides->hosts, value) : value;
    else if (of_server && tierce__sql_word_in(name, "port"))
        overrides->ports = value;
    else if (tierce__sql_word_in(name, "connecttimeout"))
        address->connect_timeout_ms = 1000 * min_i64(strtoll(value, NULL, 10), INT32_MAX);
    else
        tierce__sql_pairs_set(&address->parameters, name, value);
}

int tierce__sql_url_set_hosts(struct address *address, char *hosts, char *ports) {
    if (hosts) {
        const char *port = address->hosts[0].port;
        address->host_count = 0;
        if (add_hosts(address, hosts, false))
            return TIERCE_EINVAL;
        for (size_t i = 0; i < address->host_count; i++)
            if (!*address->hosts[i].port)
                address->hosts[i].port = port;
    }
    return ports ? set_ports(address, ports) : TIERCE_OK;
}

static int read_parameters(struct address *address, char *list) {
    struct overrides overrides = {0};
    for (char *name; (name = strsep(&list, "&"));) {
        if (!*name)
            continue;
        char *value = cut(name, '=');
        if (!value)
            return malformed("has a parameter without a value");
        if (address->parameters.count == MOST_PARAMETERS)
            return tierce__sql_fail(TIERCE_EINVAL, "the URL has more than %d parameters",
                                    MOST_PARAMETERS);
        if (decode(name) || decode(value))
            return TIERCE_EINVAL;
        read_parameter(address, &overrides, name, value);
    }
    return tierce__sql_url_set_hosts(address, overrides.hosts, overrides.ports);
}

/* Part of such a password would be taken for the host or the database, which errors name. A URL
 * whose login is all in its parameters may have an @ in those. */
static bool has_unescaped_password(const char *authority) {
    const char *path = authority + strcspn(authority, "/?#");
    const char *parameters = strchrnul(authority, '?');
    if (!strchr(path, '@'))
        return false;
    return *path != '/' || strchr(authority, '@') < parameters;
}

static int read_server(struct address *address, char *rest) {
    if (has_unescaped_password(rest))
        return malformed("has an @ after its host");
    char *parameters = cut(rest, '?');
    char *database = cut(rest, '/');
    char *hosts = strrchr(rest, '@');
    if (hosts) {
        *hosts++ = '\0';
        char *password = cut(rest, ':');
        if (decode(rest) || (password && decode(password)))
            return TIERCE_EINVAL;
        address->user = rest;
        address->password = password ? password : "";
    }
    if (add_hosts(address, hosts ? hosts : rest, true) || (database && decode(database)))
        return TIERCE_EINVAL;
    address->database = database ? database : "";
    return read_parameters(address, parameters);
}

/* A file's name may have a question mark of its own. */
static int read_file(struct address *address, char *rest) {
    const char *question = strchr(rest, '?');
    address->database = rest;
    return question && strchr(question, '=') ? read_parameters(address, cut(rest, '?')) : TIERCE_OK;
}

/* Docker keeps the quotes of an environment file, and a secret often ends in a line end. */
static char *unwrap(char *text) {
    while (is_space(*text))
        text++;
    size_t size = strlen(text);
    while (size && is_space(text[size - 1]))
        size--;
    bool quoted = size > 1 && strchr("\"'", *text) && text[size - 1] == *text;
    text[size - quoted] = '\0';
    return text + quoted;
}

/* Returns what follows the scheme, or NULL if it is unknown. */
static char *read_scheme(struct address *address, char *url) {
    size_t wrapper = strncasecmp(url, "jdbc:", 5) == 0 ? 5 : 0;
    char *rest = cut(url + wrapper, ':');
    for (char *at = url; *at; at++)
        *at = ascii_lower(*at);
    address->scheme = url;
    const char *kind =
        tierce__sql_keep(address, "%.*s", (int)strcspn(url + wrapper, "+"), url + wrapper);
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        address->dialect = (enum dialect)i;
        if (tierce__sql_word_in(kind, schemes[i]))
            return rest;
    }
    return NULL;
}

int tierce__sql_url_parse(struct address *address, const char *url) {
    address->user = address->password = "";
    char *rest = read_scheme(address, unwrap(tierce__sql_keep(address, "%s", url)));
    if (rest && address->dialect == DIALECT_SQLITE)
        return read_file(address, rest);
    if (rest && strncmp(rest, "//", 2) == 0)
        return read_server(address, rest + 2);
    return tierce__sql_fail(TIERCE_EINVAL,
                            "a database URL begins with sqlite:, postgres:// or mysql://");
}
