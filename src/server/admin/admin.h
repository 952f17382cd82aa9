/* The admin port: metrics, health checks, a JSON API and the dashboard. It has a thread of its
 * own, which never waits for Redis or an origin. */
#ifndef TIERCE_SERVER_ADMIN_H
#define TIERCE_SERVER_ADMIN_H

struct admin;
struct server;

/* Leaves NULL if the config has no admin port. Close it even if this fails. */
int admin_open(struct admin **admin, struct server *server);

/* These take NULL too. After the first, /readyz says no. */
void admin_drain(struct admin *admin);
void admin_close(struct admin *admin);

#endif
