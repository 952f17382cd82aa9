# Each NAME.c here becomes bench-NAME, which `./dev bench NAME` runs.
# Those in parts/ are run by the Python benchmarks.
file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(tierce-bench STATIC ${support})
target_include_directories(tierce-bench PUBLIC .)
target_link_libraries(tierce-bench PUBLIC tierce-static tierce-internal $<TARGET_NAME_IF_EXISTS:tierce-lab>)

file(GLOB sources CONFIGURE_DEPENDS *.c parts/*.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(bench-${name} ${source})
  target_link_libraries(bench-${name} PRIVATE tierce-bench)
endforeach()
foreach(target bench-sql bench-follow bench-following)
  target_link_libraries(${target} PRIVATE tierce-sql-static)
  target_include_directories(${target} SYSTEM PRIVATE ${POSTGRES_INCLUDE_DIRS} ${MYSQL_INCLUDE_DIRS})
endforeach()
