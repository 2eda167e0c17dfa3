/*
 * Linked into a build for aarch64, with --wrap=execv. The kernel cannot start such a program unless
 * it is set up to, so this starts each runner through the emulator.
 */
#include <errno.h>
#include <stddef.h>
#include <unistd.h>

enum {
    MOST_WORDS = 16
};

int emulated_exec(char *path, char *const *arguments) __asm__("__wrap_execv");

int emulated_exec(char *path, char *const *arguments)
{
    static char emulator[] = "qemu-aarch64";
    char *words[MOST_WORDS + 1] = {emulator, path};
    for (size_t count = 2; *++arguments != NULL; count++) {
        if (count == MOST_WORDS) {
            errno = E2BIG;
            return -1;
        }
        words[count] = *arguments;
    }
    return execvp(emulator, words);
}
