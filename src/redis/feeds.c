#include "redis/feeds.h"

#include <inttypes.h>
#include <stdio.h>

#include "redis/script.h"

#define HASH "%016" PRIx64

enum { WORDS_OF_A_CLAIM = 6 };

struct spelled {
    char text[sizeof "0123456789abcdef"];
};

static struct spelled spell(uint64_t source) {
    struct spelled spelled;
    snprintf(spelled.text, sizeof spelled.text, HASH, source);
    return spelled;
}

void tierce__feeds_write(struct link *link, const struct log_keys *keys, int64_t lease_us,
                         struct bytes followed, size_t claims) {
    tierce__script_call(link, SCRIPT_FEEDS, 1, 2 + WORDS_OF_A_CLAIM * claims);
    resp_text(&link->out, keys->state);
    resp_number(&link->out, (uint64_t)lease_us);
    resp_bytes(&link->out, followed);
}

void tierce__feeds_write_claim(struct link *link, const struct feed_claim *claim) {
    static const char *const wishes[] = {"watch", "lead", "hold"};
    resp_text(&link->out, spell(claim->source).text);
    resp_text(&link->out, claim->node);
    resp_text(&link->out, wishes[claim->wish]);
    resp_number(&link->out, (uint64_t)claim->watermark);
    resp_text(&link->out, claim->position);
    resp_bytes(&link->out, claim->spaces);
}

void tierce__feeds_list_space(struct buffer *list, uint64_t space) {
    tierce__buffer_format(list, HASH " ", space);
}

void tierce__feeds_list_followed(struct buffer *list, uint64_t source, uint64_t space) {
    tierce__buffer_format(list, HASH ":" HASH " ", source, space);
}

bool tierce__feeds_read(struct feeds_reply *told, const redisReply *reply) {
    if (reply_count(reply) != 3)
        return false;
    *told =
        (struct feeds_reply){reply_bytes(reply->element[0]), reply->element[1], reply->element[2]};
    return told->era.size && told->era.size < NONCE_SIZE;
}

bool tierce__feeds_find(const struct feeds_reply *told, uint64_t source,
                        struct feed_standing *standing) {
    struct spelled wanted = spell(source);
    for (size_t i = 0; i < reply_count(told->standings); i++) {
        const redisReply *each = told->standings->element[i];
        if (reply_count(each) == 3 &&
            bytes_equal(reply_bytes(each->element[0]), bytes_of(wanted.text))) {
            *standing = (struct feed_standing){reply_bytes(each->element[1]),
                                               reply_bytes(each->element[2])};
            return true;
        }
    }
    return false;
}
