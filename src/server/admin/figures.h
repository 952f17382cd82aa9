/* Numbers as people read them. */
#ifndef TIERCE_SERVER_ADMIN_FIGURES_H
#define TIERCE_SERVER_ADMIN_FIGURES_H

struct figure {
    char text[32];
};

struct figure figure_count(double count);              /* "0.4", "12", "12,400" */
struct figure figure_share(double part, double whole); /* "0%", "<0.1%", "97.5%" */
struct figure figure_time(double ms);                  /* "0.31 ms", "12 s", "4 min 10 s" */
struct figure figure_size(double bytes);               /* "1.5 MiB" */

#endif
