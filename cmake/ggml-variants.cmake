# Keeps only MOTET_CPU_VARIANTS. ggml builds one variant or all of them, and a target cannot be removed, so the others
# are emptied, and struck from the list of what is installed.
set(unwanted ${GGML_AVAILABLE_BACKENDS})
list(FILTER unwanted INCLUDE REGEX "^ggml-cpu-")
foreach(variant ${MOTET_CPU_VARIANTS})
    if(NOT TARGET ggml-cpu-${variant})
        message(FATAL_ERROR "MOTET_CPU_VARIANTS needs GGML_CPU_ALL_VARIANTS, and names that ggml has for "
                            "${CMAKE_SYSTEM_PROCESSOR}. There is no ggml-cpu-${variant} among: ${unwanted}")
    endif()
    list(REMOVE_ITEM unwanted ggml-cpu-${variant})
endforeach()

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/ggml/nothing.c CONTENT "typedef int nothing;\n")
foreach(library ${unwanted})
    if(TARGET ${library})
        set_target_properties(${library} PROPERTIES SOURCES ${PROJECT_BINARY_DIR}/ggml/nothing.c LINK_LIBRARIES "")
    endif()
    list(REMOVE_ITEM GGML_AVAILABLE_BACKENDS ${library})
endforeach()
