/* A feed's options, checked for a program that must know before it changes anything. */
#include "base/hash.h"
#include "sql/follow/brief.h"
#include "sql/program.h"

int tierce__sql_follow_vet(tierce_sql *db, const tierce_sql_follow_options *options,
                           uint64_t *hash) {
    struct brief *brief;
    int result = tierce__follow_brief_open(&brief, db, options);
    if (result)
        return result;
    *hash = hash_bytes(&brief->max_wal_bytes, sizeof brief->max_wal_bytes, brief->hash);
    *hash = hash_bytes(brief->publication, strlen(brief->publication), *hash);
    if (options->url)
        *hash = hash_bytes(options->url, strlen(options->url), *hash);
    tierce__follow_brief_close(brief);
    return TIERCE_OK;
}
