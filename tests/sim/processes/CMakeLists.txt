# Apart from the simulation, since it needs the library as it is shipped.
tierce_add_tests(tierce-oracle-lib tierce-lab)
