-- The first three tables index what the runs' own records say. They stand apart from `runs`, so that
-- upgrading a large store reads none of it.

-- The runs that wait for their step's next try.
CREATE TABLE next_tries (run INTEGER PRIMARY KEY, at INTEGER NOT NULL) STRICT;
CREATE INDEX next_tries_by_time ON next_tries (at);

-- The failed runs that nobody has re-run or dismissed.
CREATE TABLE failures (run INTEGER PRIMARY KEY) STRICT;

-- The runs of each concurrency group.
CREATE TABLE queue (
    run INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    -- 0: it has its turn. 1: it has ended, but its step may still be stopping. 2: it waits its turn.
    state INTEGER NOT NULL
) STRICT;
CREATE INDEX queue_in_order ON queue (name, state, run);
CREATE INDEX queue_ended ON queue (run) WHERE state = 1;

CREATE TABLE disabled (workflow TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT;

-- What each agent profile has spent. Pruning leaves it alone.
CREATE TABLE agent_usage (profile TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT;
