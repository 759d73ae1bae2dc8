"""What notifications reach: a webhook on loopback, and a desktop's side of a private D-Bus."""

import contextlib
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from jeepney import HeaderFields, MessageType, new_method_return
from jeepney.bus_messages import message_bus
from jeepney.io.blocking import open_dbus_connection

from support.project import need

_BUS = """<busconfig><listen>unix:tmpdir=/tmp</listen><policy context="default">
<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"""
_ANSWERS = {
    "GetServerInformation": ("ssss", ("test", "test", "1", "1.2")),
    "GetCapabilities": ("as", (["body", "body-markup"],)),
    "Notify": ("u", (1,)),
}


class Hook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.posts, self.faults = [], []
        self.answers = []
        """For the next posts: a status and headers, or None to hang up."""
        self.is_open = threading.Event()
        self.is_open.set()

    def bodies(self, path="/hook"):
        return [json.loads(body) for to, _, body in self.posts if to == path]

    def titles(self):
        return [body["title"] for body in self.bodies()]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hook = self.server
        if self.headers["Content-Type"] != "application/json":
            hook.faults.append(self.headers["Content-Type"])
        body = self.rfile.read(int(self.headers["Content-Length"]))
        answer = hook.answers.pop(0) if hook.answers else (200, {})
        hook.posts.append((self.path, self.headers, body))
        hook.is_open.wait(60)
        if answer is not None:
            self.send_response(answer[0])
            for header in answer[1].items():
                self.send_header(*header)
            with contextlib.suppress(ConnectionError):
                self.end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def desktop(folder):
    """Gives the bus's address, and a list of the app, summary and body of each notification."""
    need("dbus-daemon")
    need("notify-send")
    (settings := folder / "bus.conf").write_text(_BUS)
    command = ["dbus-daemon", f"--config-file={settings}", "--print-address"]
    shown, leave = [], threading.Event()

    def serve(connection):
        while not leave.is_set():
            with contextlib.suppress(TimeoutError):
                call = connection.receive(timeout=0.05)
                if call.header.message_type == MessageType.method_call:
                    member = call.header.fields[HeaderFields.member]
                    if member == "Notify":
                        shown.append((call.body[0], *call.body[3:5]))
                    connection.send(new_method_return(call, *_ANSWERS[member]))

    with contextlib.ExitStack() as stack:
        bus = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(bus.terminate)
        address = bus.stdout.readline().strip()
        connection = stack.enter_context(open_dbus_connection(address))
        connection.send_and_get_reply(message_bus.RequestName("org.freedesktop.Notifications"))
        (thread := threading.Thread(target=serve, args=(connection,))).start()
        stack.callback(thread.join)
        stack.callback(leave.set)
        yield address, shown
