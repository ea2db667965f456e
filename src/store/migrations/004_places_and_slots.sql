-- Each folder that the store has been opened in, oldest first. A new one means that it was moved or copied.
CREATE TABLE places (seq INTEGER PRIMARY KEY, path TEXT NOT NULL) STRICT;

-- The latest cron slots that each trigger has dealt with. If the clock goes back, only these are passed over.
CREATE TABLE handled_slots (
    seq INTEGER PRIMARY KEY,
    trigger TEXT NOT NULL,
    slot INTEGER NOT NULL,
    UNIQUE (trigger, slot)
) STRICT;

INSERT INTO handled_slots (trigger, slot) SELECT id, settled_at FROM triggers WHERE settled_at IS NOT NULL;
