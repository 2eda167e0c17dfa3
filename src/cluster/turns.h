/* How a command finds the `compare --run` that has started it. See ucxtool-protocol(7). */
#ifndef SRC_CLUSTER_TURNS_H
#define SRC_CLUSTER_TURNS_H

/* The variable that holds the path of the Unix socket on which `compare` waits for the command. */
#define TURNS_VARIABLE "UCXTOOL_TURNS"

enum {
    TURN_TOKEN_SIZE = 33
};

#endif
