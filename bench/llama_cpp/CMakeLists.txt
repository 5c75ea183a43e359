# llama.cpp's library for this processor, and a driver for it. bench/llama_peer.py builds it.
cmake_minimum_required(VERSION 3.21)
project(llama_driver C CXX)

set(BUILD_SHARED_LIBS OFF)
set(GGML_NATIVE ON CACHE BOOL "")
foreach(backend METAL BLAS)
    set(GGML_${backend} OFF CACHE BOOL "")
endforeach()
add_subdirectory(${LLAMA_SOURCE} llama.cpp EXCLUDE_FROM_ALL)
# All the arithmetic is in ggml, which stays optimised. This part only describes graphs, and is slow to optimise.
target_compile_options(llama PRIVATE -O0)

add_executable(llama-driver driver.c)
target_link_libraries(llama-driver PRIVATE llama m)
