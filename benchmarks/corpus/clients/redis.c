// Runs the server on a local socket. A child process has it free keys in the background, and stops it.
#include <hiredis.h>
#include <unistd.h>

#undef main
int redis_main(int count, char **words);

static void talk(void) {
    sleep(1);
    redisContext *server = redisConnectUnix("client.sock");
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 200; i++) freeReplyObject(redisCommand(server, "SADD set m%d", i));
        freeReplyObject(redisCommand(server, round % 2 ? "UNLINK set" : "FLUSHALL ASYNC"));
    }
    redisCommand(server, "SHUTDOWN NOSAVE");
}

int main(int count, char **words) {
    if (fork() == 0) {
        talk();
        _exit(0);
    }
    char *settings[] = {words[0], "--port", "0", "--unixsocket", "client.sock", "--set-proc-title", "no", NULL};
    return redis_main(7, settings);
}
