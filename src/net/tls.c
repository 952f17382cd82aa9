#include "net/tls.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/error.h"

static const char *reason(void) {
    unsigned long code = ERR_peek_error();
    const char *text = ERR_SYSTEM_ERROR(code) ? strerrordesc_np(ERR_GET_REASON(code))
                                              : ERR_reason_error_string(code);
    ERR_clear_error();
    return text ? text : "the connection was closed";
}

static bool is_address(const char *host) {
    struct in6_addr address;
    return inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1;
}

/* Managed Clusters and sentinels announce IP addresses, and certify only the name that users are
 * given. Whoever holds that certificate was trusted to say where the servers are. */
static int accept_name_of_url(int verified, X509_STORE_CTX *store) {
    int error = X509_STORE_CTX_get_error(store);
    if (verified ||
        (error != X509_V_ERR_IP_ADDRESS_MISMATCH && error != X509_V_ERR_HOSTNAME_MISMATCH))
        return verified;
    const struct url *url =
        SSL_get_app_data(X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx()));
    X509 *certificate = X509_STORE_CTX_get0_cert(store);
    for (size_t i = 0; i < url->host_count; i++) {
        const char *host = url->hosts[i].host;
        if (!is_address(host) && X509_check_host(certificate, host, 0, 0, NULL) == 1) {
            X509_STORE_CTX_set_error(store, X509_V_OK);
            return true;
        }
    }
    return false;
}

SSL_CTX *tierce__tls_context(const tierce_options *options) {
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    const char *key = options->tls_key ? options->tls_key : options->tls_cert;
    if (!context)
        tierce__fail(TIERCE_EINVAL, "TLS cannot start: %s", reason());
    else if (!(options->tls_ca ? SSL_CTX_load_verify_file(context, options->tls_ca)
                               : SSL_CTX_set_default_verify_paths(context)))
        tierce__fail(TIERCE_EINVAL, "tls_ca cannot be read: %s", reason());
    else if (key && !options->tls_cert)
        tierce__fail(TIERCE_EINVAL, "tls_key needs tls_cert");
    else if (key && !SSL_CTX_use_certificate_chain_file(context, options->tls_cert))
        tierce__fail(TIERCE_EINVAL, "tls_cert cannot be read: %s", reason());
    else if (key && (SSL_CTX_set_default_passwd_cb_userdata(context, ""),
                     !SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM)))
        tierce__fail(TIERCE_EINVAL, "tls_key cannot be used: %s", reason());
    else {
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, accept_name_of_url);
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
        SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
        return context;
    }
    SSL_CTX_free(context);
    return NULL;
}

SSL *tierce__tls_start(SSL_CTX *context, const char *host, const struct url *url) {
    const char *name = is_address(host) ? url->hosts[0].host : host;
    SSL *tls = SSL_new(context);
    if (tls) {
        SSL_set_bio(tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
        SSL_set_connect_state(tls);
        SSL_set_app_data(tls, url);
    }
    if (tls && SSL_get_rbio(tls) && SSL_get_wbio(tls) &&
        (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host) || SSL_set1_host(tls, host)) &&
        (is_address(name) || SSL_set_tlsext_host_name(tls, name)))
        return tls;
    tierce__fail(TIERCE_EREDIS, "TLS cannot start: %s", reason());
    SSL_free(tls);
    return NULL;
}

static int drain(SSL *tls, struct buffer *wire) {
    char *bytes;
    long size = BIO_get_mem_data(SSL_get_wbio(tls), &bytes);
    buffer_append(wire, bytes, (size_t)size);
    (void)BIO_reset(SSL_get_wbio(tls));
    return wire->failed ? tierce__out_of_memory() : TIERCE_OK;
}

static int explain(const SSL *tls) {
    long verdict = SSL_get_verify_result(tls);
    const char *why = reason();
    if (verdict != X509_V_OK)
        return tierce__fail(TIERCE_EREDIS, "its TLS certificate was refused: %s",
                            X509_verify_cert_error_string(verdict));
    return tierce__fail(TIERCE_EREDIS, "TLS failed: %s", why);
}

int tierce__tls_read(SSL *tls, struct bytes received, struct buffer *plain, struct buffer *wire) {
    size_t size;
    ERR_clear_error();
    if (received.size && !BIO_write_ex(SSL_get_rbio(tls), received.data, received.size, &size))
        return tierce__out_of_memory();
    for (;;) {
        if (!buffer_reserve(plain, SSL3_RT_MAX_PLAIN_LENGTH))
            return tierce__out_of_memory();
        if (!SSL_read_ex(tls, plain->data + plain->size, plain->capacity - plain->size, &size))
            break;
        plain->size += size;
    }
    if (SSL_get_error(tls, 0) != SSL_ERROR_WANT_READ)
        return explain(tls);
    int result = drain(tls, wire);
    return result < 0 || SSL_is_init_finished(tls) ? result : TIERCE_PENDING;
}

int tierce__tls_write(SSL *tls, struct bytes plain, struct buffer *wire) {
    size_t size;
    ERR_clear_error();
    return SSL_write_ex(tls, plain.data, plain.size, &size) ? drain(tls, wire) : explain(tls);
}
