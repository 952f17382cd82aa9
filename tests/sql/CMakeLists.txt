tierce_add_tests(tierce-sql-static)

# The shared libraries as test_loaders.py drives them.
add_executable(sql-probe probe.c)
target_link_libraries(sql-probe PRIVATE tierce::tierce-sql)
