# `tierce drill`, and the helpers that it shares with the demo. Not installed.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tierce-drill STATIC ${sources})
target_link_libraries(tierce-drill PUBLIC tierce-lab tierce-sql-static PkgConfig::SQLITE PkgConfig::SERVER_DEPS)
