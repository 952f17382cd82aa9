cmake_minimum_required(VERSION 3.21)

file(STRINGS include/tierce.h version_line REGEX "define TIERCE_VERSION")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(tierce VERSION ${version} LANGUAGES C
        DESCRIPTION "A read cache over process memory, Redis and a database")

option(TIERCE_SQL "Build libtierce-sql" ${PROJECT_IS_TOP_LEVEL})
option(TIERCE_PROGRAM "Build the tierce program" ${PROJECT_IS_TOP_LEVEL})
option(TIERCE_DEVELOPER "Build tests, examples and benchmarks; warnings are errors" OFF)
set(TIERCE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_compile_definitions(_GNU_SOURCE)
# Assertions stay on in every build: a cache that goes on with a broken invariant gives wrong answers.
add_compile_options(-UNDEBUG)
add_compile_options(-Wall -Wextra -Wshadow -Wvla
                    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
# Messages are cut to fit their buffers on purpose.
add_compile_options($<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>)
if(TIERCE_DEVELOPER)
  add_compile_options(-Werror)
endif()
if(TIERCE_SANITIZE)
  add_compile_options(-fsanitize=${TIERCE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TIERCE_SANITIZE})
endif()

include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

include(cmake/library.cmake)

set(parts)
if(TIERCE_SQL)
  list(APPEND parts src/sql)
endif()
if(TIERCE_PROGRAM)
  list(APPEND parts src/lab src/drill src/server src/cli packaging)
endif()
if(TIERCE_DEVELOPER)
  enable_testing()
  include(cmake/testing.cmake)
  list(APPEND parts examples demo bench tests/unit tests/cases tests/sim tests/sql tests/server
       tests/topologies tests/fuzz tests/soak)
endif()
foreach(part IN LISTS parts)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${part}/CMakeLists.txt)
    add_subdirectory(${part})
  endif()
endforeach()
