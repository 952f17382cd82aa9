/* One connection to a server, as bytes in and bytes out. The owner opens it and
 * sends requests; a transport (sockets, or the simulation) moves the bytes. */
#ifndef TIERCE_LINK_H
#define TIERCE_LINK_H

#include "base/list.h"
#include "base/notices.h"
#include "base/timers.h"
#include "redis/replies.h"
#include "redis/url.h"

/* What the links of one cache share, with the lists of those that need the transport. */
struct hub {
    struct timers *timers;
    struct notices *notices;
    struct list changed;  /* links to disconnect, then connect if they are CONNECTING */
    struct list writable; /* links to call tierce__link_take on */
    int64_t timeout;      /* redis_timeout */
    int64_t poll_interval;
    const char *key_namespace;
};

enum { MOST_MERGED = 256 };

/* A reply that a link waits for. Replies come in the order in which they were expected. */
struct expectation {
    struct list node;
    /* The reply is NULL if the connection was lost. With merged requests, strings end in no NUL. */
    void (*done)(struct expectation *expectation, const redisReply *reply);
    int64_t sent_at;
    uint16_t merged;  /* set on the first request of a command: how many share its reply */
    bool skips_reply; /* that of a command which went ahead of it, such as ASKING */
};

struct link;

struct link_events {
    void (*ready)(struct link *link);
    void (*closed)(struct link *link, const char *why);
    /* These three may be NULL. */
    void (*before_write)(struct link *link);
    void (*slow)(struct link *link); /* runs after each redis_timeout that a reply is late */
    void (*pushed)(struct link *link, const redisReply *reply); /* takes every Pub/Sub message */
};

enum link_state { LINK_IDLE, LINK_CONNECTING, LINK_GREETING, LINK_READY };

struct link {
    /* The transport uses these. It drops whatever belongs to an older session. */
    struct list changed, writable;
    struct endpoint endpoint;
    enum link_state state;
    uint32_t session;             /* rises at each open and each close */
    const struct url *url;        /* the deployment's, which lasts as long as the cache */
    bool spare;                   /* once ready, only the thread that borrows it reads and writes */
    const struct link *main_link; /* if set, connect to the same IP address as that link */
    void *transport;

    struct hub *hub;
    const struct link_events *events;
    const struct login *login;
    struct buffer out;
    redisReader *reader;
    bool reader_busy; /* it holds part of a reply */
    struct list expected;
    struct expectation auth, select;
    struct timer watchdog;
    int64_t blocks_for; /* how long the server may rightly stay silent */
    int64_t heard_at;
    /* Until `busy_until`, a late reply is explained by the bytes that are on their way. */
    int64_t busy_until, counting_since, bulk_sent_at;
    size_t bytes_heard;
    int64_t round_trip;    /* the shortest recent one; it rises slowly */
    unsigned scripts_sent; /* a bit for each script that this connection has loaded */
};

void tierce__link_init(struct link *link, struct hub *hub, const struct link_events *events);
void tierce__link_open(struct link *link, const struct endpoint *endpoint, const struct url *url,
                       const struct login *login);

/* Fails every expectation, then reports `closed`. Does nothing to an idle link. */
void tierce__link_close(struct link *link, const char *why);

/* Call after writing a command to `out`. */
void tierce__link_expect(struct link *link, struct expectation *expectation);

/* Sends the words, up to a NULL, as one command. */
void tierce__link_command(struct link *link, struct expectation *expectation, ...)
    __attribute__((sentinel));

/* Asks the transport to call tierce__link_take. */
void tierce__link_wants_write(struct link *link);

/* The transport's side. It reports a failure with tierce__link_close. */
void tierce__link_connected(struct link *link);
void tierce__link_received(struct link *link, const char *bytes, size_t size);
/* Swaps the bytes to send into `empty`. */
void tierce__link_take(struct link *link, struct buffer *empty);

/* True for a server's main link. */
static inline bool link_merges_requests(const struct link *link) {
    return link->events->before_write;
}

/* True if replies are on their way from a server that is near. A request that waits for them is
 * hardly delayed, and shares one write with the others that have come by then. */
static inline bool link_expects_reply_soon(const struct link *link) {
    return link_merges_requests(link) && !link->out.size && !list_empty(&link->expected) &&
           link->round_trip < 100 * MICROSECOND;
}

static inline bool expectation_open(const struct expectation *expectation) {
    return list_linked(&expectation->node);
}

#endif
