pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Makes a cmocka test `<folder>-<name>` of each *_test.c in the current folder.
function(tierce_add_tests)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  file(GLOB sources CONFIGURE_DEPENDS *_test.c)
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    string(REGEX REPLACE "(.*)_test" "${folder}-\\1" name ${name})
    add_executable(${name} ${source})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    target_link_libraries(${name} PRIVATE ${ARGN} tierce-static tierce-internal PkgConfig::CMOCKA)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 600 LABELS ${folder})
  endforeach()
endfunction()

add_executable(tierce-reference tests/reference.c)
target_link_libraries(tierce-reference PRIVATE tierce)
