pkg_check_modules(APP_LIBS REQUIRED IMPORTED_TARGET sndfile ogg libutf8proc libcurl libcrypto)

# All but main, so that tests can link it.
file(GLOB_RECURSE app_sources CONFIGURE_DEPENDS *.c)
list(FILTER app_sources EXCLUDE REGEX "/main\\.c$")
add_library(motet_app STATIC ${app_sources})
target_include_directories(motet_app PUBLIC .)
target_link_libraries(motet_app PUBLIC motet_static PkgConfig::APP_LIBS PkgConfig::JANSSON m)

add_executable(motet main.c)
target_link_libraries(motet PRIVATE motet_app)
set_target_properties(motet PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
