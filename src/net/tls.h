/* TLS as a filter between plain bytes and the socket's, so that OpenSSL never
 * touches a descriptor, or raises SIGPIPE. */
#ifndef TIERCE_TLS_H
#define TIERCE_TLS_H

#include <openssl/types.h>

#include "base/buffer.h"
#include "redis/url.h"
#include "tierce.h"

/* These return NULL or a negative result with an error set. */
SSL_CTX *tierce__tls_context(const tierce_options *options);
/* The certificate must name `host`, or one of the hosts of the URL that led to it. */
SSL *tierce__tls_start(SSL_CTX *context, const char *host, const struct url *url);

/* Takes bytes from the socket, and appends what they held and what must be answered.
 * TIERCE_PENDING until the handshake is over. */
int tierce__tls_read(SSL *tls, struct bytes received, struct buffer *plain, struct buffer *wire);
int tierce__tls_write(SSL *tls, struct bytes plain, struct buffer *wire);

#endif
