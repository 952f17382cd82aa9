/* Taking the feed over from the last leader, and handing it to the next. */
#include "sql/follow/takeover.h"

#include <stdio.h>
#include <stdlib.h>

#include "sql/follow/leader.h"

static bool keeps_waiting(const char *why, void *user) {
    struct leader *leader = user;
    if (*why)
        tierce__watch_problem(&leader->node->watch, why);
    tierce__node_look(leader->node);
    return goes_on(leader);
}

static bool start(struct leader *leader) {
    struct feed_node *node = leader->node;
    tierce_sql_feed_info *info = &node->watch.draft;
    char position[TIERCE_MAX_POSITION];
    memcpy(position, *node->state.position ? node->state.position : node->latest, sizeof position);
    if (!strcmp(position, node->spoiled))
        *position = '\0';
    struct stream_order order = {node->brief, leader->source, &node->loads, place_in(position),
                                 node->read,  keeps_waiting,  leader};
    if (!check(leader, leader->driver->connect(&leader->stream, &order)) ||
        !tierce__term_renew_rules(leader) ||
        !check(leader, leader->driver->start(leader->stream, &order)))
        return false;
    tierce__term_show_refusals(leader);
    const struct stream *stream = leader->stream;
    memcpy(info->slot, stream->slot, sizeof info->slot);
    info->slot_is_temporary = stream->is_temporary;
    if (!*stream->slot)
        tierce__watch_log(&node->watch, TIERCE_LOG_INFO, "is led by this node%s",
                          stream->has_resumed ? ", which resumes" : "");
    else
        tierce__watch_log(&node->watch, TIERCE_LOG_INFO, "is led by this node, %s the %s slot %s",
                          stream->has_resumed ? "which resumes from" : "with",
                          stream->is_temporary ? "temporary" : "persistent", stream->slot);
    return tierce__leader_catch_up(leader, strtoull(position, NULL, 16));
}

/* Leaves word for the next leader, which may be this node. */
static void hand_over(struct leader *leader) {
    struct feed_node *node = leader->node;
    size_t size = strlen(leader->vouched);
    if (leader->stream->is_spoiled)
        memcpy(node->spoiled, node->latest, sizeof node->spoiled);
    if (leader->stream->is_spoiled || !leader->driver->name_read || !size ||
        node->watch.is_stopping)
        return;
    leader->driver->name_read(leader->stream, node->read);
    bool fits = size + 1 + strlen(node->read) < PLACE_SIZE;
    snprintf(leader->vouched + size, sizeof leader->vouched - size, " %s", fits ? node->read : "?");
    tierce_feed_vouch(node->feed, leader->vouched_for, leader->vouched, leader->left_out);
    for (int64_t until = clock_now() + node->state.interval;
         node->state.leads && strcmp(node->state.position, leader->vouched) != 0 &&
         clock_now() < until;
         tierce__node_look(node))
        tierce__watch_sleep(&node->watch, tierce_feed_fd(node->feed), -1, until - clock_now());
}

bool tierce__lead(struct feed_node *node) {
    struct leader leader = {.node = node,
                            .driver = node->driver,
                            .source = node->source,
                            .left_out = calloc(node->brief->space_count, sizeof(bool))};
    bool has_memory = tierce__batch_init(&leader.batch, &node->watch) && leader.left_out;
    if (check(&leader, has_memory ? SQL_DONE : tierce__sql_no_memory()) && start(&leader))
        while (goes_on(&leader))
            tierce__leader_take_turn(&leader);
    if (leader.stream) {
        hand_over(&leader);
        leader.driver->close(leader.stream);
    }
    if (leader.book)
        tierce__rulebook_free(leader.book);
    tierce__batch_free(&leader.batch);
    free(leader.left_out);
    node->watch.draft.slot[0] = '\0';
    node->watch.draft.wal_held_bytes = 0;
    tierce_error_set(TIERCE_ELOAD, leader.failure.text);
    return !leader.has_failed || node->watch.is_stopping;
}
