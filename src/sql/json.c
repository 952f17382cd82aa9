#include "sql/json.h"

#include "sql/text.h"

enum { DEEPEST_NESTING = 500 };

/* True if none of eight bytes is a control, a quote, a backslash or beyond ASCII. */
static bool all_plain(const char *bytes) {
    const uint64_t ones = UINT64_MAX / 255;
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    uint64_t special = word | (word - ones * ' ') | ((word ^ (ones * '"')) - ones) |
                       ((word ^ (ones * '\\')) - ones);
    return !(special & (ones * 0x80));
}

/* Skips the characters that stand for themselves in a string. */
static const char *skip_plain(const char *at, const char *end) {
    while (at < end) {
        if (end - at >= 8 && all_plain(at)) {
            at += 8;
            continue;
        }
        size_t size = utf8_size(at, end);
        if (!size || (unsigned char)*at < ' ' || *at == '"' || *at == '\\')
            break;
        at += size;
    }
    return at;
}

static void write_escape(struct buffer *out, char byte) {
    static const char named[] = "\"\\\b\f\n\r\t";
    const char *found = memchr(named, byte, sizeof named - 1);
    char escape[] = {
        '\\', 'u', '0', '0', hex_digit((unsigned)byte >> 4), hex_digit((unsigned)byte)};
    if (found)
        escape[1] = "\"\\bfnrt"[found - named];
    buffer_append(out, escape, found ? 2 : sizeof escape);
}

bool tierce__sql_json_string(struct buffer *out, const char *text, size_t size) {
    const char *end = text + size;
    buffer_byte(out, '"');
    for (;;) {
        const char *stop = skip_plain(text, end);
        buffer_append(out, text, (size_t)(stop - text));
        if (stop == end)
            break;
        if ((unsigned char)*stop >= 0x80)
            return false;
        write_escape(out, *stop);
        text = stop + 1;
    }
    buffer_byte(out, '"');
    return true;
}

static void write_base64(struct buffer *out, const unsigned char *bytes, size_t size) {
    static const char alphabet[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    if (!buffer_reserve(out, (size + 2) / 3 * 4 + 2))
        return;
    char *at = out->data + out->size;
    *at++ = '"';
    for (size_t i = 0; i < size; i += 3) {
        bool second = i + 1 < size;
        bool third = i + 2 < size;
        uint32_t group = (uint32_t)bytes[i] << 16 | (second ? (uint32_t)bytes[i + 1] << 8 : 0) |
                         (third ? bytes[i + 2] : 0);
        *at++ = alphabet[group >> 18];
        *at++ = alphabet[group >> 12 & 63];
        *at++ = (char)(second ? alphabet[group >> 6 & 63] : '=');
        *at++ = (char)(third ? alphabet[group & 63] : '=');
    }
    *at++ = '"';
    out->size = (size_t)(at - out->data);
}

/* Copies a document token by token: a parser that built values would round its numbers. */
struct copier {
    const char *at, *end;
    struct buffer *out;
};

static bool skip_any(struct copier *copier, const char *bytes) {
    bool found = copier->at < copier->end && *copier->at && strchr(bytes, *copier->at);
    copier->at += found;
    return found;
}

static bool skip_run(struct copier *copier, const char *bytes) {
    const char *start = copier->at;
    while (skip_any(copier, bytes)) {
    }
    return copier->at > start;
}

static void skip_space(struct copier *copier) {
    if (copier->at < copier->end && *copier->at <= ' ')
        skip_run(copier, " \t\r\n");
}

static bool skip_word(struct copier *copier, const char *word) {
    size_t size = strlen(word);
    bool found = (size_t)(copier->end - copier->at) >= size && memcmp(copier->at, word, size) == 0;
    copier->at += found ? size : 0;
    return found;
}

static bool skip_number(struct copier *copier) {
    static const char digits[] = "0123456789";
    skip_any(copier, "-");
    if (!skip_any(copier, "0") && !skip_run(copier, digits))
        return false;
    if (skip_any(copier, ".") && !skip_run(copier, digits))
        return false;
    if (!skip_any(copier, "eE"))
        return true;
    skip_any(copier, "+-");
    return skip_run(copier, digits);
}

static bool copy_mark(struct copier *copier, char mark) {
    skip_space(copier);
    if (copier->at == copier->end || *copier->at != mark)
        return false;
    buffer_byte(copier->out, *copier->at++);
    return true;
}

/* From after the opening quote. */
static bool copy_string(struct copier *copier) {
    const char *start = copier->at;
    for (;;) {
        copier->at = skip_plain(copier->at, copier->end);
        if (skip_any(copier, "\""))
            break;
        if (!skip_any(copier, "\\"))
            return false;
        if (skip_any(copier, "u")) {
            for (int i = 0; i < 4; i++)
                if (!skip_any(copier, "0123456789abcdefABCDEF"))
                    return false;
        } else if (!skip_any(copier, "\"\\/bfnrt")) {
            return false;
        }
    }
    buffer_append(copier->out, start, (size_t)(copier->at - start));
    return true;
}

static bool copy_value(struct copier *copier, int depth) {
    if (copy_mark(copier, '"'))
        return copy_string(copier);
    bool object = copy_mark(copier, '{');
    if (object || copy_mark(copier, '[')) {
        char close = object ? '}' : ']';
        if (copy_mark(copier, close))
            return true;
        do {
            if (object &&
                !(copy_mark(copier, '"') && copy_string(copier) && copy_mark(copier, ':')))
                return false;
            if (depth == DEEPEST_NESTING || !copy_value(copier, depth + 1))
                return false;
        } while (copy_mark(copier, ','));
        return copy_mark(copier, close);
    }
    const char *start = copier->at;
    bool valid = skip_word(copier, "true") || skip_word(copier, "false") ||
                 skip_word(copier, "null") || skip_number(copier);
    buffer_append(copier->out, start, (size_t)(copier->at - start));
    return valid;
}

static bool write_document(struct buffer *out, const char *text, size_t size) {
    size_t start = out->size;
    struct copier copier = {text, text + size, out};
    bool valid = copy_value(&copier, 0);
    skip_space(&copier);
    if (valid && copier.at == copier.end)
        return true;
    out->size = start;
    return tierce__sql_json_string(out, text, size);
}

bool tierce__sql_json_cell(struct buffer *out, const struct cell *cell) {
    switch (cell->kind) {
    case CELL_TEXT:
        return tierce__sql_json_string(out, cell->data, cell->size);
    case CELL_JSON:
        return write_document(out, cell->data, cell->size);
    case CELL_BLOB:
        write_base64(out, (const unsigned char *)cell->data, cell->size);
        break;
    case CELL_LITERAL:
        buffer_append(out, cell->data, cell->size);
        break;
    case CELL_NULL:
        buffer_text(out, "null");
        break;
    }
    return true;
}
