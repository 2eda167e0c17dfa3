#include "src/fs/dirfd_stack.h"

#include <unistd.h>

void dirfd_stack_truncate(struct dirfd_stack *stack, size_t count)
{
    while (stack->count > count && stack->count > stack->first)
        close(stack->fd[--stack->count % DIRFD_STACK_OPEN]);
    if (stack->count == stack->first)
        stack->first = stack->count = 0;
}

static int deepest(const struct dirfd_stack *stack, int root)
{
    return stack->count == 0 ? root : stack->fd[(stack->count - 1) % DIRFD_STACK_OPEN];
}

int dirfd_stack_get(struct dirfd_stack *stack, int root, size_t depth, dirfd_opener *open_level,
                    void *context)
{
    dirfd_stack_truncate(stack, depth);
    while (stack->count < depth) {
        const int fd = open_level(deepest(stack, root), stack->count, context);
        if (fd < 0)
            return -1;
        if (stack->count - stack->first == DIRFD_STACK_OPEN)
            close(stack->fd[stack->first++ % DIRFD_STACK_OPEN]);
        stack->fd[stack->count++ % DIRFD_STACK_OPEN] = fd;
    }
    return deepest(stack, root);
}
