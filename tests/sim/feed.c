/* A database's feed of changes, and on each node a leader for it that keeps to tierce-feed.h. */
#include <inttypes.h>

#include "world.h"

#define LONGEST_REST (12 * MILLISECOND)

struct leader {
    struct node *node;
    struct feed *feed;
    struct mailbox mailbox;
    bool is_streaming;
    uint64_t slot;
    size_t next;   /* the first commit that it has not sent */
    int must_send; /* so many of the spaces are still to be cleared, once the commits are visible */
    int64_t vouched_at;
    int64_t sampled_at; /* or 0; it vouches for that time once it has sent `sampled` commits */
    size_t sampled;
};

static bool send_change(struct leader *leader, int space, tierce_feed_scope kind, const char *id) {
    tierce_feed_change change = {(size_t)space, kind, {id, strlen(id)}};
    return tierce__feed_send(leader->feed, &change, 1) == 1;
}

static void start(struct leader *leader, const tierce_feed_state *state) {
    struct world *world = leader->node->world;
    struct bytes position = bytes_of(state->position);
    uint64_t slot = 0, next = 0;
    bool resumes = bytes_to_number(bytes_split(&position, ' '), &slot) &&
                   bytes_to_number(position, &next) && slot == world->slot;
    TRACE(world, "node %d leads the feed, and %s", leader->node->number,
          resumes ? "resumes" : "clears");
    leader->is_streaming = true;
    leader->slot = world->slot;
    leader->next = resumes ? next : world->commits.count;
    leader->must_send = resumes ? 0 : world->plan.space_count;
    leader->sampled_at = 0;
}

static bool are_visible(const struct world *world, size_t from, size_t to) {
    for (size_t i = from; i < to; i++)
        if (world->commits.at[i].visible_at > now(world))
            return false;
    return true;
}

static void stream(struct leader *leader, const tierce_feed_state *state) {
    struct world *world = leader->node->world;
    if (leader->must_send && !are_visible(world, 0, leader->next))
        return;
    for (; leader->must_send; leader->must_send--)
        send_change(leader, leader->must_send - 1, TIERCE_FEED_SPACE, "");
    while (leader->next < world->commits.count &&
           are_visible(world, leader->next, leader->next + 1)) {
        const struct row *row = world->commits.at[leader->next].row;
        if (!send_change(leader, row->space, TIERCE_FEED_KEY, row->id))
            break;
        leader->next++;
    }
    if (!leader->sampled_at && (state->asked_at > leader->vouched_at ||
                                state->now >= leader->vouched_at + state->interval)) {
        leader->sampled_at = state->now;
        leader->sampled = world->commits.count;
    }
    if (!leader->sampled_at || leader->next < leader->sampled)
        return;
    char position[64];
    snprintf(position, sizeof position, "%" PRIu64 " %zu", leader->slot, leader->sampled);
    TRACE(world, "node %d vouches for %.6f", leader->node->number,
          (double)(leader->sampled_at - leader->node->clock_offset) / (double)SECOND);
    tierce__feed_vouch(leader->feed, leader->sampled_at, position, NULL);
    leader->vouched_at = leader->sampled_at;
    leader->sampled_at = 0;
}

static void take_turn(void *subject) {
    struct leader *leader = subject;
    struct node *node = leader->node;
    struct world *world = node->world;
    tierce_feed_state state;
    node_enter(node);
    tierce__feed_look(leader->feed, &state);
    leader->mailbox.asleep = false; /* it looks again by itself */
    leader->is_streaming &= state.leads && leader->slot == world->slot;
    if (node->closing_since) {
        tierce__feed_resign(leader->feed);
    } else if (now(world) >= world->feed_stalls_until) {
        if (!leader->is_streaming && state.leads && state.in_touch)
            start(leader, &state);
        if (leader->is_streaming)
            stream(leader, &state);
    }
    node_leave(node);
    later(world, node, draw(world, leader->is_streaming ? LONGEST_REST : 4 * LONGEST_REST),
          take_turn, leader);
}

void feed_open(struct node *node) {
    struct world *world = node->world;
    /* Every fourth node relies on the others. */
    if (!world->plan.follows || node->number % 4 == 0)
        return;
    const char *names[MOST_SPACES];
    for (int i = 0; i < world->plan.space_count; i++)
        names[i] = world->plan.spaces[i].name;
    struct leader *leader = node->leader = world_alloc(world, sizeof *leader);
    leader->node = node;
    if (tierce__feed_open(node->core, &leader->feed, &leader->mailbox, names,
                          (size_t)world->plan.space_count, "node") < 0)
        abort();
    tierce__feed_join(leader->feed, world->plan.seed, true);
    later(world, node, draw(world, LONGEST_REST), take_turn, leader);
}

void feed_close(struct node *node) {
    if (node->leader)
        tierce__feed_free(node->leader->feed);
}

bool feed_leads(struct node *node) {
    tierce_feed_state state = {0};
    if (node->leader && node->core) {
        tierce__feed_look(node->leader->feed, &state);
        node->leader->mailbox.asleep = false;
    }
    return state.leads;
}

void fault_feed(struct world *world, int64_t duration, bool loses_slot) {
    TRACE(world, "the feed stalls%s", loses_slot ? ", and its slot is lost" : "");
    world->feed_stalls_until = max_i64(world->feed_stalls_until, now(world) + duration);
    world->calm_at = max_i64(world->calm_at, world->feed_stalls_until);
    world->slot += loses_slot;
}
