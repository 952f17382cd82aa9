add_library(tierce-topology STATIC topology.c traffic.c)
target_link_libraries(tierce-topology PUBLIC tierce-fixture tierce-oracle-lib)

tierce_add_tests(tierce-topology)
