add_library(tierce-oracle-lib STATIC history.c oracle.c oracle_loads.c)
target_include_directories(tierce-oracle-lib PUBLIC .)
target_link_libraries(tierce-oracle-lib PUBLIC tierce-static tierce-internal)
add_executable(tierce-oracle oracle_main.c)
target_link_libraries(tierce-oracle PRIVATE tierce-oracle-lib)

# The core is compiled again, with its switches. As objects, it comes before the library's own.
pkg_check_modules(LUA REQUIRED IMPORTED_TARGET lua5.1)
add_library(tierce-world OBJECT ${TIERCE_PURE_SOURCES}
            calls.c fake.c faults.c machines.c network.c node.c origin.c scripts.c seeds.c world.c)
target_compile_definitions(tierce-world PUBLIC TIERCE_SIMULATION)
target_link_libraries(tierce-world PUBLIC tierce-oracle-lib PkgConfig::LUA)
add_executable(tierce-sim sim_main.c)
target_link_libraries(tierce-sim PRIVATE tierce-world)

tierce_add_tests(tierce-world tierce-lab)
if(TIERCE_SANITIZE)
  target_compile_definitions(sim-seeds PRIVATE SEEDS=200)
else()
  target_compile_definitions(sim-seeds PRIVATE SEEDS=2000)
endif()

add_subdirectory(processes)
