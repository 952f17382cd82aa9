/* Second deletes that outlive their writer. The writer sends its own from memory. With each append
 * it also notes in Redis which part of the log it owes them for, and later settles that debt.
 * Any node that finds a debt overdue reads that part of the log, and sends them. */
#include "core/log/private.h"

#define HURRIED_LOOK (20 * MILLISECOND)
#define LONGEST_HOLD_BACK SECOND
enum { MOST_SCOPES = 256, MOST_TAKEN = 2048, BYTES_OF_AN_ITEM = 256 };

struct debt {
    struct debt_note note;
    struct list node;
    /* Whose lists of second deletes it is for: a space's, that of no space, or all of them. */
    const tierce_space *space;
    bool has_spaceless, stands_for_keys;
    int64_t first_due_at, due_at;
    uint64_t last_write; /* the count of writes when its second deletes were all in the outbox */
    bool taken_over, has_news;
    char scope[];
};

/* A writer settles with its next poll, so its debt is not overdue before that could have come. */
static int64_t grace_of(const struct core *core) {
    return core->hub.poll_interval + core->hub.timeout;
}

static struct debt *open_debt(struct shard *shard, uint64_t name, struct bytes scope) {
    struct debt *debt = core_allocate(shard->core, sizeof *debt + scope.size);
    if (!debt)
        return NULL;
    debt->note.name = name;
    debt->note.scope = (struct bytes){memcpy(debt->scope, scope.data, scope.size), scope.size};
    list_append(shard->debts.list.next, &debt->node);
    shard->debts.count++;
    return debt;
}

static void drop_debt(struct shard *shard, struct debt *debt) {
    shard->debts.count--;
    shard->debts.is_paying &= !debt->taken_over;
    list_remove(&debt->node);
    core_release(shard->core, debt);
}

/* ---- This node's own ---- */

/* One debt serves the writes of a while, and is due with the last of them. */
void tierce__debts_incur(const struct item *item, int64_t due_at) {
    struct shard *shard = item->shard;
    struct bytes scope = tierce__scope_of(item->space, item->target, item_name(item));
    struct core *core = shard->core;
    int64_t span = max_i64(core->hub.poll_interval, (due_at - core_now(core)) / 4);
    struct debt *debt = NULL;
    shard->debts.widest_span = max_i64(shard->debts.widest_span, span);
    if (!item->space && shard->debts.count > MOST_SCOPES)
        scope.size = 0;
    LIST_EACH (struct debt, each, &shard->debts.list, node)
        if (!debt && !each->last_write && llabs(due_at - each->first_due_at) < span &&
            bytes_equal(each->note.scope, scope))
            debt = each;
    if (!debt && (debt = open_debt(shard, random_next(&core->random), scope)))
        debt->first_due_at = due_at;
    if (!debt) {
        shard->log->unshared_until = max_i64(shard->log->unshared_until, due_at);
        return;
    }
    debt->space = item->space ? item->space : debt->space;
    debt->has_spaceless |= !item->space;
    debt->stands_for_keys |= item->stands_for_keys;
    debt->due_at = max_i64(debt->due_at, due_at);
    debt->has_news = true;
}

/* A debt's writes lie a span to either side of its first, and Redis hears of it a trip later. */
int64_t tierce__debts_due_by(const struct shard *shard, int64_t second_delete_at) {
    return second_delete_at + 2 * shard->debts.widest_span + shard->core->hub.timeout;
}

static bool is_paid(struct shard *shard, struct debt *debt) {
    struct core *core = shard->core;
    if (!debt->last_write) {
        if (core_now(core) < debt->due_at || tierce__has_second_deletes(shard->log, debt->due_at))
            return false;
        debt->last_write = ++shard->log->write_count;
    }
    /* What waits for a Cluster's primary that is down would hold up every later debt. */
    return core_now(core) < shard->outbox.stranded_at + SECOND ||
           !tierce__outbox_holds(shard, debt->last_write);
}

/* True if memory had no room for some of its second deletes. */
static bool has_unlisted(struct log *log, const struct debt *debt) {
    return (debt->stands_for_keys && log->last_unlisted >= debt->first_due_at) ||
           (debt->space && debt->space->writes->last_unlisted >= debt->first_due_at) ||
           (debt->has_spaceless && writes_of(log, NULL)->last_unlisted >= debt->first_due_at);
}

void tierce__debts_list(struct shard *shard, struct poll_request *request) {
    struct core *core = shard->core;
    request->grace = grace_of(core);
    LIST_EACH (struct debt, debt, &shard->debts.list, node) {
        debt->note.due_in = max_i64(debt->due_at - core_now(core), 0);
        debt->note.settled = !debt->has_news && is_paid(shard, debt);
        if (debt->note.settled && !debt->taken_over && has_unlisted(shard->log, debt)) {
            drop_debt(shard, debt); /* it becomes overdue, and is then paid from the log */
        } else if (debt->has_news || debt->note.settled) {
            debt->note.next = request->debts;
            request->debts = &debt->note;
            debt->has_news = false;
        }
    }
}

/* ---- Other nodes' ---- */

static void note_arrears(struct shard *shard, const struct arrears *arrears, int64_t asked_at) {
    shard->debts.paid_until = asked_at - arrears->age;
    shard->core->needs_recheck = true;
}

static void pay_page(struct shard *shard, const struct takeover_reply *page) {
    struct core *core = shard->core;
    bool whole = page->batches;
    for (size_t i = 0; whole && i < reply_count(page->batches); i++) {
        struct bytes batch = reply_bytes(page->batches->element[i]);
        whole = tierce__batch_open(&batch);
        for (struct invalidation each; whole && tierce__batch_next(&batch, &each);)
            if (!each.again && module_contains(page->scope, each.name))
                tierce__publish(shard->log, NULL,
                                &(struct invalidation){each.target, true, each.name, 0});
    }
    if (whole)
        return;
    struct bytes what = page->scope.size ? page->scope : bytes_of("every space");
    tierce__notice(&core->notices, TIERCE_LOG_WARNING,
                   "the log has lost keys whose second delete was due: %.*s is cleared for them",
                   (int)what.size, what.data);
    tierce__publish(shard->log, NULL, &(struct invalidation){TARGET_MODULE, true, page->scope, 0});
}

static void on_takeover(struct expectation *expectation, const redisReply *reply) {
    struct shard *shard = CONTAINER_OF(expectation, struct shard, debts.takeover);
    struct takeover_reply page;
    if (reply_is_error(reply, "NOSCRIPT") && shard->deployment.primary)
        shard->deployment.primary->link.scripts_sent = 0;
    if (shard->stopped || !tierce__takeover_read(&page, reply))
        return;
    note_arrears(shard, &page.arrears, expectation->sent_at);
    if (!shard->trust.confirmed_at && !tierce__debts_hold_back(shard))
        shard_needs_poll(shard);
    struct debt *debt =
        page.has_page ? open_debt(shard, shard->debts.offered_name, page.scope) : NULL;
    if (!debt)
        return;
    pay_page(shard, &page);
    debt->taken_over = shard->debts.is_paying = true;
    debt->last_write = ++shard->log->write_count;
    shard_needs_poll(shard);
}

static void ask_for_page(struct shard *shard) {
    struct core *core = shard->core;
    struct link *link = &shard->deployment.primary->link;
    int64_t room =
        ((int64_t)core->share / 2 - (int64_t)shard->log->item_bytes) / 2 / BYTES_OF_AN_ITEM;
    if (room <= 0)
        return;
    shard->debts.offered_name = random_next(&core->random);
    tierce__takeover_write(
        link, &(struct takeover_request){&shard->log->keys, shard->debts.offered_name,
                                         grace_of(core), (uint64_t)min_i64(room, MOST_TAKEN)});
    tierce__link_expect(link, &shard->debts.takeover);
}

void tierce__debts_polled(struct shard *shard, const struct arrears *arrears) {
    struct core *core = shard->core;
    struct debts *debts = &shard->debts;
    bool was_paying = debts->is_paying;
    LIST_EACH (struct debt, debt, &debts->list, node) {
        if (debt->note.settled)
            drop_debt(shard, debt);
        else if (debt->taken_over && is_paid(shard, debt))
            shard_needs_poll(shard);
    }
    if (!debts->first_heard_at)
        debts->first_heard_at = core_now(core);
    note_arrears(shard, arrears, shard->poll.sent_at);
    bool is_awaited = tierce__debts_hold_back(shard) || debts->paid_until < debts->awaited;
    if (is_awaited)
        timer_set_by(&core->timers, &shard->poll_timer, core_now(core) + HURRIED_LOOK);
    if ((arrears->overdue || was_paying || is_awaited) && !debts->is_paying && !core->closing &&
        shard->log->ring_settled && !shard->retired && !expectation_open(&debts->takeover))
        ask_for_page(shard);
}

bool tierce__debts_hold_back(const struct shard *shard) {
    const struct debts *debts = &shard->debts;
    const struct core *core = shard->core;
    return !shard->trust.confirmed_at &&
           debts->paid_until < debts->first_heard_at - grace_of(core) &&
           core_now(core) < debts->first_heard_at + LONGEST_HOLD_BACK;
}

bool tierce__debts_are_paid(struct shard *shard, int64_t due_by) {
    if (shard->debts.awaited < due_by)
        shard_needs_poll(shard);
    shard->debts.awaited = max_i64(shard->debts.awaited, due_by);
    return shard->debts.paid_until >= due_by;
}

void tierce__debts_init(struct shard *shard) {
    list_init(&shard->debts.list);
    shard->debts.takeover.done = on_takeover;
}

void tierce__debts_free(struct shard *shard) {
    LIST_EACH (struct debt, debt, &shard->debts.list, node)
        drop_debt(shard, debt);
}
