cmake_minimum_required(VERSION 3.22)
project(motet VERSION 0.1.0 DESCRIPTION "Songs, speech, masks and text from open models" LANGUAGES C CXX)

option(MOTET_APP "Build the command" ${PROJECT_IS_TOP_LEVEL})
option(MOTET_INSTALL "Let cmake --install install Motet" ${PROJECT_IS_TOP_LEVEL})
option(MOTET_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(MOTET_WERROR "Treat warnings as errors" OFF)
set(MOTET_SANITIZE "" CACHE STRING "Sanitizers for Motet's own code, such as address,undefined")

include(GNUInstallDirs)
if(SKBUILD_PROJECT_NAME STREQUAL "motet")
    include(cmake/python.cmake)
endif()
include(cmake/ggml.cmake)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(TEXT_LIBS REQUIRED IMPORTED_TARGET libpcre2-8 libutf8proc zlib)
pkg_check_modules(FFT REQUIRED IMPORTED_TARGET kissfft-float)

include(cmake/flags.cmake) # After ggml, which keeps its own flags.

# The static library serves the command and the tests; the shared one serves everybody else.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
add_library(motet_objects OBJECT ${library_sources})
target_include_directories(motet_objects PRIVATE include src)
target_compile_definitions(motet_objects PRIVATE MOTET_VERSION="${PROJECT_VERSION}" ${ggml_definitions})
set(library_needs ${ggml_libraries} PkgConfig::JANSSON PkgConfig::TEXT_LIBS PkgConfig::FFT Threads::Threads m
    ${CMAKE_DL_LIBS})
target_link_libraries(motet_objects PRIVATE ${library_needs})
include(cmake/kernels.cmake)

set(soversion 0)
add_library(motet_static STATIC $<TARGET_OBJECTS:motet_objects>)
add_library(motet_shared SHARED $<TARGET_OBJECTS:motet_objects>)
foreach(library motet_static motet_shared)
    target_include_directories(${library} INTERFACE include)
    target_link_libraries(${library} PRIVATE ${library_needs})
    set_target_properties(${library} PROPERTIES OUTPUT_NAME motet)
endforeach()
set_target_properties(motet_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${soversion}
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_library(motet::motet ALIAS motet_shared)

# "mini" is found from where the code is: in share/motet beside it, or one folder up.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/motet)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/models/mini ${PROJECT_BINARY_DIR}/share/motet/mini SYMBOLIC)

if(MOTET_APP)
    add_subdirectory(app)
endif()
if(MOTET_INSTALL)
    include(cmake/install.cmake)
endif()
if(MOTET_TESTS)
    enable_testing()
    add_subdirectory(examples)
    add_subdirectory(tests)
endif()
