"""Prints the lines that a C++ program sends, and confirms each. producer.cpp says how to run it."""

import pyfence as pf

while True:
    # If an earlier consumer was killed, this takes its name over.
    with pf.Connection.create("lines") as producer:
        try:
            while True:
                print(producer.recv_bytes().decode(), flush=True)
                producer.send_bytes(b"")
        except pf.PeerDied:
            print("the producer died; waiting for another", flush=True)
        except EOFError:
            break
