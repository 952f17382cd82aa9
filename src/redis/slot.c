/* The slot of a key, as the Cluster specification defines it. */
#include "redis/server.h"

/* CRC-16/XMODEM, a byte at a time without a table. */
static uint16_t crc16(struct bytes bytes) {
    unsigned crc = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        unsigned top = (crc >> 8 ^ (unsigned char)bytes.data[i]) & 0xFF;
        top ^= top >> 4;
        crc = crc << 8 ^ top << 12 ^ top << 5 ^ top;
    }
    return (uint16_t)crc;
}

struct bytes tierce__cluster_tag(struct bytes key) {
    struct bytes after_brace = key;
    bytes_split(&after_brace, '{');
    size_t size = after_brace.size;
    struct bytes tag = bytes_split(&after_brace, '}');
    return tag.size && tag.size < size ? tag : key;
}

uint16_t tierce__cluster_slot(struct bytes key) {
    return crc16(tierce__cluster_tag(key)) % CLUSTER_SLOTS;
}
