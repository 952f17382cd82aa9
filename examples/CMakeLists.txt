# Each C file here becomes the program example-<name>.
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(example-${name} ${source})
  target_link_libraries(example-${name} PRIVATE tierce::tierce-sql PkgConfig::LIBUV)
endforeach()
