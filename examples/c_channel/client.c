/* Has server.c square each number of its input. That file says how to run the two. */
#include <stdio.h>

#include <pyfence/channel.h>

int main(void)
{
    pyfence_channel *server;
    double number;
    uint64_t size;
    int status = pyfence_connection_attach(&server, "squares", PYFENCE_FOREVER);

    if (status != PYFENCE_OK) {
        fprintf(stderr, "client: %s\n", pyfence_status_text(status));
        return 1;
    }
    while (status == PYFENCE_OK && scanf("%lf", &number) == 1) {
        status = pyfence_channel_send(server, &number, sizeof number, PYFENCE_FOREVER);
        if (status == PYFENCE_OK)
            status = pyfence_channel_recv(server, &number, sizeof number, &size, PYFENCE_FOREVER);
        if (status == PYFENCE_OK) {
            printf("%g\n", number);
            fflush(stdout);
        }
    }
    pyfence_channel_close(server);
    if (status == PYFENCE_OK)
        return 0;
    puts(status == PYFENCE_PEER_DIED ? "the server died" : pyfence_status_text(status));
    return 1;
}
