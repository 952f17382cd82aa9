/* A loader's error, made fit for a metric's label and for readers who may not see keys or rows. */
#include "core/origin/private.h"

#define LEFT_OUT "..."
#define QUOTES "\"'`"
#define BEFORE_QUOTES " ([{=:," /* a quote that follows one of these opens a quotation */

static bool is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

static bool is_in_word(char byte) {
    return is_digit(byte) || (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
           byte == '_' || byte & 0x80;
}

static size_t word_size(struct bytes text) {
    size_t size = 0;
    while (size < text.size && is_in_word(text.data[size]))
        size++;
    return size;
}

static bool has_word(struct bytes text, struct bytes word) {
    for (; text.size; text = bytes_after(text, word_size(text) ? word_size(text) : 1))
        if (bytes_equal((struct bytes){text.data, word_size(text)}, word))
            return true;
    return false;
}

static bool has_digit(struct bytes word) {
    for (size_t i = 0; i < word.size; i++)
        if (is_digit(word.data[i]))
            return true;
    return false;
}

/* Up to the last such quote that ends a word, since quoted text may itself hold quotes. */
static size_t quoted_size(struct bytes text) {
    for (size_t size = text.size; size > 1; size--)
        if (text.data[size - 1] == text.data[0] &&
            (size == text.size || !is_in_word(text.data[size])))
            return size;
    return text.size;
}

/* The end that quoted_size finds may lie in a later quotation, which must then go whole too. */
static size_t quotations_size(struct bytes text) {
    size_t size = quoted_size(text);
    for (size_t at = 1; at < size && size < text.size; at++)
        if (strchr(QUOTES, text.data[at]) && strchr(BEFORE_QUOTES, text.data[at - 1]))
            size =
                (size_t)max_i64((int64_t)size, (int64_t)(at + quoted_size(bytes_after(text, at))));
    return size;
}

void tierce__cause_of(char *cause, size_t capacity, struct bytes error, struct bytes id) {
    size_t used = 0;
    for (bool follows_word = false; error.size;) {
        bool is_quoted = !follows_word && strchr(QUOTES, error.data[0]);
        size_t size = is_quoted ? quotations_size(error) : word_size(error);
        struct bytes piece = {error.data, size ? size : 1};
        follows_word = size && !is_quoted;
        error = bytes_after(error, piece.size);
        if (is_quoted || (follows_word && (has_digit(piece) || has_word(id, piece))))
            piece = bytes_of(LEFT_OUT);
        if (used + piece.size >= capacity)
            break;
        memcpy(cause + used, piece.data, piece.size);
        used += piece.size;
    }
    cause[used] = '\0';
}
