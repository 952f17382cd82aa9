/* A binding remembers what was opened in it. Until its first use, all that is opened in an idle
 * cache, which refuses what is wrong. So a process that forks after its set-up has no thread to
 * lose, and each child builds its own cache from what is remembered. */
#include "binding/binding.h"

#include <strings.h>

#include "options/options.h"
#include "runtime/cache.h"

enum { LOAD_TIMEOUT_MS = 30000 }; /* people cache slow functions */

struct binding_origin {
    struct list node;
    const char *name;
    tierce_origin *origin;
    tierce_origin_options options;
};

struct text {
    struct list node;
    char data[];
};

static const tierce_origin_options origin_defaults = {
    .size = sizeof origin_defaults, .load_timeout_ms = LOAD_TIMEOUT_MS, .retries = TIERCE_OFF};

/* ---- Options ---- */

/* Replaces `*text` by a copy that lives as long as the binding. */
static int remember(struct binding *binding, const char **text, size_t size) {
    struct text *copy = calloc(1, sizeof *copy + size + 1);
    if (!copy)
        return tierce__out_of_memory();
    list_append(&binding->texts, &copy->node);
    *text = memcpy(copy->data, *text, size);
    return TIERCE_OK;
}

static int apply(struct binding *binding, tierce_scope scope, void *options,
                 struct setting setting) {
    int result = remember(binding, &setting.text, strlen(setting.text));
    return result < 0 ? result : tierce_option_set(scope, options, setting.name, setting.text);
}

static int apply_all(struct binding *binding, tierce_scope scope, void *options,
                     struct settings settings) {
    int result = TIERCE_OK;
    for (size_t i = 0; result == TIERCE_OK && i < settings.count; i++)
        result = apply(binding, scope, options, settings.each[i]);
    return result;
}

static bool is_of_origin(const char *name) {
    const tierce_option_info *option;
    for (size_t i = 0; (option = tierce_option_at(i)); i++)
        if (option->scope == TIERCE_SCOPE_ORIGIN && !strcmp(option->name, name))
            return true;
    return false;
}

static int apply_to_space(struct binding_space *space, struct setting setting) {
    if (!is_of_origin(setting.name))
        return apply(space->binding, TIERCE_SCOPE_SPACE, &space->options, setting);
    if (space->shared_origin && strcmp(setting.name, "max_loads") != 0 &&
        strcmp(setting.name, "load_timeout") != 0)
        return tierce__fail(TIERCE_EINVAL, "%s is an option of the origin %s, not of its spaces",
                            setting.name, space->shared_origin->name);
    return apply(space->binding, TIERCE_SCOPE_ORIGIN, &space->origin_options, setting);
}

static int parse_type(const char *name, tierce_sql_id_type *type) {
    for (*type = TIERCE_SQL_INT; *type < TIERCE_SQL_NO_ID; ++*type)
        if (!strcasecmp(name, binding_type_name(*type)))
            return TIERCE_OK;
    return tierce__fail(TIERCE_EINVAL, "id: %s is not int, uuid, text, text_ci or date",
                        tierce__quote(name, strlen(name)).text);
}

/* ---- Building a cache ---- */

static void on_notice(tierce_log_level level, const char *line, void *user) {
    struct binding *binding = user;
    pthread_mutex_lock(&binding->notices_lock);
    tierce__notice(&binding->notices, level, "%s", line);
    pthread_mutex_unlock(&binding->notices_lock);
    binding->keeper.needs_owner = true;
}

static int never_called(tierce_load *load, const char *id, size_t id_len, void *user) {
    (void)id, (void)id_len, (void)user;
    return tierce_load_reject(load, "the callers of this space load for themselves");
}

/* Opens the space, or with `again` gives it the scanner that it could not have while idle. */
static int open_space(struct binding_space *space, bool again) {
    tierce *cache = space->binding->cache;
    tierce_space_options options = space->options;
    options.load_timeout_ms = space->origin_options.load_timeout_ms;
    if (space->shared_origin) {
        options.origin = space->shared_origin->origin;
        options.max_loads = space->origin_options.max_loads;
    }
    options.scan = binding_is_running(space->binding) ? options.scan : NULL;
    /* In C a key filter needs a loader, so the space has one for this step. */
    options.load = options.scan ? never_called : NULL;
    tierce_origin_options own;
    int result = tierce__options_resolve(TIERCE_SCOPE_ORIGIN, &own, &space->origin_options);
    if (result < 0)
        return result;
    tierce__enter(cache);
    result = again ? tierce__space_update(space->space, &options, 0)
                   : tierce__space_open(&cache->core, &space->space, space->name, &options, 0);
    if (result == TIERCE_OK) {
        space->max_batch = space->space->options.max_batch;
        space->load_timeout_ms = space->space->timeout / MILLISECOND;
        space->space->has_loader = false;
        space->space->options.load = NULL;
        if (!space->shared_origin)
            tierce__origin_configure(space->space->origin, &own);
    }
    tierce__leave(cache, IO_THREAD_WRITES);
    return result;
}

/* What a child inherits is left alone, since its parent's threads may have been changing it. */
static void forget_cache(struct binding *binding) {
    if (binding->forks != tierce__forks) {
        binding->keeper = (struct keeper){0};
        binding->notices = (struct notices){.wanted = true};
        pthread_mutex_init(&binding->notices_lock, NULL);
        binding->forks = tierce__forks;
    } else if (binding->cache) {
        tierce__discard(binding->cache);
    }
    binding->cache = NULL;
}

static int open_origins(struct binding *binding) {
    int result = TIERCE_OK;
    LIST_EACH (struct binding_origin, origin, &binding->origins, node)
        if (result == TIERCE_OK)
            result =
                tierce_origin_open(&origin->origin, binding->cache, origin->name, &origin->options);
    return result;
}

static int open_spaces(struct binding *binding) {
    int result = TIERCE_OK;
    LIST_EACH (struct binding_space, space, &binding->spaces, node)
        if (result == TIERCE_OK)
            result = open_space(space, false);
    return result;
}

static int build_idle(struct binding *binding) {
    forget_cache(binding);
    binding->state = BINDING_IDLE;
    int result = tierce__open_idle(&binding->cache, &binding->options);
    if (result < 0)
        return result;
    tierce__store_set_keeper(binding->cache->core.store, &binding->keeper);
    if ((result = open_origins(binding)) < 0 || (result = open_spaces(binding)) < 0)
        forget_cache(binding);
    return result;
}

static int check_open(const struct binding *binding) {
    return binding->state >= BINDING_CLOSING ? tierce__fail(TIERCE_ECLOSED, "the cache is closed")
                                             : TIERCE_OK;
}

/* A scanner starts only in a cache that runs. Without its filter a space is merely slower. */
static void start_filters(struct binding *binding) {
    LIST_EACH (struct binding_space, space, &binding->spaces, node)
        if (space->options.scan && open_space(space, true) < 0)
            on_notice(TIERCE_LOG_ERROR, tierce_error(), binding);
}

static void end_patience(struct timer *timer) {
    struct core *core = &CONTAINER_OF(timer, struct binding, patience)->cache->core;
    core->hub.timeout = from_ms(core->options.redis_timeout_ms);
}

/* The first call has to connect, which takes several round trips more than redis_timeout is for. */
static void begin_patience(struct binding *binding) {
    struct core *core = &binding->cache->core;
    core->hub.timeout = max_i64(core->hub.timeout, SECOND);
    binding->patience = (struct timer){.fire = end_patience};
    tierce__timer_set(&core->timers, &binding->patience, core_now(core) + SECOND);
}

/* The idle cache is replaced too, because its timers have been running since it was opened. */
int tierce__binding_run(struct binding *binding) {
    if (LIKELY(binding_is_running(binding)))
        return TIERCE_OK;
    int result = check_open(binding);
    if (result < 0 || (result = build_idle(binding)) < 0)
        return result;
    begin_patience(binding);
    if ((result = tierce__start(&binding->cache)) < 0)
        return result;
    binding->state = BINDING_RUNNING;
    start_filters(binding);
    return TIERCE_OK;
}

/* Gives the binding a cache of this process to open something in. */
static int prepare(struct binding *binding) {
    int result = check_open(binding);
    return result < 0 || (binding->cache && binding->forks == tierce__forks) ? result
                                                                             : build_idle(binding);
}

/* ---- Opening and closing ---- */

int tierce__binding_open(struct binding **opened, struct settings settings) {
    struct binding *binding = *opened = calloc(1, sizeof *binding);
    if (!binding)
        return tierce__out_of_memory();
    binding->forks = tierce__forks;
    binding->options = *TIERCE_OPTIONS(.log = on_notice, .log_user = binding);
    binding->notices.wanted = true;
    pthread_mutex_init(&binding->notices_lock, NULL);
    list_init(&binding->origins);
    list_init(&binding->spaces);
    list_init(&binding->texts);
    int result = apply_all(binding, TIERCE_SCOPE_CACHE, &binding->options, settings);
    if (result < 0 || (result = build_idle(binding)) < 0) {
        tierce__binding_free(binding);
        *opened = NULL;
    }
    return result;
}

int tierce__binding_refuse(struct binding *binding) {
    int result = check_open(binding);
    if (result < 0)
        return result;
    if (!binding_is_running(binding))
        forget_cache(binding);
    else if (tierce__current_job(&binding->cache->core))
        return tierce__fail(TIERCE_EINVAL, "the keys of a filter cannot close their own cache");
    binding->state = BINDING_CLOSING;
    return TIERCE_OK;
}

int tierce__binding_close(struct binding *binding) {
    int result = tierce_close(binding->cache);
    binding->cache = NULL;
    binding->state = BINDING_CLOSED;
    return result;
}

void tierce__binding_free(struct binding *binding) {
    if (binding->forks == tierce__forks) {
        free(binding->keeper.released);
        tierce__buffer_free(&binding->notices.lines);
    }
    LIST_EACH (struct binding_origin, origin, &binding->origins, node)
        free(origin);
    LIST_EACH (struct binding_space, space, &binding->spaces, node)
        free(space);
    LIST_EACH (struct text, text, &binding->texts, node)
        free(text);
    free(binding);
}

int tierce__binding_origin(struct binding *binding, const char *name, struct settings settings) {
    struct binding_origin *origin = malloc(sizeof *origin);
    if (!origin)
        return tierce__out_of_memory();
    *origin = (struct binding_origin){.name = name, .options = origin_defaults};
    int result = prepare(binding);
    if (result < 0 || (result = remember(binding, &origin->name, strlen(name))) < 0 ||
        (result = apply_all(binding, TIERCE_SCOPE_ORIGIN, &origin->options, settings)) < 0 ||
        (result = tierce_origin_open(&origin->origin, binding->cache, name, &origin->options)) < 0)
        free(origin);
    else
        list_append(&binding->origins, &origin->node);
    return result;
}

static int find_origin(struct binding_space *space, const char *name) {
    LIST_EACH (struct binding_origin, origin, &space->binding->origins, node)
        if (!strcmp(origin->name, name))
            space->shared_origin = origin;
    space->origin_options.load_timeout_ms = 0;
    return space->shared_origin ? TIERCE_OK
                                : tierce__fail(TIERCE_EINVAL, "this cache has no origin %s",
                                               tierce__quote(name, strlen(name)).text);
}

static int follow_plan(struct binding_space *space, const struct space_plan *plan) {
    if (plan->part_count > TIERCE_MAX_PARTS)
        return tierce__fail(TIERCE_EINVAL, "an id has at most %d parts", TIERCE_MAX_PARTS);
    if (plan->scan && !plan->part_count)
        return tierce__fail(TIERCE_EINVAL, "a space without parts has no ids to filter");
    int result = remember(space->binding, &space->name, strlen(plan->name));
    if (result == TIERCE_OK && plan->origin)
        result = find_origin(space, plan->origin);
    for (size_t i = 0; result == TIERCE_OK && i < plan->part_count; i++)
        result = plan->types[i] ? parse_type(plan->types[i], &space->types[i]) : TIERCE_OK;
    for (size_t i = 0; result == TIERCE_OK && i < plan->settings.count; i++)
        result = apply_to_space(space, plan->settings.each[i]);
    if (result < 0 || !plan->fallback.data)
        return result;
    space->options.fallback = plan->fallback.data;
    space->options.fallback_size = plan->fallback.size;
    return remember(space->binding, &space->options.fallback, plan->fallback.size);
}

int tierce__binding_space(struct binding_space **opened, struct binding *binding,
                          const struct space_plan *plan) {
    struct binding_space *space = malloc(sizeof *space);
    *opened = NULL;
    if (!space)
        return tierce__out_of_memory();
    int64_t parts = plan->part_count > 1 ? (int64_t)plan->part_count : 0;
    *space = (struct binding_space){
        .binding = binding,
        .part_count = plan->part_count,
        .name = plan->name,
        .options = *TIERCE_SPACE_OPTIONS(.parts = plan->part_count ? parts : TIERCE_OFF,
                                         .scan = plan->scan, .user = plan->user),
        .origin_options = origin_defaults};
    int result = prepare(binding);
    if (result < 0 || (result = follow_plan(space, plan)) < 0 ||
        (result = open_space(space, false)) < 0) {
        free(space);
        return result;
    }
    list_append(&binding->spaces, &space->node);
    *opened = space;
    return TIERCE_OK;
}
