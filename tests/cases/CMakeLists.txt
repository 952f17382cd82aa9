add_library(tierce-fixture STATIC origin.c fixture.c reads.c changes.c)
target_include_directories(tierce-fixture PUBLIC .)
target_link_libraries(tierce-fixture PUBLIC tierce-lab PkgConfig::CMOCKA)

tierce_add_tests(tierce-fixture)

enable_language(CXX)
target_sources(cases-callers PRIVATE exceptions.cc)
target_compile_options(cases-callers PRIVATE -fexceptions)

target_link_options(cases-allocation PRIVATE
  LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=posix_memalign
  LINKER:--wrap=strdup,--wrap=strndup)
