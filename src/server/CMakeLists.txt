file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
file(GLOB dashboard CONFIGURE_DEPENDS admin/dashboard/*)
tierce_embed(${PROJECT_BINARY_DIR}/generated/dashboard.c dashboard_ ${dashboard})
add_library(tierce-server STATIC ${sources} ${PROJECT_BINARY_DIR}/generated/dashboard.c)
target_link_libraries(tierce-server
  PUBLIC tierce-sql-static tierce-static tierce-internal PkgConfig::SERVER_DEPS)
