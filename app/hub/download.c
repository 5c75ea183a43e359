#include "hub/download.h"

#include "cli/console.h"
#include "hub/cache.h"
#include "io/files.h"
#include "io/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BLOCK_BYTES = 1 << 20 };

/* A file on disk, and the hash of its first n_hashed bytes. */
typedef struct {
    hub_client *client;
    const hub_file *file;
    const char *path;
    int descriptor;
    EVP_MD_CTX *digest;
    int64_t n_hashed;
    bool too_long;
} blob;

/* ---- Hashing ---- */

static motet_status restart_hash(blob *b, motet_error *err)
{
    bool is_sha256 = strlen(b->file->hash) == HUB_SHA256_DIGITS;
    if (!b->digest) b->digest = allocated(EVP_MD_CTX_new());
    if (!EVP_DigestInit_ex(b->digest, is_sha256 ? EVP_sha256() : EVP_sha1(), NULL))
        return FAIL(err, MOTET_FAILED, "this system's OpenSSL does not offer %s", is_sha256 ? "SHA-256" : "SHA-1");
    char git_header[32];
    int length = snprintf(git_header, sizeof git_header, "blob %" PRId64, b->file->n_bytes);
    if (!is_sha256) EVP_DigestUpdate(b->digest, git_header, length + 1);
    b->n_hashed = 0;
    b->too_long = false;
    return MOTET_OK;
}

static motet_status hash_what_is_there(blob *b, motet_error *err)
{
    TRY(restart_hash(b, err));
    char *block = zeroed(BLOCK_BYTES, 1);
    motet_status status = MOTET_OK;
    for (ssize_t n; status == MOTET_OK && (n = pread(b->descriptor, block, BLOCK_BYTES, b->n_hashed)) > 0;) {
        EVP_DigestUpdate(b->digest, block, n);
        b->n_hashed += n;
        if (b->file->stored) b->client->n_done += n;
        status = hub_client_report(b->client, err);
    }
    free(block);
    return status;
}

/* Ends the hash. */
static bool is_right(blob *b)
{
    unsigned char sum[EVP_MAX_MD_SIZE];
    unsigned n_bytes = 0;
    char hex[2 * EVP_MAX_MD_SIZE + 1] = "";
    EVP_DigestFinal_ex(b->digest, sum, &n_bytes);
    for (size_t i = 0; i < n_bytes; i++) snprintf(hex + 2 * i, 3, "%02x", sum[i]);
    return !b->too_long && same_text(hex, b->file->hash);
}

static void close_blob(blob *b)
{
    EVP_MD_CTX_free(b->digest);
    if (b->descriptor >= 0) close(b->descriptor);
}

/* ---- What the cache has ---- */

/* A cache without links has its files in the snapshots, and no blobs. */
static char *stored_path(const hub_client *client, const hub_repo *repo, const hub_file *file)
{
    char *path = hub_cache_blob(client->settings.cache, repo, file, "");
    if (hub_size_of(path) >= 0) return path;
    free(path);
    return hub_cache_snapshot(client->settings.cache, repo, file->name);
}

bool hub_seems_stored(const hub_client *client, const hub_repo *repo, const hub_file *file)
{
    char *path = stored_path(client, repo, file);
    bool stored = hub_size_of(path) == file->n_bytes;
    free(path);
    return stored;
}

motet_status hub_check_stored(hub_client *client, const hub_repo *repo, hub_file *file, motet_error *err)
{
    char *path = stored_path(client, repo, file);
    blob b = {.client = client, .file = file, .descriptor = open(path, O_RDONLY | O_CLOEXEC)};
    motet_status status = b.descriptor >= 0 ? hash_what_is_there(&b, err)
                                            : FAIL(err, MOTET_IO, "cannot read %s: %s", path, strerror(errno));
    if (status == MOTET_OK && !is_right(&b)) {
        file->stored = false;
        unlink(path);
    }
    close_blob(&b);
    free(path);
    return status;
}

int64_t hub_bytes_missing(const hub_client *client, const hub_repo *repo, const hub_file *file)
{
    if (file->stored) return 0;
    char *path = hub_cache_blob(client->settings.cache, repo, file, ".incomplete");
    int64_t n_there = hub_size_of(path);
    free(path);
    return n_there > 0 && n_there <= file->n_bytes ? file->n_bytes - n_there : file->n_bytes;
}

/* ---- Downloading ---- */

/* What was counted as done has to come again. */
static motet_status start_again(blob *b, motet_error *err)
{
    if (b->n_hashed <= b->file->n_bytes) b->client->n_total += b->n_hashed;
    return ftruncate(b->descriptor, 0) == 0 ? restart_hash(b, err) : hub_cannot_write(b->path, err);
}

static motet_status take(void *user, int64_t offset, const char *bytes, size_t n_bytes, motet_error *err)
{
    blob *b = user;
    if (offset != b->n_hashed) TRY(start_again(b, err));
    b->too_long = offset + (int64_t)n_bytes > b->file->n_bytes;
    if (b->too_long) return FAIL(err, MOTET_IO, "the hub sent more than the file's size");
    if (!write_all_at(b->descriptor, (uint64_t)offset, bytes, n_bytes)) return hub_cannot_write(b->path, err);
    EVP_DigestUpdate(b->digest, bytes, n_bytes);
    b->n_hashed += (int64_t)n_bytes;
    b->client->n_done += (int64_t)n_bytes;
    return MOTET_OK;
}

/* Fails only if the bytes cannot be had. Bytes that are wrong are for the hash to find. */
static motet_status receive_rest(blob *b, const char *route, motet_error *err)
{
    /* An answer with no length can end early and look whole, so ask again while that brings more. */
    for (int64_t n_before = -1; n_before < b->n_hashed && b->n_hashed < b->file->n_bytes;) {
        n_before = b->n_hashed;
        hub_request request = {.route = route, .take = take, .user = b, .resumable = true, .offset = b->n_hashed};
        motet_status status = hub_client_send(b->client, &request, err);
        bool range_refused = request.code == 416;
        if (status != MOTET_OK) return b->too_long || range_refused ? MOTET_OK : status;
    }
    return MOTET_OK;
}

/* A wrong hash is put down to the part that was there, or to bad luck, once. */
static motet_status complete(blob *b, const char *route, motet_error *err)
{
    TRY(hash_what_is_there(b, err));
    for (int round = 0; round < 2; round++) {
        TRY(receive_rest(b, route, err));
        if (is_right(b)) return fsync(b->descriptor) == 0 ? MOTET_OK : hub_cannot_write(b->path, err);
        TRY(start_again(b, err));
    }
    unlink(b->path);
    return FAIL(err, MOTET_IO, "what the hub sent does not match its checksum, twice; try again later");
}

static motet_status fetch(hub_client *client, const hub_repo *repo, const hub_file *file, const char *whole,
                          motet_error *err)
{
    TRY(hub_make_parents(whole, err));
    char *partial = hub_cache_blob(client->settings.cache, repo, file, ".incomplete"),
         *route = hub_file_route(repo, file->name);
    blob b = {.client = client,
              .file = file,
              .path = partial,
              .descriptor = open(partial, O_RDWR | O_CREAT | O_CLOEXEC, 0666)};
    motet_status status = b.descriptor >= 0 ? complete(&b, route, err) : hub_cannot_write(partial, err);
    if (status == MOTET_OK && rename(partial, whole) != 0) status = hub_cannot_write(whole, err);
    close_blob(&b);
    free(route);
    free(partial);
    return status;
}

/* On success *descriptor holds the lock until it is closed. */
static motet_status lock(hub_client *client, const char *path, const hub_file *file, int *descriptor, motet_error *err)
{
    TRY(hub_make_parents(path, err));
    for (bool told = client->options->quiet;; told = true) {
        /* Without locks in the file system, the checksum is the only guard. */
        if (!file_try_lock(path, descriptor)) return hub_cannot_write(path, err);
        if (*descriptor >= 0) return MOTET_OK;
        if (!told) console_note("Waiting for another program that is downloading %s", file->name);
        TRY(hub_client_wait(client, 0.1, err));
    }
}

motet_status hub_download(hub_client *client, const hub_repo *repo, const hub_file *file, motet_error *err)
{
    const char *cache = client->settings.cache;
    char *lock_path = hub_cache_lock(cache, repo, file), *whole = hub_cache_blob(cache, repo, file, "");
    int held;
    motet_status status = lock(client, lock_path, file, &held, err);
    if (status == MOTET_OK) {
        /* Whoever had the lock may have brought it. A file that is stored with no blob is in the snapshot itself. */
        bool has_blob = hub_size_of(whole) == file->n_bytes;
        if (!has_blob && !file->stored) status = fetch(client, repo, file, whole, err);
        if (status == MOTET_OK && (has_blob || !file->stored)) status = hub_cache_link(cache, repo, file, err);
        close(held);
    }
    free(whole);
    free(lock_path);
    return status;
}
