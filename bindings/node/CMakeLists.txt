# The package `tierce`. npm builds it through prepare.sh. It is also put together in
# node/node_modules of the build folder, for NODE_PATH.
file(GLOB sources CONFIGURE_DEPENDS native/*.c)
add_library(tierce-node MODULE ${sources})
target_include_directories(tierce-node SYSTEM PRIVATE ${NODE_HEADERS})
target_compile_options(tierce-node PRIVATE -fno-plt)
# Node exports an OpenSSL of its own, which would take the place of parts of a shared one. So the
# addon carries a static one, and hides its names.
target_link_libraries(tierce-node PRIVATE tierce-binding $<TARGET_FILE:tierce-static>
                      ${STATIC_ssl} ${STATIC_crypto})
target_link_options(tierce-node PRIVATE LINKER:--as-needed)
set(package ${PROJECT_BINARY_DIR}/node/node_modules/tierce)
set_target_properties(tierce-node PROPERTIES
  OUTPUT_NAME tierce PREFIX "" SUFFIX .node INSTALL_RPATH $ORIGIN
  LIBRARY_OUTPUT_DIRECTORY ${package}/bindings/node/addon)
install(TARGETS tierce-node DESTINATION bindings/node/addon COMPONENT node EXCLUDE_FROM_ALL)

# Copies, since Node would follow a link and look for the addon among the sources.
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} lib/*)
foreach(file IN LISTS files ITEMS package.json LICENSE)
  configure_file(${PROJECT_SOURCE_DIR}/${file} ${package}/${file} COPYONLY)
endforeach()
# Or, in a build folder inside the clone, `import 'tierce'` would give the sources.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/node/package.json CONTENT "{}\n")
