add_executable(soak-relay relay.c)
target_link_libraries(soak-relay PRIVATE tierce-lab tierce-internal)
add_executable(soak-service services/service.c)
target_link_libraries(soak-service PRIVATE tierce-sql-static tierce-oracle-lib tierce-lab)
