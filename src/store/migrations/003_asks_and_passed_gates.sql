-- Asks that are withdrawn once the script that asked has gone. A row goes when its run ends.
CREATE TABLE leases (
    run INTEGER PRIMARY KEY,
    -- How often a remote script has said that it still waits. Null for a local one, which holds a lock instead.
    renewals INTEGER
) STRICT;

-- The newest run that has gone past each gate of each workflow, so that an older one can say so.
CREATE TABLE passed (
    workflow TEXT NOT NULL,
    step TEXT NOT NULL,
    run INTEGER NOT NULL,
    PRIMARY KEY (workflow, step)
) STRICT, WITHOUT ROWID;

-- Only runs newer than an unfinished one can matter. Asks have no file, and nothing to do with each other.
INSERT INTO passed
SELECT runs.state ->> 'workflow', gates.state ->> 'step', max(runs.seq)
FROM gates CROSS JOIN runs ON runs.seq = gates.run
WHERE gates.run > (SELECT min(seq) FROM runs WHERE status IN ('running', 'waiting'))
    AND CASE WHEN json_valid(gates.state) AND json_valid(runs.state) THEN
        gates.state ->> 'status' = 'approved' AND gates.state ->> 'step' IS NOT NULL
        AND runs.state ->> 'file' IS NOT NULL AND runs.state ->> 'workflow' IS NOT NULL
    END
GROUP BY 1, 2;
