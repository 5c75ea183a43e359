/* Running ffmpeg, for the formats that only it knows. It gets descriptors, never a user's file names. */
#pragma once

#include "util/buffer.h"

#include <sys/types.h>

/* `arguments` are separated by single spaces. `streams` become its input, output and log. Returns an errno. */
int ffmpeg_spawn(const char *arguments, const int streams[3], pid_t *process);
/* Returns waitpid's status. */
int ffmpeg_wait(pid_t process);

/* Fails, naming the remedy, if ffmpeg is not installed. */
motet_status ffmpeg_check_aac(motet_error *err);
/* Adds a WAV's sound to `aac`, in ADTS frames. */
motet_status ffmpeg_encode_aac(const buffer *wav, buffer *aac, motet_error *err);
