/* A flight's lease in Redis: asking for it, and spending it. A flight has one request at a time. */
#ifndef TIERCE_LEASE_H
#define TIERCE_LEASE_H

#include "core/flight.h"

typedef void request_done(struct request *request, const redisReply *reply);

/* `seen` is what the GET gave, and `keep` whether its value is still of use. False if not sent. */
bool tierce__lease_ask(struct flight *flight, struct bytes seen, bool keep, request_done *done);

/* Makes the request a claim, for the caller to send. False without memory. */
bool tierce__lease_prepare_claim(struct flight *flight, request_done *done);

/* For a grant that the flight has stopped waiting for. */
void tierce__lease_came_late(struct flight *flight);

/* These spend it, and nobody waits for them. A fill with NULL drops the record. */
void tierce__lease_fill(struct flight *flight, struct record *record);
void tierce__lease_release(struct flight *flight);

static inline struct flight *flight_of(struct request *request) {
    return CONTAINER_OF(request, struct flight, request);
}

static inline struct request *flight_prepare(struct flight *flight, enum request_class class,
                                             request_done *done) {
    flight->request = (struct request){
        .done = done, .class = class, .key = flight->redis_key, .slot = flight->route.slot};
    return &flight->request;
}

static inline bool flight_submit(struct flight *flight) {
    bool sent = tierce__server_submit(flight->route.server, &flight->request);
    flight->references += sent;
    return sent;
}

#endif
