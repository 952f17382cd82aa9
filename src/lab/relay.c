/* A TCP proxy that delays, holds, drops and cuts. One mutex guards all of it. */
#include "lab/lab.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/list.h"
#include "base/thread.h"
#include "tierce.h"

#define MAX_LINKS 2048
#define MAX_WAITING (4 << 20) /* bytes in one direction, after which the sender is made to wait */

enum { REQUESTS, REPLIES };

struct chunk {
    struct list in_stream;
    int64_t due;
    size_t size, sent; /* size 0 is the end of the stream */
    char bytes[];
};

struct stream {
    int from, to;
    struct list chunks;
    size_t waiting;
    bool ended;    /* the sender has closed */
    bool silenced; /* bytes were lost, so nothing more is passed on */
    bool blocked;  /* the receiver's buffer is full */
};

struct link {
    struct stream streams[2];
    bool spared, said_word, cut;
    size_t opening_size;
    char opening[4096];
};

struct lab_relay {
    pthread_t thread;
    pthread_mutex_t mutex;
    struct lab_port port;
    int server_port, wake;
    bool closing;
    struct lab_rule rule;
    char word[256], url[32];
    size_t link_count;
    struct link *links[MAX_LINKS];
    struct pollfd polls[2 + 2 * MAX_LINKS];
};

static bool opened_with(const struct link *link, const char *word) {
    return !word || memmem(link->opening, link->opening_size, word, strlen(word));
}

static bool ruled(const struct lab_relay *relay, const struct link *link) {
    return !link->spared && (link->said_word || !relay->rule.word);
}

static enum lab_flow flow_of(const struct lab_relay *relay, const struct link *link, int way) {
    if (!ruled(relay, link))
        return LAB_PASS;
    return way == REQUESTS ? relay->rule.requests : relay->rule.replies;
}

static void discard(struct stream *stream) {
    for (struct list *node; (node = list_pop(&stream->chunks));)
        free(CONTAINER_OF(node, struct chunk, in_stream));
    stream->waiting = 0;
    stream->blocked = false;
}

static void link_free(struct link *link) {
    for (int way = REQUESTS; way <= REPLIES; way++) {
        discard(&link->streams[way]);
        close(link->streams[way].from);
    }
    free(link);
}

static int connect_server(int port) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) &&
        errno != EINPROGRESS) {
        close(fd);
        return -1;
    }
    return fd;
}

static void admit(struct lab_relay *relay, int client) {
    bool room = !relay->rule.refuse && relay->link_count < MAX_LINKS;
    struct link *link = room ? calloc(1, sizeof *link) : NULL;
    int server = link ? connect_server(relay->server_port) : -1;
    if (server < 0) {
        setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
        close(client);
        free(link);
        return;
    }
    link->streams[REQUESTS] = (struct stream){.from = client, .to = server};
    link->streams[REPLIES] = (struct stream){.from = server, .to = client};
    for (int way = REQUESTS; way <= REPLIES; way++) {
        list_init(&link->streams[way].chunks);
        setsockopt(link->streams[way].from, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
    link->spared = relay->rule.only_open;
    relay->links[relay->link_count++] = link;
}

static void overhear(const struct lab_relay *relay, struct link *link, const char *bytes,
                     size_t size) {
    size_t room = sizeof link->opening - link->opening_size, kept = size < room ? size : room;
    memcpy(link->opening + link->opening_size, bytes, kept);
    link->opening_size += kept;
    if (relay->rule.word && memmem(bytes, size, relay->word, strlen(relay->word)))
        link->said_word = true;
}

static void receive(const struct lab_relay *relay, struct link *link, int way) {
    struct stream *stream = &link->streams[way];
    char bytes[65536];
    ssize_t got = recv(stream->from, bytes, sizeof bytes, 0);
    if (got < 0 && errno == EAGAIN)
        return;
    size_t size = got > 0 ? (size_t)got : 0;
    stream->ended = !size;
    if (way == REQUESTS)
        overhear(relay, link, bytes, size);
    stream->silenced |= flow_of(relay, link, way) == LAB_DROP;
    if (stream->silenced)
        return;
    struct chunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk) {
        link->cut = true;
        return;
    }
    int64_t delay_ms = way == REQUESTS ? relay->rule.request_delay_ms : relay->rule.reply_delay_ms;
    *chunk = (struct chunk){.due = clock_now(), .size = size};
    if (ruled(relay, link))
        chunk->due += from_ms(delay_ms) + relay->rule.delay_us * MICROSECOND;
    memcpy(chunk->bytes, bytes, size);
    list_append(&stream->chunks, &chunk->in_stream);
    stream->waiting += size;
}

/* Sends what is due, and returns when more will be. */
static int64_t deliver(struct stream *stream) {
    stream->blocked = false;
    while (!list_empty(&stream->chunks)) {
        struct chunk *chunk = CONTAINER_OF(stream->chunks.next, struct chunk, in_stream);
        if (chunk->due > clock_now())
            return chunk->due;
        ssize_t sent = chunk->size ? send(stream->to, chunk->bytes + chunk->sent,
                                          chunk->size - chunk->sent, MSG_NOSIGNAL)
                                   : shutdown(stream->to, SHUT_WR);
        if (sent < 0 && errno == EAGAIN) {
            stream->blocked = true;
            break;
        }
        if (sent < 0) {
            stream->silenced = true;
            discard(stream);
            break;
        }
        stream->waiting -= (size_t)sent;
        chunk->sent += (size_t)sent;
        if (chunk->sent == chunk->size)
            free(CONTAINER_OF(list_pop(&stream->chunks), struct chunk, in_stream));
    }
    return NEVER;
}

static bool finished(const struct link *link) {
    const struct stream *requests = &link->streams[REQUESTS];
    /* Closing on unread replies would reset the server before it has read the last requests. */
    return link->cut || (requests->ended && list_empty(&requests->chunks) &&
                         (requests->silenced || link->streams[REPLIES].ended));
}

static struct pollfd interest(const struct link *link, int way) {
    const struct stream *stream = &link->streams[way];
    short events = !stream->ended && stream->waiting < MAX_WAITING ? POLLIN : 0;
    if (link->streams[!way].blocked)
        events |= POLLOUT;
    return (struct pollfd){.fd = events ? stream->from : -1, .events = events};
}

/* Delivers, frees what is finished and fills `polls`. Returns the next time to act. */
static int64_t prepare(struct lab_relay *relay) {
    int64_t next = NEVER;
    size_t kept = 0;
    for (size_t i = 0; i < relay->link_count; i++) {
        struct link *link = relay->links[i];
        for (int way = REQUESTS; way <= REPLIES && !link->cut; way++)
            if (flow_of(relay, link, way) == LAB_HOLD)
                link->streams[way].blocked = false;
            else
                next = min_i64(next, deliver(&link->streams[way]));
        if (finished(link)) {
            link_free(link);
            continue;
        }
        for (int way = REQUESTS; way <= REPLIES; way++)
            relay->polls[2 + 2 * kept + way] = interest(link, way);
        relay->links[kept++] = link;
    }
    relay->link_count = kept;
    return next;
}

static void *run(void *argument) {
    struct lab_relay *relay = argument;
    relay->polls[0] = (struct pollfd){.fd = relay->wake, .events = POLLIN};
    relay->polls[1] = (struct pollfd){.fd = relay->port.socket, .events = POLLIN};
    pthread_mutex_lock(&relay->mutex);
    while (!relay->closing) {
        int64_t next = prepare(relay);
        struct timespec wait = clock_timespec(min_i64(max_i64(next - clock_now(), 0), SECOND));
        size_t count = relay->link_count;
        pthread_mutex_unlock(&relay->mutex);
        ppoll(relay->polls, 2 + 2 * count, &wait, NULL);
        pthread_mutex_lock(&relay->mutex);
        if (relay->polls[0].revents)
            eventfd_read(relay->wake, &(eventfd_t){0});
        for (size_t i = 0; i < 2 * count; i++)
            if (relay->polls[2 + i].events & POLLIN && relay->polls[2 + i].revents & ~POLLOUT)
                receive(relay, relay->links[i / 2], (int)(i % 2));
        int client = relay->polls[1].revents
                         ? accept4(relay->port.socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)
                         : -1;
        if (client >= 0)
            admit(relay, client);
    }
    pthread_mutex_unlock(&relay->mutex);
    return NULL;
}

static void relay_free(struct lab_relay *relay) {
    for (size_t i = 0; i < relay->link_count; i++)
        link_free(relay->links[i]);
    if (relay->wake >= 0)
        close(relay->wake);
    lab_port_release(&relay->port);
    pthread_mutex_destroy(&relay->mutex);
    free(relay);
}

struct lab_relay *lab_relay_open(int server_port) {
    struct lab_relay *relay = calloc(1, sizeof *relay);
    if (!relay) {
        tierce__out_of_memory();
        return NULL;
    }
    pthread_mutex_init(&relay->mutex, NULL);
    relay->server_port = server_port;
    relay->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (relay->wake < 0 || !lab_port_reserve(&relay->port) ||
        listen(relay->port.socket, SOMAXCONN)) {
        tierce__fail(TIERCE_ESYSTEM, "cannot start a relay: %m");
        relay_free(relay);
        return NULL;
    }
    if (tierce__thread_start(&relay->thread, "tierce-relay", run, relay)) {
        relay_free(relay);
        return NULL;
    }
    snprintf(relay->url, sizeof relay->url, "redis://127.0.0.1:%d", relay->port.number);
    return relay;
}

static void unlock_and_wake(struct lab_relay *relay) {
    pthread_mutex_unlock(&relay->mutex);
    eventfd_write(relay->wake, 1);
}

void lab_relay_close(struct lab_relay *relay) {
    if (!relay)
        return;
    pthread_mutex_lock(&relay->mutex);
    relay->closing = true;
    unlock_and_wake(relay);
    pthread_join(relay->thread, NULL);
    relay_free(relay);
}

int lab_relay_port(const struct lab_relay *relay) {
    return relay->port.number;
}

const char *lab_relay_url(const struct lab_relay *relay) {
    return relay->url;
}

void lab_relay_set(struct lab_relay *relay, struct lab_rule rule) {
    pthread_mutex_lock(&relay->mutex);
    if (rule.word) {
        snprintf(relay->word, sizeof relay->word, "%s", rule.word);
        rule.word = relay->word;
    }
    relay->rule = rule;
    for (size_t i = 0; i < relay->link_count; i++) {
        relay->links[i]->spared = false;
        relay->links[i]->said_word = opened_with(relay->links[i], rule.word);
    }
    unlock_and_wake(relay);
}

void lab_relay_cut(struct lab_relay *relay, const char *word) {
    pthread_mutex_lock(&relay->mutex);
    for (size_t i = 0; i < relay->link_count; i++)
        relay->links[i]->cut |= opened_with(relay->links[i], word);
    unlock_and_wake(relay);
}

size_t lab_relay_connections(struct lab_relay *relay, const char *word) {
    size_t count = 0;
    pthread_mutex_lock(&relay->mutex);
    for (size_t i = 0; i < relay->link_count; i++) {
        const struct link *link = relay->links[i];
        count += !link->cut && !link->streams[REQUESTS].ended && opened_with(link, word);
    }
    pthread_mutex_unlock(&relay->mutex);
    return count;
}

size_t lab_relay_waiting(struct lab_relay *relay) {
    size_t bytes = 0;
    pthread_mutex_lock(&relay->mutex);
    for (size_t i = 0; i < relay->link_count; i++)
        for (int way = REQUESTS; way <= REPLIES; way++)
            bytes += relay->links[i]->streams[way].waiting;
    pthread_mutex_unlock(&relay->mutex);
    return bytes;
}
