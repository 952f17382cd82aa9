# The man page, and the Debian packages that cpack makes.
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

configure_file(tierce.1 tierce.1 @ONLY)
file(ARCHIVE_CREATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/tierce.1.gz
     PATHS ${CMAKE_CURRENT_BINARY_DIR}/tierce.1 FORMAT raw COMPRESSION GZip)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tierce.1.gz
        DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT program)

# These name /usr and /etc, so only the package has them, and `cmake --install` leaves them out.
install(FILES tierce.service DESTINATION lib/systemd/system COMPONENT service EXCLUDE_FROM_ALL)
install(FILES tierce.yaml DESTINATION /etc/tierce COMPONENT service EXCLUDE_FROM_ALL)
install(FILES environment DESTINATION /etc/tierce PERMISSIONS OWNER_READ OWNER_WRITE
        COMPONENT service EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Tierce authors")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${PROJECT_BINARY_DIR})
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

# debian_package(group name section description depends component...)
macro(debian_package group name section description depends)
  set(CPACK_DEBIAN_${group}_PACKAGE_NAME ${name})
  set(CPACK_DEBIAN_${group}_PACKAGE_SECTION ${section})
  set(CPACK_DEBIAN_${group}_DESCRIPTION "${description}")
  set(CPACK_DEBIAN_${group}_PACKAGE_DEPENDS "${depends}")
  install(FILES ../LICENSE DESTINATION share/doc/${name} RENAME copyright
          COMPONENT ${group}_licence EXCLUDE_FROM_ALL)
  foreach(component ${ARGN} ${group}_licence)
    string(TOUPPER ${component} upper)
    set(CPACK_COMPONENT_${upper}_GROUP ${group})
    list(APPEND CPACK_COMPONENTS_ALL ${component})
  endforeach()
endmacro()

set(library libtierce${PROJECT_VERSION_MAJOR})
set(sql_library libtierce-sql${PROJECT_VERSION_MAJOR})
set(same "(= ${PROJECT_VERSION})")
debian_package(LIBTIERCE ${library} libs "The shared library." "" library)
debian_package(LOADERS ${sql_library} libs "Loaders for PostgreSQL, MySQL, MariaDB and SQLite."
               "${library} ${same}" sql)
debian_package(HEADERS libtierce-dev libdevel
               "Headers, static libraries, and files for pkg-config and CMake."
               "${library} ${same}, ${sql_library} ${same}, libevent-dev, libhiredis-dev, libssl-dev, \
libsqlite3-dev, libpq-dev, libjansson-dev, libmariadb-dev" Unspecified)
debian_package(SIDECAR tierce database "The sidecar, which speaks the Redis protocol, and its tools."
               "" program service)
set(CPACK_DEBIAN_SIDECAR_PACKAGE_SUGGESTS "redis-server, redis-tools")
file(GLOB CPACK_DEBIAN_SIDECAR_PACKAGE_CONTROL_EXTRA debian/*)

include(CPack)
