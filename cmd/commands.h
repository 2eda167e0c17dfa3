/* The subcommands. Each gets its own name as argv[0], and returns the exit status. */
#ifndef CMD_COMMANDS_H
#define CMD_COMMANDS_H

int cmd_bench(int argc, char **argv);
int cmd_listen(int argc, char **argv);
int cmd_info(int argc, char **argv);
int cmd_key(int argc, char **argv);
int cmd_cat(int argc, char **argv);
int cmd_tune(int argc, char **argv);
int cmd_sync(int argc, char **argv);
int cmd_send(int argc, char **argv);
int cmd_recv(int argc, char **argv);
int cmd_stream(int argc, char **argv);
int cmd_am(int argc, char **argv);
int cmd_put(int argc, char **argv);
int cmd_get(int argc, char **argv);
int cmd_compare(int argc, char **argv);
int cmd_report(int argc, char **argv);
int cmd_coll(int argc, char **argv);
int cmd_mesh(int argc, char **argv);

/* What --ssh starts on the other host. */
int cmd_peer(void);

#endif
