"""PostgreSQL carries out what a killed process has already sent, until its sessions end."""

from tests.support import eventually

SESSIONS_OF_THE_VICTIM = """
SELECT count(*) FROM pg_stat_activity
WHERE application_name = 'victim' AND datname = current_database()
"""


def as_victim(location):
    """The location for a process that will be killed, so that its sessions can be told apart."""
    return f"{location}?application_name=victim" if "://" in location else location


def outwait_the_victim(location, sql):
    eventually(lambda: "://" not in location or sql(SESSIONS_OF_THE_VICTIM) == "0")
