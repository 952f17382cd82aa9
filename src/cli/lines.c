#include "cli/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "server/file.h"
#include "tierce.h"

enum { MAX_FILE = 1 << 30, MAX_LINE = TIERCE_MAX_NAME + 1 + TIERCE_MAX_ID };

static bool is_blank(char byte) {
    return byte == ' ' || byte == '\t';
}

static int split(struct lines *lines, const char *path) {
    const char *at = lines->text.data;
    const char *end = at + lines->text.size;
    if (memchr(at, 0, lines->text.size))
        return tierce__fail(TIERCE_EINVAL, "%s is not text; save it as UTF-8", path);
    buffer_byte(&lines->text, 0); /* the last read left room */
    for (; at < end; at++) {
        /* Files that were joined have a mark at each one's start. */
        if (strncmp(at, "\xEF\xBB\xBF", 3) == 0)
            at += 3;
        at += strspn(at, " \t");
        struct bytes line = {at, strcspn(at, "\r\n")};
        at += line.size;
        while (line.size && is_blank(line.data[line.size - 1]))
            line.size--;
        if (!line.size)
            continue;
        buffer_append(&lines->list, &line, sizeof line);
        if (lines->list.failed)
            return tierce__out_of_memory();
        lines->items = (const struct bytes *)lines->list.data;
        if (line.size > MAX_LINE)
            return tierce__fail(TIERCE_ETOOBIG, "%s:%zu: too long; put one on each line", path,
                                lines_number(lines, lines->count));
        lines->count++;
    }
    return TIERCE_OK;
}

int lines_read(struct lines *lines, const char *path) {
    *lines = (struct lines){0};
    bool standard = strcmp(path, "-") == 0;
    int error = standard ? file_read_open(STDIN_FILENO, MAX_FILE, &lines->text)
                         : file_read(AT_FDCWD, path, MAX_FILE, &lines->text);
    path = standard ? "standard input" : path;
    if (error)
        return tierce__fail(TIERCE_ESYSTEM, "cannot read %s: %s", path,
                            error == EFBIG ? "it is over 1 GiB" : strerror(error));
    return split(lines, path);
}

void lines_free(struct lines *lines) {
    tierce__buffer_free(&lines->text);
    tierce__buffer_free(&lines->list);
}

size_t lines_number(const struct lines *lines, size_t index) {
    size_t number = 1;
    for (const char *at = lines->text.data; at < lines->items[index].data; at++)
        number += *at == '\n' || (*at == '\r' && at[1] != '\n');
    return number;
}
