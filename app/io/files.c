#include "io/files.h"

#include "io/input.h"
#include "io/output.h"
#include "util/params.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

bool is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool is_same_file(const char *a, const char *b)
{
    struct stat x, y;
    return a && stat(a, &x) == 0 && stat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

char *path_join(const char *folder, const char *name)
{
    return format_text("%s%s%s", folder, !*folder || ends_with(folder, "/") ? "" : "/", name);
}

/* Ends with a slash. */
static char *real_folder(const char *path)
{
    char *real = realpath(path, NULL), *folder = real ? path_join(real, "") : NULL;
    free(real);
    return folder;
}

char *path_between(const char *from, const char *to)
{
    char *start = real_folder(from), *end = real_folder(to), *way = NULL;
    if (start && end) {
        size_t n_shared = 0;
        for (size_t i = 0; start[i] && start[i] == end[i]; i++)
            if (start[i] == '/') n_shared = i + 1;
        for (const char *at = start + n_shared; *at; at++)
            if (*at == '/') append_text(&way, "../");
        append_text(&way, "%s", end + n_shared);
    }
    free(start);
    free(end);
    return way;
}

bool make_parents(const char *path)
{
    char *folder = format_text("%s", path);
    int failure = 0;
    for (char *slash = folder; !failure && *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(folder, 0777) != 0 && errno != EEXIST) failure = errno;
        *slash = '/';
    }
    free(folder);
    errno = failure;
    return !failure;
}

static int is_entry(const struct dirent *entry)
{
    return !same_text(entry->d_name, ".") && !same_text(entry->d_name, "..");
}

char **folder_names(const char *folder)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_entry, alphasort);
    char **names = zeroed(count > 0 ? (size_t)count + 1 : 1, sizeof *names);
    for (int i = 0; i < count; i++) {
        names[i] = format_text("%s", entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return names;
}

void folder_names_free(char **names)
{
    for (char **name = names; name && *name; name++) free(*name);
    free(names);
}

/* ---- Reading ---- */

typedef motet_status (*block_handler)(void *user, uint64_t offset, const void *bytes, size_t n_bytes, motet_error *err);

static motet_status read_blocks(const char *path, block_handler handle, void *user, motet_error *err)
{
    char block[1 << 16];
    int descriptor;
    TRY(input_open(path, &descriptor, err));
    motet_status status = MOTET_OK;
    ssize_t n;
    for (uint64_t offset = 0; status == MOTET_OK && (n = read(descriptor, block, sizeof block)); offset += (uint64_t)n)
        status = n > 0 ? handle(user, offset, block, (size_t)n, err)
                       : FAIL(err, MOTET_IO, "cannot read %s: %s", path, strerror(errno));
    close(descriptor);
    return status;
}

static motet_status digest_block(void *state, uint64_t offset, const void *bytes, size_t n_bytes, motet_error *err)
{
    (void)offset, (void)err;
    EVP_DigestUpdate(state, bytes, n_bytes);
    return MOTET_OK;
}

typedef motet_status (*block_source)(const char *source, block_handler handle, void *user, motet_error *err);

static motet_status digest_of(block_source feed, const char *source, digest *sum, motet_error *err)
{
    uint8_t bytes[EVP_MAX_MD_SIZE] = {0};
    EVP_MD_CTX *state = allocated(EVP_MD_CTX_new());
    motet_status status = EVP_DigestInit_ex(state, EVP_sha256(), NULL)
                              ? feed(source, digest_block, state, err)
                              : FAIL(err, MOTET_FAILED, "OpenSSL has no SHA-256; check its configuration");
    if (status == MOTET_OK) EVP_DigestFinal_ex(state, bytes, NULL);
    EVP_MD_CTX_free(state);
    for (size_t i = 0; i < sizeof sum->text / 2; i++) snprintf(sum->text + 2 * i, 3, "%02x", bytes[i]);
    return status;
}

motet_status file_digest(const char *path, digest *sum, motet_error *err)
{
    return digest_of(read_blocks, path, sum, err);
}

static motet_status as_one_block(const char *text, block_handler handle, void *user, motet_error *err)
{
    return handle(user, 0, text, strlen(text), err);
}

motet_status text_digest(const char *text, digest *sum, motet_error *err)
{
    return digest_of(as_one_block, text, sum, err);
}

/* ---- Writing ---- */

static motet_status commit_and_close(output_file *file, motet_status status, motet_error *err)
{
    if (status == MOTET_OK) status = output_commit(file, true, err);
    output_close(file);
    return status;
}

motet_status file_save_text(const char *path, const char *text, motet_error *err)
{
    output_file *file;
    TRY(output_open(path, &file, err));
    return commit_and_close(file, output_write(file, 0, text, strlen(text), err), err);
}

motet_status file_save_json(const char *path, const json_t *json, size_t flags, motet_error *err)
{
    char *text = allocated(json_dumps(json, flags | JSON_REAL_PRECISION(JSON_DIGITS)));
    append_text(&text, "\n");
    motet_status status = file_save_text(path, text, err);
    free(text);
    return status;
}

static motet_status write_block(void *file, uint64_t offset, const void *bytes, size_t n_bytes, motet_error *err)
{
    return output_write(file, offset, bytes, n_bytes, err);
}

motet_status file_copy(const char *source, const char *path, motet_error *err)
{
    output_file *file;
    TRY(output_open(path, &file, err));
    return commit_and_close(file, read_blocks(source, write_block, file, err), err);
}

motet_status file_remove(const char *path, motet_error *err)
{
    if (unlink(path) == 0 || errno == ENOENT) return MOTET_OK;
    return FAIL(err, MOTET_IO, "cannot remove %s: %s; check who owns its folder", path, strerror(errno));
}

bool file_try_lock(const char *path, int *lock)
{
    *lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (*lock < 0) return false;
    struct stat about;
    bool is_busy = flock(*lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (!is_busy && fstat(*lock, &about) == 0 && about.st_nlink) return true;
    close(*lock);
    *lock = -1;
    return true;
}
