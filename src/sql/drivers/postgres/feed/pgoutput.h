/* Version 1 of the messages of pgoutput, PostgreSQL's own plug-in for logical replication. */
#ifndef TIERCE_SQL_PGOUTPUT_H
#define TIERCE_SQL_PGOUTPUT_H

#include "sql/follow/message.h"

/* Start from {0}. */
struct pgoutput {
    struct buffer relations; /* pointers, in the order of their ids */
    struct buffer fields, tables;
    bool in_transaction;
};

/* The message points into `bytes`. False if the stream cannot be followed past them. */
bool tierce__pgoutput_decode(struct pgoutput *decoder, struct bytes bytes, struct message *message);
void tierce__pgoutput_free(struct pgoutput *decoder);

/* Reading big-endian numbers and texts. After a read past the end, all give nothing. */
struct wire {
    struct bytes rest;
    bool has_failed;
};

static inline struct bytes wire_bytes(struct wire *wire, size_t size) {
    wire->has_failed |= size > wire->rest.size;
    struct bytes taken = {wire->rest.data, wire->has_failed ? 0 : size};
    wire->rest = bytes_after(wire->rest, taken.size);
    return taken;
}

static inline uint64_t wire_number(struct wire *wire, size_t size) {
    struct bytes bytes = wire_bytes(wire, size);
    uint64_t number = 0;
    for (size_t i = 0; i < bytes.size; i++)
        number = number << 8 | (unsigned char)bytes.data[i];
    return number;
}

#endif
