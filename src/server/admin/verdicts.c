#include "server/admin/verdicts.h"

#include <stdarg.h>
#include <stdio.h>

void say(struct diagnosis *diagnosis, enum part part, enum health health, const char *title,
         const char *detail, ...) {
    struct verdict verdict = {.health = health};
    snprintf(verdict.title, sizeof verdict.title, "%s", title);
    va_list arguments;
    va_start(arguments, detail);
    vsnprintf(verdict.detail, sizeof verdict.detail, detail, arguments);
    va_end(arguments);
    if (!diagnosis->parts[part].title[0] || health > diagnosis->parts[part].health)
        diagnosis->parts[part] = verdict;
    if (health == HEALTHY)
        return;
    size_t place = diagnosis->count;
    diagnosis->count += diagnosis->count < MOST_FINDINGS;
    for (; place && diagnosis->findings[place - 1].health < health; place--)
        if (place < MOST_FINDINGS)
            diagnosis->findings[place] = diagnosis->findings[place - 1];
    if (place < MOST_FINDINGS)
        diagnosis->findings[place] = verdict;
}
