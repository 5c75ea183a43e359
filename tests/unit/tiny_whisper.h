/* The smallest Whisper that runs, with random weights. It hears 2 s at a time, and spells with a, b and c. */
#pragma once

void write_tiny_whisper(const char *folder);
