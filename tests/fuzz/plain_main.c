/* Without libFuzzer: every target must accept its seeds, and survive the inputs that once found a bug. */
#include "fuzz.h"

#include "io/files.h"

#include <stdio.h>
#include <stdlib.h>

/* Returns how many there were. */
static size_t run_folder(const fuzz_target *target, const char *kind, bool must_accept)
{
    char *folder = format_text("%s/fuzz/%s/%s", MOTET_TESTS_DIR, kind, target->name), **names = folder_names(folder);
    size_t count = 0;
    for (; names[count]; count++) {
        char *path = path_join(folder, names[count]);
        fprintf(stderr, "%s/%s/%s\n", kind, target->name, names[count]);
        buffer input = fuzz_read(path);
        bool is_accepted = target->run(input.bytes, input.n_bytes);
        REQUIRE(is_accepted || !must_accept);
        free(input.bytes);
        free(path);
    }
    folder_names_free(names);
    free(folder);
    return count;
}

int main(int n_args, char **args)
{
    fuzz_begin();
    for (const fuzz_target *target = fuzz_targets; target->name; target++) {
        if (n_args > 1 && !same_text(args[1], target->name)) continue;
        REQUIRE(run_folder(target, "seeds", true) > 0);
        run_folder(target, "found", false);
    }
    return 0;
}
