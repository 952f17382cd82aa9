# Throwaway servers and faulty networks for tests, benchmarks and drills. Not installed.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tierce-lab STATIC ${sources})
target_link_libraries(tierce-lab PUBLIC tierce-static tierce-internal)
