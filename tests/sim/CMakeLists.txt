add_library(tierce-oracle-lib STATIC court.c history.c history_text.c oracle.c oracle_calm.c
            oracle_contests.c oracle_loads.c oracle_rates.c oracle_reads.c oracle_writes.c)
target_include_directories(tierce-oracle-lib PUBLIC .)
target_link_libraries(tierce-oracle-lib PUBLIC tierce-static tierce-internal)
add_executable(tierce-oracle oracle_main.c)
target_link_libraries(tierce-oracle PRIVATE tierce-oracle-lib)

# The core and the hit path are compiled again. As objects, they come before the library's own.
include(patches.cmake)
set(shipped ${TIERCE_PURE_SOURCES})
foreach(file checks.c hit.c hot.c threads.c)
  list(APPEND shipped ${PROJECT_SOURCE_DIR}/src/runtime/${file})
endforeach()
foreach(file IN LISTS patched_files)
  list(TRANSFORM shipped REPLACE ".*/src/${file}$" ${patched}/${file})
endforeach()

# `memory` does not cover the structs of spaces, origins and shards, or bytes on their way.
set(counted ${shipped})
list(FILTER counted INCLUDE REGEX "/core/|/base/map.c")
list(FILTER counted EXCLUDE REGEX "/(spaces|follower|members|origin|log).c")
set_source_files_properties(${shipped} PROPERTIES COMPILE_OPTIONS -Dfree=counted_free)
set_source_files_properties(${counted} PROPERTIES
                            COMPILE_DEFINITIONS "malloc=counted_malloc;calloc=counted_calloc")

add_library(tierce-world OBJECT ${shipped} allocator.c calls.c contests.c fake.c faults.c feed.c
            hits.c machines.c network.c node.c origin.c patches.c plans.c random_faults.c scripts.c
            seeds.c successions.c traffic.c world.c)
target_include_directories(tierce-world BEFORE PUBLIC ${patched} ${CMAKE_CURRENT_BINARY_DIR})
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
