#include <stdio.h>

#include "base/error.h"

struct quoted tierce__quote(const char *bytes, size_t size) {
    struct quoted quoted = {"\""};
    size_t used = 1;
    size_t taken = 0;
    for (; taken < size; taken++) {
        unsigned char byte = (unsigned char)bytes[taken];
        /* Cut between characters where that is possible. */
        size_t margin = (byte & 0xC0) == 0x80 ? 9 : 12;
        if (used + margin > sizeof quoted.text)
            break;
        if (byte < ' ' || byte == 0x7F || byte == '"' || byte == '\\')
            used += (size_t)snprintf(quoted.text + used, 5, "\\x%02x", byte);
        else
            quoted.text[used++] = (char)byte;
    }
    snprintf(quoted.text + used, sizeof quoted.text - used, "%s\"", taken < size ? "..." : "");
    return quoted;
}
