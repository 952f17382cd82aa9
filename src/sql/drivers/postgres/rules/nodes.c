#include "sql/drivers/postgres/rules/nodes.h"

#include <stdlib.h>

#include "sql/text.h"

/* `words` have a bar before and after each. */
static bool is_among(const char *word, const char *words) {
    size_t size = strlen(word);
    for (const char *at = words; size && (at = strstr(at, word)); at++)
        if (at[-1] == '|' && at[size] == '|')
            return true;
    return false;
}

static bool is_append(const struct node *node) {
    return is_among(node->type, "|Append|Merge Append|");
}

static bool hangs_as(const struct node *node, const char *roles) {
    return is_among(text_at(node->json, "Parent Relationship"), roles);
}

static bool is_subquery(const struct node *node) {
    return hangs_as(node, "|InitPlan|SubPlan|");
}

static bool is_within(const struct node *node, const struct node *ancestor) {
    return node && node >= ancestor && node < ancestor->end;
}

/* ---- Reading ---- */

static size_t count_nodes(const json_t *json) {
    size_t count = 1;
    const json_t *child;
    for (EACH_VALUE(child, json_object_get(json, "Plans")))
        count += count_nodes(child);
    return count;
}

static void add_node(struct tree *tree, const json_t *json, struct node *parent,
                     const struct catalog *catalog) {
    struct node *node = tree->end++;
    *node = (struct node){json, text_at(json, "Node Type"), .parent = parent};
    const char *name = text_at(json, "Relation Name");
    if (*name) {
        node->reads = true;
        node->reader = node;
        node->head = node->relation = tierce__catalog_named(catalog, text_at(json, "Schema"), name);
    }
    tree->is_opaque |= is_among(node->type, *name ? "|Custom Scan|" : "|Custom Scan|Foreign Scan|");
    tree->has_dead_branch |= strcmp(text_at(json, "One-Time Filter"), "false") == 0;
    const json_t *child;
    for (EACH_VALUE(child, json_object_get(json, "Plans")))
        add_node(tree, child, node, catalog);
    node->end = tree->end;
}

/* The scan whose rows this child of an Append passes on, or NULL. */
static struct node *scan_under(struct node *node) {
    while (!node->reader && is_among(node->type, "|Result|Sort|Incremental Sort|Materialize|")) {
        struct node *child = node + 1;
        while (child < node->end && is_subquery(child))
            child = child->end;
        if (child == node->end)
            return NULL;
        node = child;
    }
    return node->relation ? node : NULL;
}

/* Without the number that makes it unique: "orders" for "orders_2". */
static struct bytes stem_of(const char *alias) {
    size_t size = strlen(alias), end = size;
    while (end && is_digit(alias[end - 1]))
        end--;
    return (struct bytes){alias, end && end < size && alias[end - 1] == '_' ? end - 1 : size};
}

/* Whether these scans read each member of the family once. */
static bool is_whole_family(struct node *const *scans, size_t count, struct family family) {
    bool is_whole = family.member_count == count;
    for (size_t i = 0; is_whole && i < count; i++) {
        size_t found = 0;
        while (found < count && &scans[found]->relation->table != family.members[i])
            found++;
        is_whole = found < count;
    }
    return is_whole;
}

/* The highest ancestor that was opened, and has just these members. */
static const struct relation *head_of(struct node *const *scans, size_t count,
                                      const struct catalog *catalog, const struct set *opened) {
    const struct relation *head = NULL;
    for (EACH_NAME(id, *opened)) {
        const struct relation *relation = tierce__catalog_find(catalog, strtoull(id, NULL, 10));
        if (relation && relation->may_have_children &&
            tierce__descends(scans[0]->relation, relation) &&
            (!head || tierce__descends(head, relation)) &&
            is_whole_family(scans, count, tierce__family_of(catalog, relation)))
            head = relation;
    }
    return head;
}

/* An Append of partitions is read as one scan. That of a UNION is not, since its branches may put
 * different columns in one place. Their aliases tell the two apart. */
static void gather_partitions(struct node *append, struct node **scans,
                              const struct catalog *catalog, const struct set *opened) {
    size_t count = 0;
    for (struct node *child = append + 1; child < append->end; child = child->end) {
        if (is_subquery(child))
            continue;
        if (!(scans[count++] = scan_under(child)))
            return;
        const char *alias = text_at(scans[count - 1]->json, "Alias");
        if (stem_of(alias).size == strlen(alias) ||
            !bytes_equal(stem_of(alias), stem_of(text_at(scans[0]->json, "Alias"))))
            return;
    }
    if (!count || !(append->head = head_of(scans, count, catalog, opened)))
        return;
    append->reads = true;
    for (size_t i = 0; i < count; i++) {
        scans[i]->reads = false;
        scans[i]->reader = append;
    }
}

bool tierce__tree_read(struct tree *tree, const json_t *plan, const struct catalog *catalog,
                       const struct set *opened) {
    size_t count = count_nodes(plan);
    struct node **scans = REGION_NEW(catalog->region, struct node *, count);
    struct node *nodes = REGION_NEW(catalog->region, struct node, count);
    *tree = (struct tree){nodes, .end = nodes};
    if (!nodes || !scans)
        return false;
    add_node(tree, plan, NULL, catalog);
    for (struct node *node = nodes; node < tree->end; node++) {
        if (is_append(node)) {
            gather_partitions(node, scans, catalog, opened);
        } else if (node->reads && node->relation && node->relation->is_partition) {
            const struct relation *head = head_of(&node, 1, catalog, opened);
            node->head = head ? head : node->head;
        }
    }
    return true;
}

/* ---- Aliases ---- */

/* Above an Append of partitions, columns have the parent's alias, which no node declares. */
static struct node *parent_reader(const struct tree *tree, const char *alias) {
    struct node *found = NULL;
    for (struct node *node = tree->nodes; node < tree->end; node++) {
        const char *own = text_at(node->json, "Alias");
        struct bytes stem = stem_of(own);
        if (stem.size == strlen(own) ||
            !(bytes_equal(stem, bytes_of(alias)) || bytes_equal(stem, stem_of(alias))))
            continue;
        if (!node->reader || node->reader == node || (found && found != node->reader))
            return NULL;
        found = node->reader;
    }
    return tree->has_dead_branch ? NULL : found;
}

struct node *tierce__tree_reader(const struct tree *tree, const char *alias,
                                 const struct node *user) {
    struct node *found = NULL;
    size_t count = 0;
    for (struct node *node = tree->nodes; node < tree->end; node++) {
        const char *own = text_at(node->json, "Alias");
        if (*own && (!*alias || strcmp(own, alias) == 0)) {
            /* Only a UNION is known by the alias of a branch. */
            found = node->reader == node || (node->reader && is_within(user, node->reader))
                        ? node->reader
                        : NULL;
            count++;
        }
    }
    return count == 1 ? found : count || !*alias ? NULL : parent_reader(tree, alias);
}

/* ---- Paths ---- */

/* Without a row of its input, its output only lacks rows that have that row's values, or gains
 * rows that have NULL for them. An aggregate gives only the columns that it groups by. */
static bool keeps_rows_apart(const struct node *node) {
    if (is_among(node->type, "|Aggregate|Group|"))
        return !json_object_get(node->json, "Grouping Sets");
    return is_join(node) || (is_append(node) && node->reads) ||
           is_among(node->type,
                    "|Hash|Sort|Incremental Sort|Materialize|Memoize|Result|ProjectSet|");
}

/* A UNION prints the columns of all its branches as those of the first. */
static bool keeps_names(const struct node *node) {
    return keeps_rows_apart(node) || node->reader ||
           is_among(node->type, "|Aggregate|Group|Limit|Unique|WindowAgg|");
}

bool tierce__is_sole_source(const struct node *reader, const struct node *user) {
    const struct node *meeting = reader;
    while (meeting && !is_within(user, meeting)) {
        meeting = meeting->parent;
        if (meeting && !keeps_names(meeting))
            return false;
    }
    bool is_in_subquery = false;
    for (; user != meeting; user = user->parent)
        is_in_subquery |= is_subquery(user);
    /* The branches of a UNION may share a subquery, which is printed under the first alone. */
    for (; is_in_subquery && meeting; meeting = meeting->parent)
        if (is_append(meeting) && !meeting->reads)
            return false;
    return true;
}

bool tierce__is_filtered_by(const struct node *reader, const struct node *user) {
    const struct node *node = reader;
    for (; node->parent != user; node = node->parent)
        if (!node->parent || is_subquery(node) || !keeps_rows_apart(node->parent))
            return false;
    if (!user)
        return true;
    const char *join = text_at(user->json, "Join Type");
    return hangs_as(node, "|Outer|")
               ? is_among(join, "|Inner|Semi|Right Semi|Right|Right Anti|")
               : hangs_as(node, "|Inner|") && is_among(join, "|Inner|Semi|Right Semi|Left|Anti|");
}
