/* One Redis server: its connections, its breaker, its clock, and the requests
 * on records, which are merged into few commands when they are written. */
#ifndef TIERCE_SERVER_H
#define TIERCE_SERVER_H

#include "base/error.h"
#include "redis/link.h"

enum { SPARE_LINKS = 2 };

enum { CLUSTER_SLOTS = 16384 };
struct bytes tierce__cluster_tag(struct bytes key); /* the part that decides its slot */
uint16_t tierce__cluster_slot(struct bytes key);

/* Queued requests are written in this order of their classes. */
enum request_class {
    REQUEST_DELETE,
    REQUEST_AGAIN,  /* a second delete, with lua/again.lua */
    REQUEST_SPEND,  /* ends a lease, with lua/spend.lua */
    REQUEST_CHANGE, /* any other change to a record, with lua/record.lua */
    REQUEST_SWAP,   /* a change that depends on the record, with lua/swap.lua */
    REQUEST_CLAIM,  /* a GET that stores `record` if it finds nothing */
    REQUEST_GET,
    REQUEST_CLASSES
};

struct request {
    struct expectation expectation;
    /* Runs once, never inside tierce__server_submit. The reply may be NULL or an error. */
    void (*done)(struct request *request, const redisReply *reply);
    struct server *server;
    struct bytes key;
    /* The arguments of a script. A claim uses only `record` and `lifetime_ms`. */
    const char *operation;
    struct bytes check, record;
    int64_t lifetime_ms;
    int64_t patience; /* how long it may wait for others of its class, to be written with them */
    enum request_class class;
    uint16_t slot; /* only requests of one slot merge */
    uint8_t resends;
    bool alone;  /* it must not be merged with others */
    bool asking; /* it follows an ASK redirect, so ASKING goes before it */
    bool staged; /* its record went ahead under a side key; see lua/storing.lua */
};

/* Whether a server can be used. REACH_SOON: it is connecting, and worth a short wait. */
enum reach { REACH_UP, REACH_SOON, REACH_DOWN };

struct server_events {
    void (*greeted)(struct server *server); /* a new connection has answered INFO */
    void (*changed)(struct server *server); /* its health changed, or it wants a poll */
    /* Returns true if it has dealt with the error, as by a redirect. `request` may be NULL. */
    bool (*refused)(struct server *server, struct request *request, const redisReply *error);
};

/* A further connection, on which a lone caller sends its read and waits for the reply itself. */
struct spare {
    struct link link;
    struct server *server;
    int64_t ready_at, retry_at;
    bool borrowed;
};

/* Requests of one class that are not yet written. */
struct request_queue {
    struct list requests;
    struct server *server;
    struct timer patience; /* armed while they wait for more */
    size_t patient;        /* how many have joined since the timer was armed */
};

/* A restart changes `run`. A failover changes `epoch`, even if it is undone later. */
struct identity {
    uint64_t run;   /* the hash of run_id, or 0 */
    uint64_t epoch; /* as Sentinel or the Cluster gives it, or 0 */
};

struct server {
    struct list node; /* in its deployment */
    const struct server_events *events;
    void *owner;
    const struct url *url;
    tierce_snapshot *stats;
    struct endpoint endpoint;
    bool wanted; /* it has an endpoint, and reconnects when the connection is lost */

    struct link link;
    struct spare spares[SPARE_LINKS];
    struct request_queue queued[REQUEST_CLASSES];
    size_t reads_open; /* on the main link, queued or sent */
    struct expectation info;
    struct timer reconnect;
    int64_t backoff;

    bool greeted, wants_poll;
    bool refuses_rename; /* on this connection */
    int64_t verified_at; /* when the last good poll on this connection was sent; 0 before it */
    unsigned failures;   /* in a row */
    struct identity identity;
    /* Changes whenever the server may have lost writes. 0 if there is no telling. */
    uint64_t history;
    uint64_t replication_id; /* the hash of master_replid, or 0 */
    unsigned split_classes;  /* a bit for each class of request that it refuses across slots */
    /* The server's clock minus ours lies between these. */
    int64_t least_offset, most_offset;
    char problem[ERROR_SIZE];
    char eviction_policy[32];
};

void tierce__server_init(struct server *server, struct hub *hub, const struct url *url,
                         const struct server_events *events, void *owner);

/* Connects there, and again whenever the connection is lost. NULL stops that. */
void tierce__server_point(struct server *server, const struct endpoint *endpoint);

enum reach tierce__server_reach(const struct server *server);
bool tierce__server_breaker_open(const struct server *server);

/* False if there is no connection, and none is being made. */
bool tierce__server_submit(struct server *server, struct request *request);

/* Writes the queued requests that need not wait, so that the next command comes after them. */
void tierce__server_flush(struct server *server);

/* Call this in `done`. True if the next reply is to a claim that was written with this request. */
bool tierce__request_has_sibling(const struct request *request);

/* Fails the requests that are not yet written, once the connection is lost. */
void tierce__server_fail_queued(struct server *server);

/* Puts a lone read on a spare connection, which the caller then drives. NULL if none is free. */
struct spare *tierce__server_borrow(struct server *server, struct request *request);
void tierce__server_give_back(struct spare *spare);

/* The owner reports with these what its own commands showed of the server's health. */
void tierce__server_polled(struct server *server, int64_t sent_at, int64_t server_time_us);
void tierce__server_refused(struct server *server, const redisReply *error);
void tierce__server_failed(struct server *server, const char *why);
void tierce__server_report(struct server *server, const char *why); /* logs a new reason */
/* Opens the breaker at once. */
void tierce__server_give_up(struct server *server, const char *why);

/* Until when large values on their way explain a late reply. They share one network. */
static inline int64_t server_busy_until(const struct server *server) {
    int64_t until = server->link.busy_until;
    for (size_t i = 0; i < SPARE_LINKS; i++)
        until = max_i64(until, server->spares[i].link.busy_until);
    return until;
}

/* When the first requests that wait for others will be written, or NEVER. */
static inline int64_t server_next_write_at(const struct server *server) {
    int64_t at = NEVER;
    for (size_t class = 0; class < REQUEST_CLASSES; class ++)
        if (timer_armed(&server->queued[class].patience))
            at = min_i64(at, server->queued[class].patience.at);
    return at;
}

/* Never 0. While it stays the same, the server has lost no write that it acknowledged. */
static inline uint64_t server_lineage(const struct server *server) {
    return (server->identity.run ? server->history
                                 : (uintptr_t)server + 2 * (uint64_t)server->link.session) |
           1;
}

/* The server's clock is between these, in milliseconds. */
static inline int64_t server_earliest_ms(const struct server *server) {
    return (server->link.hub->timers->now + server->least_offset) / MILLISECOND;
}

static inline int64_t server_latest_ms(const struct server *server) {
    return (server->link.hub->timers->now + server->most_offset) / MILLISECOND;
}

#endif
