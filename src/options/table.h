/* One row of the option table. */
#ifndef TIERCE_OPTION_TABLE_H
#define TIERCE_OPTION_TABLE_H

#include "tierce.h"

enum unit { UNIT_TEXT, UNIT_COUNT, UNIT_DURATION, UNIT_SIZE, UNIT_PERCENT, UNIT_PPM, UNIT_FLAG };
enum { MAY_BE_OFF = 1, MAY_BE_FOREVER = 2 };

struct option_row {
    tierce_option_info info;
    size_t offset;
    int64_t least, most;
    enum unit unit;
    unsigned allows;
};

const struct option_row *tierce__option_row(size_t index); /* NULL past the last */

#endif
