-- The runs that are assistants' permission requests. It only indexes what their own records say.
CREATE TABLE requests (run INTEGER PRIMARY KEY, conversation TEXT NOT NULL) STRICT;
CREATE INDEX requests_by_conversation ON requests (conversation, run);

-- Standing answers to those requests.
CREATE TABLE rules (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    -- Null for a rule that does not expire.
    until INTEGER,
    state TEXT NOT NULL
) STRICT;
