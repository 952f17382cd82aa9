/* TLS, with the same meaning under each release of the connector.
 *
 * The connector cannot verify the authority without the host. From 3.4 on, it forgives a
 * self-signed certificate unless it was given an authority, and skips the host for 127.0.0.1. */
#include "sql/drivers/mysql/mariadb.h"

#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/list.h"
#include "sql/connect/place.h"
#include "sql/fail.h"

/* The header needs these two to show a connection's TLS. */
#define HAVE_TLS
typedef unsigned char uchar;
#include <ma_pvio.h>

static bool connector_is_lenient(void) {
    size_t version = 0;
    mariadb_get_infov(NULL, MARIADB_CLIENT_VERSION_ID, &version);
    return version >= 30400;
}

static void trust_the_system(MYSQL *mysql) {
    const char *file = getenv(X509_get_default_cert_file_env());
    const char *folder = getenv(X509_get_default_cert_dir_env());
    file = file ? file : X509_get_default_cert_file();
    if (access(file, R_OK) == 0)
        mysql_options(mysql, MYSQL_OPT_SSL_CA, file);
    mysql_options(mysql, MYSQL_OPT_SSL_CAPATH, folder ? folder : X509_get_default_cert_dir());
}

bool tierce__mysql_ask_for_tls(MYSQL *mysql, const struct address *address) {
    static const struct {
        const char *name;
        enum mysql_option option;
    } files[] = {{"tls_ca", MYSQL_OPT_SSL_CA},
                 {"ssl_capath", MYSQL_OPT_SSL_CAPATH},
                 {"ssl_cert", MYSQL_OPT_SSL_CERT},
                 {"ssl_key", MYSQL_OPT_SSL_KEY}};
    /* In spite of its name, that option only takes TLS where it is offered. */
    my_bool wanted = address->tls != TLS_OFF ? 1 : 0;
    my_bool verified = address->tls >= TLS_TRUSTED ? 1 : 0;
    mysql_options(mysql, MYSQL_OPT_SSL_ENFORCE, &wanted);
    mysql_options(mysql, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &verified);
    for (size_t i = 0; wanted && i < COUNT_OF(files); i++) {
        const char *path = tierce__sql_pairs_get(&address->options, files[i].name);
        /* The connector's message would not say which file. */
        if (path && access(path, R_OK))
            return !tierce__sql_fail(TIERCE_ELOAD, "cannot read %s %s: %m", files[i].name, path);
        if (path)
            mysql_options(mysql, files[i].option, path);
    }
    if (address->tls >= TLS_TRUSTED && !tierce__sql_pairs_get(&address->options, "tls_ca") &&
        !tierce__sql_pairs_get(&address->options, "ssl_capath"))
        trust_the_system(mysql);
    return true;
}

SSL *tierce__mysql_openssl(MYSQL *mysql) {
    const char *library = "";
    mariadb_get_infov(mysql, MARIADB_TLS_LIBRARY, &library);
    return strcmp(library, OpenSSL_version(OPENSSL_VERSION)) == 0 ? mysql->net.pvio->ctls->ssl
                                                                  : NULL;
}

bool tierce__mysql_check_tls(MYSQL *mysql, const struct address *address, const char *host) {
    if (address->tls >= TLS_REQUIRED && !mysql_get_ssl_cipher(mysql))
        return !tierce__sql_fail(TIERCE_ELOAD,
                                 "TLS is required, but the server does not support it");
    if (address->tls < TLS_TRUSTED || !connector_is_lenient())
        return true;
    SSL *ssl = tierce__mysql_openssl(mysql);
    if (!ssl)
        return (strcmp(host, "127.0.0.1") != 0 && strcmp(host, "::1") != 0) ||
               !tierce__sql_fail(TIERCE_ELOAD,
                                 "this connector checks no certificate of %s; write localhost",
                                 host);
    STACK_OF(X509) *chain = SSL_get_peer_cert_chain(ssl);
    X509 *certificate = chain ? sk_X509_value(chain, 0) : NULL;
    if (!certificate || SSL_get_verify_result(ssl) != X509_V_OK)
        return !tierce__sql_fail(TIERCE_ELOAD, "the server's certificate is not trusted: %s",
                                 X509_verify_cert_error_string(SSL_get_verify_result(ssl)));
    if (!is_path(host) && X509_check_host(certificate, host, 0, 0, NULL) != 1 &&
        X509_check_ip_asc(certificate, host, 0) != 1)
        return !tierce__sql_fail(TIERCE_ELOAD, "the server's certificate does not name %s", host);
    return true;
}
