# The package `tierce`. pip builds it through pyproject.toml. Otherwise it is put together in
# python/ of the build folder, for PYTHONPATH.
file(GLOB sources CONFIGURE_DEPENDS native/*.c)
add_library(tierce-python MODULE ${sources})
target_compile_definitions(tierce-python PRIVATE Py_LIMITED_API=0x030B0000)
target_compile_options(tierce-python PRIVATE -fno-plt)
target_link_libraries(tierce-python PRIVATE tierce-binding Python::Module)
# A greenlet's switch copies the stack below a loader, which must then hold no sanitizer's guards.
if(TIERCE_SANITIZE AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
  set_source_files_properties(native/function.c PROPERTIES COMPILE_OPTIONS --param=asan-stack=0)
endif()
set(package ${PROJECT_BINARY_DIR}/python/tierce)
set_target_properties(tierce-python PROPERTIES
  OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  install(TARGETS tierce-python DESTINATION tierce COMPONENT python)
else()
  file(GLOB files CONFIGURE_DEPENDS tierce/*.py tierce/*.pyi tierce/py.typed)
  file(MAKE_DIRECTORY ${package})
  foreach(file IN LISTS files)
    cmake_path(GET file FILENAME name)
    file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
