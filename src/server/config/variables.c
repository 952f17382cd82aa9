#include "server/config/variables.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"

enum { MOST_NESTED_DEFAULTS = 8 };

size_t size_without_line_end(const char *text) {
    size_t size = strlen(text);
    size -= size && text[size - 1] == '\n';
    return size - (size && text[size - 1] == '\r');
}

static int expand(const char **text, int depth, struct buffer *out);

/* Takes NAME}, NAME:-default} or NAME-default} off the text. Without `out` it only skips it. */
static int expand_variable(const char **text, int depth, struct buffer *out) {
    char name[128];
    size_t size = strspn(*text, NAME_CHARACTERS);
    snprintf(name, sizeof name, "%.*s", (int)size, *text);
    *text += size;
    bool unless_empty = strncmp(*text, ":-", 2) == 0;
    bool has_default = unless_empty || **text == '-';
    const char *value = out && size ? getenv(name) : NULL;
    if (value && unless_empty && !size_without_line_end(value))
        value = NULL;
    *text += has_default + unless_empty;
    if (has_default && depth < MOST_NESTED_DEFAULTS && expand(text, depth + 1, value ? NULL : out))
        return TIERCE_EINVAL;
    if (!size || size >= sizeof name || **text != '}')
        return tierce__fail(TIERCE_EINVAL, "write a variable as ${NAME} or ${NAME:-default}, "
                                           "and a plain ${ as $${");
    ++*text;
    if (out && !value && !has_default)
        return tierce__fail(TIERCE_EINVAL, "the variable %s is not set", name);
    if (value)
        buffer_append(out, value, size_without_line_end(value));
    return TIERCE_OK;
}

/* Inside a default, it stops at the brace that closes it. */
static int expand(const char **text, int depth, struct buffer *out) {
    for (int braces = 0; **text && (!depth || braces || **text != '}');) {
        if (strncmp(*text, "${", 2) == 0) {
            *text += 2;
            if (expand_variable(text, depth, out))
                return TIERCE_EINVAL;
            continue;
        }
        bool escaped = strncmp(*text, "$${", 3) == 0;
        *text += escaped;
        braces += (escaped || **text == '{') - (**text == '}');
        if (out)
            buffer_append(out, *text, 1 + escaped);
        *text += 1 + escaped;
    }
    return TIERCE_OK;
}

int variables_expand(const char *text, struct buffer *out) {
    int result = expand(&text, 0, out);
    buffer_byte(out, 0);
    return result || !out->failed ? result : tierce__out_of_memory();
}
