/* Undoes the side effects that UCX has on any program that links it, before and after main(). */
#ifndef CMD_STARTUP_H
#define CMD_STARTUP_H

/* Restores the program's stdout, and shows UCX the real environment. Call it first. */
void startup_finish(void);

#endif
