# What `pip install .` adds to the Python package, as the component "python". Included before ggml is looked for.

# Before ggml is downloaded and built. pyproject.toml has the message that says what to install.
find_package(PkgConfig REQUIRED)
pkg_check_modules(SYSTEM_LIBS REQUIRED jansson libpcre2-8 libutf8proc zlib kissfft-float)

# scripts/fetch-ggml runs `python3 -m pip`. An isolated build hides every pip but the one that pyproject.toml asks for,
# which belongs to the Python that is building.
cmake_path(GET Python_EXECUTABLE PARENT_PATH python_folder)
set(ENV{PATH} "${python_folder}:$ENV{PATH}")

# The libraries are copied as they are built, and find each other in their own folder.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN")

# A wheel holds no links, so a library is copied once, under the name that the loader asks for.
function(install_python_library file name)
    install(PROGRAMS ${file} RENAME ${name} DESTINATION motet/lib COMPONENT python EXCLUDE_FROM_ALL)
endfunction()

function(install_python_component)
    set_target_properties(motet_shared PROPERTIES INSTALL_RPATH "$ORIGIN")
    install_python_library($<TARGET_FILE:motet_shared> $<TARGET_SONAME_FILE_NAME:motet_shared>)
    string(REGEX MATCH "^[0-9]+" ggml_soversion ${ggml_version})
    foreach(library ggml ggml-base ${GGML_AVAILABLE_BACKENDS})
        set(name lib${library}.so)
        if(NOT GGML_BACKEND_DL OR NOT library IN_LIST GGML_AVAILABLE_BACKENDS)
            string(APPEND name .${ggml_soversion})
        endif()
        if(NOT MOTET_GGML_PREFIX)
            set(file $<TARGET_FILE:${library}>)
        elseif(TARGET ggml::${library})
            get_target_property(link ggml::${library} IMPORTED_LOCATION)
            file(REAL_PATH ${link} file)
        else()
            file(REAL_PATH ${GGML_BACKEND_DIR}/${name} file)
        endif()
        install_python_library(${file} ${name})
    endforeach()
    install(DIRECTORY ${PROJECT_SOURCE_DIR}/models/mini DESTINATION motet/share/motet COMPONENT python EXCLUDE_FROM_ALL)
endfunction()
cmake_language(DEFER CALL install_python_component)
