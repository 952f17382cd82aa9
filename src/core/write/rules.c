/* What a change does to a value, wherever that is kept. */
#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>

#include "base/integer.h"
#include "base/value.h"
#include "core/write/private.h"

/* The host program's locale may have another decimal point. Asking for "C" allocates nothing. */
static locale_t use_plain_locale(void) {
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static void restore_locale(locale_t before) {
    freelocale(uselocale(before));
}

bool tierce__float_read(struct bytes text, long double *number) {
    char copy[LONGEST_FLOAT], *end;
    if (!text.size || text.size >= sizeof copy || isspace((unsigned char)text.data[0]))
        return false;
    *(char *)mempcpy(copy, text.data, text.size) = '\0';
    locale_t before = use_plain_locale();
    errno = 0;
    *number = strtold(copy, &end);
    bool is_in_range = errno != ERANGE || (isfinite(*number) && *number != 0);
    restore_locale(before);
    return end == copy + text.size && is_in_range && !isnan(*number);
}

/* With 17 decimals at most, which hides the error of sums such as 0.1 + 0.2. */
static struct bytes write_float(char to[LONGEST_FLOAT], long double number) {
    locale_t before = use_plain_locale();
    struct bytes text = {to, (size_t)snprintf(to, LONGEST_FLOAT, "%.17Lf", number)};
    restore_locale(before);
    while (to[text.size - 1] == '0')
        text.size--;
    text.size -= to[text.size - 1] == '.';
    return bytes_equal(text, bytes_of("-0")) ? bytes_of("0") : text;
}

static bool is_endless(const struct draft *draft) {
    return life_is_endless(draft->written, draft->exact_life, draft->life_ms);
}

static int64_t time_left_ms(const struct draft *draft) {
    return is_endless(draft) ? TIERCE_FOREVER : draft->left_ms;
}

static bool conditions_hold(const struct draft *draft, const struct change *change) {
    const struct pending_set *set = change->set;
    unsigned facts = TIERCE_IF_ABSENT;
    if (draft->present) {
        int64_t new_ms = change->action == TIERCE_ACTION_DELETE                ? 0
                         : life_is_endless(true, set->exact_life, set->ttl_ms) ? TIERCE_FOREVER
                                                                               : set->ttl_ms;
        facts = TIERCE_IF_PRESENT | (is_endless(draft) ? TIERCE_IF_ENDLESS : TIERCE_IF_EXPIRING) |
                (new_ms > time_left_ms(draft) ? TIERCE_IF_LONGER : 0) |
                (new_ms < time_left_ms(draft) ? TIERCE_IF_SHORTER : 0);
    }
    return !(change->only_if & ~facts);
}

static void renew(struct draft *draft, const struct pending_set *set) {
    draft->life_ms = draft->left_ms = set->ttl_ms;
    draft->exact_life = set->exact_life;
    draft->renewed = true;
}

static void create(struct draft *draft, const struct pending_set *set, bool keeps_ttl) {
    if (!draft->present || !keeps_ttl)
        renew(draft, set);
    draft->present = draft->written = true;
    draft->version = set->version;
    draft->tags = &set->tags;
}

static int add_integer(struct draft *draft, struct change *change) {
    int64_t number = 0;
    if (draft->present && !integer_read(draft->value, &number))
        return TIERCE_ENOTNUMBER;
    if (__builtin_add_overflow(number, change->by, &number))
        return TIERCE_EOVERFLOW;
    draft->value = integer_write(draft->number, number);
    change->sum = number;
    return TIERCE_OK;
}

static int add_float(struct draft *draft, const struct change *change) {
    long double number = 0, by = 0;
    if ((draft->present && !tierce__float_read(draft->value, &number)) ||
        !tierce__float_read((struct bytes){change->set->value, change->set->size}, &by))
        return TIERCE_ENOTNUMBER;
    if (!isfinite(number + by))
        return TIERCE_EOVERFLOW;
    draft->value = write_float(draft->number, number + by);
    return TIERCE_OK;
}

static int act(struct draft *draft, struct change *change) {
    const struct pending_set *set = change->set;
    int result = draft->present ? TIERCE_OK : TIERCE_ABSENT;
    switch (change->action) {
    case TIERCE_ACTION_STORE:
        if (draft->present && set->version && set->version < draft->version)
            return TIERCE_OVERTAKEN;
        create(draft, set, change->keeps_ttl);
        draft->value = (struct bytes){set->value, set->size};
        draft->changed = true;
        return TIERCE_OK;
    case TIERCE_ACTION_INCREMENT:
    case TIERCE_ACTION_INCREMENT_FLOAT:
        result = change->action == TIERCE_ACTION_INCREMENT ? add_integer(draft, change)
                                                           : add_float(draft, change);
        if (result == TIERCE_OK && !draft->present)
            create(draft, set, false);
        break;
    case TIERCE_ACTION_EXPIRE:
        /* A loaded value stays one, so that a second delete finds it. But only `set` is endless. */
        if (draft->present) {
            renew(draft, set);
            draft->written |= life_is_endless(true, set->exact_life, set->ttl_ms);
        }
        break;
    case TIERCE_ACTION_DELETE: /* also of nothing, since that revokes a lease and evicts copies */
        draft->present = false;
        draft->changed = draft->deleted = true;
        break;
    }
    draft->changed |= result == TIERCE_OK;
    return result;
}

static bool describe(tierce_value *value, const struct draft *draft, const struct core *core) {
    value_empty(value);
    if (!draft->present)
        return true;
    value->source = core->has_redis ? TIERCE_SOURCE_L2 : TIERCE_SOURCE_L1;
    value->ttl_ms = time_left_ms(draft);
    value->age_ms = draft->life_ms - draft->left_ms;
    return tierce__value_assign(value, draft->value);
}

void tierce__draft_change(struct draft *draft, struct change *change) {
    tierce_value *value = change->value;
    const struct core *core = change->call.core;
    bool gives_sum = change->action == TIERCE_ACTION_INCREMENT ||
                     change->action == TIERCE_ACTION_INCREMENT_FLOAT;
    change->sum = 0;
    if (value && !gives_sum && !describe(value, draft, core))
        change->outcome = TIERCE_ENOMEM;
    else if (!conditions_hold(draft, change))
        change->outcome = draft->present ? TIERCE_EXISTS : TIERCE_ABSENT;
    else
        change->outcome = act(draft, change);
    if (value && gives_sum && !describe(value, draft, core) && change->outcome == TIERCE_OK)
        change->outcome = TIERCE_EUNCERTAIN;
}

void tierce__change_conclude(struct change *change) {
    if (change->outcome >= 0)
        tierce__call_end(&change->call, change->outcome);
    else
        tierce__call_fail(&change->call, change->outcome, "%s %s: %s", change->space->name,
                          tierce__quote(change->id.data, change->id.size).text,
                          change->outcome == TIERCE_EUNCERTAIN
                              ? "out of memory for the sum"
                              : tierce_result_text(change->outcome));
}
