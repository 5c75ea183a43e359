pkg_check_modules(APP_LIBS REQUIRED IMPORTED_TARGET sndfile ogg libmpg123 soxr libutf8proc libcurl libcrypto)
pkg_check_modules(IMAGE_LIBS REQUIRED IMPORTED_TARGET libjpeg libpng libwebp libwebpdemux fontconfig freetype2 raqm)
pkg_check_modules(SERVER_LIBS REQUIRED IMPORTED_TARGET libmicrohttpd sqlite3)
find_library(WSLAY_LIBRARY wslay REQUIRED)
find_library(SONIC_LIBRARY sonic REQUIRED)
option(MOTET_HEIF "Read HEIC and AVIF images, if libheif is installed" ON)
if(MOTET_HEIF)
    pkg_check_modules(HEIF libheif)
endif()
option(MOTET_PORTAUDIO "Use the microphone and speakers, if PortAudio is installed" ON)
if(MOTET_PORTAUDIO)
    pkg_check_modules(PORTAUDIO IMPORTED_TARGET portaudio-2.0)
endif()

# All but main, so that tests can link it.
file(GLOB_RECURSE app_sources CONFIGURE_DEPENDS *.c)
list(FILTER app_sources EXCLUDE REGEX "/main\\.c$")
file(GLOB assets CONFIGURE_DEPENDS web/* serve/openapi.json)
string(REPLACE ";" "|" asset_list "${assets}")
add_custom_command(OUTPUT assets.c DEPENDS ${assets} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DFILES=${asset_list} -DOUTPUT=assets.c
                           -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
add_library(motet_app STATIC ${app_sources} assets.c)
target_include_directories(motet_app PUBLIC .)
target_link_libraries(motet_app PUBLIC motet_static PkgConfig::APP_LIBS PkgConfig::IMAGE_LIBS PkgConfig::JANSSON
                      PkgConfig::SERVER_LIBS ${WSLAY_LIBRARY} ${SONIC_LIBRARY} Threads::Threads m)
if(MOTET_HEIF AND HEIF_FOUND) # Only its header: the library is loaded when it is needed.
    target_compile_definitions(motet_app PRIVATE MOTET_HEIF)
    target_include_directories(motet_app SYSTEM PRIVATE ${HEIF_INCLUDE_DIRS})
    target_link_libraries(motet_app PUBLIC ${CMAKE_DL_LIBS})
endif()
if(MOTET_PORTAUDIO AND PORTAUDIO_FOUND)
    target_compile_definitions(motet_app PUBLIC MOTET_PORTAUDIO)
    target_link_libraries(motet_app PUBLIC PkgConfig::PORTAUDIO ${CMAKE_DL_LIBS})
endif()

add_executable(motet main.c)
target_link_libraries(motet PRIVATE motet_app)
set_target_properties(motet PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
