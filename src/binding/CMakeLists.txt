# What a package for another language links. Ids get their normal forms from the SQL library's code.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tierce-binding STATIC ${sources} ../sql/ids.c ../sql/fail.c)
target_link_libraries(tierce-binding PUBLIC tierce-static tierce-internal)
# It exports nothing but its entry point, and its threads keep a destructor from it.
target_link_options(tierce-binding INTERFACE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
