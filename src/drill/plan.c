#include "drill/plan.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

/* A limit that a space and an origin both have is the origin's here. */
static const tierce_option_info *find_option(const char *name) {
    const tierce_option_info *found = NULL;
    const tierce_option_info *option;
    for (size_t i = 0; (option = tierce_option_at(i)); i++)
        if (strcmp(option->name, name) == 0 && (!found || option->scope == TIERCE_SCOPE_ORIGIN))
            found = option;
    return found;
}

int plan_set(struct plan *plan, const char *name, const char *text) {
    const tierce_option_info *option = find_option(name);
    if (!option)
        return tierce__fail(TIERCE_EINVAL, "unknown option %s",
                            tierce__quote(name, strlen(name)).text);
    void *scopes[] = {[TIERCE_SCOPE_CACHE] = &plan->cache,
                      [TIERCE_SCOPE_ORIGIN] = &plan->origin,
                      [TIERCE_SCOPE_SPACE] = &plan->space};
    int result = tierce_option_set(option->scope, scopes[option->scope], name, text);
    if (result == TIERCE_OK && plan->cache.redis)
        return tierce__fail(TIERCE_EINVAL, "a drill uses only the Redis that it starts");
    size_t used = strlen(plan->settings);
    snprintf(plan->settings + used, sizeof plan->settings - used, "%s%s=%s", used ? ", " : "", name,
             text);
    return result;
}

void plan_tell(struct plan *plan, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(plan->story, sizeof plan->story, format, arguments);
    va_end(arguments);
}

int64_t plan_ttl_ms(const struct plan *plan) {
    int64_t ms = plan->space.ttl_ms;
    if (ms <= 0)
        tierce_parse_duration(find_option("ttl")->default_text, &ms);
    return ms;
}
