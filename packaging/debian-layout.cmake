# Run by CPack on the files that it is about to pack: Debian compresses man pages, and its zsh looks elsewhere.
if(CPACK_GENERATOR STREQUAL "DEB")
    set(share ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/share)
    execute_process(COMMAND gzip -9n ${share}/man/man1/motet.1 COMMAND_ERROR_IS_FATAL ANY)
    file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
endif()
