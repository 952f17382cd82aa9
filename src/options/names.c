/* The limits on names, ids, tags and lifetimes. */
#include <inttypes.h>

#include "base/error.h"
#include "options/options.h"

static const char *fault_in_name(struct bytes name) {
    if (name.data[0] == ':' || name.data[name.size - 1] == ':' ||
        memmem(name.data, name.size, "::", 2))
        return "has an empty part between colons";
    for (size_t i = 0; i < name.size; i++) {
        unsigned char byte = (unsigned char)name.data[i];
        if (byte <= ' ' || byte == 0x7F)
            return "has a blank or a control character";
        if (byte == '{' || byte == '}') /* they would put every key in one Cluster slot */
            return "has a brace";
    }
    return NULL;
}

static int check_size(const char *what, struct bytes text, size_t most) {
    if (!text.data || !text.size)
        return tierce__fail(TIERCE_EINVAL, "the %s is empty", what);
    if (text.size > most)
        return tierce__fail(TIERCE_ETOOBIG, "the %s %s has %zu bytes, and the limit is %zu", what,
                            tierce__quote(text.data, text.size).text, text.size, most);
    return TIERCE_OK;
}

int tierce__check_name(const char *what, const char *name) {
    struct bytes text = bytes_of(name ? name : "");
    if (check_size(what, text, TIERCE_MAX_NAME) < 0)
        return TIERCE_EINVAL;
    const char *fault = fault_in_name(text);
    return fault ? tierce__fail(TIERCE_EINVAL, "the %s %s %s", what,
                                tierce__quote(text.data, text.size).text, fault)
                 : TIERCE_OK;
}

int tierce__check_whole_key(struct bytes key, bool may_be_bare) {
    int result = check_size("key", key, TIERCE_MAX_NAME + 1 + TIERCE_MAX_ID);
    if (result < 0)
        return result;
    struct bytes id = key;
    struct bytes first = bytes_split(&id, ':');
    if ((id.size || (may_be_bare && first.size == key.size)) && first.size &&
        first.size <= TIERCE_MAX_NAME && !fault_in_name(first))
        return TIERCE_OK;
    return tierce__fail(TIERCE_EINVAL, "the key %s is not <space>:<id>",
                        tierce__quote(key.data, key.size).text);
}

int tierce__check_tag(struct bytes tag) {
    return check_size("tag", tag, TIERCE_MAX_TAG);
}

int tierce__check_id(const char *id, size_t id_len) {
    return check_size("id", (struct bytes){id, id_len}, TIERCE_MAX_ID);
}

int tierce__check_ttl(int64_t ttl_ms) {
    if (ttl_ms < 1 || ttl_ms > TIERCE_MAX_TTL_MS)
        return tierce__fail(TIERCE_EINVAL, "a ttl of %" PRId64 " ms is not from 1 ms to 365 days",
                            ttl_ms);
    return TIERCE_OK;
}

const char *tierce_source_name(tierce_source source) {
    static const char *const names[] = {"l1", "l2", "origin", "fallback"};
    return (unsigned)source <= TIERCE_SOURCE_FALLBACK ? names[source] : NULL;
}

const char *tierce_mode_name(tierce_mode mode) {
    static const char *const names[] = {"normal", "degraded", "cache-only", "bypass"};
    return (unsigned)mode <= TIERCE_MODE_BYPASS ? names[mode] : NULL;
}
