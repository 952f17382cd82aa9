/* Figures as people read them. */
#ifndef TIERCE_DRILL_SHOW_H
#define TIERCE_DRILL_SHOW_H

#include <stdint.h>

struct shown {
    char text[32];
};

struct shown show_count(uint64_t count); /* "1,000,000" */
struct shown show_time(int64_t time);    /* "1.25 ms" */

/* Prints a line, in bold on a terminal, between empty ones. */
void show_heading(const char *text);

/* Prints text indented, in lines that fit a terminal. */
void show_paragraph(const char *text);

#endif
