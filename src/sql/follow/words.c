#include "sql/follow/words.h"

static void write_key(struct buffer *out, const struct followed_space *space,
                      const struct rule *rule) {
    bool is_prefix = rule->key.part_count < space->part_count;
    tierce__buffer_format(out, "invalidates %s%s", is_prefix ? "every key under " : "",
                          space->name);
    for (size_t i = 0; i < rule->key.piece_count; i++) {
        const struct piece *piece = &rule->key.pieces[i];
        buffer_text(out, !i || piece[-1].part != piece->part ? ":" : "");
        if (piece->literal.data)
            buffer_append(out, piece->literal.data, piece->literal.size);
        else
            tierce__buffer_format(out, "{%s}", rule->columns[piece->column]);
    }
}

static void write_action(struct buffer *out, const struct followed_space *space,
                         const struct entry *entry) {
    const struct rule *rule = &entry->rule;
    bool is_prefix = rule->key.part_count && rule->key.part_count < space->part_count;
    if (rule->kind == RULE_KEY)
        write_key(out, space, rule);
    else if (rule->kind == RULE_LOOKUP)
        tierce__buffer_format(out, "looks up the %s to invalidate: %s",
                              is_prefix ? "prefixes" : "keys", rule->lookup.sql);
    else
        tierce__buffer_format(out, "clears the space, %s%s", entry->note ? "since " : "as written",
                              entry->note ? entry->note : "");
}

bool tierce__entry_acts(const struct draft *draft, const struct entry *entry,
                        const struct table *member) {
    return entry->rule.kind == RULE_CLEAR ||
           !tierce__draft_clears(draft, entry->rule.space, member);
}

static void write_entry(struct buffer *out, const struct draft *draft, const struct entry *entry) {
    const struct family *family = &entry->family;
    bool acts = !family->member_count;
    for (size_t i = 0; i < family->member_count && !acts; i++)
        acts = tierce__entry_acts(draft, entry, family->members[i]);
    if (!acts)
        return;
    size_t start = out->size;
    tierce__buffer_format(out, "  a change to %s", family->head->name);
    if (family->member_count > 1)
        tierce__buffer_format(out, " (%zu tables)", family->member_count);
    buffer_byte(out, ' ');
    write_action(out, &draft->brief->spaces[entry->rule.space], entry);
    buffer_byte(out, '\0');
    if (!out->failed) {
        make_one_line(out->data + start);
        out->data[out->size - 1] = '\n';
    }
}

void tierce__write_rules(struct buffer *out, const struct draft *draft, size_t space) {
    const struct followed_space *followed = &draft->brief->spaces[space];
    size_t start = out->size;
    for (EACH_ITEM(struct entry, entry, draft->entries))
        if (entry->rule.space == space)
            write_entry(out, draft, entry);
    for (size_t i = 0; i < followed->change_count; i++)
        if (followed->changes[i].action == TIERCE_SQL_IGNORE)
            tierce__buffer_format(out, "  %s is ignored, as written\n", followed->changes[i].table);
    if (out->size == start && !draft->refusals[space])
        buffer_text(out, "  no table can change its values\n");
}
