-- The same tables as on PostgreSQL, whose first migration explains them.
-- AUTOINCREMENT, because a seq that was used again would let a stale fence match.
CREATE TABLE ferrite.deliveries (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    due_at REAL NOT NULL,
    lease_until REAL,
    expires_at REAL,
    failed_at REAL,
    priority INTEGER NOT NULL,
    fence INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    failures INTEGER NOT NULL DEFAULT 0,
    lapses INTEGER NOT NULL DEFAULT 0,
    holds_key INTEGER NOT NULL DEFAULT false,
    state TEXT NOT NULL,
    address TEXT NOT NULL,
    destination TEXT NOT NULL,
    queue TEXT NOT NULL,
    key TEXT,
    message_id TEXT NOT NULL,
    type TEXT NOT NULL,
    error_type TEXT,
    error TEXT,
    traceback TEXT,
    line TEXT,
    meta TEXT NOT NULL,
    body BLOB NOT NULL
);

CREATE INDEX ferrite.ready ON ferrite.deliveries (address, priority DESC, seq) WHERE state = 'ready';
CREATE INDEX ferrite.timers ON ferrite.deliveries (due_at, seq)
    WHERE state IN ('scheduled', 'retrying', 'parked');
CREATE INDEX ferrite.retrying ON ferrite.deliveries (due_at) WHERE state = 'retrying';
CREATE INDEX ferrite.scheduled ON ferrite.deliveries (message_id) WHERE state = 'scheduled';
CREATE INDEX ferrite.behind ON ferrite.deliveries (queue, key, due_at, seq) WHERE state = 'behind';
CREATE UNIQUE INDEX ferrite.key_holders ON ferrite.deliveries (queue, key) WHERE holds_key;
CREATE INDEX ferrite.limited ON ferrite.deliveries (line, priority DESC, seq)
    WHERE state = 'limited';
CREATE INDEX ferrite.dead ON ferrite.deliveries (seq) WHERE state = 'dead';
CREATE INDEX ferrite.causes ON ferrite.deliveries (error_type, type, destination, queue, seq)
    WHERE state = 'dead';

CREATE TABLE ferrite.renewals (
    seq INTEGER, fence INTEGER, lease_until REAL NOT NULL, PRIMARY KEY (seq, fence)
) WITHOUT ROWID;

CREATE TABLE ferrite.freed_keys (queue TEXT NOT NULL, key TEXT NOT NULL);

CREATE TRIGGER ferrite.holder_deleted AFTER DELETE ON ferrite.deliveries WHEN OLD.holds_key
BEGIN INSERT INTO ferrite.freed_keys VALUES (OLD.queue, OLD.key); END;

CREATE TRIGGER ferrite.holder_let_go AFTER UPDATE OF holds_key ON ferrite.deliveries
WHEN OLD.holds_key AND NOT NEW.holds_key
BEGIN INSERT INTO ferrite.freed_keys VALUES (OLD.queue, OLD.key); END;

CREATE TABLE ferrite.inbox (receipt BLOB PRIMARY KEY, received_at REAL NOT NULL) WITHOUT ROWID;
CREATE INDEX ferrite.inbox_age ON ferrite.inbox (received_at);

CREATE TABLE ferrite.counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO ferrite.counters VALUES ('subscriptions', 0), ('identity', random());

CREATE TABLE ferrite.subscriptions (
    address TEXT PRIMARY KEY,
    type TEXT NOT NULL,
    destination TEXT NOT NULL,
    queue TEXT NOT NULL,
    identity TEXT NOT NULL,
    former INTEGER NOT NULL,
    recorded_at REAL NOT NULL,
    seen_at REAL NOT NULL
);

CREATE TRIGGER ferrite.subscribed AFTER INSERT ON ferrite.subscriptions
BEGIN UPDATE ferrite.counters SET value = value + 1 WHERE name = 'subscriptions'; END;

CREATE TRIGGER ferrite.unsubscribed AFTER DELETE ON ferrite.subscriptions
BEGIN UPDATE ferrite.counters SET value = value + 1 WHERE name = 'subscriptions'; END;

CREATE TRIGGER ferrite.resubscribed AFTER UPDATE ON ferrite.subscriptions
WHEN (OLD.destination, OLD.queue, OLD.identity, OLD.former)
    <> (NEW.destination, NEW.queue, NEW.identity, NEW.former)
BEGIN UPDATE ferrite.counters SET value = value + 1 WHERE name = 'subscriptions'; END;

CREATE TABLE ferrite.leases (name TEXT PRIMARY KEY, token INTEGER NOT NULL, lease_until REAL NOT NULL);

CREATE TABLE ferrite.lines (
    line TEXT PRIMARY KEY,
    version INTEGER NOT NULL,
    state TEXT NOT NULL,
    check_at REAL NOT NULL,
    address TEXT NOT NULL
);
CREATE INDEX ferrite.lines_due ON ferrite.lines (check_at);

CREATE TABLE ferrite.records (
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    version INTEGER NOT NULL,
    status TEXT NOT NULL,
    body BLOB NOT NULL,
    updated_at REAL NOT NULL,
    expires_at REAL,
    PRIMARY KEY (kind, id)
);
CREATE INDEX ferrite.records_expiry ON ferrite.records (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE ferrite.entries (
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    position INTEGER NOT NULL,
    name TEXT NOT NULL,
    body BLOB NOT NULL,
    created_at REAL NOT NULL,
    PRIMARY KEY (kind, id, position),
    UNIQUE (kind, id, name)
);

CREATE TRIGGER ferrite.record_deleted AFTER DELETE ON ferrite.records
BEGIN DELETE FROM ferrite.entries WHERE kind = OLD.kind AND id = OLD.id; END;
