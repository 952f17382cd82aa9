# libtierce-sql, static and shared. Each driver can be left out.

file(GLOB sources CONFIGURE_DEPENDS *.c connect/*.c follow/*.c syntax/*.c)
add_library(tierce-sql-objects OBJECT ${sources})
target_link_libraries(tierce-sql-objects PRIVATE tierce-internal)

set(packages)
set(libraries)
foreach(driver SQLITE POSTGRES MYSQL)
  if(TIERCE_${driver})
    string(TOLOWER ${driver} name)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS drivers/${name}.c drivers/${name}/*.c)
    target_sources(tierce-sql-objects PRIVATE ${sources})
    target_compile_definitions(tierce-sql-objects PRIVATE TIERCE_WITH_${driver})
    target_include_directories(tierce-sql-objects SYSTEM PRIVATE ${${driver}_INCLUDE_DIRS})
    list(APPEND packages ${${driver}_MODULES})
    list(APPEND libraries ${${driver}_LINK_LIBRARIES})
  endif()
endforeach()
list(REMOVE_DUPLICATES packages)

# The shared libtierce hides its helpers, so the shared libtierce-sql has its own.
add_library(tierce-sql SHARED $<TARGET_OBJECTS:tierce-sql-objects>
            ../base/buffer.c ../base/quote.c ../base/thread.c shared/explain.c)
target_link_libraries(tierce-sql PUBLIC tierce)
target_include_directories(tierce-sql PRIVATE ..)
target_link_options(tierce-sql PRIVATE LINKER:--as-needed)
set_target_properties(tierce-sql PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH $ORIGIN)

add_library(tierce-sql-static STATIC $<TARGET_OBJECTS:tierce-sql-objects>)
target_link_libraries(tierce-sql-static PUBLIC tierce-static)
set_target_properties(tierce-sql-static PROPERTIES OUTPUT_NAME tierce-sql)

foreach(library tierce-sql tierce-sql-static)
  add_library(tierce::${library} ALIAS ${library})
  target_link_libraries(${library} PRIVATE ${libraries} pthread m)
endforeach()

install(TARGETS tierce-sql tierce-sql-static EXPORT tierce
        LIBRARY COMPONENT sql NAMELINK_COMPONENT Unspecified)
install(FILES ${PROJECT_SOURCE_DIR}/include/tierce-sql.h TYPE INCLUDE)
tierce_pkg_config(tierce-sql "SQL loaders for Tierce" REQUIRES tierce PRIVATE ${packages})
