#include "sql/address.h"

#include <stdlib.h>
#include <unistd.h>

#include "sql/fail.h"

int tierce__sql_absolute_path(struct buffer *out, const char *folder, const char *path) {
    if (*path != '/' && !(folder && *folder == '/')) {
        char *current = getcwd(NULL, 0);
        if (!current)
            return tierce__sql_fail(TIERCE_ESYSTEM, "cannot find the current folder: %m");
        tierce__buffer_format(out, "%s/", current);
        free(current);
    }
    if (*path != '/' && folder && *folder)
        tierce__buffer_format(out, "%s/", folder);
    tierce__buffer_format(out, "%s", path);
    return out->failed ? sql_out_of_memory() : TIERCE_OK;
}

int tierce__sql_anchor_parameter(struct buffer *url, const char *name, const char *folder,
                                 const char *path) {
    if (url->failed || !path || !*path || *path == '/')
        return TIERCE_OK;
    struct buffer absolute = {0};
    int result = tierce__sql_absolute_path(&absolute, folder, path);
    tierce__buffer_format(url, "%s%s=", url->data[url->size - 1] == '&' ? "" : "&", name);
    for (size_t i = 0; i < absolute.size; i++)
        tierce__buffer_format(url, "%%%02X", (unsigned char)absolute.data[i]);
    tierce__buffer_free(&absolute);
    return result;
}
