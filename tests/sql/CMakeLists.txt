tierce_add_tests(tierce-sql-static)

# The shared libraries as test_loaders.py drives them.
add_executable(sql-probe probe.c)
target_link_libraries(sql-probe PRIVATE tierce::tierce-sql)

# The rules of a feed as test_follow_rules.py drives them.
if(TIERCE_POSTGRES)
  add_executable(rules-probe rules_probe.c)
  target_include_directories(rules-probe SYSTEM PRIVATE ${POSTGRES_INCLUDE_DIRS})
  target_link_libraries(rules-probe PRIVATE tierce-sql-static tierce-internal ${POSTGRES_LINK_LIBRARIES})
endif()
