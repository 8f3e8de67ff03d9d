"""A node that has run for a year. Until its history is full, each entry adds to the agent's memory."""

import sqlite3
from contextlib import closing

MOST_ENTRIES = 10_000
EARLIER_CARDS = 20


def fill_history(agent):
    """Restarts the agent, after adding the faults of cards that have since been replaced."""
    agent.stop()
    with closing(sqlite3.connect(agent.state_dir / "state.db")) as database, database:
        [(count, last)] = database.execute("SELECT count(*), max(id) FROM history")
        database.executemany(
            "INSERT INTO history VALUES (?, 1767225600, 'fault-opened', ?, 0, '1650000000007', 'ecc_uncorrectable',"
            " '1 uncorrectable ECC error in memory (threshold 0)', 0, 'team/trainer', '', '', '')",
            [
                (last + 1 + number, f"GPU-{0x100 + number % EARLIER_CARDS:08x}-1111-2222-3333-444444444444")
                for number in range(MOST_ENTRIES - count)
            ],
        )
    return agent.start().ready()
