"""With this folder in PYTHONPATH, Python refuses every address but loopback, and notes the attempt."""

import os
import sys

_LOOPBACK = (None, "", "localhost", "127.0.0.1", "::1", "0.0.0.0", os.uname().nodename)


def _refuse(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if (host.decode() if isinstance(host, bytes) else host) not in _LOOPBACK:
        with open(os.environ["REFUSED_ADDRESSES"], "a") as log:
            print(host, sys.argv[0], file=log)
        raise OSError(f"{host} is not on loopback")


sys.addaudithook(_refuse)
