/* Word to systemd, whose Type=notify holds back dependent units until the ports are open. */
#ifndef TIERCE_SERVER_NOTIFY_H
#define TIERCE_SERVER_NOTIFY_H

/* Does nothing without NOTIFY_SOCKET. */
int notify_ready(void);

#endif
