"""The real Dovecot, on loopback and never as root, with certificates of a CA of its own."""

import contextlib
import grp
import os
import pwd
import shutil
import socket
import ssl
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import trustme
from imapclient import IMAPClient

from support.project import PATH, is_running, need, until

PASSWORD = 'pass "word" 1'
_PATH = f"{PATH}:/usr/sbin"
_SETTINGS = """
base_dir = {root}/run
state_dir = {root}/state
log_path = {root}/log
protocols = imap
listen = 127.0.0.1
default_internal_user = {user}
default_internal_group = {group}
default_login_user = {user}
first_valid_uid = 1
auth_failure_delay = 0
auth_mechanisms = plain
mail_location = maildir:{root}/mail/%u
ssl = {tls}
ssl_cert = <{root}/server.pem
ssl_key = <{root}/server.pem
passdb {{
  driver = passwd-file
  args = {root}/passwords
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={root}/mail
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""


class Dovecot:
    def __init__(self, root):
        self.root, self._process = root, None
        self._owner = pwd.getpwnam("nobody") if os.getuid() == 0 else pwd.getpwuid(os.getuid())
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            self.port, self.tls_port = a.getsockname()[1], b.getsockname()[1]
        authority, self.ca_file = trustme.CA(), str(root / "ca.pem")
        authority.cert_pem.write_to_path(self.ca_file)
        issued = authority.issue_cert("127.0.0.1")
        issued.private_key_and_cert_chain_pem.write_to_path(root / "server.pem")
        users = f"desk:{{PLAIN}}{PASSWORD}\nzoe:{{PLAIN}}Paßwört\n"
        (root / "passwords").write_text(users, "utf-8")
        (root / "log").touch()
        for path in (root, *root.iterdir()):
            os.chown(path, self._owner.pw_uid, -1)

    def config(self, **changes):
        """Of a trigger."""
        where = {"host": "127.0.0.1", "port": self.port, "ca_file": self.ca_file}
        config = where | {"user": "desk", "secretRef": "MAIL_PASSWORD"} | changes
        return {key: value for key, value in config.items() if value is not None}

    def start(self, extra="", *, tls="yes"):
        owner, file = self._owner, self.root / "dovecot.conf"
        names = {"user": owner.pw_name, "group": grp.getgrgid(owner.pw_gid).gr_name}
        file.write_text(_SETTINGS.format(**vars(self), **names, tls=tls) + extra + "\n")
        file.chmod(0o644)
        drop = {"user": owner.pw_uid, "group": owner.pw_gid, "extra_groups": []}
        self._process = subprocess.Popen(
            [shutil.which("dovecot", path=_PATH), "-F", "-c", file],
            cwd=self.root,
            env={"PATH": os.defpath},
            **(drop if os.getuid() == 0 else {}),
        )
        until(self._listens)

    def _listens(self):
        assert self._process.poll() is None, self.log
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as to:
            return to.recv(100).startswith(b"* OK")

    def stop(self):
        """As in a crash. Asked to end, it takes seconds and leaves its clients connected."""
        if self._process is not None:
            master = psutil.Process(self._process.pid)
            master.suspend()
            self._kill([*master.children(recursive=True), master])
            self._process.wait()
            self._process = None
            (self.root / "run" / "master.pid").unlink(missing_ok=True)

    def sessions(self):
        found = []
        for child in psutil.Process(self._process.pid).children():
            with contextlib.suppress(psutil.NoSuchProcess):
                found += [child] * (child.name() == "imap" and is_running(child.pid))
        return found

    def drop_connections(self):
        self._kill(self.sessions())

    def _kill(self, processes):
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        until(lambda: not any(is_running(process.pid) for process in processes))

    @property
    def log(self):
        return (self.root / "log").read_text()

    def client(self):
        client = IMAPClient("127.0.0.1", self.port, ssl=False, timeout=60)
        if client.has_capability("STARTTLS"):
            client.starttls(ssl.create_default_context(cafile=self.ca_file))
        client.login("desk", PASSWORD)
        return client

    def deliver(self, *messages, arrived=None):
        """As a mail server does, and so also while Dovecot is down."""
        inbox = self.root / "mail" / "desk"
        for folder in (inbox.parent, inbox, inbox / "tmp", inbox / "new", inbox / "cur"):
            folder.mkdir(exist_ok=True)
            os.chown(folder, self._owner.pw_uid, -1)
        for content in messages:
            seconds, rest = divmod(time.time_ns(), 10**9)
            file = inbox / "tmp" / f"{seconds}.M{rest // 1000:06}P1.test"
            file.write_bytes(content)
            os.chown(file, self._owner.pw_uid, -1)
            os.utime(file, (arrived or seconds,) * 2)
            file.rename(inbox / "new" / file.name)

    def lose_uids(self):
        """While it is down. It then numbers the messages anew, under another UIDVALIDITY."""
        inbox = self.root / "mail" / "desk"
        for file in (*inbox.glob("dovecot*index*"), inbox / "dovecot-uidlist"):
            file.unlink()


@contextlib.contextmanager
def installed():
    """Not in pytest's folder, which `nobody` cannot enter and is too deep for a socket."""
    need("dovecot", _PATH)
    with tempfile.TemporaryDirectory(prefix="sfg-imap-", dir="/tmp") as root:
        server = Dovecot(Path(root))
        try:
            yield server
        finally:
            server.stop()


def letter(subject, sender="ann@example.org"):
    headers = f"From: {sender}\nSubject: {subject}\nDate: Mon, 5 Jan 2026 10:00:00 +0100\n"
    return f"{headers}Message-ID: <{subject}@example.org>\n\nAbout {subject}.\n".encode()
