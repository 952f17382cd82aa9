/* Finding a space, and the schema of its records. */
#include "core/shared/core.h"
#include "options/options.h"

tierce_space *tierce__space_of(const struct core *core, struct bytes name) {
    tierce_space *closed = NULL;
    for (size_t size = 1; size <= name.size && size <= TIERCE_MAX_NAME; size++) {
        if (size < name.size && name.data[size] != ':')
            continue;
        struct map_node *node = map_first(&core->spaces_by_name, hash_bytes(name.data, size, 0));
        for (; node; node = map_next(node)) {
            tierce_space *space = CONTAINER_OF(node, tierce_space, node);
            if (!bytes_equal(space_name(space), (struct bytes){name.data, size}) ||
                (size == name.size && !space->has_no_ids))
                continue;
            if (!space->closed)
                return space;
            closed = space;
        }
    }
    return closed;
}

int tierce__check_id_of(const tierce_space *space, struct bytes id) {
    if (!space->has_no_ids)
        return tierce__check_id(id.data, id.size);
    return id.data && !id.size
               ? TIERCE_OK
               : tierce__fail(TIERCE_EINVAL, "the space %s has no parts, so its only id is \"\"",
                              space->name);
}

bool tierce__space_set_dataset(tierce_space *space, uint64_t dataset) {
    uint64_t before = space->schema;
    space->dataset = dataset;
    space->schema = space->own_schema;
    if (dataset || space->options.dataset) {
        /* While the dataset is not known, no other node's record may match. */
        space->schema = hash_number(dataset ? dataset : space->seed, space->own_schema);
    }
    return space->schema != before;
}
