add_library(tierce-oracle-lib STATIC oracle.c history.c)
target_include_directories(tierce-oracle-lib PUBLIC .)
target_link_libraries(tierce-oracle-lib PUBLIC tierce-static tierce-internal)
add_executable(tierce-oracle oracle_main.c)
target_link_libraries(tierce-oracle PRIVATE tierce-oracle-lib)

tierce_add_tests(tierce-oracle-lib tierce-lab)
