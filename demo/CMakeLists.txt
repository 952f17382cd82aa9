file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(tierce-demo ${sources} ../src/cli/lines.c)
target_link_libraries(tierce-demo PRIVATE tierce-drill tierce-server)
add_dependencies(tierce-demo tierce-program)
