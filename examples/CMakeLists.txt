# Against the shared library, as a user's program would be: only the public API is there to link.
foreach(name sing song_codes voice query_states)
    add_executable(example_${name} ${name}.c)
    target_link_libraries(example_${name} PRIVATE motet::motet)
    set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name}
                          RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
