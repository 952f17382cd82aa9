#include "sql/drivers/mysql/feed/packets.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include "sql/drivers/mysql/binlog/reader.h"
#include "sql/fail.h"

enum { HEADER_SIZE = 4, LONGEST = 0xFFFFFF, ROOM = 1 << 20, STATE_SIZE = 6 };
enum { MARK_OF_EVENT = 0, MARK_OF_ERROR = 0xFF };

enum outcome tierce__packets_open(struct packets *packets, MYSQL *mysql, int command,
                                  struct bytes request) {
    packets->fd = (int)mysql_get_socket(mysql);
    packets->heard_at = clock_now();
    if (mysql_get_ssl_cipher(mysql) && !(packets->tls = tierce__mysql_openssl(mysql))) {
        tierce__sql_fail(TIERCE_ELOAD, "over TLS it needs a MariaDB Connector/C that uses OpenSSL");
        return SQL_FAILED;
    }
    if (mysql->methods->db_command(mysql, (enum enum_server_command)command, request.data,
                                   request.size, true, NULL))
        return tierce__mysql_failure(mysql);
    fcntl(packets->fd, F_SETFL, fcntl(packets->fd, F_GETFL) | O_NONBLOCK);
    return SQL_DONE;
}

/* Into the room that the input has. 0 if nothing has come, and -1 once the connection has ended. */
static ssize_t receive(struct packets *packets) {
    struct buffer *input = &packets->input;
    size_t room = input->capacity - input->size, size = 0;
    bool is_open = true;
    if (room && packets->tls) {
        ERR_clear_error();
        int result = SSL_read_ex(packets->tls, input->data + input->size, room, &size);
        int error = SSL_get_error(packets->tls, result);
        is_open = result || error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE;
    } else if (room) {
        ssize_t result = recv(packets->fd, input->data + input->size, room, 0);
        is_open = result > 0 || (result < 0 && (errno == EAGAIN || errno == EINTR));
        size = result > 0 ? (size_t)result : 0;
    }
    input->size += size;
    if (size)
        packets->heard_at = clock_now();
    return is_open ? (ssize_t)size : -1;
}

/* False unless one has come whole. */
static bool packet_at(const struct packets *packets, size_t at, struct bytes *packet) {
    size_t left = packets->input.size - at;
    if (left < HEADER_SIZE)
        return false;
    *packet = (struct bytes){packets->input.data + at + HEADER_SIZE,
                             load_le(packets->input.data + at, 3)};
    return packet->size <= left - HEADER_SIZE;
}

static enum outcome explain_end(struct packets *packets, struct bytes packet) {
    struct reader reader = {.rest = packet};
    bool is_error = read_number(&reader, 1) == MARK_OF_ERROR;
    packets->error = is_error ? (unsigned)read_number(&reader, 2) : 0;
    if (bytes_start_with(reader.rest, bytes_of("#")))
        read_bytes(&reader, STATE_SIZE);
    struct bytes why = is_error ? reader.rest : bytes_of("the connection closed");
    tierce__sql_fail(TIERCE_ELOAD, "the server ended it: %.*s", (int)why.size, why.data);
    return SQL_LOST;
}

/* The room that a long event took is given back. */
static bool make_room(struct packets *packets) {
    struct buffer *input = &packets->input;
    if (packets->taken)
        tierce__buffer_consume(input, packets->taken);
    packets->taken = 0;
    if (!input->size && input->capacity > 4 * (size_t)ROOM)
        tierce__buffer_free(input);
    return buffer_reserve(input, ROOM);
}

enum outcome tierce__packets_next(struct packets *packets, struct bytes *event, bool *is_cut) {
    *event = (struct bytes){0};
    for (struct bytes packet;;) {
        if (!packet_at(packets, packets->taken, &packet)) {
            if (!make_room(packets))
                return tierce__sql_no_memory();
            ssize_t size = receive(packets);
            if (size <= 0)
                return size ? explain_end(packets, bytes_of("")) : SQL_DONE;
            continue;
        }
        bool is_rest = packets->is_skipping;
        packets->taken += HEADER_SIZE + packet.size;
        packets->is_skipping = *is_cut = packet.size == LONGEST;
        if (is_rest)
            continue;
        if (!packet.size || *packet.data != MARK_OF_EVENT)
            return explain_end(packets, packet);
        *event = bytes_after(packet, 1);
        return SQL_DONE;
    }
}

size_t tierce__packets_count_ahead(struct packets *packets,
                                   bool (*is_of_kind)(struct bytes event)) {
    while (receive(packets) > 0)
        continue;
    size_t count = 0;
    bool is_rest = packets->is_skipping;
    struct bytes packet;
    for (size_t at = packets->taken; packet_at(packets, at, &packet);
         at += HEADER_SIZE + packet.size) {
        count += !is_rest && packet.size && *packet.data == MARK_OF_EVENT &&
                 is_of_kind(bytes_after(packet, 1));
        is_rest = packet.size == LONGEST;
    }
    return count;
}
