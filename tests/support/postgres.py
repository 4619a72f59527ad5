"""A throwaway PostgreSQL on loopback, and a PgBouncer in front of it."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from tests.support import eventually, free_port, missing

AS_USER = {"user": "postgres"} if os.name == "posix" and os.geteuid() == 0 else {}
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class PostgresServer:
    def __enter__(self):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
        if found[-1] is None:
            missing("PostgreSQL")
        self.bin, self.port, self.names = Path(found[-1]).resolve().parent, free_port(), count()
        self.folder = Path(tempfile.mkdtemp(prefix="actors-postgres-"))
        if AS_USER:
            shutil.chown(self.folder, "postgres")
        initdb = [self.bin / "initdb", "data", "-U", "tester", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run([*initdb, "--no-locale"], cwd=self.folder, check=True, **AS_USER, **QUIET)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)

    def start(self):
        server = [self.bin / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port)]
        self.process = subprocess.Popen([*server, "-k", ""], cwd=self.folder, **AS_USER, **QUIET)
        self._await(self.port)

    def stop(self, how=signal.SIGINT):
        """SIGINT is a fast shutdown. SIGQUIT is a crash, and the next start has to recover."""
        self.process.send_signal(how)
        self.process.wait()

    def url(self, database="postgres", port=None):
        return f"postgresql://tester@127.0.0.1:{port or self.port}/{database}"

    def sql(self, url, statements):
        psql = [self.bin / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", url]
        done = subprocess.run(psql, input=statements, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def new_database(self):
        name = f"test_{next(self.names)}"
        self.sql(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    @contextmanager
    def behind_pgbouncer(self, url):
        program = shutil.which("pgbouncer", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
        if program is None:
            missing("PgBouncer")
        port, name = free_port(), url.rsplit("/", 1)[1]
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n{name} = host=127.0.0.1 port={self.port} user=tester\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n"
            "server_round_robin = 1\n"
        )
        (self.folder / "pgbouncer.ini").chmod(0o644)
        command = [program, "pgbouncer.ini"]
        with subprocess.Popen(command, cwd=self.folder, **AS_USER, **QUIET) as bouncer:
            try:
                self._await(port, name)
                yield self.url(name, port)
            finally:
                bouncer.kill()

    def _await(self, port, database="postgres"):
        ready = [self.bin / "pg_isready", "-d", self.url(database, port)]
        eventually(lambda: subprocess.run(ready, **QUIET).returncode == 0)
