# The kernels and their test alone, for AArch64. They need only the C library, so a cross compiler is enough.
cmake_minimum_required(VERSION 3.22)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc CACHE STRING "")
set(CMAKE_BUILD_TYPE Release CACHE STRING "")
project(motet_neon LANGUAGES C)

option(MOTET_WERROR "Treat warnings as errors" ON)
get_filename_component(root ../.. ABSOLUTE)
include(${root}/cmake/flags.cmake)
include(${root}/cmake/kernels.cmake)

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${root}/src/kernels/*.c)
add_executable(test_kernels ${root}/tests/unit/test_kernels.c ${root}/tests/unit/check.c ${root}/src/base/random.c
               ${kernels})
target_include_directories(test_kernels PRIVATE . ${root}/include ${root}/src)
target_link_libraries(test_kernels PRIVATE -static -pthread m)
