/* The client of sidecar.py: GETs of random keys, with every byte of every reply checked.
 *
 *   bench-sidecar PORT SERVER_PID CONNECTIONS DEPTH KEYS SECONDS [parts]
 *
 * Key n is "order:<n>", or one of three parts, and its value is n in 100 digits. Each connection
 * sends DEPTH requests and waits for their replies. Prints the GETs, the seconds, the server's CPU
 * seconds, and the median and 99th percentile of a round trip in microseconds. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "base/buffer.h"
#include "base/hash.h"
#include "support/bench.h"

enum { VALUE_SIZE = 100, MOST_EVENTS = 256, PATIENCE_MS = 10000 };

struct key {
    struct buffer request, reply;
};

struct connection {
    int fd;
    struct buffer expected;
    size_t received;
    int64_t sent_at;
};

struct traffic {
    struct key *keys;
    size_t key_count, depth;
    uint64_t random;
    struct buffer requests, round_trips;
};

static struct key *make_keys(size_t count, bool with_parts) {
    struct key *keys = bench_alloc(count, sizeof *keys);
    for (size_t i = 0; i < count; i++) {
        char name[48];
        int size = with_parts ? snprintf(name, sizeof name, "orders:%zu:%zu:%zu", i / 1000,
                                         400 + i / 10 % 100, i % 10)
                              : snprintf(name, sizeof name, "order:%zu", i);
        tierce__buffer_format(&keys[i].request, "*2\r\n$3\r\nGET\r\n$%d\r\n%s\r\n", size, name);
        tierce__buffer_format(&keys[i].reply, "$%d\r\n%0*zu\r\n", VALUE_SIZE, VALUE_SIZE, i);
    }
    return keys;
}

static void open_connection(struct connection *connection, int epoll, uint16_t port) {
    struct sockaddr_in address = {AF_INET, htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = connection->fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) ||
        epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {connection}}))
        bench_fail("cannot connect: %s", strerror(errno));
}

static void send_requests(struct traffic *traffic, struct connection *connection) {
    struct buffer *requests = &traffic->requests;
    requests->size = connection->expected.size = connection->received = 0;
    for (size_t i = 0; i < traffic->depth; i++) {
        const struct key *key = &traffic->keys[random_next(&traffic->random) % traffic->key_count];
        buffer_append(requests, key->request.data, key->request.size);
        buffer_append(&connection->expected, key->reply.data, key->reply.size);
    }
    connection->sent_at = clock_now();
    if (send(connection->fd, requests->data, requests->size, 0) != (ssize_t)requests->size)
        bench_fail("cannot send: %s", strerror(errno));
}

/* Whether all of its replies are in. */
static bool check_replies(struct connection *connection) {
    char bytes[65536];
    ssize_t size = recv(connection->fd, bytes, sizeof bytes, 0);
    if (size <= 0 || (size_t)size > connection->expected.size - connection->received ||
        memcmp(bytes, connection->expected.data + connection->received, (size_t)size) != 0)
        bench_fail("a wrong reply: %.*s", (int)max_i64(min_i64(size, 200), 0), bytes);
    connection->received += (size_t)size;
    return connection->received == connection->expected.size;
}

static void run(struct traffic *traffic, int epoll, size_t busy, int64_t end) {
    while (busy) {
        struct epoll_event events[MOST_EVENTS];
        int count = epoll_wait(epoll, events, MOST_EVENTS, PATIENCE_MS);
        if (count <= 0)
            bench_fail("the server does not answer");
        for (int i = 0; i < count; i++) {
            struct connection *connection = events[i].data.ptr;
            if (!check_replies(connection))
                continue;
            int64_t now = clock_now();
            double microseconds = (double)(now - connection->sent_at) / MICROSECOND;
            buffer_append(&traffic->round_trips, &microseconds, sizeof microseconds);
            if (now < end)
                send_requests(traffic, connection);
            else
                busy--;
        }
    }
}

int main(int argc, char **argv) {
    clockid_t server_clock;
    if (argc < 7 || clock_getcpuclockid((pid_t)strtol(argv[2], NULL, 10), &server_clock))
        bench_fail("usage: bench-sidecar PORT SERVER_PID CONNECTIONS DEPTH KEYS SECONDS [parts]");
    size_t count = strtoul(argv[3], NULL, 10);
    struct traffic traffic = {.depth = strtoul(argv[4], NULL, 10),
                              .key_count = strtoul(argv[5], NULL, 10)};
    traffic.keys = make_keys(traffic.key_count, argc > 7);
    struct connection *connections = bench_alloc(count, sizeof *connections);
    int epoll = epoll_create1(0);
    for (size_t i = 0; i < count; i++)
        open_connection(&connections[i], epoll, (uint16_t)strtoul(argv[1], NULL, 10));

    /* The first pass lets the server take its connections in, and is not counted. */
    const int64_t durations[] = {20 * MILLISECOND, (int64_t)(strtod(argv[6], NULL) * SECOND)};
    int64_t time = 0;
    int64_t cpu = 0;
    for (size_t pass = 0; pass < COUNT_OF(durations); pass++) {
        traffic.round_trips.size = 0;
        time = clock_now();
        cpu = clock_read(server_clock);
        for (size_t i = 0; i < count; i++)
            send_requests(&traffic, &connections[i]);
        run(&traffic, epoll, count, time + durations[pass]);
    }
    time = clock_now() - time;
    cpu = clock_read(server_clock) - cpu;

    double *round_trips = (double *)traffic.round_trips.data;
    size_t trips = traffic.round_trips.size / sizeof *round_trips;
    if (!round_trips || traffic.round_trips.failed)
        bench_fail("no round trips were recorded");
    double median = bench_median(round_trips, trips);
    printf("%zu %f %f %f %f\n", trips * traffic.depth, (double)time / SECOND, (double)cpu / SECOND,
           median, round_trips[trips * 99 / 100]);
    for (size_t i = 0; i < count; i++)
        tierce__buffer_free(&connections[i].expected);
    free(connections);
    return 0;
}
