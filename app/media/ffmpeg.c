#include "media/ffmpeg.h"

#include "media/byte_source.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int ffmpeg_spawn(const char *arguments, const int streams[3], pid_t *process)
{
    char *command = format_text("ffmpeg -nostdin -hide_banner -nostats -loglevel level+info -threads 1 %s", arguments);
    char *words[40] = {0}, *rest = command;
    for (size_t i = 0; rest; i++) words[i] = strsep(&rest, " ");

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 3; i++) posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    /* In a group of its own, so that what Ctrl-C means is for us to decide. */
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    int cause = posix_spawnp(process, "ffmpeg", &actions, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    free(command);
    return cause;
}

int ffmpeg_wait(pid_t process)
{
    int how = 0;
    while (waitpid(process, &how, 0) < 0 && errno == EINTR) continue;
    return how;
}

motet_status ffmpeg_check_aac(motet_error *err)
{
    char *folders = format_text("%s", getenv("PATH") ? getenv("PATH") : "/bin:/usr/bin"), *rest = folders;
    bool is_there = false;
    for (const char *folder; !is_there && (folder = strsep(&rest, ":"));) {
        char *path = format_text("%s/ffmpeg", *folder ? folder : ".");
        is_there = access(path, X_OK) == 0;
        free(path);
    }
    free(folders);
    return is_there ? MOTET_OK : REFUSE(err, "AAC needs ffmpeg, which is not installed; ask for mp3 or opus");
}

static motet_status encode(const int streams[3], buffer *aac, motet_error *err)
{
    pid_t process;
    int cause = ffmpeg_spawn("-f wav -i pipe:0 -c:a aac -b:a 96k -f adts pipe:1", streams, &process);
    if (cause) return FAIL(err, MOTET_IO, "ffmpeg cannot be run: %s", strerror(cause));
    bool is_made = ffmpeg_wait(process) == 0;
    size_t n_bytes = (size_t)lseek(streams[1], 0, SEEK_END);
    if (is_made && pread(streams[1], buffer_extend(aac, n_bytes), n_bytes, 0) == (ssize_t)n_bytes) return MOTET_OK;
    return FAIL(err, MOTET_FAILED, "ffmpeg could not make AAC; ask for mp3 or opus");
}

motet_status ffmpeg_encode_aac(const buffer *wav, buffer *aac, motet_error *err)
{
    int streams[3] = {-1, -1, -1};
    motet_status status = temporary_holding(wav->bytes, wav->n_bytes, &streams[0], err);
    for (int i = 1; status == MOTET_OK && i < 3; i++) status = temporary_open(&streams[i], err);
    if (status == MOTET_OK) status = encode(streams, aac, err);
    for (int i = 0; i < 3 && streams[i] >= 0; i++) close(streams[i]);
    return status;
}
