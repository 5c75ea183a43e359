/* Ctrl-C and SIGTERM: the first asks the program to stop, and the second kills it. */
#pragma once

#include <stdbool.h>

/* Also makes a closed pipe and a limit on file size into errors of the write, which they would otherwise kill. */
void interrupt_install(void);
bool interrupted(void);
/* Lets reads and writes work again, to finish up. The next signal still kills. */
void interrupt_acknowledge(void);
