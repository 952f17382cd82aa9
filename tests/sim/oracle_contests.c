/* Judges contests. Each call must take effect at one moment between its beginning and its end, so
 * there must be an order of them that gives every answer. A call that failed has no place in it,
 * and one that is uncertain may have one. */
#include <inttypes.h>

#include "contests.h"
#include "court.h"

enum { MOST_STEPS = MOST_MOVES + MOST_MARKS, DEAD_ENDS = 1 << 12 };

struct step {
    const struct move *move;
    int64_t begin, end;
    uint32_t after; /* a bit for each step that must come first */
    bool is_optional;
    bool overlaps_mark; /* which may void what it writes */
};

struct trial {
    const struct contests *contests;
    const struct history *history;
    const struct contest *contest;
    int64_t begin, end;
    bool may_lose; /* the value may vanish at any moment */
    size_t count;
    struct step steps[MOST_STEPS];
    uint32_t required;
    struct dead_end {
        uint32_t done;
        int64_t value;
    } dead_ends[DEAD_ENDS];
};

static bool is_change(const struct move *move) {
    return move->kind <= MOVE_DELETE;
}

static bool is_in_doubt(const struct move *move) {
    return move->result == TIERCE_EUNCERTAIN || move->result == TIERCE_QUEUED ||
           move->result == TIERCE_ECANCELED;
}

static bool had_fault(const struct trial *trial, unsigned kinds, int64_t begin, int64_t end) {
    int64_t lingering = from_ms(trial->history->limits.recovery_ms);
    for (size_t i = 0; i < trial->history->events.count; i++) {
        const struct event *event = &trial->history->events.at[i];
        if (event->kind == EVENT_FAULT && kinds & KIND(event->fault) && event->begin <= end &&
            max_i64(event->end, event->healed) + lingering >= begin)
            return true;
    }
    return false;
}

/* ---- The search ---- */

/* What the step leaves, or false if it cannot have found this value. */
static bool play(const struct step *step, int64_t *value) {
    const struct move *move = step->move;
    int64_t before = *value;
    bool is_there = before != NO_VALUE, answers_found = true;
    int result = is_there ? TIERCE_OK : TIERCE_ABSENT;
    switch (move->kind) {
    case MOVE_ADD:
        result = is_there ? TIERCE_EXISTS : TIERCE_OK;
        *value = is_there ? before : move->number;
        break;
    case MOVE_REPLACE:
        *value = is_there ? move->number : NO_VALUE;
        break;
    case MOVE_INCREMENT:
    case MOVE_INCREMENT_EXISTING:
        if (is_there || move->kind == MOVE_INCREMENT) {
            before = *value = (is_there ? before : 0) + move->number;
            result = TIERCE_OK;
        }
        break;
    case MOVE_TAKE:
    case MOVE_DELETE:
        *value = NO_VALUE;
        answers_found = move->kind == MOVE_TAKE;
        /* It deletes first and judges afterwards, when a mark may have come. */
        if (step->overlaps_mark && move->result == TIERCE_ABSENT)
            return true;
        break;
    case MOVE_SET:
    case MOVE_MARK:
        *value = move->kind == MOVE_SET ? move->number : NO_VALUE;
        return true;
    case MOVE_READ:
        return move->answer == before;
    case MOVE_EXPIRE:
        break;
    }
    return step->is_optional ||
           (result == move->result && (!answers_found || move->answer == before));
}

static bool can_go_on(struct trial *trial, uint32_t done, int64_t value) {
    struct dead_end *known = &trial->dead_ends[(done * UINT64_C(0x9e3779b97f4a7c15) +
                                                (uint64_t)value * UINT64_C(0xff51afd7ed558ccd)) >>
                                               52];
    if ((done & trial->required) == trial->required)
        return true;
    if (done && known->done == done && known->value == value)
        return false;
    for (size_t i = 0; i < trial->count; i++) {
        int64_t next = value;
        if (!(done >> i & 1) && !(trial->steps[i].after & ~done) && play(&trial->steps[i], &next) &&
            (can_go_on(trial, done | 1U << i, next) ||
             (trial->steps[i].overlaps_mark && can_go_on(trial, done | 1U << i, NO_VALUE))))
            return true;
        /* One that is optional is left out by passing it. */
        if (!(done >> i & 1) && trial->steps[i].is_optional &&
            can_go_on(trial, done | 1U << i, value))
            return true;
    }
    if (trial->may_lose && value != NO_VALUE && can_go_on(trial, done, NO_VALUE))
        return true;
    *known = (struct dead_end){done, value};
    return false;
}

/* ---- The steps ---- */

/* Until other nodes hear of a write that is in doubt, their copies may be of any age. */
static bool can_judge_read(const struct trial *trial, const struct move *read) {
    for (size_t i = 0; i < trial->contest->count; i++)
        if (is_in_doubt(&trial->contest->moves[i]) && trial->contest->moves[i].begin < read->end)
            return false;
    return !trial->may_lose && !read->stale &&
           (read->result == TIERCE_OK ||
            !had_fault(trial, TROUBLE | KIND(FAULT_START) | KIND(FAULT_BYPASS), read->begin,
                       read->end));
}

static void add_step(struct trial *trial, const struct move *move) {
    const struct limits *limits = &trial->history->limits;
    struct step step = {move, move->begin, move->end, .is_optional = is_in_doubt(move)};
    if ((move->result < 0 && !step.is_optional) ||
        (move->kind == MOVE_READ && !can_judge_read(trial, move)))
        return;
    if (step.is_optional) /* its deadline stops it */
        step.end += from_ms(limits->redis_timeout_ms);
    if (move->kind == MOVE_READ)
        step.begin -= from_ms(had_fault(trial, TROUBLE, move->begin, move->end)
                                  ? limits->max_lag_ms + limits->prompt_ms
                                  : limits->prompt_ms);
    trial->required |= (uint32_t)!step.is_optional << trial->count;
    trial->steps[trial->count++] = step;
}

static bool must_precede(const struct step *a, const struct step *b) {
    const struct move *first = a->move, *second = b->move;
    if (a->end < b->begin)
        return true;
    if (first->node != second->node || a->is_optional || first->kind == MOVE_READ)
        return false;
    if (second->kind == MOVE_READ) /* P1 */
        return first->result == TIERCE_OK && first->end < second->begin;
    return is_change(second) && first->begin < second->begin;
}

static void list_steps(struct trial *trial) {
    const struct contest *marks = &trial->contests->marks;
    for (size_t i = 0; trial->contest->is_marked && i < marks->count; i++)
        if (marks->moves[i].begin <= trial->end && marks->moves[i].end >= trial->begin)
            add_step(trial, &marks->moves[i]);
    for (size_t i = 0; i < trial->contest->count; i++)
        add_step(trial, &trial->contest->moves[i]);
    for (struct step *b = trial->steps; b < trial->steps + trial->count; b++)
        for (size_t i = 0; i < trial->count; i++) {
            const struct step *a = &trial->steps[i];
            b->after |= (uint32_t)must_precede(a, b) << i;
            b->overlaps_mark |= a->move->kind == MOVE_MARK && is_change(b->move) &&
                                a->begin < b->end && b->begin < a->end;
        }
}

/* A write that was queued deletes whatever is there when it reaches Redis, and a mark whose reply
 * was lost comes twice. */
static bool has_queued_write(const struct trial *trial, const struct contest *contest,
                             int64_t since) {
    for (const struct move *move = contest->moves; move < contest->moves + contest->count; move++)
        if ((is_in_doubt(move) ||
             (move->kind == MOVE_MARK && had_fault(trial, TROUBLE, move->begin, move->end))) &&
            move->kind >= MOVE_DELETE && move->end >= since && move->begin <= trial->end)
            return true;
    return false;
}

static bool may_lose_value(const struct trial *trial, int64_t since) {
    const struct contests *contests = trial->contests;
    unsigned kinds =
        SPLITS | KIND(FAULT_OVERFLOW) | (contests->hides_info ? TROUBLE | KIND(FAULT_START) : 0);
    const struct limits *limits = &trial->history->limits;
    return (!limits->has_redis && !limits->l1_holds_all) ||
           had_fault(trial, kinds, since, trial->end) ||
           (contests->keys_lost_at > since && contests->keys_lost_at <= trial->end) ||
           has_queued_write(trial, trial->contest, since) ||
           (trial->contest->is_marked && has_queued_write(trial, &contests->marks, since));
}

/* ---- What holds whatever the faults ---- */

static bool has_changed_value(const struct move *move) {
    return move->result == TIERCE_OK && move->kind < MOVE_MARK && move->kind != MOVE_EXPIRE;
}

static bool is_older_than_own_change(const struct contest *contest, const struct move *read) {
    const struct move *end = contest->moves + contest->count;
    for (const struct move *own = contest->moves; own < end; own++)
        for (const struct move *earlier = contest->moves; earlier < own; earlier++)
            if (own->node == read->node && has_changed_value(own) && own->end < read->begin &&
                earlier->end < own->begin && earlier->answer == read->answer)
                return true;
    return false;
}

static const char *find_offence(const struct trial *trial, const struct move *move) {
    const struct contest *contest = trial->contest;
    if (move->answer != NO_VALUE && move->answer & INT64_C(0x2aaaaaaaaaaaa))
        return "an increment was made twice";
    if (move->kind == MOVE_READ && move->answer != NO_VALUE &&
        is_older_than_own_change(contest, move))
        return "a node gave the older value after its own change";
    if (is_change(move) && move->end - move->begin > trial->contests->load_timeout + MILLISECOND &&
        !had_fault(trial, KIND(FAULT_PAUSE), move->begin, move->end))
        return "a change outlasted load_timeout";
    if (is_change(move) && (move->result < 0 || move->result == TIERCE_QUEUED) &&
        !had_fault(trial, TROUBLE | KIND(FAULT_START) | KIND(FAULT_STOP) | KIND(FAULT_CLOCK),
                   move->begin, move->end))
        return "a change failed with no fault near";
    return NULL;
}

static void convict(const struct trial *trial, const char *why, struct judgement *judgement,
                    FILE *report) {
    static const char *const names[] = {"add",    "replace", "increment", "increment_existing",
                                        "expire", "take",    "delete",    "set",
                                        "mark",   "read"};
    if (!judgement->violations++)
        judgement->first = "change";
    const struct contest *const lists[] = {trial->contest, &trial->contests->marks};
    if (report)
        fprintf(report, "change: %s, in %s\n", why, trial->contest->id);
    for (size_t i = 0; report && i <= trial->contest->is_marked; i++)
        for (const struct move *move = lists[i]->moves; move < lists[i]->moves + lists[i]->count;
             move++)
            fprintf(report,
                    "    %s node=%d begin=%" PRId64 " end=%" PRId64 " number=%" PRIx64
                    " result=%s answer=%" PRIx64 "\n",
                    names[move->kind], move->node, move->begin, move->end, move->number,
                    tierce_result_name(move->result), move->answer);
}

static void judge_contest(struct trial *trial, struct judgement *judgement, FILE *report) {
    const struct contest *contest = trial->contest;
    trial->begin = contest->moves[0].begin;
    for (const struct move *move = contest->moves; move < contest->moves + contest->count; move++) {
        const char *offence = find_offence(trial, move);
        trial->end = max_i64(trial->end, move->end);
        if (offence) {
            convict(trial, offence, judgement, report);
            return;
        }
    }
    int64_t since = trial->begin > trial->contests->calm_at ? trial->begin : 0;
    /* Two primaries each have a value of their own, and a stepped clock moves a record's end. */
    if (had_fault(trial, SPLITS, trial->begin - from_ms(trial->history->limits.max_lag_ms),
                  trial->end) ||
        had_fault(trial, KIND(FAULT_CLOCK), trial->begin, trial->end))
        return;
    trial->may_lose = may_lose_value(trial, since);
    list_steps(trial);
    if (!can_go_on(trial, 0, NO_VALUE))
        convict(trial, "no order of the calls gives their answers", judgement, report);
    for (size_t i = 0; !trial->may_lose && i < trial->count; i++)
        judgement->ordered_changes += is_change(trial->steps[i].move);
}

void contests_judge(const struct contests *contests, const struct history *history,
                    struct judgement *judgement, FILE *report) {
    struct trial *trial = must(malloc(sizeof *trial));
    for (size_t i = 0; i < contests->all.count; i++) {
        *trial = (struct trial){contests, history, .contest = contests->all.at[i]};
        judge_contest(trial, judgement, report);
    }
    free(trial);
}
