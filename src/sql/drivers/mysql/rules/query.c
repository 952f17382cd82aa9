/* Every token is either understood or searched for subqueries. Whatever else might name a table
 * raises a doubt, and a condition that is not understood is left out. */
#include "sql/drivers/mysql/rules/query.h"

#include "sql/drivers/mysql/rules/items.h"

enum { DEEPEST = 48, MOST_SCANS = 256 };

#define SET_OPERATORS "union intersect except"
#define JOIN_WORDS "natural inner cross left right outer join straight_join"

/* A name that WITH has given. */
struct common_table {
    const char *name;
    const struct common_table *earlier;
};

/* Where some text stands. */
struct context {
    struct query_reading *reading;
    struct equalities *equalities;
    const char *schema;
    bool is_in_view;
    const struct common_table *common;
    const struct name_scope *outer;
    int depth;
};

/* One SELECT. */
struct block {
    struct context context;
    struct buffer rowsets;
    bool has_right_join;
    bool weighs_all_rows; /* as a full-text search does */
};

static struct rowset read_statement(struct context context, struct span statement);
static struct rowset read_text(struct context context, const char *sql, struct names parameters);
static void read_from(struct block *block, struct span from);

static const struct rowset vague = {.is_vague = true};

static struct catalog *catalog_of(const struct context *context) {
    return context->equalities->catalog;
}

static struct region *region_of(const struct context *context) {
    return catalog_of(context)->region;
}

static size_t scan_count(const struct context *context) {
    return ITEM_COUNT(context->reading->shape.scans, struct scan);
}

static void doubt_text(const struct context *context, const char *text) {
    if (!context->reading->doubt)
        context->reading->doubt =
            tierce__region_format(region_of(context), "%s is not understood at \"%.24s\"",
                                  context->is_in_view ? "a view in it" : "it", text);
}

static void doubt(const struct context *context, struct span at) {
    doubt_text(context, span_size(at) ? at.begin->text : "");
}

static bool take(struct span *rest, const char *words) {
    bool is_there = span_starts_with(*rest, words);
    if (is_there)
        rest->begin = token_after(rest->begin);
    return is_there;
}

static struct name_scope scope_from(const struct block *block, size_t first) {
    return (struct name_scope){block->context.outer,
                               &block->rowsets,
                               first,
                               ITEM_COUNT(block->rowsets, struct rowset),
                               block->has_right_join,
                               false};
}

/* ---- Expressions ---- */

/* A view quotes the name of a stored function, and of no other. */
static void note_call(const struct context *context, const struct token *token, bool is_qualified) {
    const char *name = tierce__mysql_name(region_of(context), token);
    bool is_stored = is_qualified || (context->is_in_view && *token->text == '`');
    for (EACH_ITEM(const char *, function, catalog_of(context)->functions))
        is_stored |= name && strcasecmp(*function, name) == 0;
    if (name && is_stored)
        buffer_append(&context->reading->functions, (const void *)&name, sizeof name);
}

static struct rowset read_subquery(struct context context, const struct name_scope *scope,
                                   const struct token *group) {
    context.outer = scope;
    return read_statement(context, span_inside(group));
}

static void search(const struct context *context, const struct name_scope *scope,
                   struct span span) {
    for (const struct token *at = span.begin; at < span.end; at++) {
        bool is_qualified = at > span.begin && *at[-1].text == '.';
        if (tierce__sql_is_subquery(at)) {
            read_subquery(*context, scope, at);
            at = token_after(at) - 1;
        } else if (!is_qualified && tierce__sql_token_is(at, "select table")) {
            doubt(context, (struct span){at, span.end});
        } else if (at + 1 < span.end && *at[1].text == '(') {
            note_call(context, at, is_qualified);
        }
    }
}

static void read_condition(struct block *block, struct name_scope scope, struct span condition,
                           struct filtered filtered) {
    const struct context *context = &block->context;
    struct buffer terms = {0};
    if (!block->weighs_all_rows)
        tierce__mysql_terms(condition, &terms);
    struct span unread = condition;
    for (EACH_ITEM(struct span, term, terms)) {
        struct span list = *term, key = tierce__sql_split(&list, "in");
        const struct output *own = tierce__mysql_resolve(catalog_of(context), &scope, key);
        if (!own || !span_size(list) || !tierce__sql_is_subquery(list.begin) ||
            token_after(list.begin) != list.end) {
            tierce__mysql_read_term(context->equalities, &scope, *term, filtered);
            continue;
        }
        search(context, &scope, (struct span){unread.begin, list.begin});
        unread.begin = list.end;
        struct filtered inner = {scan_count(context), SIZE_MAX};
        struct rowset found = read_subquery(*context, &scope, list.begin);
        if (found.count == 1 && !found.is_vague) {
            tierce__mysql_tie(context->equalities, own, found.outputs, filtered);
            tierce__mysql_tie(context->equalities, own, found.outputs, inner);
        }
    }
    search(context, &scope, unread);
    region_of(context)->failed |= terms.failed;
    tierce__buffer_free(&terms);
}

/* ---- FROM ---- */

static struct rowset read_table(const struct context *context, struct relation *relation) {
    struct table *table = &relation->table;
    struct output *outputs = REGION_NEW(region_of(context), struct output, table->column_count);
    for (size_t i = 0; outputs && i < table->column_count; i++) {
        const struct table_column *column = &table->columns[i];
        outputs[i] =
            (struct output){column->name, {scan_count(context), column, NULL, column->kind}, true};
    }
    struct scan scan = {family_of(relation), .from = relation->quoted};
    buffer_append(&context->reading->shape.scans, &scan, sizeof scan);
    return (struct rowset){.count = outputs ? table->column_count : 0, outputs, relation->obstacle};
}

static struct rowset read_view(struct context context, struct relation *view) {
    buffer_append(&context.reading->views, (const void *)&view, sizeof(struct relation *));
    context.schema = view->schema;
    context.is_in_view = true;
    context.common = NULL;
    context.outer = NULL;
    struct rowset rowset = read_text(context, view->definition, (struct names){0});
    if (rowset.count != view->table.column_count)
        return vague;
    for (size_t i = 0; i < rowset.count; i++)
        rowset.outputs[i].name = view->table.columns[i].name;
    return rowset;
}

static struct rowset read_named(const struct context *context, struct span *rest) {
    struct span start = *rest;
    const char *schema = NULL, *name = tierce__mysql_take_name(region_of(context), rest, &schema);
    if (!name || scan_count(context) >= MOST_SCANS) {
        doubt(context, start);
        return vague;
    }
    struct rowset rowset = vague;
    const struct common_table *common = schema ? NULL : context->common;
    while (common && strcmp(common->name, name) != 0)
        common = common->earlier;
    struct relation *relation =
        common
            ? NULL
            : tierce__mysql_relation(catalog_of(context), schema ? schema : context->schema, name);
    if (relation)
        rowset = relation->definition && !relation->obstacle ? read_view(*context, relation)
                                                             : read_table(context, relation);
    rowset.alias = name;
    return rowset;
}

static bool is_statement(const struct token *group) {
    struct span inside = span_inside(group);
    return tierce__sql_is_subquery(group) ||
           tierce__sql_find_word(inside, SET_OPERATORS) < inside.end;
}

static void read_factor(struct block *block, struct span *rest) {
    struct context *context = &block->context;
    take(rest, "lateral");
    const struct token *first = rest->begin;
    struct rowset rowset = vague;
    if (take(rest, "dual"))
        return;
    if (span_starts_with(*rest, "json_table") && span_size(*rest) > 1 && *first[1].text == '(') {
        rest->begin = token_after(first + 1);
        search(context, NULL, (struct span){first + 1, rest->begin});
    } else if (!take(rest, "(")) {
        rowset = read_named(context, rest);
    } else if (is_statement(first)) {
        rowset = read_subquery(*context, NULL, first);
    } else {
        read_from(block, span_inside(first));
        return;
    }
    if (take(rest, "partition"))
        take(rest, "(");
    if (span_size(*rest) && !span_starts_with(*rest, JOIN_WORDS " , on using use force ignore")) {
        take(rest, "as");
        rowset.alias =
            span_size(*rest) ? tierce__mysql_name(region_of(context), rest->begin++) : NULL;
        if (take(rest, "(")) /* other names for its columns */
            rowset = (struct rowset){rowset.alias, .is_vague = true};
    }
    while (take(rest, "use force ignore") && take(rest, "index key") && take(rest, "("))
        continue;
    buffer_append(&block->rowsets, &rowset, sizeof rowset);
}

/* LEFT and RIGHT are functions too. */
static struct span take_condition(struct span *rest) {
    struct span condition = {rest->begin, rest->begin};
    for (;; condition.end++) {
        condition.end = tierce__sql_find_word((struct span){condition.end, rest->end},
                                              JOIN_WORDS " , on using");
        if (condition.end + 1 >= rest->end || *condition.end[1].text != '(' ||
            !tierce__sql_token_is(condition.end, "left right"))
            break;
    }
    rest->begin = condition.end;
    return condition;
}

static void read_using(struct block *block, struct name_scope left, struct span columns,
                       struct filtered filtered) {
    struct name_scope right = scope_from(block, left.end);
    for (const struct token *at = columns.begin; at < columns.end; at += 2) {
        const char *name = tierce__mysql_name(region_of(&block->context), at);
        tierce__mysql_tie(block->context.equalities, tierce__mysql_find_output(&left, name),
                          tierce__mysql_find_output(&right, name), filtered);
    }
}

/* An outer join's condition does not filter the side whose rows are all kept. */
static void read_join(struct block *block, struct span *rest, size_t first_rowset,
                      size_t first_scan) {
    struct span start = *rest;
    bool is_natural = take(rest, "natural"), is_left = take(rest, "left");
    bool is_right = !is_left && take(rest, "right");
    take(rest, "inner cross outer");
    if (!take(rest, "join straight_join")) {
        doubt(&block->context, start);
        return;
    }
    struct name_scope left = scope_from(block, first_rowset);
    size_t middle = scan_count(&block->context);
    read_factor(block, rest);
    block->has_right_join |= is_right;
    struct filtered filtered = {is_left ? middle : first_scan,
                                is_right ? middle : scan_count(&block->context)};
    const struct token *word = rest->begin;
    if (take(rest, "on"))
        read_condition(block, scope_from(block, first_rowset), take_condition(rest), filtered);
    else if (take(rest, "using") && take(rest, "("))
        read_using(block, left, span_inside(word + 1), filtered);
    else if ((is_left || is_right) && !is_natural)
        doubt(&block->context, start);
}

static void read_from(struct block *block, struct span from) {
    struct context *context = &block->context;
    if (++context->depth > DEEPEST)
        doubt(context, from);
    while (span_size(from) && !context->reading->doubt) {
        size_t first_rowset = ITEM_COUNT(block->rowsets, struct rowset),
               first_scan = scan_count(context);
        read_factor(block, &from);
        while (span_size(from) && !context->reading->doubt && !take(&from, ","))
            read_join(block, &from, first_rowset, first_scan);
    }
    context->depth--;
}

/* ---- Statements ---- */

/* Some of the words that begin it can also stand in an earlier clause, or be names. */
static bool is_true_tail(struct span tail) {
    struct span rest = tail;
    return !span_size(tail) || take(&rest, "limit lock") ||
           (take(&rest, "for") && take(&rest, "update share")) ||
           (span_starts_with(tail, "window") && span_size(tail) > 3 &&
            tierce__sql_token_is(tail.begin + 2, "as") && *tail.begin[3].text == '(') ||
           (span_starts_with(tail, "fetch") && span_size(tail) > 1);
}

static struct rowset read_select(struct context context, struct span whole) {
    struct outline select;
    if (!span_starts_with(whole, "select") || !tierce__sql_outline(&select, whole)) {
        doubt(&context, whole);
        return vague;
    }
    if (!is_true_tail(select.tail))
        doubt(&context, select.tail);
    struct block block = {context,
                          .weighs_all_rows = tierce__sql_contains(whole, "against rownum")};
    size_t first_scan = scan_count(&context);
    read_from(&block, select.from);
    struct name_scope scope = scope_from(&block, 0);
    read_condition(&block, scope, select.where,
                   (struct filtered){first_scan, scan_count(&context)});
    scope.hides_bare_names = true;
    const struct span others[] = {select.items, select.group, select.having, select.order,
                                  select.tail};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        search(&context, &scope, others[i]);
    struct rowset result = tierce__mysql_read_items(catalog_of(&context), scope_from(&block, 0),
                                                    &select, whole, block.weighs_all_rows);
    region_of(&context)->failed |= block.rowsets.failed;
    tierce__buffer_free(&block.rowsets);
    return result;
}

/* Each is read once, by its own conditions alone. */
static void read_with(struct context *context, struct span *rest) {
    bool is_recursive = take(rest, "recursive");
    do {
        struct common_table *common = REGION_NEW(region_of(context), struct common_table, 1);
        struct span start = *rest;
        if (common && span_size(*rest))
            *common = (struct common_table){tierce__mysql_name(region_of(context), rest->begin++),
                                            context->common};
        take(rest, "(");
        const struct token *as = rest->begin;
        if (!common || !common->name || !take(rest, "as") || !take(rest, "(")) {
            doubt(context, start);
            return;
        }
        if (is_recursive)
            context->common = common;
        read_subquery(*context, NULL, as + 1);
        context->common = common;
    } while (take(rest, ","));
}

static struct rowset read_statement(struct context context, struct span statement) {
    if (++context.depth > DEEPEST)
        doubt(&context, statement);
    if (!context.reading->doubt && take(&statement, "with"))
        read_with(&context, &statement);
    struct rowset result = vague;
    for (size_t arms = 1; span_size(statement) && !context.reading->doubt; arms++) {
        struct span arm = tierce__sql_split(&statement, SET_OPERATORS);
        const struct token *first = arm.begin;
        take(&statement, "all distinct");
        bool is_bracketed = take(&arm, "(");
        result =
            is_bracketed ? read_statement(context, span_inside(first)) : read_select(context, arm);
        if (is_bracketed)
            search(&context, NULL, arm);
        if (arms > 1 || (is_bracketed && span_size(arm)))
            result = vague;
    }
    return result;
}

static struct rowset read_text(struct context context, const char *sql, struct names parameters) {
    bool blank;
    for (const char *at = sql, *end;
         *at && (end = tierce__sql_token_end(at, DIALECT_MYSQL, &blank)); at = end)
        if (!strncmp(at, "/*!", 3) || !strncmp(at, "/*M!", 4))
            doubt_text(&context, at);
    struct tokens tokens;
    struct rowset result = vague;
    if (tierce__sql_tokenize(&tokens, sql, DIALECT_MYSQL, parameters))
        result = read_statement(context, tokens.all);
    region_of(&context)->failed |= tokens.memory.failed;
    tierce__buffer_free(&tokens.memory);
    return result;
}

/* Loads drop each row whose id column has another spelling. That settles it, unless such a row can
 * push the right one out. */
static void pin_owner(struct equalities *equalities, struct rowset result,
                      const char *owner_column) {
    struct buffer rowsets = {(char *)&result, .size = sizeof result};
    const struct output *owner = tierce__mysql_find_output(
        &(struct name_scope){.rowsets = &rowsets, .end = 1, .has_right_join = true}, owner_column);
    for (EACH_ITEM(struct pin, pin, equalities->loose)) {
        const struct relation *table =
            relation_of(scan_at(equalities->shape, pin->own.scan)->family.head);
        if (owner && owner->operand.scan == pin->own.scan &&
            owner->operand.column == pin->own.column &&
            (owner->passes || table->facts[pin->own.column - table->table.columns].is_unique))
            tierce__shape_pin(equalities->shape, pin->own, pin->part);
    }
}

void tierce__mysql_read_query(struct query_reading *reading, struct catalog *catalog,
                              const struct followed_space *space) {
    *reading = (struct query_reading){0};
    const struct signature *signature = &space->signature;
    struct equalities equalities = {catalog, signature, .shape = &reading->shape};
    struct rowset result =
        read_text((struct context){reading, &equalities, .schema = catalog->schema}, space->query,
                  (struct names){signature->names, parameter_count(signature)});
    if (!reading->shape.scans.failed)
        pin_owner(&equalities, result, space->owner_column);
    reading->has_loose_text = equalities.loose.size;
    catalog->region->failed |= equalities.loose.failed || reading->views.failed ||
                               reading->functions.failed || reading->shape.scans.failed;
    tierce__buffer_free(&equalities.loose);
}

void tierce__mysql_reading_free(struct query_reading *reading) {
    tierce__shape_free(&reading->shape);
    tierce__buffer_free(&reading->views);
    tierce__buffer_free(&reading->functions);
}
