#include "server/text.h"

#include <stdlib.h>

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

json_t *text_to_json(const char *bytes, size_t size) {
    json_t *json = json_stringn(bytes, size);
    char *ascii = json ? NULL : malloc(size + 1);
    if (!ascii)
        return json;
    for (size_t i = 0; i < size; i++)
        ascii[i] = (char)(bytes[i] & 0x80 ? '?' : bytes[i]);
    json = json_stringn(ascii, size);
    free(ascii);
    return json;
}
