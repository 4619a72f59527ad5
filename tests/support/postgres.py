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


def programs():
    """The folder that holds `initdb`. Set ACTORS_TEST_POSTGRES_BIN to try another version."""
    if chosen := os.environ.get("ACTORS_TEST_POSTGRES_BIN"):
        return Path(chosen).resolve()
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    if found[-1] is None:
        missing("PostgreSQL")
    return Path(found[-1]).resolve().parent


class PostgresServer:
    def __enter__(self):
        self.bin, self.port, self.names = programs(), free_port(), count()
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
        # Tests crash the server but never the machine, so what reached the kernel survives. With
        # fsync, a shutdown would spend minutes flushing the files of every test's database.
        server += ["-k", "", "-c", "fsync=off"]
        self.process = subprocess.Popen(server, cwd=self.folder, **AS_USER, **QUIET)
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
    def scratch_database(self):
        """A new database, dropped afterwards: hundreds of them would take gigabytes."""
        url = self.new_database()
        yield url
        self.sql(self.url(), f"DROP DATABASE {url.rsplit('/', 1)[1]} WITH (FORCE)")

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
