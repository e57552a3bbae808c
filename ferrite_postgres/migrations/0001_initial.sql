-- Times are seconds since the epoch.
CREATE FUNCTION ferrite.now() RETURNS float8 LANGUAGE sql VOLATILE
RETURN date_part('epoch', clock_timestamp());

-- One message for one destination. Its states:
--   ready      any host may lease it
--   scheduled  not due yet, or keyed and not yet in its key's line
--   behind     in its key's line
--   limited    in the line of a rate or concurrency limit
--   retrying   between attempts
--   parked     between attempts, and counted as settled
--   dead       a dead letter
-- A claim changes no indexed column and half of each page is spare, so claims are HOT updates.
CREATE TABLE ferrite.deliveries (
    seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- The transaction that made it ready.
    turn xid8 NOT NULL DEFAULT pg_current_xact_id(),
    due_at float8 NOT NULL,
    lease_until float8,
    expires_at float8,
    failed_at float8,
    priority int NOT NULL,
    fence int NOT NULL,
    attempts int NOT NULL,
    failures int NOT NULL DEFAULT 0,
    lapses int NOT NULL DEFAULT 0,
    holds_key boolean NOT NULL DEFAULT false,
    state text COLLATE "C" NOT NULL,
    address text COLLATE "C" NOT NULL,
    destination text NOT NULL,
    queue text COLLATE "C" NOT NULL,
    key text COLLATE "C",
    message_id text COLLATE "C" NOT NULL,
    type text NOT NULL,
    meta text NOT NULL,
    body bytea NOT NULL,
    error_type text,
    error text,
    traceback text,
    line text COLLATE "C"
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_cost_delay = 0);

-- The default compression takes most of the time of a large message.
DO $$ BEGIN
    ALTER TABLE ferrite.deliveries ALTER body SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    ALTER TABLE ferrite.deliveries ALTER body SET STORAGE EXTERNAL;
END $$;

CREATE INDEX ready ON ferrite.deliveries (address, (-priority), turn, seq) WHERE state = 'ready';
CREATE INDEX timers ON ferrite.deliveries (due_at, seq)
    WHERE state IN ('scheduled', 'retrying', 'parked');
CREATE INDEX retrying ON ferrite.deliveries (due_at) WHERE state = 'retrying';
CREATE INDEX scheduled ON ferrite.deliveries (message_id) WHERE state = 'scheduled';
CREATE INDEX behind ON ferrite.deliveries (queue, key, due_at, seq) WHERE state = 'behind';
CREATE UNIQUE INDEX key_holders ON ferrite.deliveries (queue, key) WHERE holds_key;
CREATE INDEX limited ON ferrite.deliveries (line, priority DESC, seq) WHERE state = 'limited';
CREATE INDEX dead ON ferrite.deliveries (seq) WHERE state = 'dead';
CREATE INDEX causes ON ferrite.deliveries (error_type, type, destination, queue, seq)
    WHERE state = 'dead';

CREATE FUNCTION ferrite.take_turn() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.turn := pg_current_xact_id();
    RETURN NEW;
END $$;

CREATE TRIGGER made_ready BEFORE UPDATE OF state ON ferrite.deliveries FOR EACH ROW
WHEN (NEW.state = 'ready' AND OLD.state <> 'ready') EXECUTE FUNCTION ferrite.take_turn();

-- Leases that last beyond their delivery's lease_until. If renewing wrote to the delivery, a slow
-- handler at REPEATABLE READ or SERIALIZABLE could never complete it.
CREATE TABLE ferrite.renewals (
    seq bigint, fence int, lease_until float8 NOT NULL, PRIMARY KEY (seq, fence)
) WITH (fillfactor = 50);

-- Keys whose holder has gone, until advance() passes them on. A trigger notes them, so that no
-- way of removing a holder can strand its line.
CREATE TABLE ferrite.freed_keys (queue text COLLATE "C" NOT NULL, key text COLLATE "C" NOT NULL);

CREATE FUNCTION ferrite.free_key() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ferrite.freed_keys VALUES (OLD.queue, OLD.key);
    RETURN NULL;
END $$;

CREATE TRIGGER holder_deleted AFTER DELETE ON ferrite.deliveries
FOR EACH ROW WHEN (OLD.holds_key) EXECUTE FUNCTION ferrite.free_key();
CREATE TRIGGER holder_let_go AFTER UPDATE OF holds_key ON ferrite.deliveries
FOR EACH ROW WHEN (OLD.holds_key AND NOT NEW.holds_key) EXECUTE FUNCTION ferrite.free_key();

CREATE TABLE ferrite.inbox (receipt bytea PRIMARY KEY, received_at float8 NOT NULL);
CREATE INDEX inbox_age ON ferrite.inbox (received_at);

-- subscriptions: their version. advances: the lock of advance(). identity: tells stores apart.
CREATE TABLE ferrite.counters (name text COLLATE "C" PRIMARY KEY, value bigint NOT NULL);
INSERT INTO ferrite.counters
VALUES ('subscriptions', 0), ('advances', 0), ('identity', (random() * 9e15)::bigint);

CREATE TABLE ferrite.subscriptions (
    address text COLLATE "C" PRIMARY KEY,
    type text NOT NULL,
    destination text NOT NULL,
    queue text NOT NULL,
    identity text NOT NULL,
    former boolean NOT NULL,
    recorded_at float8 NOT NULL,
    seen_at float8 NOT NULL
);

CREATE FUNCTION ferrite.count_subscriptions() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP <> 'UPDATE' OR (OLD.destination, OLD.queue, OLD.identity, OLD.former)
        <> (NEW.destination, NEW.queue, NEW.identity, NEW.former) THEN
        UPDATE ferrite.counters SET value = value + 1 WHERE name = 'subscriptions';
    END IF;
    RETURN NULL;
END $$;

-- Writers queue up before they lock any row, so hosts that start together cannot deadlock.
CREATE FUNCTION ferrite.lock_subscriptions() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM ferrite.counters WHERE name = 'subscriptions' FOR NO KEY UPDATE;
    RETURN NULL;
END $$;

CREATE TRIGGER changing BEFORE INSERT OR UPDATE OR DELETE ON ferrite.subscriptions
FOR EACH STATEMENT EXECUTE FUNCTION ferrite.lock_subscriptions();
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON ferrite.subscriptions
FOR EACH ROW EXECUTE FUNCTION ferrite.count_subscriptions();

CREATE TABLE ferrite.leases (name text PRIMARY KEY, token bigint NOT NULL, lease_until float8 NOT NULL);

-- One limit of one handler for one key: who has its slots, and when to look at it next.
CREATE TABLE ferrite.lines (
    line text COLLATE "C" PRIMARY KEY,
    version bigint NOT NULL,
    state text NOT NULL,
    check_at float8 NOT NULL,
    address text COLLATE "C" NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_cost_delay = 0);
CREATE INDEX lines_due ON ferrite.lines (check_at);

CREATE TABLE ferrite.records (
    kind text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    version bigint NOT NULL,
    status text NOT NULL,
    body bytea NOT NULL,
    updated_at float8 NOT NULL,
    expires_at float8,
    PRIMARY KEY (kind, id)
) WITH (fillfactor = 80);
CREATE INDEX records_expiry ON ferrite.records (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE ferrite.entries (
    kind text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    position bigint NOT NULL,
    name text COLLATE "C" NOT NULL,
    body bytea NOT NULL,
    created_at float8 NOT NULL,
    PRIMARY KEY (kind, id, position),
    UNIQUE (kind, id, name)
);

-- The functions below fix their plans. These tables swing between empty and huge faster than
-- statistics follow, and a plan made for an empty table scans the whole of a huge one.
-- Their `now` is NULL unless a test has stopped the clock. They raise FE001 for a lost lease and
-- FE002 for a conflict.

CREATE FUNCTION ferrite.drop_entries() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off AS $$
BEGIN
    DELETE FROM ferrite.entries WHERE kind = OLD.kind AND id = OLD.id;
    RETURN NULL;
END $$;

CREATE TRIGGER deleted AFTER DELETE ON ferrite.records
FOR EACH ROW EXECUTE FUNCTION ferrite.drop_entries();

CREATE FUNCTION ferrite.first_state(due_at float8, key text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN due_at IS NULL AND key IS NULL THEN 'ready' ELSE 'scheduled' END;

-- False if the inbox has the receipt already.
CREATE FUNCTION ferrite.admit(receipt bytea, now float8) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ferrite.inbox VALUES (receipt, coalesce(now, ferrite.now())) ON CONFLICT DO NOTHING;
    RETURN FOUND;
END $$;

-- Gives each delivery's seq, or NULL for one that the inbox had.
CREATE FUNCTION ferrite.add(
    now float8, lease float8, message_ids text[], types text[], metas text[], bodies bytea[],
    keys text[], priorities int[], expiries float8[], addresses text[], destinations text[],
    queues text[], dues float8[], receipts bytea[], leases boolean[]
) RETURNS bigint[] LANGUAGE plpgsql SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    real_now float8 := ferrite.now();
    admitted boolean[] := ARRAY(
        SELECT receipt IS NULL OR ferrite.admit(receipt, now) FROM unnest(receipts) AS receipt
    );
    seqs bigint[];
BEGIN
    WITH added AS (
        INSERT INTO ferrite.deliveries (
            message_id, type, meta, body, key, priority, expires_at, address, destination, queue,
            due_at, state, fence, attempts, lease_until
        ) SELECT
            message_id, type, meta, body, key, priority, expires_at, address, destination, queue,
            greatest(due_at, coalesce(now, real_now)), ferrite.first_state(due_at, key),
            leased::int, leased::int, CASE WHEN leased THEN real_now + lease END
        FROM (  -- unnest in FROM would copy the bodies, and spill large ones to disk.
            SELECT unnest(message_ids), unnest(types), unnest(metas), unnest(bodies), unnest(keys),
                unnest(priorities), unnest(expiries), unnest(addresses), unnest(destinations),
                unnest(queues), unnest(dues), unnest(leases), unnest(admitted)
        ) AS input (
            message_id, type, meta, body, key, priority, expires_at, address, destination, queue,
            due_at, leased, is_new
        )
        WHERE is_new RETURNING seq
    )
    SELECT array_agg(seq ORDER BY seq) INTO seqs FROM added;
    IF true = ALL(admitted) THEN
        RETURN seqs;
    END IF;
    RETURN ARRAY(
        SELECT CASE WHEN is_new THEN seqs[sum(is_new::int) OVER (ORDER BY place)] END
        FROM unnest(admitted) WITH ORDINALITY AS input (is_new, place) ORDER BY place
    );
END $$;

-- A handler's own commit mostly adds one delivery and completes one, and arrays would double the
-- cost of each. So add and complete have a form for one.
CREATE FUNCTION ferrite.add_one(
    now float8, lease float8, message_id text, type text, meta text, body bytea, key text,
    priority int, expires_at float8, address text, destination text, queue text, due_at float8,
    receipt bytea, leased boolean, OUT seqs bigint[]
) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ferrite.deliveries (
        message_id, type, meta, body, key, priority, expires_at, address, destination, queue,
        due_at, state, fence, attempts, lease_until
    ) SELECT
        message_id, type, meta, body, key, priority, expires_at, address, destination, queue,
        greatest(due_at, coalesce(now, ferrite.now())), ferrite.first_state(due_at, key),
        leased::int, leased::int, CASE WHEN leased THEN ferrite.now() + lease END
    WHERE receipt IS NULL OR ferrite.admit(receipt, now)
    RETURNING ARRAY[seq] INTO seqs;
    IF NOT FOUND THEN
        seqs := '{NULL}';
    END IF;
END $$;

CREATE FUNCTION ferrite.complete_one(done bigint, held int) RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off AS $$
BEGIN
    DELETE FROM ferrite.deliveries WHERE seq = done AND fence = held;
    IF NOT FOUND THEN
        RAISE 'lease lost' USING ERRCODE = 'FE001';
    END IF;
    RETURN true;
END $$;

-- `seqs` must be ascending, so that width_bucket finds each by binary search.
CREATE FUNCTION ferrite.complete(seqs bigint[], fences int[]) RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    deleted int;
BEGIN
    -- No join, whose order the planner could turn round on a table that it believes empty.
    DELETE FROM ferrite.deliveries
    WHERE seq = ANY(seqs) AND fence = fences[width_bucket(seq, seqs)];
    GET DIAGNOSTICS deleted = ROW_COUNT;
    IF deleted < cardinality(seqs) THEN
        RAISE 'lease lost' USING ERRCODE = 'FE001';
    END IF;
    RETURN true;
END $$;

-- An action that gives up the lease also raises the fence, so that writing it
-- a second time, after a commit whose outcome was unknown, changes nothing.
CREATE FUNCTION ferrite.settle(
    now float8, seqs bigint[], fences int[], actions text[], dues float8[],
    error_types text[], errors text[], tracebacks text[]
) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    it record;
BEGIN
    now := coalesce(now, ferrite.now());
    FOR it IN
        SELECT * FROM unnest(seqs, fences, actions, dues, error_types, errors, tracebacks)
        AS input (seq, fence, action, due_at, error_type, error, traceback)
    LOOP
        IF it.action = 'wake' THEN
            UPDATE ferrite.deliveries SET state = 'ready', due_at = least(due_at, now)
            WHERE seq = it.seq AND (state = 'parked' OR state = 'retrying') IS TRUE;
            CONTINUE;
        ELSIF it.action IN ('hold', 'accuse', 'acquit') THEN
            UPDATE ferrite.deliveries
            SET lapses = (lapses + (it.action = 'accuse')::int) * (it.action <> 'acquit')::int,
                expires_at = CASE WHEN it.action <> 'acquit' THEN expires_at END
            WHERE seq = it.seq AND fence = it.fence;
        ELSE
            UPDATE ferrite.deliveries SET
                state = CASE
                    WHEN it.action IN ('dead', 'dead_free') THEN 'dead'
                    WHEN it.due_at IS NULL THEN 'ready'
                    WHEN it.action = 'park' THEN 'parked'
                    ELSE 'retrying' END,
                due_at = coalesce(it.due_at, due_at), lease_until = NULL, fence = fence + 1,
                lapses = 0, holds_key = holds_key AND it.action <> 'dead_free',
                attempts = attempts - (it.error IS NULL)::int,
                failures = failures + (it.error IS NOT NULL)::int,
                failed_at = CASE WHEN it.error IS NULL THEN failed_at ELSE now END,
                error_type = coalesce(it.error_type, error_type),
                error = coalesce(it.error, error), traceback = coalesce(it.traceback, traceback)
            WHERE seq = it.seq AND fence = it.fence;
        END IF;
        IF NOT FOUND THEN
            RAISE 'lease lost' USING ERRCODE = 'FE001';
        END IF;
    END LOOP;
    RETURN true;
END $$;

CREATE FUNCTION ferrite.save(
    now float8, kinds text[], ids text[], versions bigint[], statuses text[], bodies bytea[],
    expiries float8[]
) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    it record;
BEGIN
    now := coalesce(now, ferrite.now());
    FOR it IN
        SELECT * FROM unnest(kinds, ids, versions, statuses, bodies, expiries)
        AS input (kind, id, version, status, body, expires_at)
        ORDER BY kind, id, version  -- One locking order for every writer.
    LOOP
        IF it.version = 0 THEN
            INSERT INTO ferrite.records
            VALUES (it.kind, it.id, 1, it.status, it.body, now, it.expires_at)
            ON CONFLICT DO NOTHING;
        ELSE
            UPDATE ferrite.records
            SET version = version + 1, status = it.status, body = it.body, updated_at = now,
                expires_at = it.expires_at
            WHERE kind = it.kind AND id = it.id AND version = it.version;
        END IF;
        IF NOT FOUND THEN
            RAISE 'record changed' USING ERRCODE = 'FE002';
        END IF;
    END LOOP;
    RETURN true;
END $$;

-- Positions come from the log, not a sequence, so that a reader's offset never skips an entry.
CREATE FUNCTION ferrite.append(now float8, kinds text[], ids text[], names text[], bodies bytea[])
RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
DECLARE
    it record;
    last bigint;
BEGIN
    now := coalesce(now, ferrite.now());
    FOR it IN SELECT * FROM unnest(kinds, ids, names, bodies) AS input (kind, id, name, body) LOOP
        SELECT position INTO last FROM ferrite.entries
        WHERE kind = it.kind AND id = it.id ORDER BY position DESC LIMIT 1;
        INSERT INTO ferrite.entries
        VALUES (it.kind, it.id, coalesce(last, 0) + 1, it.name, it.body, now)
        ON CONFLICT DO NOTHING;
        IF NOT FOUND THEN
            RAISE 'log changed' USING ERRCODE = 'FE002';
        END IF;
    END LOOP;
    RETURN true;
END $$;

-- The turn below which an address has no ready row of priority 0, and never will.
CREATE FUNCTION ferrite.floor(wanted text, known xid8) RETURNS xid8 LANGUAGE plpgsql
SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
BEGIN
    RETURN least(pg_snapshot_xmin(pg_current_snapshot()), (
        SELECT turn FROM ferrite.deliveries
        WHERE state = 'ready' AND address = wanted AND -priority = 0 AND turn >= known
        ORDER BY turn LIMIT 1
    ));
END $$;

CREATE FUNCTION ferrite.claim(
    lease float8, addresses text[], lanes int[], limits int[], transactionals boolean[],
    floors xid8[], transactional_limit int, held bigint[]
) RETURNS SETOF ferrite.deliveries LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    now float8 := ferrite.now();
    chosen bigint[];
BEGIN
    SELECT array_agg(seq) INTO chosen FROM (
        SELECT seq, transactional,
               row_number() OVER (PARTITION BY transactional ORDER BY place, seq) AS rank
        FROM (
            SELECT d.seq, want.most, want.transactional, row_number() OVER (
                PARTITION BY want.lane ORDER BY d.priority DESC, d.turn, d.seq
            ) AS place
            FROM unnest(addresses, lanes, limits, transactionals, floors)
                AS want (address, lane, most, transactional, floor),
            LATERAL (
                -- Three stretches of the index, so that the floor can bound the usual one.
                SELECT found.* FROM (VALUES
                    (-2147483647, '0'::xid8, -1), (0, want.floor, 0), (1, '0', 2147483647)
                ) AS stretch (first, floor, last), LATERAL (
                    SELECT seq, priority, turn FROM ferrite.deliveries AS own
                    WHERE state = 'ready' AND address = want.address
                      AND (-priority, turn) >= (stretch.first, stretch.floor)
                      AND -priority <= stretch.last
                      AND (lease_until IS NULL OR (
                          lease_until < now AND seq <> ALL(held) AND NOT EXISTS (
                              SELECT FROM ferrite.renewals AS r
                              WHERE (r.seq, r.fence) = (own.seq, own.fence) AND r.lease_until >= now
                          )
                      ))
                    ORDER BY -priority, turn, seq LIMIT want.most
                    FOR NO KEY UPDATE SKIP LOCKED
                ) AS found
                LIMIT want.most
            ) AS d
        ) AS found
        WHERE place <= most
    ) AS fitting
    WHERE NOT transactional OR rank <= transactional_limit;

    IF chosen IS NOT NULL THEN
        RETURN QUERY
        UPDATE ferrite.deliveries
        SET fence = fence + 1, attempts = attempts + 1, lease_until = now + lease,
            lapses = lapses + (lease_until IS NOT NULL AND lapses < 2)::int
        WHERE seq = ANY(chosen)
        RETURNING *;
    END IF;
END $$;

CREATE FUNCTION ferrite.renew(lease float8, seqs bigint[], fences int[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ferrite.renewals SELECT DISTINCT *, (SELECT ferrite.now()) + lease FROM unnest(seqs, fences)
    ON CONFLICT (seq, fence) DO UPDATE SET lease_until = excluded.lease_until;
END $$;

-- Every change to a key's line happens here, one call at a time. Senders and handlers only leave
-- rows for it to find, so they take no lock on the key, and a late commit is never missed.
CREATE FUNCTION ferrite.advance(now float8, OUT addresses text[], OUT next_due float8)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    queues text[];
    keys text[];
    line record;
    next_address text;
BEGIN
    now := coalesce(now, ferrite.now());
    addresses := '{}';
    SELECT min(due_at) INTO next_due FROM ferrite.deliveries
    WHERE state IN ('scheduled', 'retrying', 'parked');
    IF (next_due IS NULL OR next_due > now) AND NOT EXISTS (SELECT FROM ferrite.freed_keys) THEN
        RETURN;
    END IF;
    -- An update, not an advisory lock: under REPEATABLE READ a stale snapshot then fails.
    UPDATE ferrite.counters SET value = value + 1 WHERE name = 'advances';

    WITH moved AS (
        UPDATE ferrite.deliveries
        SET state = CASE WHEN key IS NULL OR holds_key THEN 'ready' ELSE 'behind' END
        WHERE seq = ANY(ARRAY(
            SELECT seq FROM ferrite.deliveries
            WHERE state IN ('scheduled', 'retrying', 'parked') AND due_at <= now
            ORDER BY due_at, seq LIMIT 1000 FOR NO KEY UPDATE
        ))
        RETURNING state, address, queue, key
    )
    SELECT coalesce(array_agg(DISTINCT address) FILTER (WHERE state = 'ready'), '{}'),
           array_agg(queue) FILTER (WHERE state = 'behind'),
           array_agg(key) FILTER (WHERE state = 'behind')
    INTO addresses, queues, keys FROM moved;

    FOR line IN
        WITH freed AS (DELETE FROM ferrite.freed_keys RETURNING queue, key)
        SELECT queue, key FROM freed UNION SELECT * FROM unnest(queues, keys)
    LOOP
        CONTINUE WHEN EXISTS (
            SELECT FROM ferrite.deliveries WHERE holds_key AND queue = line.queue AND key = line.key
        );
        UPDATE ferrite.deliveries SET state = 'ready', holds_key = true
        WHERE seq = (
            SELECT seq FROM ferrite.deliveries
            WHERE state = 'behind' AND queue = line.queue AND key = line.key
            ORDER BY due_at, seq LIMIT 1 FOR NO KEY UPDATE
        )
        RETURNING address INTO next_address;
        IF FOUND AND next_address <> ALL(addresses) THEN
            addresses := array_append(addresses, next_address);
        END IF;
    END LOOP;

    SELECT min(due_at) INTO next_due FROM ferrite.deliveries
    WHERE state IN ('scheduled', 'retrying', 'parked');
END $$;
