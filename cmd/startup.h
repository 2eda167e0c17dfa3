/* Undoes what UCX does to any program that links it, before and after main(). */
#ifndef CMD_STARTUP_H
#define CMD_STARTUP_H

/* Gives the program back its stdout and its own environment. Call it first. */
void startup_finish(void);

#endif
