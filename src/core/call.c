#include "core/call.h"

#include <stdarg.h>
#include <stdio.h>

bool tierce__call_begin(struct call *call, struct core *core, const tierce_space *space) {
    call->core = core;
    call->mailbox->open++;
    if (core->closing)
        tierce__call_fail(call, TIERCE_ECLOSED, "the cache is closing");
    else if (space && space->closed)
        tierce__call_fail(call, TIERCE_ECLOSED, "the space %s is closed", space->name);
    return !call->ended;
}

static void wake(struct core *core, struct mailbox *mailbox) {
    if (mailbox->woken)
        return;
    mailbox->woken = true;
    mailbox->next_woken = core->woken;
    core->woken = mailbox;
}

void tierce__call_end(struct call *call, int result) {
    struct mailbox *mailbox = call->mailbox;
    tierce__timer_stop(&call->timer);
    list_remove(&call->node);
    list_append(&mailbox->ended, &call->node);
    call->result = result;
    call->ended = true;
    mailbox->open--;
    if (mailbox->asleep && (mailbox->eager || !mailbox->open || result == TIERCE_LOAD)) {
        mailbox->asleep = false;
        wake(call->core, mailbox);
    }
}

void tierce__call_fail(struct call *call, int result, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(call->error, sizeof call->error, format, arguments);
    va_end(arguments);
    if (call->role != ROLE_WRITE)
        call->space->stats.errors++;
    tierce__call_end(call, result);
}

void tierce__call_answer(struct call *call, const struct copy *copy, tierce_source source,
                         bool stale) {
    tierce_value *value = call->value;
    if (!tierce__value_assign(value, (struct bytes){copy->value, copy->value_size})) {
        tierce__call_fail(call, TIERCE_ENOMEM, "out of memory for a value of %zu bytes",
                          copy->value_size);
        return;
    }
    int64_t left_ms = copy->terms.expires_at - core_now_ms(call->core);
    value->source = source;
    value->stale = stale;
    value->ttl_ms = max_i64(left_ms, 0);
    value->age_ms = max_i64(copy->terms.life_ms - left_ms, 0);

    tierce_snapshot *stats = &call->space->stats;
    uint64_t *const counters[] = {&stats->l1_hits, &stats->l2_hits, &stats->origin_answers,
                                  &stats->fallbacks};
    ++*counters[source];
    stats->stale += stale;
    stats->absent += copy->terms.absent;
    tierce__call_end(call, copy->terms.absent ? TIERCE_ABSENT : TIERCE_OK);
}

static void empty(tierce_value *value) {
    *value = (tierce_value){.data = value->data, .capacity = value->capacity};
    if (value->data)
        value->data[0] = '\0';
}

void tierce__call_miss(struct call *call, int result) {
    empty(call->value);
    call->space->stats.misses++;
    tierce__call_end(call, result);
}

void tierce__call_refuse(struct call *call) {
    empty(call->value);
    call->space->stats.filtered++;
    call->space->stats.absent++;
    tierce__call_end(call, TIERCE_ABSENT);
}
