/* The simulation takes out one safeguard at a time, to show that its oracle
 * notices. In the library each is a constant. */
#ifndef TIERCE_TEETH_H
#define TIERCE_TEETH_H

#ifdef TIERCE_SIMULATION
#include <stdbool.h>
bool tierce__sim_keeps(const char *safeguard);
#define KEEPS(safeguard) tierce__sim_keeps(#safeguard)
#else
#define KEEPS(safeguard) 1
#endif

#endif
