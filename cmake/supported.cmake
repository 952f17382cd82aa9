# For a package that builds while it is installed: one line on what this system lacks.
include(CheckSymbolExists)
set(CMAKE_REQUIRED_DEFINITIONS -D_GNU_SOURCE)
check_symbol_exists(strerrordesc_np string.h HAS_RECENT_GLIBC)
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT HAS_RECENT_GLIBC)
  message(FATAL_ERROR " Tierce needs Linux with glibc 2.32 or later: not macOS, Windows or Alpine.")
endif()

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(NEEDED QUIET libevent_core hiredis libssl libxxhash>=0.8)
endif()
if(NOT NEEDED_FOUND)
  message(FATAL_ERROR " Building Tierce needs these packages, or their like outside Debian: "
                      "pkg-config libevent-dev libhiredis-dev libssl-dev libxxhash-dev")
endif()
