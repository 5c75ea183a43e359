# What `cmake --install` installs. No file names the prefix, so it can be any folder, and can be moved afterwards.
include(CMakePackageConfigHelpers)

set(staging ${PROJECT_BINARY_DIR}/installable)
set(private_dir ${CMAKE_INSTALL_LIBDIR}/motet) # For ggml, where no other program looks.
add_custom_target(motet_installable ALL)

# The way from one folder under the prefix to another.
function(path_between result from to)
    cmake_path(ABSOLUTE_PATH from BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
    cmake_path(ABSOLUTE_PATH to BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
    file(RELATIVE_PATH path ${from} ${to})
    set(${result} ${path} PARENT_SCOPE)
endfunction()

# The library and the command are linked a second time, for where they will be. To install the build's own, CMake would
# pad their search path with empty entries, and those mean the current folder.
function(install_binary target destination)
    path_between(to_ggml ${destination} ${private_dir})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME motet BUILD_WITH_INSTALL_RPATH ON
                          INSTALL_RPATH "$ORIGIN/${to_ggml}" LIBRARY_OUTPUT_DIRECTORY ${staging}
                          RUNTIME_OUTPUT_DIRECTORY ${staging})
    # Unlike a RUNPATH, an RPATH comes before an LD_LIBRARY_PATH that leads to some other ggml.
    target_link_options(${target} PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--disable-new-dtags>)
    add_dependencies(motet_installable ${target})
    install(TARGETS ${target} DESTINATION ${destination})
endfunction()

# The command prints these itself, from the tables that it checks its flags by.
function(install_printed name destination)
    add_custom_command(OUTPUT ${staging}/${name} COMMAND motet ${ARGN} > ${name}.part
                       COMMAND ${CMAKE_COMMAND} -E rename ${name}.part ${name}
                       DEPENDS motet WORKING_DIRECTORY ${staging} VERBATIM)
    target_sources(motet_installable PRIVATE ${staging}/${name})
    install(FILES ${staging}/${name} DESTINATION ${destination})
endfunction()

add_library(motet_installed_library SHARED $<TARGET_OBJECTS:motet_objects>)
target_link_libraries(motet_installed_library PRIVATE ${library_needs})
set_target_properties(motet_installed_library PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${soversion})
install_binary(motet_installed_library ${CMAKE_INSTALL_LIBDIR})
install_ggml(DESTINATION ${private_dir})
install(DIRECTORY include/motet TYPE INCLUDE)
install(DIRECTORY models/mini DESTINATION share/motet) # Where src/engine/locate.c looks.
install(FILES LICENSE packaging/copyright TYPE DOC)

path_between(library_to_headers ${CMAKE_INSTALL_LIBDIR} ${CMAKE_INSTALL_INCLUDEDIR})
configure_file(packaging/motet.pc.in ${staging}/motet.pc @ONLY)
configure_file(packaging/motet-config.cmake.in ${staging}/motet-config.cmake @ONLY)
write_basic_package_version_file(${staging}/motet-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${staging}/motet.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${staging}/motet-config.cmake ${staging}/motet-config-version.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/motet)

if(NOT MOTET_APP)
    return()
endif()

add_executable(motet_installed_command app/main.c)
target_link_libraries(motet_installed_command PRIVATE motet_app)
install_binary(motet_installed_command ${CMAKE_INSTALL_BINDIR})
install(DIRECTORY docs/ TYPE DOC)
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
    install_printed(motet.1 ${CMAKE_INSTALL_MANDIR}/man1 --man)
    install_printed(motet.bash ${CMAKE_INSTALL_DATADIR}/bash-completion/completions --completions bash)
    install_printed(_motet ${CMAKE_INSTALL_DATADIR}/zsh/site-functions --completions zsh)
    install_printed(motet.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d --completions fish)
endif()

# Only a build that runs on any processor is fit to pass on.
if(PROJECT_IS_TOP_LEVEL AND GGML_CPU_ALL_VARIANTS)
    include(packaging/cpack.cmake)
endif()
