# What `pip install .` adds to the Python package, as the component "python". Included before ggml is looked for.

# Before ggml is downloaded and built. pyproject.toml has the message that says what to install.
find_package(PkgConfig REQUIRED)
pkg_check_modules(SYSTEM_LIBS REQUIRED jansson libpcre2-8 libutf8proc zlib kissfft-float)

# scripts/fetch-ggml runs `python3 -m pip`. An isolated build hides every pip but the one that pyproject.toml asks for,
# which belongs to the Python that is building.
cmake_path(GET Python_EXECUTABLE PARENT_PATH python_folder)
set(ENV{PATH} "${python_folder}:$ENV{PATH}")

# A wheel holds no links, so the library is copied once, under the name that the loader asks for, with ggml beside it.
function(install_python_component)
    set(component COMPONENT python EXCLUDE_FROM_ALL)
    set_target_properties(motet_shared PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
    install(PROGRAMS $<TARGET_FILE:motet_shared> RENAME $<TARGET_SONAME_FILE_NAME:motet_shared> DESTINATION motet/lib
            ${component})
    install_ggml(DESTINATION motet/lib ${component})
    install(DIRECTORY ${PROJECT_SOURCE_DIR}/models/mini DESTINATION motet/share/motet ${component})
endfunction()
cmake_language(DEFER CALL install_python_component)
