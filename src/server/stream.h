/* A socket, with or without TLS. */
#ifndef TIERCE_SERVER_STREAM_H
#define TIERCE_SERVER_STREAM_H

#include <openssl/ssl.h>
#include <stdbool.h>
#include <sys/types.h>

struct stream {
    int fd;
    SSL *tls;
};

/* Results besides a count of bytes. A read gives 0 at the end. */
enum { STREAM_FAILED = -1, STREAM_NEEDS_INPUT = -2, STREAM_NEEDS_ROOM = -3 };

ssize_t stream_read(struct stream *stream, char *bytes, size_t size);
ssize_t stream_write(struct stream *stream, const char *bytes, size_t size);

/* Whether the system has sent all that was written. */
bool stream_delivered(const struct stream *stream);

/* Tells the peer that nothing more will come. Later reads are not decrypted. */
void stream_end(struct stream *stream);
void stream_close(struct stream *stream);

int stream_server_context(SSL_CTX **context, const char *cert, const char *key);

/* The handshake happens in the first reads. */
int stream_accept_tls(struct stream *stream, SSL_CTX *context);

/* Shakes hands on a blocking socket, with the server that holds the certificate in this file. */
int stream_connect_tls(struct stream *stream, const char *cert);

#endif
