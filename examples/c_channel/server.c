/* Squares numbers for one client, and says how that client went away. No call has a timeout.
 *
 *   cc server.c $(pyfence config --cflags --libs) -o server
 *   cc client.c $(pyfence config --cflags --libs) -o client
 *   ./server & ./client
 */
#include <stdio.h>

#include <pyfence/channel.h>

int main(void)
{
    pyfence_channel *client;
    double number;
    uint64_t size;
    int status = pyfence_connection_create(&client, "squares", 0);

    if (status != PYFENCE_OK) {
        fprintf(stderr, "server: %s\n", pyfence_last_error());
        return 1;
    }
    while (status == PYFENCE_OK) {
        status = pyfence_channel_recv(client, &number, sizeof number, &size, PYFENCE_FOREVER);
        if (status == PYFENCE_OK) {
            number *= number;
            status = pyfence_channel_send(client, &number, sizeof number, PYFENCE_FOREVER);
        }
    }
    pyfence_channel_close(client);
    if (status == PYFENCE_SHUTDOWN)
        return 0;
    puts(status == PYFENCE_PEER_DIED ? "the client died" : pyfence_status_text(status));
    return 1;
}
