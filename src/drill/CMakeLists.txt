# `tierce drill`, and the helpers that it shares with the demo. Not installed.
if(NOT TARGET tierce-sql-static OR NOT TIERCE_SQLITE)
  message(FATAL_ERROR "The tierce program needs TIERCE_SQL and TIERCE_SQLITE")
endif()
pkg_check_modules(DRILL_DEPS REQUIRED IMPORTED_TARGET GLOBAL sqlite3 jansson)
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tierce-drill STATIC ${sources})
target_link_libraries(tierce-drill PUBLIC tierce-lab tierce-sql-static PkgConfig::DRILL_DEPS)
