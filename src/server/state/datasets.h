/* The file of each database's last dataset, with which a sidecar that starts while its database is
 * down still finds its records in Redis. `folder` is state_dir's path. */
#ifndef TIERCE_SERVER_DATASETS_H
#define TIERCE_SERVER_DATASETS_H

#include "server/backend.h"

/* Before the spaces open. Without a good file, they wait for their databases. */
void datasets_recall(const char *folder, struct backend *backend);

/* Writes only if a dataset has changed, and tries each change once. Returns 0 or an errno value. */
int datasets_save(const char *folder, struct backend *backend);

#endif
