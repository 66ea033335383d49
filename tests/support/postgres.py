"""A PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.upstream import unused_port


def find_programs():
    on_path = shutil.which("initdb")
    found = [Path(on_path).resolve()] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].parent if found else None


class Postgres:
    def __init__(self, programs, durable=False):
        self._programs, self.port, self._durable = programs, unused_port(), durable
        self._folder = Path(tempfile.mkdtemp(prefix="toolglass-pg-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL will not run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-U", "toolglass", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._folder}" + " -F" * (not self._durable)
        self._run("pg_ctl", "-w", "-l", self._folder / "log", "-o", options, "start")

    def stop(self):
        self._run("pg_ctl", "-w", "-m", "fast", "stop")

    def url(self, name):
        return f"postgresql://toolglass@127.0.0.1:{self.port}/{name}"

    @contextmanager
    def frozen(self):
        """It keeps its connections, and answers on none."""
        master = (self._folder / "data" / "postmaster.pid").read_text().split()[0]
        os.kill(int(master), signal.SIGSTOP)
        children = subprocess.run(["pgrep", "-P", master], capture_output=True).stdout.split()
        try:
            for child in children:
                os.kill(int(child), signal.SIGSTOP)
            yield
        finally:
            for one in (*children, master):
                os.kill(int(one), signal.SIGCONT)

    def new_database(self, options=""):
        name = f"t{uuid.uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def remove(self):
        self.stop()
        shutil.rmtree(self._folder)
