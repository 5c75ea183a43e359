# One program has every target: with a plain main for the tests, and with libFuzzer's in the fuzz preset.
file(GLOB targets CONFIGURE_DEPENDS targets/*.c)
add_library(fuzz_targets OBJECT fuzz.c models.c wire.c ${targets})
target_include_directories(fuzz_targets PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(fuzz_targets PUBLIC MOTET_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(fuzz_targets PUBLIC motet_app ${library_needs})

add_executable(test_fuzz_inputs plain_main.c)
target_link_libraries(test_fuzz_inputs PRIVATE fuzz_targets)
set_target_properties(test_fuzz_inputs PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_test(NAME test_fuzz_inputs COMMAND test_fuzz_inputs)

# Other builds keep these compiling, and give them to the linter.
add_library(fuzz_mutators OBJECT libfuzzer_main.c mutate_json.c mutate_gguf.c)
target_link_libraries(fuzz_mutators PRIVATE fuzz_targets)
if(MOTET_SANITIZE MATCHES fuzzer)
    add_executable(fuzz)
    target_link_libraries(fuzz PRIVATE fuzz_mutators fuzz_targets)
    target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
    set_target_properties(fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
