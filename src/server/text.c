#include "server/text.h"

bool word_to_text(struct bytes word, char *text, size_t capacity) {
    if (word.size >= capacity || memchr(word.data, 0, word.size))
        return false;
    memcpy(text, word.data, word.size);
    text[word.size] = 0;
    return true;
}

void text_format_line(char *line, size_t capacity, const char *format, va_list arguments) {
    vsnprintf(line, capacity, format, arguments);
    make_one_line(line);
}
