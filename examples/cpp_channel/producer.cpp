// Sends each line of its input to consumer.py. Start the two in either order, and kill and restart
// either at any time. A line is sent again until the consumer has confirmed it.
//
//   c++ -std=c++17 producer.cpp $(pyfence config --cflags --libs) -o producer
//   python consumer.py & ./producer
#include <iostream>
#include <memory>
#include <string>

#include <pyfence/channel.h>

using Channel = std::unique_ptr<pyfence_channel, decltype(&pyfence_channel_close)>;

static int attach(Channel &consumer)
{
    pyfence_channel *end = nullptr;
    int status = pyfence_connection_attach(&end, "lines", PYFENCE_FOREVER);

    consumer.reset(end);
    return status;
}

static int deliver(pyfence_channel *consumer, const std::string &line)
{
    uint64_t size;
    int status = pyfence_channel_send(consumer, line.data(), line.size(), PYFENCE_FOREVER);

    if (status != PYFENCE_OK)
        return status;
    return pyfence_channel_recv(consumer, nullptr, 0, &size, PYFENCE_FOREVER);
}

int main()
{
    Channel consumer(nullptr, pyfence_channel_close);
    int status = attach(consumer);

    for (std::string line; status == PYFENCE_OK && std::getline(std::cin, line);) {
        while ((status = deliver(consumer.get(), line)) == PYFENCE_PEER_DIED) {
            std::cout << "the consumer died; waiting for another" << std::endl;
            if ((status = attach(consumer)) != PYFENCE_OK)
                break;
        }
    }
    if (status != PYFENCE_OK)
        std::cerr << "producer: " << pyfence_status_text(status) << '\n';
    return status != PYFENCE_OK;
}
