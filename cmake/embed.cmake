# Writes the C file behind app/serve/assets.h. Run as: cmake -DFILES=a|b -DOUTPUT=assets.c -P embed.cmake
string(REPLACE "|" ";" files "${FILES}")
set(arrays "")
set(rows "")
foreach(file ${files})
    get_filename_component(name ${file} NAME)
    string(MAKE_C_IDENTIFIER ${name} array)
    file(READ ${file} digits HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
    string(APPEND arrays "static const unsigned char ${array}[] = {${bytes} 0};\n")
    string(APPEND rows "    {\"${name}\", (const char *)${array}, sizeof ${array} - 1},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"serve/assets.h\"
#include <string.h>
${arrays}
static const asset assets[] = {
${rows}};

const asset *asset_named(const char *name)
{
    for (size_t i = 0; i < sizeof assets / sizeof *assets; i++)
        if (strcmp(assets[i].name, name) == 0) return &assets[i];
    return NULL;
}
")
