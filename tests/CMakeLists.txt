pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Each unit/test_*.c is a program. The other C files there are their helpers.
file(GLOB programs CONFIGURE_DEPENDS unit/test_*.c)
file(GLOB helpers CONFIGURE_DEPENDS unit/*.c)
file(GLOB fault_helpers CONFIGURE_DEPENDS unit/fault*.c) # They take the place of some of ggml's functions.
list(REMOVE_ITEM helpers ${programs} ${fault_helpers})
add_library(motet_test STATIC ${helpers})
target_include_directories(motet_test PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(motet_test PUBLIC MOTET_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(motet_test PUBLIC motet_static ${library_needs} PkgConfig::CMOCKA)

foreach(source ${programs})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    if(name STREQUAL test_faults)
        target_sources(${name} PRIVATE ${fault_helpers})
        target_link_options(${name} PRIVATE LINKER:--wrap=mmap,--wrap=munmap) # See unit/faults.c.
    elseif(TARGET motet_app)
        target_link_libraries(${name} PRIVATE motet_app)
    endif()
    target_link_libraries(${name} PRIVATE motet_test)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT MOTET_CACHE=${CMAKE_CURRENT_BINARY_DIR}/cache)
endforeach()

# A backend is written against a header that only ggml's source has.
find_path(GGML_PRIVATE_HEADERS ggml-backend-impl.h PATHS ${ggml_source}/src ${MOTET_GGML_SOURCE}/src NO_DEFAULT_PATH)
if(GGML_PRIVATE_HEADERS)
    add_library(mock_card MODULE card/mock_card.c)
    add_executable(test_card card/test_card.c card/mock_card.c)
    target_link_libraries(mock_card PRIVATE ${ggml_libraries})
    target_link_libraries(test_card PRIVATE motet_test)
    foreach(target mock_card test_card)
        target_include_directories(${target} SYSTEM PRIVATE ${GGML_PRIVATE_HEADERS})
        set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                              LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    endforeach()
    add_test(NAME test_card COMMAND test_card)
endif()

# tests/install builds this itself, for another processor. Here it is kept compiling, and given to the linter.
add_library(speech_probe OBJECT install/speech_probe.c)
target_link_libraries(speech_probe PRIVATE motet::motet)

if(TARGET motet_app)
    add_subdirectory(fuzz)
    add_executable(picture_probe picture_probe.c)
    target_link_libraries(picture_probe PRIVATE motet_app)
    set_target_properties(picture_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()
