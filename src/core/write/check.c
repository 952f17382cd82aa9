/* The arguments of a write. */
#include "base/sized.h"
#include "core/write/write.h"
#include "options/options.h"

static int copy_set(struct write_order *order) {
    tierce_set_options options;
    struct bytes value = order->value;
    size_t max_value = (size_t)order->space->core->options.max_value_bytes;
    int result = sized_copy(&options, sizeof options, order->options, "tierce_set_options");
    if (result < 0 || (options.ttl_ms && (result = tierce__check_ttl(options.ttl_ms)) < 0))
        return result;
    if (value.size > max_value)
        return tierce__fail(TIERCE_ETOOBIG, "the value has %zu bytes, and max_value is %zu",
                            value.size, max_value);
    if ((value.size && !value.data) || (options.tag_count && !options.tags))
        return tierce__fail(TIERCE_EINVAL, "the value or the list of tags is NULL");
    struct buffer tags = {0};
    for (size_t i = 0; result == TIERCE_OK && i < options.tag_count; i++)
        result = tierce__tags_add(&tags, bytes_of(options.tags[i] ? options.tags[i] : ""));
    if (result < 0 || !(order->set = malloc(sizeof *order->set + value.size))) {
        free(tags.data);
        return result < 0 ? result : tierce__out_of_memory();
    }
    *order->set = (struct pending_set){.ttl_ms = options.ttl_ms,
                                       .exact_life = options.ttl_ms != 0,
                                       .version = options.version,
                                       .tags = tags,
                                       .size = value.size};
    if (value.size)
        memcpy(order->set->value, value.data, value.size);
    return TIERCE_OK;
}

int tierce__write_check(struct write_order *order) {
    int result = TIERCE_OK;
    if (order->kind == WRITE_KEY || order->kind == WRITE_SET)
        result = tierce__check_id_of(order->space, order->name);
    else if (order->kind == WRITE_WHOLE_KEY || order->kind == WRITE_PREFIX)
        result = tierce__check_whole_key(order->name, order->kind == WRITE_WHOLE_KEY);
    else if (order->kind == WRITE_TAG)
        result = tierce__check_tag(order->name);
    else if (order->kind == WRITE_MODULE)
        result = tierce__check_name("module name", order->name.data);
    else if (order->timeout_ms < 0)
        result = tierce__fail(TIERCE_EINVAL, "timeout_ms is negative");
    return result == TIERCE_OK && order->kind == WRITE_SET ? copy_set(order) : result;
}
