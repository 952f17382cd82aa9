#include "server/refusals.h"

#include <ctype.h>

static bool spell(struct refused_name *spelled, struct bytes name) {
    for (size_t i = 0; i < name.size; i++) {
        unsigned char byte = (unsigned char)name.data[i];
        if (i + 1 == sizeof spelled->name || !(isalnum(byte) || byte == '.' || byte == '_'))
            return false;
        spelled->name[i] = (char)toupper(byte);
    }
    return name.size;
}

static struct refused_name *find(struct refused_names *names, const char *name) {
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(names->items[i].name, name) == 0)
            return &names->items[i];
    return NULL;
}

void refusals_note(struct refusals *refusals, const struct log *log, struct bytes name,
                   const char *reason) {
    struct refused_names *names = &refusals->names;
    struct refused_name spelled = {0};
    pthread_mutex_lock(&refusals->lock);
    if (!spell(&spelled, name) ||
        (names->count >= MOST_REFUSED_NAMES - 1 && !find(names, spelled.name)))
        spelled = (struct refused_name){"other", 0};
    struct refused_name *found = find(names, spelled.name);
    if (!found)
        *(found = &names->items[names->count++]) = spelled;
    bool is_first = !found->times++;
    pthread_mutex_unlock(&refusals->lock);
    if (is_first)
        log_line(log, TIERCE_LOG_WARNING,
                 "refused the command %s, and its sender may go on with a wrong result: %s",
                 spelled.name, reason);
}

struct refused_names refusals_read(struct refusals *refusals) {
    pthread_mutex_lock(&refusals->lock);
    struct refused_names names = refusals->names;
    pthread_mutex_unlock(&refusals->lock);
    return names;
}
