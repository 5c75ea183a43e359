# The .deb and the tarball: see `make package`.
set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The Motet authors")
set(CPACK_PACKAGE_FILE_NAME motet-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION "A command, a server and a C library, built on ggml. Models are downloaded when they are
first used; a miniature song model comes with the package.")
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian-layout.cmake)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION sound)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS OFF) # It would offer our ggml to other packages.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# What is not linked: certificates for downloads, a font for overlays, and the readers of some formats.
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "fonts-dejavu-core, libheif1")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS ffmpeg)
include(CPack)
