# Finds ggml: an installed copy, a source folder, or else the pinned archive.
# Sets ggml_libraries and ggml_definitions, and defines install_ggml.
set(ggml_version 0.25.3)
set(MOTET_GGML_PREFIX "$ENV{MOTET_GGML_PREFIX}" CACHE PATH "Where ggml ${ggml_version} is installed")
set(MOTET_GGML_SOURCE "$ENV{MOTET_GGML_SOURCE}" CACHE PATH "A folder with the source of ggml ${ggml_version}")
set(MOTET_CPU_VARIANTS "" CACHE STRING "With GGML_CPU_ALL_VARIANTS, build only these, such as x64;haswell")

# Installs ggml's libraries and backends side by side, each once, under the name that the loader asks for.
# The arguments go to install().
function(install_ggml)
    string(REGEX MATCH "^[0-9]+" soversion ${ggml_version})
    foreach(library ggml ggml-base ${GGML_AVAILABLE_BACKENDS})
        set(name lib${library}.so)
        if(NOT GGML_BACKEND_DL OR NOT library IN_LIST GGML_AVAILABLE_BACKENDS)
            string(APPEND name .${soversion})
        endif()
        if(MOTET_GGML_PREFIX AND TARGET ggml::${library})
            get_target_property(link ggml::${library} IMPORTED_LOCATION)
            file(REAL_PATH ${link} file)
        elseif(MOTET_GGML_PREFIX)
            file(REAL_PATH ${GGML_BACKEND_DIR}/${name} file)
        elseif(TARGET ${library})
            set(file $<TARGET_FILE:${library}>)
        else()
            continue() # ggml's list keeps a backend that has been turned off.
        endif()
        install(PROGRAMS ${file} RENAME ${name} ${ARGN})
    endforeach()
endfunction()

if(MOTET_GGML_PREFIX)
    find_package(ggml ${ggml_version} EXACT REQUIRED CONFIG PATHS ${MOTET_GGML_PREFIX} NO_DEFAULT_PATH)
    set(ggml_libraries ggml::ggml ggml::ggml-base)
    if(NOT GGML_BACKEND_DIR)
        set(GGML_BACKEND_DIR ${MOTET_GGML_PREFIX}/bin)
    endif()
    set(ggml_definitions MOTET_GGML_BACKEND_DIR="${GGML_BACKEND_DIR}")
    return()
endif()

set(ggml_source ${MOTET_GGML_SOURCE})
if(NOT ggml_source)
    execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/fetch-ggml ${PROJECT_BINARY_DIR}/deps
                    COMMAND_ERROR_IS_FATAL ANY)
    set(ggml_source ${PROJECT_BINARY_DIR}/deps/ggml)
endif()
if(NOT EXISTS ${ggml_source}/include/ggml.h)
    message(FATAL_ERROR "${ggml_source} has no include/ggml.h: point MOTET_GGML_SOURCE at ggml's own folder")
endif()

set(BUILD_SHARED_LIBS ON)
set(GGML_BACKEND_DL ON CACHE BOOL "")
set(GGML_NATIVE OFF CACHE BOOL "")
set(GGML_OPENMP OFF CACHE BOOL "")
set(GGML_LLAMAFILE ON CACHE BOOL "")
set(GGML_CUDA_GRAPHS ON CACHE BOOL "")
set(GGML_CUDA_NCCL OFF CACHE BOOL "")

# Loadable backends rule out GGML_NATIVE, and building every variant takes ten times as long. So unless asked for them
# all, build the one for this processor, from what the compiler says it has.
if(NOT GGML_CPU_ALL_VARIANTS AND NOT CMAKE_CROSSCOMPILING)
    if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
        execute_process(COMMAND ${CMAKE_C_COMPILER} -march=native -dM -E -x c /dev/null OUTPUT_VARIABLE native_macros)
        foreach(pair SSE42=SSE4_2 AVX=AVX AVX2=AVX2 BMI2=BMI2 FMA=FMA F16C=F16C AVX_VNNI=AVXVNNI AVX512=AVX512BW
                     AVX512_VBMI=AVX512VBMI AVX512_VNNI=AVX512VNNI AVX512_BF16=AVX512BF16)
            string(REPLACE "=" ";" pair ${pair})
            list(GET pair 0 option)
            list(GET pair 1 macro)
            if(native_macros MATCHES "define __${macro}__ ")
                set(GGML_${option} ON CACHE BOOL "")
            else()
                set(GGML_${option} OFF CACHE BOOL "")
            endif()
        endforeach()
    elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64" AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
        set(GGML_CPU_ALL_VARIANTS ON CACHE BOOL "")
    endif()
endif()

# Backends are loaded from the folder that ggml's library is in.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(GGML_BACKEND_DIR "")
# GCC 12 prints hundreds of false warnings about its own AVX-512 headers. Only ggml has any C++.
string(APPEND CMAKE_CXX_FLAGS " -w")
# ThreadSanitizer must see the atomics with which ggml's threads wait for each other.
if(MOTET_SANITIZE MATCHES thread)
    set(GGML_SANITIZE_THREAD ON)
endif()
# Its own install rules are left out: they would put it where a system's ggml goes.
add_subdirectory(${ggml_source} ${PROJECT_BINARY_DIR}/ggml EXCLUDE_FROM_ALL)
if(MOTET_CPU_VARIANTS)
    include(${CMAKE_CURRENT_LIST_DIR}/ggml-variants.cmake)
endif()
# Its libraries are installed as they are built. They find each other in their own folder, and a GPU's toolkit in its.
foreach(library ggml ggml-base ${GGML_AVAILABLE_BACKENDS})
    if(TARGET ${library})
        set_target_properties(${library} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN"
                              INSTALL_RPATH_USE_LINK_PATH ON)
    endif()
endforeach()
if(GGML_SANITIZE_THREAD AND TARGET ggml-cpu)
    # They spin as they wait, and the tests have more threads than cores: make the spinning give way.
    set_property(SOURCE ${ggml_source}/src/ggml-cpu/ggml-cpu.c TARGET_DIRECTORY ggml-cpu
                 PROPERTY COMPILE_OPTIONS -include sched.h -D__builtin_ia32_pause=sched_yield)
endif()
get_directory_property(found_version DIRECTORY ${ggml_source} DEFINITION GGML_VERSION_BASE)
if(NOT found_version VERSION_EQUAL ggml_version)
    message(FATAL_ERROR "${ggml_source} holds ggml ${found_version}; Motet needs ${ggml_version}")
endif()
set_property(TARGET ggml-base APPEND PROPERTY INTERFACE_SYSTEM_INCLUDE_DIRECTORIES
             $<BUILD_INTERFACE:${ggml_source}/include>)
set(ggml_libraries ggml ggml-base)
