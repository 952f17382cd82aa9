#include "server/stream.h"

#include <errno.h>
#include <linux/sockios.h>
#include <openssl/err.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "tierce.h"

static ssize_t tls_result(const struct stream *stream, int result) {
    if (result > 0)
        return result;
    int error = SSL_get_error(stream->tls, result);
    ERR_clear_error();
    return error == SSL_ERROR_WANT_READ     ? STREAM_NEEDS_INPUT
           : error == SSL_ERROR_WANT_WRITE  ? STREAM_NEEDS_ROOM
           : error == SSL_ERROR_ZERO_RETURN ? 0
                                            : STREAM_FAILED;
}

static int as_int(size_t size) {
    return size < INT_MAX ? (int)size : INT_MAX;
}

ssize_t stream_read(struct stream *stream, char *bytes, size_t size) {
    if (stream->tls)
        return tls_result(stream, SSL_read(stream->tls, bytes, as_int(size)));
    ssize_t got = recv(stream->fd, bytes, size, 0);
    return got >= 0 ? got : errno == EAGAIN ? STREAM_NEEDS_INPUT : STREAM_FAILED;
}

ssize_t stream_write(struct stream *stream, const char *bytes, size_t size) {
    if (stream->tls) {
        ssize_t result = tls_result(stream, SSL_write(stream->tls, bytes, as_int(size)));
        return result ? result : STREAM_FAILED;
    }
    ssize_t sent = send(stream->fd, bytes, size, MSG_NOSIGNAL);
    return sent >= 0 ? sent : errno == EAGAIN ? STREAM_NEEDS_ROOM : STREAM_FAILED;
}

bool stream_delivered(const struct stream *stream) {
    int waiting = 0;
    ioctl(stream->fd, SIOCOUTQNSD, &waiting); /* a Unix socket refuses, and holds nothing back */
    return !waiting;
}

static void end_tls(struct stream *stream) {
    if (!stream->tls)
        return;
    SSL_shutdown(stream->tls);
    SSL_free(stream->tls);
    ERR_clear_error();
    stream->tls = NULL;
}

void stream_end(struct stream *stream) {
    end_tls(stream);
    shutdown(stream->fd, SHUT_WR);
}

void stream_close(struct stream *stream) {
    end_tls(stream);
    if (stream->fd >= 0)
        close(stream->fd);
    stream->fd = -1;
}

static int tls_fail(const char *action, const char *object) {
    unsigned long error = ERR_get_error();
    const char *reason =
        ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
    ERR_clear_error();
    return tierce__fail(TIERCE_ESYSTEM, "%s %s: %s", action, object,
                        reason ? reason : "the connection ended");
}

int stream_server_context(SSL_CTX **context, const char *cert, const char *key) {
    SSL_CTX *tls = SSL_CTX_new(TLS_server_method());
    if (!tls)
        return tierce__out_of_memory();
    SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
    SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                              SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(tls, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_read_ahead(tls, 1);
    /* An empty pass phrase: an encrypted key is an error, not a prompt. */
    SSL_CTX_set_default_passwd_cb_userdata(tls, "");
    int result = TIERCE_OK;
    if (SSL_CTX_use_certificate_chain_file(tls, cert) != 1)
        result = tls_fail("cert: cannot use", cert);
    else if (SSL_CTX_use_PrivateKey_file(tls, key, SSL_FILETYPE_PEM) != 1 ||
             SSL_CTX_check_private_key(tls) != 1)
        result = tls_fail("key: cannot use", key);
    if (result)
        SSL_CTX_free(tls);
    *context = result ? NULL : tls;
    return result;
}

static int attach_tls(struct stream *stream, SSL_CTX *context) {
    stream->tls = SSL_new(context);
    return stream->tls && SSL_set_fd(stream->tls, stream->fd) ? TIERCE_OK : tierce__out_of_memory();
}

int stream_accept_tls(struct stream *stream, SSL_CTX *context) {
    int result = attach_tls(stream, context);
    if (!result)
        SSL_set_accept_state(stream->tls);
    return result;
}

int stream_connect_tls(struct stream *stream, const char *cert) {
    BIO *file = BIO_new_file(cert, "r");
    X509 *expected = file ? PEM_read_bio_X509(file, NULL, NULL, NULL) : NULL;
    BIO_free(file);
    if (!expected)
        return tls_fail("cannot read", cert);
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    int result = context ? attach_tls(stream, context) : tierce__out_of_memory();
    if (!result && SSL_connect(stream->tls) != 1)
        result = tls_fail("no TLS with", "the sidecar");
    const X509 *shown = result ? NULL : SSL_get0_peer_certificate(stream->tls);
    if (!result && (!shown || X509_cmp(shown, expected) != 0))
        result =
            tierce__fail(TIERCE_EINVAL,
                         "the sidecar's certificate is not %s; if that is new, send SIGHUP", cert);
    SSL_CTX_free(context);
    X509_free(expected);
    return result;
}
