#include "server/inspection.h"

#include "base/error.h"

static json_t *describe_copy(const tierce_copy_info *copy) {
    return json_pack("{sb sb sb ss? sI sI sI}", "held", copy->held, "absent", copy->absent, "fresh",
                     copy->fresh, "state", copy->state, "size", (json_int_t)copy->value_size,
                     "age_ms", (json_int_t)copy->age_ms, "ttl_ms", (json_int_t)copy->ttl_ms);
}

json_t *inspection_of(tierce *cache, tierce_space *space, struct bytes id) {
    tierce_key_info info = TIERCE_INIT(tierce_key_info);
    tierce_shard_info shard = TIERCE_INIT(tierce_shard_info);
    if (tierce_inspect(space, id.data, id.size, &info) < 0)
        return NULL;
    bool has_shard = tierce_shard_stats(cache, info.shard, NULL, &shard) == TIERCE_OK;
    json_t *tags = json_array();
    for (size_t i = 0; i < info.tag_count; i++)
        json_array_append_new(tags, json_of_text(info.tags[i]));
    json_t *json = json_pack(
        "{ss so so so so? so? so sI sI sb sb}", "space", tierce_space_name(space), "id",
        text_to_json(id.data, id.size), "l1", describe_copy(&info.l1), "l2",
        describe_copy(&info.l2), "shard", has_shard ? json_of_text(shard.name) : NULL,
        "shard_problem", *shard.problem ? json_of_text(shard.problem) : NULL, "tags", tags,
        "version", (json_int_t)info.version, "lease_left_ms", (json_int_t)info.lease_left_ms,
        "loading", info.loading, "in_outbox", info.in_outbox);
    if (!json)
        tierce__out_of_memory();
    return json;
}
