/* The arguments of a write. */
#include "base/sized.h"
#include "core/write/private.h"
#include "options/options.h"

enum { LONGEST_PATTERN = 4 * TIERCE_MAX_ID };

static int copy_set(struct write_order *order) {
    tierce_set_options options;
    struct bytes value = order->value;
    size_t max_value = (size_t)order->space->core->options.max_value_bytes;
    int result = sized_copy(&options, sizeof options, order->options, "tierce_set_options");
    bool is_exact = result == TIERCE_OK && options.ttl_ms && options.ttl_ms != TIERCE_FOREVER;
    size_t id_size = order->kind == WRITE_CHANGE ? order->name.size : 0;
    if (result < 0 || (is_exact && (result = tierce__check_ttl(options.ttl_ms)) < 0))
        return result;
    if (value.size > max_value)
        return tierce__fail(TIERCE_ETOOBIG, "the value has %zu bytes, and max_value is %zu",
                            value.size, max_value);
    if ((value.size && !value.data) || (options.tag_count && !options.tags))
        return tierce__fail(TIERCE_EINVAL, "the value or the list of tags is NULL");
    struct buffer tags = {0};
    for (size_t i = 0; result == TIERCE_OK && i < options.tag_count; i++)
        result = tierce__tags_add(&tags, bytes_of(options.tags[i] ? options.tags[i] : ""));
    if (result < 0 || !(order->set = malloc(sizeof *order->set + value.size + id_size))) {
        free(tags.data);
        return result < 0 ? result : tierce__out_of_memory();
    }
    *order->set = (struct pending_set){.ttl_ms = min_i64(options.ttl_ms, TIERCE_MAX_TTL_MS),
                                       .exact_life = is_exact,
                                       .version = options.version,
                                       .tags = tags,
                                       .size = value.size};
    if (value.size)
        memcpy(order->set->value, value.data, value.size);
    if (id_size)
        memcpy(order->set->value + value.size, order->name.data, id_size);
    return TIERCE_OK;
}

static int copy_change(struct write_order *order) {
    tierce_change *change = &order->checked;
    int result = order->change ? sized_copy(change, sizeof *change, order->change, "tierce_change")
                               : tierce__fail(TIERCE_EINVAL, "the change is NULL");
    if (result < 0)
        return result;
    if (space_has_loader(order->space))
        return tierce__fail(TIERCE_EINVAL,
                            "the space %s has a loader, so a key that is not cached may still "
                            "have a value: write to the database, and invalidate",
                            order->space->name);
    if ((unsigned)change->action > TIERCE_ACTION_DELETE || change->only_if >= 2 * TIERCE_IF_SHORTER)
        return tierce__fail(TIERCE_EINVAL, "the change has an unknown action or condition");
    order->options = change->options;
    if (change->action == TIERCE_ACTION_STORE || change->action == TIERCE_ACTION_INCREMENT_FLOAT)
        order->value = (struct bytes){change->data, change->data_size};
    if (change->action == TIERCE_ACTION_INCREMENT_FLOAT && change->data &&
        !tierce__float_read(order->value, &(long double){0}))
        return tierce__fail(TIERCE_ENOTNUMBER, "%s is not a number",
                            tierce__quote(change->data, change->data_size).text);
    return copy_set(order);
}

static int copy_pattern(struct write_order *order) {
    struct bytes pattern = order->name.data ? order->name : bytes_of("*");
    if (!order->cursor || !order->result)
        return tierce__fail(TIERCE_EINVAL, "the cursor or the page is NULL");
    if (order->space->has_no_ids)
        return tierce__fail(TIERCE_EINVAL, "the space %s has no ids to list", order->space->name);
    if (pattern.size > LONGEST_PATTERN)
        return tierce__fail(TIERCE_ETOOBIG, "the pattern has %zu bytes, and the limit is %d",
                            pattern.size, LONGEST_PATTERN);
    if (!(order->set = calloc(1, sizeof *order->set + pattern.size + 1)))
        return tierce__out_of_memory();
    order->set->size = pattern.size;
    memcpy(order->set->value, pattern.data, pattern.size);
    return TIERCE_OK;
}

int tierce__write_check(struct write_order *order) {
    int result = TIERCE_OK;
    if (order->kind == WRITE_KEY || order->kind == WRITE_SET || order->kind == WRITE_CHANGE)
        result = tierce__check_id_of(order->space, order->name);
    else if (order->kind == WRITE_WHOLE_KEY || order->kind == WRITE_PREFIX)
        result = tierce__check_whole_key(order->name, order->kind == WRITE_WHOLE_KEY);
    else if (order->kind == WRITE_LIST)
        result = copy_pattern(order);
    else if (order->kind == WRITE_TAG)
        result = tierce__check_tag(order->name);
    else if (order->kind == WRITE_MODULE)
        result = tierce__check_name("module name", order->name.data);
    else if (order->timeout_ms < 0)
        result = tierce__fail(TIERCE_EINVAL, "timeout_ms is negative");
    if (result == TIERCE_OK && order->kind == WRITE_CHANGE)
        return copy_change(order);
    return result == TIERCE_OK && order->kind == WRITE_SET ? copy_set(order) : result;
}
