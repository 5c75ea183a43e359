#include "serve/kept/store.h"

#include "io/files.h"
#include "serve/log.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { VERSION = 1, MAX_DEFAULT_FOLDERS = 64, DAY_S = 24 * 3600 };

static const char tables[] =
    "BEGIN;"
    "CREATE TABLE songs (number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, status TEXT NOT NULL,"
    "  model TEXT NOT NULL, created REAL NOT NULL, finished REAL, crashes INTEGER NOT NULL DEFAULT 0,"
    "  is_awaited INTEGER NOT NULL, seconds REAL NOT NULL DEFAULT 0, ended TEXT, error TEXT,"
    "  bytes INTEGER NOT NULL DEFAULT 0, request TEXT NOT NULL);"
    "CREATE INDEX songs_by_status ON songs (status, number);"
    "CREATE INDEX songs_by_age ON songs (is_awaited, finished, bytes, id);"
    "CREATE TABLE replies (id TEXT PRIMARY KEY, conversation TEXT NOT NULL, created REAL NOT NULL,"
    "  bytes INTEGER NOT NULL, identity TEXT NOT NULL, transcript TEXT NOT NULL, record TEXT NOT NULL);"
    "CREATE INDEX replies_by_conversation ON replies (conversation, created, bytes);"
    "PRAGMA user_version = 1;"
    "COMMIT;";

/* With the sum of the sizes of each and of all that are newer. The newest stays, whatever its size. */
static const char expired[] =
    "SELECT id, is_song FROM (SELECT *, sum(bytes) OVER (ORDER BY used DESC, id) AS total FROM ("
    "  SELECT id, 1 AS is_song, finished AS used, bytes FROM songs WHERE is_awaited = 0 AND finished IS NOT NULL"
    "  UNION ALL SELECT conversation, 0, max(created), sum(bytes) FROM replies GROUP BY conversation))"
    "WHERE used < ? OR (total > ? AND total > bytes)";

struct store {
    const serve_settings *settings;
    char *folder;
    int claim; /* The folder, locked. */
    pthread_mutex_t lock;
    sqlite3 *db;
};

/* ---- Statements ---- */

static motet_status db_failed(const store *kept, motet_error *err)
{
    return FAIL(err, MOTET_IO, "the server's database: %s; check the disk that its --state folder is on",
                sqlite3_errmsg(kept->db));
}

static int bind_value(sqlite3_stmt *statement, int index, const json_t *value)
{
    if (json_is_string(value)) return sqlite3_bind_text(statement, index, json_string_value(value), -1, SQLITE_STATIC);
    if (json_is_integer(value)) return sqlite3_bind_int64(statement, index, json_integer_value(value));
    if (json_is_real(value)) return sqlite3_bind_double(statement, index, json_real_value(value));
    return json_is_null(value) ? SQLITE_OK : sqlite3_bind_int(statement, index, json_is_true(value));
}

static json_t *row_of(sqlite3_stmt *statement)
{
    json_t *row = allocated(json_object());
    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        int type = sqlite3_column_type(statement, i);
        json_object_set_new(row, sqlite3_column_name(statement, i),
                            type == SQLITE_INTEGER ? json_integer(sqlite3_column_int64(statement, i))
                            : type == SQLITE_FLOAT ? json_real(sqlite3_column_double(statement, i))
                                                   : text_to_json((const char *)sqlite3_column_text(statement, i)));
    }
    return row;
}

motet_status store_query(store *kept, const char *sql, json_t *values, json_t **rows, motet_error *err)
{
    sqlite3_stmt *statement;
    if (rows) *rows = allocated(json_array());
    pthread_mutex_lock(&kept->lock);
    int result = sqlite3_prepare_v2(kept->db, sql, -1, &statement, NULL);
    for (size_t i = 0; result == SQLITE_OK && i < json_array_size(values); i++)
        result = bind_value(statement, (int)i + 1, json_array_get(values, i));
    while ((result == SQLITE_OK || result == SQLITE_ROW) && (result = sqlite3_step(statement)) == SQLITE_ROW)
        if (rows) json_array_append_new(*rows, row_of(statement));
    motet_status status = result == SQLITE_DONE ? MOTET_OK : db_failed(kept, err);
    sqlite3_finalize(statement);
    pthread_mutex_unlock(&kept->lock);
    json_decref(values);
    return status;
}

motet_status store_query_one(store *kept, const char *sql, json_t *values, json_t **row, motet_error *err)
{
    json_t *rows;
    motet_status status = store_query(kept, sql, values, &rows, err);
    *row = status == MOTET_OK ? json_incref(json_array_get(rows, 0)) : NULL;
    json_decref(rows);
    return status;
}

char *store_new_id(const char *kind)
{
    return format_text("%s_%016" PRIx64 "%016" PRIx64, kind, random_bits(), random_bits());
}

double store_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

json_t *store_expiry(const store *kept, double used_at)
{
    return json_integer((json_int_t)ceil(used_at + DAY_S * kept->settings->keep_days));
}

/* ---- Songs' folders ---- */

char *store_song_path(const store *kept, const char *id, const char *name)
{
    return format_text("%s/songs/%s%s%s", kept->folder, id, name ? "/" : "", name ? name : "");
}

/* Returns the space that the folder and its files took. */
static double visit_files(const store *kept, const char *id, bool removes)
{
    char *path = store_song_path(kept, id, NULL);
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = descriptor < 0 ? NULL : fdopendir(descriptor);
    double n_bytes = 0;
    for (const struct dirent *file; folder && (file = readdir(folder));) {
        struct stat about;
        if (same_text(file->d_name, "..") || fstatat(descriptor, file->d_name, &about, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        n_bytes += fmax((double)about.st_size, 512.0 * (double)about.st_blocks);
        if (removes) unlinkat(descriptor, file->d_name, 0);
    }
    if (folder) closedir(folder);
    if (removes) rmdir(path);
    free(path);
    return n_bytes;
}

double store_song_bytes(const store *kept, const char *id)
{
    return visit_files(kept, id, false);
}

static motet_status delete_row(store *kept, const char *id, motet_error *err)
{
    return store_query(kept, "DELETE FROM songs WHERE id = ?", json_pack("[s]", id), NULL, err);
}

/* The row goes first, so that a kill in between leaves only files, which the next start removes. On a full disk it
 * cannot, until the files have made room for the journal. */
motet_status store_delete_song(store *kept, const char *id, motet_error *err)
{
    motet_status status = delete_row(kept, id, NULL);
    visit_files(kept, id, true);
    return status == MOTET_OK ? status : delete_row(kept, id, err);
}

void store_erase_traces(store *kept)
{
    store_query(kept, "PRAGMA wal_checkpoint(TRUNCATE)", NULL, NULL, NULL); /* If this fails, a later one does it. */
}

static motet_status remove_orphans(store *kept, motet_error *err)
{
    char *path = path_join(kept->folder, "songs"), **names = folder_names(path);
    motet_status status = MOTET_OK;
    for (char **name = names; status == MOTET_OK && *name; name++) {
        json_t *row;
        if (strncmp(*name, "song_", strlen("song_")) != 0) continue;
        status =
            store_query_one(kept, "SELECT 1 FROM songs WHERE id = ?", json_pack("[o]", text_to_json(*name)), &row, err);
        if (status == MOTET_OK && !row) visit_files(kept, *name, true);
        json_decref(row);
    }
    folder_names_free(names);
    free(path);
    return status;
}

motet_status store_expire(store *kept, double *search_s, motet_error *err)
{
    double began_at = clock_seconds();
    json_t *rows,
        *limits = json_pack("[ff]", store_now() - DAY_S * kept->settings->keep_days, kept->settings->keep_bytes);
    motet_status status = store_query(kept, expired, limits, &rows, err);
    *search_s = clock_seconds() - began_at;
    for (size_t i = 0; status == MOTET_OK && i < json_array_size(rows); i++) {
        const char *id = member_text(json_array_get(rows, i), "id");
        status = member_number(json_array_get(rows, i), "is_song")
                     ? store_delete_song(kept, id, err)
                     : store_query(kept, "DELETE FROM replies WHERE conversation = ?", json_pack("[s]", id), NULL, err);
    }
    if (json_array_size(rows)) store_erase_traces(kept);
    json_decref(rows);
    return status;
}

/* ---- Opening ---- */

/* Takes the name. MOTET_DONE if another server has the folder. */
static motet_status claim_folder(store *kept, char *folder, motet_error *err)
{
    free(kept->folder);
    kept->folder = folder;
    if (kept->claim >= 0) close(kept->claim);
    if (make_parents(folder)) mkdir(folder, 0700); /* What users sing and say is theirs alone. */
    kept->claim = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (kept->claim < 0 || access(folder, W_OK) != 0)
        return REFUSE(err, "cannot keep songs in %s; name a folder that can be written with --state", folder);
    return flock(kept->claim, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK ? MOTET_DONE : MOTET_OK;
}

static motet_status choose_folder(store *kept, motet_error *err)
{
    const char *named = kept->settings->state, *shared = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    if (shared && !*shared) shared = NULL;
    if (!named && !shared && !(home && *home))
        return REFUSE(err, "HOME is not set; name a folder for the server's songs with --state");
    motet_status status = named ? claim_folder(kept, format_text("%s", named), err) : MOTET_DONE;
    for (int number = 1; !named && status == MOTET_DONE && number <= MAX_DEFAULT_FOLDERS; number++)
        status = claim_folder(
            kept, format_text("%s%s/motet/server-%d", shared ? shared : home, shared ? "" : "/.local/state", number),
            err);
    if (status == MOTET_OK && !named && !ends_with(kept->folder, "/server-1"))
        log_event("warning", "state.shared",
                  json_pack("{ss}", "message",
                            "another server has the usual folder; give this one a --state, so that it finds its songs "
                            "again after a restart"));
    if (status != MOTET_DONE) return status;
    return FAIL(err, MOTET_IO, "another server is using %s; stop it, or give this one its own --state", kept->folder);
}

static motet_status open_database(store *kept, motet_error *err)
{
    /* Private even in a folder that is not. SQLite gives its journal the database's mode. */
    int fresh = openat(kept->claim, "motet.db", O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    if (fresh >= 0) close(fresh);
    mkdirat(kept->claim, "songs", 0700);
    char *path = path_join(kept->folder, "motet.db");
    int result = sqlite3_open(path, &kept->db);
    free(path);
    json_t *row;
    if (result != SQLITE_OK) return db_failed(kept, err);
    sqlite3_busy_timeout(kept->db, 2000); /* For somebody who is looking into it. */
    TRY(store_query_one(kept, "PRAGMA user_version", NULL, &row, err));
    double version = member_number(row, "user_version");
    json_decref(row);
    if (version > VERSION)
        return REFUSE(err, "its database is in version %.0f of the format, and this Motet reads %d; update Motet",
                      version, VERSION);
    static const char habits[] =
        "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"
        "PRAGMA wal_autocheckpoint = 256; PRAGMA journal_size_limit = 1048576";
    if (sqlite3_exec(kept->db, habits, NULL, NULL, NULL) ||
        (!version && sqlite3_exec(kept->db, tables, NULL, NULL, NULL)))
        return db_failed(kept, err);
    return version ? remove_orphans(kept, err) : MOTET_OK;
}

motet_status store_open(const serve_settings *settings, store **opened, motet_error *err)
{
    store *kept = *opened = zeroed(1, sizeof *kept);
    *kept = (store){.settings = settings, .claim = -1};
    pthread_mutex_init(&kept->lock, NULL);
    TRY(choose_folder(kept, err));
    motet_status status = open_database(kept, err);
    if (status != MOTET_OK) error_prefix(err, "%s", kept->folder);
    return status;
}

const char *store_folder(const store *kept)
{
    return kept->folder;
}

void store_close(store *kept)
{
    if (!kept) return;
    sqlite3_close(kept->db);
    if (kept->claim >= 0) close(kept->claim);
    pthread_mutex_destroy(&kept->lock);
    free(kept->folder);
    free(kept);
}
