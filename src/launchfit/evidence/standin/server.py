"""The socket on which the processes of one run reach their stand-in GPU."""

import os
import secrets
import socket
import struct
import threading
from contextlib import suppress

from launchfit.evidence.standin import messages
from launchfit.evidence.standin.gpu import StandInGpu

ADDRESS_VARIABLE = "LAUNCHFIT_STAND_IN"

_CREDENTIALS = struct.Struct("iII")


class Server:
    """Serves each process on a thread of its own. The GPU answers one question at a time."""

    def __init__(self, gpu: StandInGpu) -> None:
        self._gpu, self._lock = gpu, threading.Lock()
        self._connections: list[tuple[socket.socket, threading.Thread]] = []
        self._failure: BaseException | None = None
        # A name in the abstract namespace has no path, which could be too long or lie under the sandbox.
        self.address = f"launchfit-{secrets.token_hex(16)}"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind("\0" + self.address)
        self._listener.listen(socket.SOMAXCONN)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def close(self) -> None:
        """Stops serving, and raises any error met while answering, since the log may then lack launches."""
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        for connection, thread in self._connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            thread.join()
        if failure := self._failure:
            self._failure = None
            raise failure

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
                pid, user, _ = _CREDENTIALS.unpack(peer)
                # Any user can connect to such a name. Root's program may have dropped its rights.
                if os.geteuid() not in (user, 0):
                    connection.close()
                    continue
                thread = threading.Thread(target=self._serve, args=(connection, pid), daemon=True)
                self._connections.append((connection, thread))
                thread.start()

    def _serve(self, connection: socket.socket, pid: int) -> None:
        with self._lock:
            process = self._gpu.connect(pid)
        try:
            with connection, connection.makefile("rb") as stream, suppress(ConnectionError):
                # A process that is killed while it writes leaves half a message.
                while (line := stream.readline()).endswith(b"\n"):
                    request = messages.decode(line)
                    size = request.size if isinstance(request, messages.Module | messages.Post) else 0
                    attachment = stream.read(size)
                    with self._lock:
                        answer = self._gpu.answer(process, request, attachment)
                    connection.sendall(struct.pack("<Q", len(answer)) + answer)
        except BaseException as error:
            self._failure = error
        finally:
            with self._lock:
                self._gpu.disconnect(process)
