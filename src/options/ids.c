/* Ids of several parts. Each list of parts has one spelling, so that it is one key. */
#include "base/bytes.h"
#include "base/error.h"
#include "tierce.h"

static const char *escape_of(char byte) {
    return byte == ':' ? "%3A" : byte == '%' ? "%25" : NULL;
}

static int check_total(size_t total) {
    return total > TIERCE_MAX_PARTS
               ? tierce__fail(TIERCE_EINVAL, "an id has at most %d parts", TIERCE_MAX_PARTS)
               : TIERCE_OK;
}

static bool append(char *id, size_t *size, const char *text, size_t text_size) {
    if (text_size > TIERCE_MAX_ID - *size)
        return false;
    memcpy(id + *size, text, text_size);
    *size += text_size;
    return true;
}

int tierce_id_join(char id[TIERCE_MAX_ID], size_t *id_len, const tierce_id *parts, size_t count,
                   size_t total) {
    if (!id || !id_len || (count && !parts) || count > total)
        return tierce__fail(TIERCE_EINVAL, "an argument is NULL, or there are too many parts");
    bool fits = true;
    *id_len = 0;
    for (size_t i = 0; fits && i < count; i++) {
        fits = !i || append(id, id_len, ":", 1);
        for (size_t at = 0; fits && at < parts[i].size; at++) {
            const char *escape = i + 1 < total ? escape_of(parts[i].data[at]) : NULL;
            fits = append(id, id_len, escape ? escape : parts[i].data + at, escape ? 3 : 1);
        }
    }
    return fits ? check_total(total)
                : tierce__fail(TIERCE_ETOOBIG, "the id has more than %d bytes", TIERCE_MAX_ID);
}

int tierce_id_split(tierce_id id, size_t total, tierce_id *parts, char text[TIERCE_MAX_ID]) {
    if (!id.data || !parts || !text || (!total && id.size))
        return tierce__fail(TIERCE_EINVAL, "an argument is NULL, or the id should be empty");
    if (id.size > TIERCE_MAX_ID)
        return tierce__fail(TIERCE_ETOOBIG, "the id has more than %d bytes", TIERCE_MAX_ID);
    if (!total || check_total(total) < 0)
        return check_total(total);
    size_t count = 1;
    parts[0] = (tierce_id){text, 0};
    for (struct bytes rest = {id.data, id.size}; rest.size;) {
        bool is_last = count == total;
        char byte = rest.data[0];
        bool is_escape = !is_last && byte == '%';
        if (is_escape && bytes_start_with(rest, bytes_of(escape_of(':'))))
            byte = ':';
        else if (is_escape && !bytes_start_with(rest, bytes_of(escape_of('%'))))
            return tierce__fail(TIERCE_EINVAL, "the id %s has a %% that is neither %%3A nor %%25",
                                tierce__quote(id.data, id.size).text);
        rest = bytes_after(rest, is_escape ? 3 : 1);
        if (!is_last && !is_escape && byte == ':') {
            parts[count++] = (tierce_id){text, 0};
        } else {
            *text++ = byte;
            parts[count - 1].size++;
        }
    }
    return (int)count;
}
