/* Opening, updating and closing spaces and origins. */
#include <stdio.h>

#include "core/filter/filter.h"
#include "core/life.h"
#include "options/options.h"

static bool origin_exists(const struct core *core, const char *name) {
    LIST_EACH (tierce_origin, origin, &core->origins, node)
        if (!strcmp(origin->name, name))
            return true;
    return false;
}

int tierce__origin_open(struct core *core, tierce_origin **origin, const char *name,
                        const tierce_origin_options *given) {
    tierce_origin_options options;
    int result = tierce__check_name("origin name", name);
    if (result < 0 || (result = tierce__options_resolve(TIERCE_SCOPE_ORIGIN, &options, given)) < 0)
        return result;
    if (origin_exists(core, name))
        return tierce__fail(TIERCE_EINVAL, "an origin named %s is open already", name);
    if (!(*origin = tierce__origin_new(core, name)))
        return tierce__out_of_memory();
    tierce__origin_configure(*origin, &options);
    return TIERCE_OK;
}

static int choose_origin(tierce_space *space, tierce_space_options *options) {
    tierce_origin_options limits;
    int result =
        tierce__options_resolve(TIERCE_SCOPE_ORIGIN, &limits,
                                TIERCE_ORIGIN_OPTIONS(.max_loads = options->max_loads,
                                                      .load_timeout_ms = options->load_timeout_ms));
    if (result < 0)
        return result;
    if (options->origin && options->origin->core != space->core)
        return tierce__fail(TIERCE_EINVAL, "origin belongs to another cache");
    if (options->origin && options->max_loads > options->origin->options.max_loads)
        return tierce__fail(TIERCE_EINVAL,
                            "max_loads of a space cannot be above its origin's, which is %d",
                            (int)options->origin->options.max_loads);
    if (options->origin)
        return TIERCE_OK;
    char name[NAME_SIZE]; /* metrics need each origin's name to be its own */
    snprintf(name, sizeof name, origin_exists(space->core, space->name) ? "%.120s{own}" : "%s",
             space->name);
    if (!space->own_origin && !(space->own_origin = tierce__origin_new(space->core, name)))
        return tierce__out_of_memory();
    tierce__origin_configure(space->own_origin, &limits);
    options->origin = space->own_origin;
    options->max_loads = 0;
    return TIERCE_OK;
}

static int copy_fallback(const struct core *core, tierce_space_options *options) {
    if (!options->fallback)
        return TIERCE_OK;
    if (!options->fallback_size)
        options->fallback_size = strlen(options->fallback);
    if (options->fallback_size > (size_t)core->options.max_value_bytes)
        return tierce__fail(TIERCE_ETOOBIG, "fallback is larger than max_value");
    char *copy = malloc(options->fallback_size + 1);
    if (!copy)
        return tierce__out_of_memory();
    options->fallback = memcpy(copy, options->fallback, options->fallback_size);
    return TIERCE_OK;
}

static void retire_options(tierce_space *space) {
    free((char *)space->options.fallback);
    space->options.fallback = NULL;
    space->revision++;
    space->old_jobs += space->jobs;
    space->jobs = 0;
}

static int configure(tierce_space *space, const tierce_space_options *given, uint64_t dataset) {
    tierce_space_options options;
    int result = tierce__options_resolve(TIERCE_SCOPE_SPACE, &options, given);
    if (result == TIERCE_OK && options.scan && !options.load && !options.load_many)
        result = tierce__fail(TIERCE_EINVAL, "scan needs load or load_many");
    if (result == TIERCE_OK && (options.parts < TIERCE_OFF || options.parts > TIERCE_MAX_PARTS))
        result =
            tierce__fail(TIERCE_EINVAL, "parts must be from 1 to %d, or off", TIERCE_MAX_PARTS);
    if (result == TIERCE_OK && options.filter_parts &&
        (options.filter_parts < 0 || options.filter_parts > options.parts))
        result = tierce__fail(TIERCE_EINVAL, "filter_parts must be from 1 to parts");
    if (result == TIERCE_OK && options.scan && options.parts == TIERCE_OFF)
        result = tierce__fail(TIERCE_EINVAL, "a space without parts has no ids to scan");
    if (result == TIERCE_OK && options.followed)
        result = tierce__check_name("origin name in followed", options.followed);
    if (result < 0 || (result = copy_fallback(space->core, &options)) < 0)
        return result;
    bool was_followed = space->coverage;
    if ((options.followed && !tierce__coverage_reserve(space) &&
         (result = tierce__out_of_memory()) < 0) ||
        (options.scan && (result = tierce__filter_open(space)) < 0) ||
        (result = choose_origin(space, &options)) < 0 ||
        (!tierce__origin_join(options.origin, space) && (result = tierce__out_of_memory()) < 0)) {
        if (!was_followed)
            tierce__coverage_set(space, NULL);
        free((char *)options.fallback);
        return result;
    }
    const char *schema = options.schema ? options.schema : "";
    space->own_schema =
        hash_bytes(schema, strlen(schema), hash_bytes(space->prefix, space->prefix_size, 0));
    if (options.parts > 1) /* a node that knows of no parts would miss the marks of prefixes */
        space->own_schema = hash_bytes(&(char){(char)options.parts}, 1, space->own_schema);
    space->has_loader = options.load || options.load_many;
    if (options.filter_parts == options.parts)
        options.filter_parts = 0;
    space->has_no_ids = options.parts == TIERCE_OFF;
    retire_options(space);
    tierce__coverage_set(space, options.followed);
    options.schema = options.followed = NULL;
    space->options = options;
    if (tierce__space_set_dataset(space, dataset) || space->closed)
        tierce__mark_space(space, false);
    space->max_loads = options.max_loads;
    space->timeout = from_ms(options.load_timeout_ms ? options.load_timeout_ms
                                                     : options.origin->options.load_timeout_ms);
    space->closed = false;
    tierce__raise_floors(space->core);
    tierce__filter_lose(space);
    space->filter_depths = 1U << options.filter_parts;
    int64_t longest_ms = 0;
    for (size_t i = 0; i < space->core->space_count; i++)
        longest_ms = max_i64(longest_ms, space->core->spaces[i]->options.second_delete_ms);
    space->core->longest_second_delete_ms = longest_ms;
    return TIERCE_OK;
}

int tierce__space_update(tierce_space *space, const tierce_space_options *options,
                         uint64_t dataset) {
    if (space->closed)
        return tierce__fail(TIERCE_ECLOSED, "the space %s is closed", space->name);
    return configure(space, options, dataset);
}

static tierce_space *new_space(struct core *core, const char *name) {
    tierce_space **spaces = realloc(core->spaces, (core->space_count + 1) * sizeof(tierce_space *));
    if (spaces)
        core->spaces = spaces;
    tierce_space *space = spaces ? aligned_alloc(CACHE_LINE, sizeof *space) : NULL;
    if (!space)
        return NULL;
    *space = (tierce_space){
        .core = core, .floor = UINT64_MAX, .index = (uint16_t)core->space_count, .closed = true};
    space->seed = space_seed(core->store_seed, space->index);
    space->name_size = (size_t)snprintf(space->name, sizeof space->name, "%s", name);
    space->prefix_size =
        (size_t)snprintf(space->prefix, sizeof space->prefix, "%s:%s:", core->key_namespace, name);
    list_init(&space->queued);
    list_init(&space->warming);
    list_init(&space->crowded);
    if (!tierce__log_open_space(space)) {
        free(space);
        return NULL;
    }
    tierce__map_add(&core->spaces_by_name, &space->node, hash_bytes(name, space->name_size, 0));
    core->spaces[core->space_count++] = space;
    return space;
}

int tierce__space_open(struct core *core, tierce_space **opened, const char *name,
                       const tierce_space_options *options, uint64_t dataset) {
    int result = tierce__check_name("space name", name);
    if (result < 0)
        return result;
    tierce_space *space = NULL;
    for (size_t i = 0; i < core->space_count; i++) {
        tierce_space *other = core->spaces[i];
        bool same = !strcmp(other->name, name);
        if (same && other->closed)
            space = other;
        else if (same)
            return tierce__fail(TIERCE_EINVAL, "the space %s is open already", name);
        else if (!other->closed && (module_contains(space_name(other), bytes_of(name)) ||
                                    module_contains(bytes_of(name), space_name(other))))
            return tierce__fail(
                TIERCE_EINVAL,
                "the spaces %s and %s would share keys: one's name is the start of the other's",
                name, other->name);
    }
    if (!space && core->space_count == TIERCE_MAX_SPACES)
        return tierce__fail(TIERCE_ETOOBIG, "a cache has at most %d spaces", TIERCE_MAX_SPACES);
    if (!space && !(space = new_space(core, name)))
        return tierce__out_of_memory();
    if ((result = configure(space, options, dataset)) < 0)
        return result;
    *opened = space;
    return TIERCE_OK;
}

void tierce__space_close(tierce_space *space) {
    space->closed = true;
    tierce__mark_space(space, false);
    tierce__warm_stop(space);
    tierce__filter_lose(space);
    tierce__end_flights(space);
    tierce__origin_part(space);
    tierce__coverage_set(space, NULL);
    retire_options(space);
}
