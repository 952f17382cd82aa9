/* Learning whether the server offers TLS, before the connector logs in.
 *
 * Once it was asked for TLS, the connector takes the connection for secure even if the server has
 * none. For caching_sha2_password it then sends the password in clear, and MySQL refuses that. Its
 * only hook before the login is the one for waiting. */
#include "sql/drivers/mysql/mariadb.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/bytes.h"

/* The hook takes no argument of its user's. */
static _Thread_local MYSQL *awaits_greeting;

/* A header, the protocol's number, the server's version with its NUL, the connection's id, the
 * start of the challenge, and then the capabilities. False for anything else. */
static bool lacks_tls(int socket) {
    enum { PROTOCOL_AT = 4, PROTOCOL = 10, ID_AND_CHALLENGE_SIZE = 4 + 9 };
    char greeting[512] = "";
    ssize_t size = recv(socket, greeting, sizeof greeting - 1, MSG_PEEK | MSG_DONTWAIT);
    size_t at = PROTOCOL_AT + strlen(greeting + PROTOCOL_AT) + 1 + ID_AND_CHALLENGE_SIZE;
    return greeting[PROTOCOL_AT] == PROTOCOL && size >= (ssize_t)at + 2 &&
           !(load_le(greeting + at, 2) & CLIENT_SSL);
}

/* The first wait is for the connection to open. It lasts until the greeting is there. */
static int wait_for(my_socket socket, my_bool is_read, int timeout_ms) {
    MYSQL *mysql = awaits_greeting;
    awaits_greeting = NULL;
    struct pollfd watched = {.fd = socket, .events = is_read || mysql ? POLLIN : POLLOUT};
    int64_t deadline = clock_now() + from_ms(timeout_ms);
    int ready;
    do {
        struct timespec left = clock_timespec(max_i64(deadline - clock_now(), 0));
        ready = ppoll(&watched, 1, &left, NULL);
    } while (ready < 0 && errno == EINTR);
    if (!ready)
        errno = ETIMEDOUT;
    if (mysql && watched.revents == POLLIN && lacks_tls(socket)) {
        mysql_options(mysql, MYSQL_OPT_SSL_CERT, NULL);
        mysql_options(mysql, MYSQL_OPT_SSL_KEY, NULL);
        mysql_options(mysql, MYSQL_OPT_SSL_ENFORCE, &(my_bool){0});
    }
    return ready;
}

void tierce__mysql_heed_greeting(MYSQL *mysql, bool heeds) {
    awaits_greeting = heeds ? mysql : NULL;
    mysql_optionsv(mysql, MARIADB_OPT_IO_WAIT, heeds ? wait_for : NULL);
}
