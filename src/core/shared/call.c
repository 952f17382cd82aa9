#include "core/shared/call.h"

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

void tierce__call_wait(struct call *call, struct list *list, int64_t timeout,
                       void (*on_timeout)(struct timer *timer)) {
    call->timer.fire = on_timeout;
    tierce__timer_set(&call->core->timers, &call->timer, core_now(call->core) + timeout);
    list_append(list, &call->node);
}

void tierce__mailbox_wake(struct core *core, struct mailbox *mailbox) {
    bool must_wake = mailbox->asleep && !mailbox->woken;
    mailbox->asleep = false;
    if (!must_wake)
        return;
    mailbox->woken = true;
    mailbox->next_woken = core->woken;
    core->woken = mailbox;
}

void tierce__call_end(struct call *call, int result) {
    struct mailbox *mailbox = call->mailbox;
    assert(!call->ended && mailbox->open);
    if (call->on_end)
        call->on_end(call, result);
    tierce__timer_stop(&call->timer);
    list_remove(&call->node);
    list_append(&mailbox->ended, &call->node);
    call->result = result;
    call->ended = true;
    mailbox->open--;
    if (mailbox->asleep && (mailbox->eager || !mailbox->open || result == TIERCE_LOAD))
        tierce__mailbox_wake(call->core, mailbox);
}

void tierce__call_fail(struct call *call, int result, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(call->error, sizeof call->error, format, arguments);
    va_end(arguments);
    tierce__call_end(call, result);
}

void tierce__cancel(struct call *call) {
    if (!call->ended)
        tierce__call_fail(call, TIERCE_ECANCELED, "%s", tierce_result_text(TIERCE_ECANCELED));
}
