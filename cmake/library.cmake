# libtierce, static and shared, and what is installed with it.
include(${CMAKE_CURRENT_LIST_DIR}/embed.cmake)

# What the simulation shares with the library, and what it replaces.
file(GLOB_RECURSE TIERCE_PURE_SOURCES CONFIGURE_DEPENDS
     src/base/*.c src/options/*.c src/store/*.c src/redis/*.c src/core/*.c)
file(GLOB TIERCE_SYSTEM_SOURCES CONFIGURE_DEPENDS src/net/*.c src/runtime/*.c)
file(GLOB scripts CONFIGURE_DEPENDS src/redis/lua/*.lua)
tierce_embed(${PROJECT_BINARY_DIR}/generated/lua.c tierce__lua_ ${scripts})
list(APPEND TIERCE_PURE_SOURCES ${PROJECT_BINARY_DIR}/generated/lua.c)

# Link this to include the library's own headers.
add_library(tierce-internal INTERFACE)
target_include_directories(tierce-internal INTERFACE src include ${XXHASH_INCLUDE_DIRS})
target_link_libraries(tierce-internal INTERFACE PkgConfig::TIERCE_DEPS Threads::Threads m)

add_library(tierce-objects OBJECT ${TIERCE_PURE_SOURCES} ${TIERCE_SYSTEM_SOURCES})
target_link_libraries(tierce-objects PRIVATE tierce-internal)
# A C++ exception may pass from a callback to the caller, and the library cleans up on its way.
target_compile_options(tierce-objects PRIVATE -fexceptions -fno-semantic-interposition -fno-plt)
# GCC clears structs with `rep stos`, whose start-up alone is a twentieth of an L2 read.
include(CheckCCompilerFlag)
check_c_compiler_flag(-mstringop-strategy=libcall HAS_STRINGOP_STRATEGY)
target_compile_options(tierce-objects PRIVATE $<$<BOOL:${HAS_STRINGOP_STRATEGY}>:-mstringop-strategy=libcall>)

# A read passes through many small files, and inlining across them saves much of its time. The
# result is one ordinary object, so programs need neither the same compiler nor a slow link.
set(objects $<TARGET_OBJECTS:tierce-objects>)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_BUILD_TYPE MATCHES "Rel" AND NOT TIERCE_SANITIZE)
  target_compile_options(tierce-objects PRIVATE -flto)
  separate_arguments(flags NATIVE_COMMAND "${CMAKE_C_FLAGS}")
  add_custom_command(OUTPUT tierce.o DEPENDS tierce-objects ${objects} COMMAND_EXPAND_LISTS
    COMMAND ${CMAKE_C_COMPILER} ${flags} -r -fPIC -fexceptions -flto -flto-partition=one
            -flinker-output=nolto-rel -o tierce.o ${objects})
  add_custom_target(tierce-merged DEPENDS tierce.o)
  set(objects ${CMAKE_CURRENT_BINARY_DIR}/tierce.o)
endif()

add_library(tierce SHARED ${objects})
add_library(tierce-static STATIC ${objects})
set_target_properties(tierce tierce-static PROPERTIES LINKER_LANGUAGE C)
set_target_properties(tierce PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(tierce-static PROPERTIES OUTPUT_NAME tierce)
# Threads keep a destructor from the library, so it must outlive dlclose.
target_link_options(tierce PRIVATE LINKER:-z,nodelete)
foreach(library tierce tierce-static)
  if(TARGET tierce-merged)
    add_dependencies(${library} tierce-merged)
  endif()
  add_library(tierce::${library} ALIAS ${library})
  target_include_directories(${library} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE ${TIERCE_DEPS_LINK_LIBRARIES} pthread m)
endforeach()

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tierce)
install(TARGETS tierce tierce-static EXPORT tierce
        LIBRARY COMPONENT library NAMELINK_COMPONENT Unspecified)
install(FILES include/tierce.h include/tierce-feed.h TYPE INCLUDE)
install(EXPORT tierce NAMESPACE tierce:: FILE tierce-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(tierce-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tierce-config-version.cmake DESTINATION ${package_dir})

# tierce_pkg_config(name description REQUIRES ... PRIVATE ...)
function(tierce_pkg_config name description)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "REQUIRES;PRIVATE")
  list(JOIN arg_REQUIRES " " requires)
  list(JOIN arg_PRIVATE " " requires_private)
  file(RELATIVE_PATH to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
  configure_file(${PROJECT_SOURCE_DIR}/cmake/library.pc.in ${PROJECT_BINARY_DIR}/${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
tierce_pkg_config(tierce "${PROJECT_DESCRIPTION}" PRIVATE ${TIERCE_DEPS_MODULES})
