SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA ferrite;

CREATE SCHEMA ferrite_queues;

CREATE FUNCTION ferrite.add(now double precision, lease double precision, message_ids text[], types text[], metas text[], bodies bytea[], keys text[], priorities integer[], expiries double precision[], addresses text[], destinations text[], queues text[], dues double precision[], receipts bytea[], leases boolean[]) RETURNS bigint[]
    LANGUAGE plpgsql
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    real_now float8 := "ferrite".now();
    admitted boolean[] := ARRAY(
        SELECT receipt IS NULL OR "ferrite".admit(receipt, now) FROM unnest(receipts) AS receipt
    );
    seqs bigint[];
BEGIN
    WITH added AS (
        INSERT INTO "ferrite".deliveries (
            message_id, type, meta, body, key, priority, expires_at, address, destination, queue,
            due_at, state, fence, attempts, lease_until
        ) SELECT
            message_id, type, meta, body, key, priority, expires_at, address, destination, queue,
            greatest(due_at, coalesce(now, real_now)), "ferrite".first_state(due_at, key),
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

CREATE FUNCTION ferrite.add_one(now double precision, lease double precision, message_id text, type text, meta text, body bytea, key text, priority integer, expires_at double precision, address text, destination text, queue text, due_at double precision, receipt bytea, leased boolean, OUT seqs bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO "ferrite".deliveries (
        message_id, type, meta, body, key, priority, expires_at, address, destination, queue,
        due_at, state, fence, attempts, lease_until
    ) SELECT
        message_id, type, meta, body, key, priority, expires_at, address, destination, queue,
        greatest(due_at, coalesce(now, "ferrite".now())), "ferrite".first_state(due_at, key),
        leased::int, leased::int, CASE WHEN leased THEN "ferrite".now() + lease END
    WHERE receipt IS NULL OR "ferrite".admit(receipt, now)
    RETURNING ARRAY[seq] INTO seqs;
    IF NOT FOUND THEN
        seqs := '{NULL}';
    END IF;
END $$;

CREATE FUNCTION ferrite.admit(receipt bytea, now double precision) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO "ferrite".inbox VALUES (receipt, coalesce(now, "ferrite".now())) ON CONFLICT DO NOTHING;
    RETURN FOUND;
END $$;

CREATE FUNCTION ferrite.advance(now double precision, OUT addresses text[], OUT next_due double precision) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    queues text[];
    keys text[];
    line record;
    next_address text;
BEGIN
    now := coalesce(now, "ferrite".now());
    addresses := '{}';
    SELECT min(due_at) INTO next_due FROM "ferrite".deliveries
    WHERE state IN ('scheduled', 'retrying', 'parked');
    IF (next_due IS NULL OR next_due > now) AND NOT EXISTS (SELECT FROM "ferrite".freed_keys) THEN
        RETURN;
    END IF;
    -- An update, not an advisory lock: under REPEATABLE READ a stale snapshot then fails.
    UPDATE "ferrite".counters SET value = value + 1 WHERE name = 'advances';

    WITH moved AS (
        UPDATE "ferrite".deliveries
        SET state = CASE WHEN key IS NULL OR holds_key THEN 'ready' ELSE 'behind' END
        WHERE seq = ANY(ARRAY(
            SELECT seq FROM "ferrite".deliveries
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
        WITH freed AS (DELETE FROM "ferrite".freed_keys RETURNING queue, key)
        SELECT queue, key FROM freed UNION SELECT * FROM unnest(queues, keys)
    LOOP
        CONTINUE WHEN EXISTS (
            SELECT FROM "ferrite".deliveries WHERE holds_key AND queue = line.queue AND key = line.key
        );
        UPDATE "ferrite".deliveries SET state = 'ready', holds_key = true
        WHERE seq = (
            SELECT seq FROM "ferrite".deliveries
            WHERE state = 'behind' AND queue = line.queue AND key = line.key
            ORDER BY due_at, seq LIMIT 1 FOR NO KEY UPDATE
        )
        RETURNING address INTO next_address;
        IF FOUND AND next_address <> ALL(addresses) THEN
            addresses := array_append(addresses, next_address);
        END IF;
    END LOOP;

    SELECT min(due_at) INTO next_due FROM "ferrite".deliveries
    WHERE state IN ('scheduled', 'retrying', 'parked');
END $$;

CREATE FUNCTION ferrite.append(now double precision, kinds text[], ids text[], names text[], bodies bytea[]) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    it record;
    last bigint;
BEGIN
    now := coalesce(now, "ferrite".now());
    FOR it IN SELECT * FROM unnest(kinds, ids, names, bodies) AS input (kind, id, name, body) LOOP
        SELECT position INTO last FROM "ferrite".entries
        WHERE kind = it.kind AND id = it.id ORDER BY position DESC LIMIT 1;
        INSERT INTO "ferrite".entries
        VALUES (it.kind, it.id, coalesce(last, 0) + 1, it.name, it.body, now)
        ON CONFLICT DO NOTHING;
        IF NOT FOUND THEN
            RAISE 'log changed' USING ERRCODE = 'FE002';
        END IF;
    END LOOP;
    RETURN true;
END $$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE ferrite.deliveries (
    seq bigint NOT NULL,
    turn xid8 DEFAULT pg_current_xact_id() NOT NULL,
    due_at double precision NOT NULL,
    lease_until double precision,
    expires_at double precision,
    failed_at double precision,
    priority integer NOT NULL,
    fence integer NOT NULL,
    attempts integer NOT NULL,
    failures integer DEFAULT 0 NOT NULL,
    lapses integer DEFAULT 0 NOT NULL,
    holds_key boolean DEFAULT false NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    address text NOT NULL COLLATE pg_catalog."C",
    destination text NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C",
    message_id text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL,
    meta text NOT NULL,
    body bytea NOT NULL,
    error_type text,
    error text,
    traceback text,
    line text COLLATE pg_catalog."C"
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_delay='0');
ALTER TABLE ONLY ferrite.deliveries ALTER COLUMN body SET COMPRESSION lz4;

CREATE FUNCTION ferrite.claim(lease double precision, addresses text[], lanes integer[], limits integer[], transactionals boolean[], floors xid8[], transactional_limit integer, held bigint[]) RETURNS SETOF ferrite.deliveries
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    now float8 := "ferrite".now();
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
                    SELECT seq, priority, turn FROM "ferrite".deliveries AS own
                    WHERE state = 'ready' AND address = want.address
                      AND (-priority, turn) >= (stretch.first, stretch.floor)
                      AND -priority <= stretch.last
                      AND (lease_until IS NULL OR (
                          lease_until < now AND seq <> ALL(held) AND NOT EXISTS (
                              SELECT FROM "ferrite".renewals AS r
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
        UPDATE "ferrite".deliveries
        SET fence = fence + 1, attempts = attempts + 1, lease_until = now + lease,
            lapses = lapses + (lease_until IS NOT NULL AND lapses < 2)::int
        WHERE seq = ANY(chosen)
        RETURNING *;
    END IF;
END $$;

CREATE FUNCTION ferrite.complete(seqs bigint[], fences integer[]) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    deleted int;
BEGIN
    -- No join, whose order the planner could turn round on a table that it believes empty.
    DELETE FROM "ferrite".deliveries
    WHERE seq = ANY(seqs) AND fence = fences[width_bucket(seq, seqs)];
    GET DIAGNOSTICS deleted = ROW_COUNT;
    IF deleted < cardinality(seqs) THEN
        RAISE 'lease lost' USING ERRCODE = 'FE001';
    END IF;
    RETURN true;
END $$;

CREATE FUNCTION ferrite.complete_one(done bigint, held integer) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    DELETE FROM "ferrite".deliveries WHERE seq = done AND fence = held;
    IF NOT FOUND THEN
        RAISE 'lease lost' USING ERRCODE = 'FE001';
    END IF;
    RETURN true;
END $$;

CREATE FUNCTION ferrite.count_subscriptions() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF TG_OP <> 'UPDATE' OR (OLD.destination, OLD.queue, OLD.identity, OLD.former)
        <> (NEW.destination, NEW.queue, NEW.identity, NEW.former) THEN
        UPDATE "ferrite".counters SET value = value + 1 WHERE name = 'subscriptions';
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION ferrite.drop_entries() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    DELETE FROM "ferrite".entries WHERE kind = OLD.kind AND id = OLD.id;
    RETURN NULL;
END $$;

CREATE FUNCTION ferrite.first_state(due_at double precision, key text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN ((due_at IS NULL) AND (key IS NULL)) THEN 'ready'::text ELSE 'scheduled'::text END;

CREATE FUNCTION ferrite.floor(wanted text, known xid8) RETURNS xid8
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    RETURN least(pg_snapshot_xmin(pg_current_snapshot()), (
        SELECT turn FROM "ferrite".deliveries
        WHERE state = 'ready' AND address = wanted AND -priority = 0 AND turn >= known
        ORDER BY turn LIMIT 1
    ));
END $$;

CREATE FUNCTION ferrite.free_key() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO "ferrite".freed_keys VALUES (OLD.queue, OLD.key);
    RETURN NULL;
END $$;

CREATE FUNCTION ferrite.lock_subscriptions() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM FROM "ferrite".counters WHERE name = 'subscriptions' FOR NO KEY UPDATE;
    RETURN NULL;
END $$;

CREATE FUNCTION ferrite.now() RETURNS double precision
    LANGUAGE sql
    RETURN date_part('epoch'::text, clock_timestamp());

CREATE FUNCTION ferrite.renew(lease double precision, seqs bigint[], fences integer[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO "ferrite".renewals SELECT DISTINCT *, (SELECT "ferrite".now()) + lease FROM unnest(seqs, fences)
    ON CONFLICT (seq, fence) DO UPDATE SET lease_until = excluded.lease_until;
END $$;

CREATE FUNCTION ferrite.save(now double precision, kinds text[], ids text[], versions bigint[], statuses text[], bodies bytea[], expiries double precision[]) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    it record;
BEGIN
    now := coalesce(now, "ferrite".now());
    FOR it IN
        SELECT * FROM unnest(kinds, ids, versions, statuses, bodies, expiries)
        AS input (kind, id, version, status, body, expires_at)
        ORDER BY kind, id, version  -- One locking order for every writer.
    LOOP
        IF it.version = 0 THEN
            INSERT INTO "ferrite".records
            VALUES (it.kind, it.id, 1, it.status, it.body, now, it.expires_at)
            ON CONFLICT DO NOTHING;
        ELSE
            UPDATE "ferrite".records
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

CREATE FUNCTION ferrite.settle(now double precision, seqs bigint[], fences integer[], actions text[], dues double precision[], error_types text[], errors text[], tracebacks text[]) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    it record;
BEGIN
    now := coalesce(now, "ferrite".now());
    FOR it IN
        SELECT * FROM unnest(seqs, fences, actions, dues, error_types, errors, tracebacks)
        AS input (seq, fence, action, due_at, error_type, error, traceback)
    LOOP
        IF it.action = 'wake' THEN
            UPDATE "ferrite".deliveries SET state = 'ready', due_at = least(due_at, now)
            WHERE seq = it.seq AND (state = 'parked' OR state = 'retrying') IS TRUE;
            CONTINUE;
        ELSIF it.action IN ('hold', 'accuse', 'acquit') THEN
            UPDATE "ferrite".deliveries
            SET lapses = (lapses + (it.action = 'accuse')::int) * (it.action <> 'acquit')::int,
                expires_at = CASE WHEN it.action <> 'acquit' THEN expires_at END
            WHERE seq = it.seq AND fence = it.fence;
        ELSE
            UPDATE "ferrite".deliveries SET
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

CREATE FUNCTION ferrite.take_turn() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    NEW.turn := pg_current_xact_id();
    RETURN NEW;
END $$;

CREATE FUNCTION ferrite_queues.add(now double precision, lease double precision, message_ids text[], types text[], metas text[], bodies bytea[], keys text[], priorities integer[], expiries double precision[], addresses text[], destinations text[], queues text[], dues double precision[], receipts bytea[], leases boolean[]) RETURNS bigint[]
    LANGUAGE plpgsql
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    real_now float8 := "ferrite_queues".now();
    admitted boolean[] := ARRAY(
        SELECT receipt IS NULL OR "ferrite_queues".admit(receipt, now) FROM unnest(receipts) AS receipt
    );
    seqs bigint[];
BEGIN
    WITH added AS (
        INSERT INTO "ferrite_queues".deliveries (
            message_id, type, meta, body, key, priority, expires_at, address, destination, queue,
            due_at, state, fence, attempts, lease_until
        ) SELECT
            message_id, type, meta, body, key, priority, expires_at, address, destination, queue,
            greatest(due_at, coalesce(now, real_now)), "ferrite_queues".first_state(due_at, key),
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

CREATE FUNCTION ferrite_queues.add_one(now double precision, lease double precision, message_id text, type text, meta text, body bytea, key text, priority integer, expires_at double precision, address text, destination text, queue text, due_at double precision, receipt bytea, leased boolean, OUT seqs bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO "ferrite_queues".deliveries (
        message_id, type, meta, body, key, priority, expires_at, address, destination, queue,
        due_at, state, fence, attempts, lease_until
    ) SELECT
        message_id, type, meta, body, key, priority, expires_at, address, destination, queue,
        greatest(due_at, coalesce(now, "ferrite_queues".now())), "ferrite_queues".first_state(due_at, key),
        leased::int, leased::int, CASE WHEN leased THEN "ferrite_queues".now() + lease END
    WHERE receipt IS NULL OR "ferrite_queues".admit(receipt, now)
    RETURNING ARRAY[seq] INTO seqs;
    IF NOT FOUND THEN
        seqs := '{NULL}';
    END IF;
END $$;

CREATE FUNCTION ferrite_queues.admit(receipt bytea, now double precision) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO "ferrite_queues".inbox VALUES (receipt, coalesce(now, "ferrite_queues".now())) ON CONFLICT DO NOTHING;
    RETURN FOUND;
END $$;

CREATE FUNCTION ferrite_queues.advance(now double precision, OUT addresses text[], OUT next_due double precision) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    queues text[];
    keys text[];
    line record;
    next_address text;
BEGIN
    now := coalesce(now, "ferrite_queues".now());
    addresses := '{}';
    SELECT min(due_at) INTO next_due FROM "ferrite_queues".deliveries
    WHERE state IN ('scheduled', 'retrying', 'parked');
    IF (next_due IS NULL OR next_due > now) AND NOT EXISTS (SELECT FROM "ferrite_queues".freed_keys) THEN
        RETURN;
    END IF;
    -- An update, not an advisory lock: under REPEATABLE READ a stale snapshot then fails.
    UPDATE "ferrite_queues".counters SET value = value + 1 WHERE name = 'advances';

    WITH moved AS (
        UPDATE "ferrite_queues".deliveries
        SET state = CASE WHEN key IS NULL OR holds_key THEN 'ready' ELSE 'behind' END
        WHERE seq = ANY(ARRAY(
            SELECT seq FROM "ferrite_queues".deliveries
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
        WITH freed AS (DELETE FROM "ferrite_queues".freed_keys RETURNING queue, key)
        SELECT queue, key FROM freed UNION SELECT * FROM unnest(queues, keys)
    LOOP
        CONTINUE WHEN EXISTS (
            SELECT FROM "ferrite_queues".deliveries WHERE holds_key AND queue = line.queue AND key = line.key
        );
        UPDATE "ferrite_queues".deliveries SET state = 'ready', holds_key = true
        WHERE seq = (
            SELECT seq FROM "ferrite_queues".deliveries
            WHERE state = 'behind' AND queue = line.queue AND key = line.key
            ORDER BY due_at, seq LIMIT 1 FOR NO KEY UPDATE
        )
        RETURNING address INTO next_address;
        IF FOUND AND next_address <> ALL(addresses) THEN
            addresses := array_append(addresses, next_address);
        END IF;
    END LOOP;

    SELECT min(due_at) INTO next_due FROM "ferrite_queues".deliveries
    WHERE state IN ('scheduled', 'retrying', 'parked');
END $$;

CREATE FUNCTION ferrite_queues.append(now double precision, kinds text[], ids text[], names text[], bodies bytea[]) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    it record;
    last bigint;
BEGIN
    now := coalesce(now, "ferrite_queues".now());
    FOR it IN SELECT * FROM unnest(kinds, ids, names, bodies) AS input (kind, id, name, body) LOOP
        SELECT position INTO last FROM "ferrite_queues".entries
        WHERE kind = it.kind AND id = it.id ORDER BY position DESC LIMIT 1;
        INSERT INTO "ferrite_queues".entries
        VALUES (it.kind, it.id, coalesce(last, 0) + 1, it.name, it.body, now)
        ON CONFLICT DO NOTHING;
        IF NOT FOUND THEN
            RAISE 'log changed' USING ERRCODE = 'FE002';
        END IF;
    END LOOP;
    RETURN true;
END $$;

CREATE TABLE ferrite_queues.deliveries (
    seq bigint NOT NULL,
    turn xid8 DEFAULT pg_current_xact_id() NOT NULL,
    due_at double precision NOT NULL,
    lease_until double precision,
    expires_at double precision,
    failed_at double precision,
    priority integer NOT NULL,
    fence integer NOT NULL,
    attempts integer NOT NULL,
    failures integer DEFAULT 0 NOT NULL,
    lapses integer DEFAULT 0 NOT NULL,
    holds_key boolean DEFAULT false NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    address text NOT NULL COLLATE pg_catalog."C",
    destination text NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C",
    message_id text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL,
    meta text NOT NULL,
    body bytea NOT NULL,
    error_type text,
    error text,
    traceback text,
    line text COLLATE pg_catalog."C"
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_delay='0');
ALTER TABLE ONLY ferrite_queues.deliveries ALTER COLUMN body SET COMPRESSION lz4;

CREATE FUNCTION ferrite_queues.claim(lease double precision, addresses text[], lanes integer[], limits integer[], transactionals boolean[], floors xid8[], transactional_limit integer, held bigint[]) RETURNS SETOF ferrite_queues.deliveries
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    now float8 := "ferrite_queues".now();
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
                    SELECT seq, priority, turn FROM "ferrite_queues".deliveries AS own
                    WHERE state = 'ready' AND address = want.address
                      AND (-priority, turn) >= (stretch.first, stretch.floor)
                      AND -priority <= stretch.last
                      AND (lease_until IS NULL OR (
                          lease_until < now AND seq <> ALL(held) AND NOT EXISTS (
                              SELECT FROM "ferrite_queues".renewals AS r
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
        UPDATE "ferrite_queues".deliveries
        SET fence = fence + 1, attempts = attempts + 1, lease_until = now + lease,
            lapses = lapses + (lease_until IS NOT NULL AND lapses < 2)::int
        WHERE seq = ANY(chosen)
        RETURNING *;
    END IF;
END $$;

CREATE FUNCTION ferrite_queues.complete(seqs bigint[], fences integer[]) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    deleted int;
BEGIN
    -- No join, whose order the planner could turn round on a table that it believes empty.
    DELETE FROM "ferrite_queues".deliveries
    WHERE seq = ANY(seqs) AND fence = fences[width_bucket(seq, seqs)];
    GET DIAGNOSTICS deleted = ROW_COUNT;
    IF deleted < cardinality(seqs) THEN
        RAISE 'lease lost' USING ERRCODE = 'FE001';
    END IF;
    RETURN true;
END $$;

CREATE FUNCTION ferrite_queues.complete_one(done bigint, held integer) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    DELETE FROM "ferrite_queues".deliveries WHERE seq = done AND fence = held;
    IF NOT FOUND THEN
        RAISE 'lease lost' USING ERRCODE = 'FE001';
    END IF;
    RETURN true;
END $$;

CREATE FUNCTION ferrite_queues.count_subscriptions() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF TG_OP <> 'UPDATE' OR (OLD.destination, OLD.queue, OLD.identity, OLD.former)
        <> (NEW.destination, NEW.queue, NEW.identity, NEW.former) THEN
        UPDATE "ferrite_queues".counters SET value = value + 1 WHERE name = 'subscriptions';
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION ferrite_queues.drop_entries() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    DELETE FROM "ferrite_queues".entries WHERE kind = OLD.kind AND id = OLD.id;
    RETURN NULL;
END $$;

CREATE FUNCTION ferrite_queues.first_state(due_at double precision, key text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN ((due_at IS NULL) AND (key IS NULL)) THEN 'ready'::text ELSE 'scheduled'::text END;

CREATE FUNCTION ferrite_queues.floor(wanted text, known xid8) RETURNS xid8
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    RETURN least(pg_snapshot_xmin(pg_current_snapshot()), (
        SELECT turn FROM "ferrite_queues".deliveries
        WHERE state = 'ready' AND address = wanted AND -priority = 0 AND turn >= known
        ORDER BY turn LIMIT 1
    ));
END $$;

CREATE FUNCTION ferrite_queues.free_key() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO "ferrite_queues".freed_keys VALUES (OLD.queue, OLD.key);
    RETURN NULL;
END $$;

CREATE FUNCTION ferrite_queues.lock_subscriptions() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM FROM "ferrite_queues".counters WHERE name = 'subscriptions' FOR NO KEY UPDATE;
    RETURN NULL;
END $$;

CREATE FUNCTION ferrite_queues.now() RETURNS double precision
    LANGUAGE sql
    RETURN date_part('epoch'::text, clock_timestamp());

CREATE FUNCTION ferrite_queues.renew(lease double precision, seqs bigint[], fences integer[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO "ferrite_queues".renewals SELECT DISTINCT *, (SELECT "ferrite_queues".now()) + lease FROM unnest(seqs, fences)
    ON CONFLICT (seq, fence) DO UPDATE SET lease_until = excluded.lease_until;
END $$;

CREATE FUNCTION ferrite_queues.save(now double precision, kinds text[], ids text[], versions bigint[], statuses text[], bodies bytea[], expiries double precision[]) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    it record;
BEGIN
    now := coalesce(now, "ferrite_queues".now());
    FOR it IN
        SELECT * FROM unnest(kinds, ids, versions, statuses, bodies, expiries)
        AS input (kind, id, version, status, body, expires_at)
        ORDER BY kind, id, version  -- One locking order for every writer.
    LOOP
        IF it.version = 0 THEN
            INSERT INTO "ferrite_queues".records
            VALUES (it.kind, it.id, 1, it.status, it.body, now, it.expires_at)
            ON CONFLICT DO NOTHING;
        ELSE
            UPDATE "ferrite_queues".records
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

CREATE FUNCTION ferrite_queues.settle(now double precision, seqs bigint[], fences integer[], actions text[], dues double precision[], error_types text[], errors text[], tracebacks text[]) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    it record;
BEGIN
    now := coalesce(now, "ferrite_queues".now());
    FOR it IN
        SELECT * FROM unnest(seqs, fences, actions, dues, error_types, errors, tracebacks)
        AS input (seq, fence, action, due_at, error_type, error, traceback)
    LOOP
        IF it.action = 'wake' THEN
            UPDATE "ferrite_queues".deliveries SET state = 'ready', due_at = least(due_at, now)
            WHERE seq = it.seq AND (state = 'parked' OR state = 'retrying') IS TRUE;
            CONTINUE;
        ELSIF it.action IN ('hold', 'accuse', 'acquit') THEN
            UPDATE "ferrite_queues".deliveries
            SET lapses = (lapses + (it.action = 'accuse')::int) * (it.action <> 'acquit')::int,
                expires_at = CASE WHEN it.action <> 'acquit' THEN expires_at END
            WHERE seq = it.seq AND fence = it.fence;
        ELSE
            UPDATE "ferrite_queues".deliveries SET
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

CREATE FUNCTION ferrite_queues.take_turn() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    NEW.turn := pg_current_xact_id();
    RETURN NEW;
END $$;

CREATE TABLE ferrite.counters (
    name text NOT NULL COLLATE pg_catalog."C",
    value bigint NOT NULL
);

ALTER TABLE ferrite.deliveries ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME ferrite.deliveries_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE ferrite.entries (
    kind text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    body bytea NOT NULL,
    created_at double precision NOT NULL
);

CREATE TABLE ferrite.freed_keys (
    queue text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C"
);

CREATE TABLE ferrite.inbox (
    receipt bytea NOT NULL,
    received_at double precision NOT NULL
);

CREATE TABLE ferrite.leases (
    name text NOT NULL,
    token bigint NOT NULL,
    lease_until double precision NOT NULL
);

CREATE TABLE ferrite.lines (
    line text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    state text NOT NULL,
    check_at double precision NOT NULL,
    address text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_delay='0');

CREATE TABLE ferrite.migrations (
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE ferrite.records (
    kind text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    status text NOT NULL,
    body bytea NOT NULL,
    updated_at double precision NOT NULL,
    expires_at double precision
)
WITH (fillfactor='80');

CREATE TABLE ferrite.renewals (
    seq bigint NOT NULL,
    fence integer NOT NULL,
    lease_until double precision NOT NULL
)
WITH (fillfactor='50');

CREATE TABLE ferrite.subscriptions (
    address text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL,
    destination text NOT NULL,
    queue text NOT NULL,
    identity text NOT NULL,
    former boolean NOT NULL,
    recorded_at double precision NOT NULL,
    seen_at double precision NOT NULL
);

CREATE TABLE ferrite_queues.counters (
    name text NOT NULL COLLATE pg_catalog."C",
    value bigint NOT NULL
);

ALTER TABLE ferrite_queues.deliveries ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME ferrite_queues.deliveries_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE ferrite_queues.entries (
    kind text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    body bytea NOT NULL,
    created_at double precision NOT NULL
);

CREATE TABLE ferrite_queues.freed_keys (
    queue text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C"
);

CREATE TABLE ferrite_queues.inbox (
    receipt bytea NOT NULL,
    received_at double precision NOT NULL
);

CREATE TABLE ferrite_queues.leases (
    name text NOT NULL,
    token bigint NOT NULL,
    lease_until double precision NOT NULL
);

CREATE TABLE ferrite_queues.lines (
    line text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    state text NOT NULL,
    check_at double precision NOT NULL,
    address text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_delay='0');

CREATE TABLE ferrite_queues.migrations (
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE ferrite_queues.records (
    kind text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    status text NOT NULL,
    body bytea NOT NULL,
    updated_at double precision NOT NULL,
    expires_at double precision
)
WITH (fillfactor='80');

CREATE TABLE ferrite_queues.renewals (
    seq bigint NOT NULL,
    fence integer NOT NULL,
    lease_until double precision NOT NULL
)
WITH (fillfactor='50');

CREATE TABLE ferrite_queues.subscriptions (
    address text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL,
    destination text NOT NULL,
    queue text NOT NULL,
    identity text NOT NULL,
    former boolean NOT NULL,
    recorded_at double precision NOT NULL,
    seen_at double precision NOT NULL
);

INSERT INTO ferrite.counters (name, value) VALUES ('identity', 5162068751826011);
INSERT INTO ferrite.counters (name, value) VALUES ('subscriptions', 13);
INSERT INTO ferrite.counters (name, value) VALUES ('advances', 3);

INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (2, '738', 1735693200, NULL, NULL, NULL, 0, 0, 0, 0, 0, false, 'scheduled', 'office.say', 'say', 'default', NULL, 'later', 'office.say', '{}', '\x7b2274657874223a227363686564756c6564227d', NULL, NULL, NULL, NULL);
INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (3, '739', 1735693200, NULL, NULL, 1735689600, 0, 2, 1, 1, 0, false, 'retrying', 'office.say', 'say', 'default', NULL, 'abb53744-3489-4961-8629-00000000001e', 'office.say', '{}', '\x7b2274657874223a227265747279696e67227d', 'ConnectionError', 'retrying', 'Traceback (most recent call last):
  File "ferrite/dispatch/dispatcher.py", line 81, in attempt
    result = await endpoint.direct(envelope.message)
             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "tests/formats/office.py", line 117, in say
    await office.do(it.text)
  File "tests/formats/office.py", line 106, in do
    raise ConnectionError(text)
ConnectionError: retrying
', NULL);
INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (4, '740', 1735689600, NULL, NULL, NULL, 0, 0, 0, 0, 0, false, 'ready', 'office.held', 'held', 'held', NULL, 'abb53744-3489-4961-8629-00000000001f', 'office.held', '{}', '\x7b2274657874223a22706175736564227d', NULL, NULL, NULL, NULL);
INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (8, '744', 1735689600, NULL, NULL, NULL, 0, 0, 0, 0, 0, false, 'behind', 'office.say', 'say', 'default', 'kept', 'behind the kept', 'office.say', '{}', '\x7b2274657874223a22626568696e6420746865206b657074227d', NULL, NULL, NULL, NULL);
INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (7, '745', 1735689600, NULL, NULL, 1735689600, 0, 2, 1, 1, 0, true, 'dead', 'office.say', 'say', 'default', 'kept', 'dead and kept', 'office.say', '{}', '\x7b2274657874223a226465616420616e64206b657074227d', 'ValueError', 'dead and kept', 'Traceback (most recent call last):
  File "ferrite/dispatch/dispatcher.py", line 81, in attempt
    result = await endpoint.direct(envelope.message)
             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "tests/formats/office.py", line 117, in say
    await office.do(it.text)
  File "tests/formats/office.py", line 108, in do
    raise ValueError(text)
ValueError: dead and kept
', NULL);
INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (10, '751', 1735689600, NULL, NULL, NULL, 0, 0, 0, 0, 0, false, 'behind', 'office.say', 'say', 'default', 'discarded', 'behind the discarded', 'office.say', '{}', '\x7b2274657874223a22626568696e642074686520646973636172646564227d', NULL, NULL, NULL, NULL);
INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (12, '759', 1735689600, NULL, NULL, NULL, 0, 2, 0, 0, 0, false, 'limited', 'office.metered', 'metered', 'default', NULL, 'abb53744-3489-4961-8629-000000000022', 'office.metered', '{}', '\x7b2274657874223a226c696d69746564227d', NULL, NULL, NULL, '000 678ea50d351ed2101c0a7e5b39c1a673');
INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (14, '764', 1735693200, NULL, NULL, NULL, 0, 0, 0, 0, 0, false, 'scheduled', 'office.add', 'add', 'default', NULL, 'abb53744-3489-4961-8629-000000000024', 'office.add', '{"correlation_id":"abb53744-3489-4961-8629-000000000023","causation_id":"abb53744-3489-4961-8629-000000000023","headers":{"ferrite-saga-office.basket":"open abb53744-3489-4961-8629-000000000024"}}', '\x7b226261736b6574223a226f70656e222c22636f756e74223a31307d', NULL, NULL, NULL, NULL);
INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (17, '768', 1735693200, NULL, NULL, NULL, 0, 2, 0, 0, 0, false, 'parked', 'office.job', 'job', 'default', NULL, 'sleeper', 'office.job', '{"run":true}', '\x7b226b696e64223a22736c6565706572227d', NULL, NULL, NULL, NULL);
INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (18, '770', 1735693200, NULL, NULL, NULL, 0, 2, 0, 0, 0, false, 'parked', 'office.job', 'job', 'default', NULL, 'doomed', 'office.job', '{"run":true}', '\x7b226b696e64223a22646f6f6d6564227d', NULL, NULL, NULL, NULL);
INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (19, '772', 1735693200, NULL, NULL, NULL, 0, 2, 0, 0, 0, false, 'parked', 'office.job', 'job', 'default', NULL, 'signalled', 'office.job', '{"run":true}', '\x7b226b696e64223a227369676e616c6c6564227d', NULL, NULL, NULL, NULL);
INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (20, '774', 2051049600, NULL, NULL, NULL, 0, 2, 0, 0, 0, false, 'parked', 'office.job', 'job', 'default', NULL, 'listener', 'office.job', '{"run":true}', '\x7b226b696e64223a226c697374656e6572227d', NULL, NULL, NULL, NULL);
INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (21, '776', 1735693200, NULL, NULL, NULL, 0, 2, 0, 0, 0, false, 'parked', 'office.job', 'job', 'default', NULL, 'latecomer', 'office.job', '{"run":true}', '\x7b226b696e64223a226c617465636f6d6572227d', NULL, NULL, NULL, NULL);
INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (22, '778', 2051049600, NULL, NULL, NULL, 0, 2, 0, 0, 0, false, 'parked', 'office.job', 'job', 'default', NULL, 'parent', 'office.job', '{"run":true}', '\x7b226b696e64223a22706172656e74227d', NULL, NULL, NULL, NULL);
INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (24, '782', 1735689600, NULL, NULL, 1735689600, 0, 4, 1, 1, 0, false, 'dead', 'office.job', 'job', 'default', NULL, 'failed', 'office.job', '{"run":true}', '\x7b226b696e64223a226661696c6564227d', 'ValueError', 'dead step', 'Traceback (most recent call last):
  File "ferrite/dispatch/dispatcher.py", line 89, in attempt
    await self.call(endpoint, own)
  File "ferrite/dispatch/dispatcher.py", line 153, in call
    return await endpoint.chain(envelope)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "ferrite/features/workflows/runner.py", line 61, in open_workflow
    reply = await call_next(envelope)
            ^^^^^^^^^^^^^^^^^^^^^^^^^
  File "ferrite/features/workflows/runner.py", line 82, in run_workflow
    return await execution.enclose(work)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "ferrite/features/workflows/execution.py", line 325, in enclose
    result = await work()
             ^^^^^^^^^^^^
  File "ferrite/dispatch/chain.py", line 112, in call_undoably
    return await call(envelope)
           ^^^^^^^^^^^^^^^^^^^^
  File "ferrite/dispatch/chain.py", line 105, in call
    result = await fn(envelope.message, *args, **kwargs)
             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "tests/formats/office.py", line 172, in job
    await flow.step("second", office.do, "dead step")
  File "ferrite/features/workflows/execution.py", line 244, in call
    return await work(call)
           ^^^^^^^^^^^^^^^^
  File "ferrite/features/workflows/steps.py", line 163, in _result
    execution.fail(self.name, error, final=call.ended.details["final"])
    ~~~~~~~~~~~~~~^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "ferrite/features/workflows/execution.py", line 358, in fail
    raise error
  File "ferrite/features/workflows/steps.py", line 155, in _result
    await (execution.see_through(self.name, self._try) if self.undo else self._try())
  File "ferrite/features/workflows/steps.py", line 174, in _try
    await StepAttempt(self).run()
  File "ferrite/features/workflows/steps.py", line 75, in run
    result = await step.work(self)
             ^^^^^^^^^^^^^^^^^^^^^
  File "ferrite/features/workflows/flow.py", line 104, in work
    return await invoke(fn, shape.is_async, *args)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "ferrite/features/workflows/steps.py", line 199, in invoke
    return await fn(*args)
           ^^^^^^^^^^^^^^^
  File "tests/formats/office.py", line 108, in do
    raise ValueError(text)
ValueError: dead step
', NULL);
INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (23, '780', 1735722000, NULL, NULL, NULL, 0, 2, 0, 0, 0, false, 'parked', 'office.job', 'job', 'default', NULL, 'approved', 'office.job', '{"run":true}', '\x7b226b696e64223a22617070726f766564227d', NULL, NULL, NULL, NULL);
INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (27, '786', 1735693200, NULL, NULL, NULL, 0, 2, 0, 0, 0, false, 'parked', 'office.job', 'job', 'default', NULL, 'parent/children/1~0b7a040c48827f89', 'office.job', '{"run":true,"correlation_id":"parent","causation_id":"parent"}', '\x7b226b696e64223a226368696c64227d', NULL, NULL, NULL, NULL);
INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (34, '810', 1735689600, 1, NULL, NULL, 0, 1, 1, 0, 0, false, 'ready', 'office.say', 'say', 'default', NULL, 'abb53744-3489-4961-8629-000000000030', 'office.say', '{}', '\x7b2274657874223a226c6561736564227d', NULL, NULL, NULL, NULL);
INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (35, '822', 1735689600, NULL, NULL, NULL, 5, 0, 0, 0, 0, false, 'ready', 'office.invoice', 'invoice', 'default', NULL, 'abb53744-3489-4961-8629-000000000031', 'office.invoice', '{"correlation_id":"c-1","headers":{"tenant":"acme"}}', '\x7b226964223a2230303030303030302d303030302d303030302d303030302d303030303030303030303037222c22746f74616c223a22302e3130222c227363616e223a224150383d222c22646179223a22323032352d30312d3031222c226174223a22323032352d30312d30315430303a30303a30305a222c22726174696f223a22496e66696e697479222c227061796572223a225a6fc3ab205c753030303027227d', NULL, NULL, NULL, NULL);
INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (36, '824', 1735690500, NULL, 1735691400, NULL, 0, 0, 0, 0, 0, false, 'scheduled', 'office.say', 'say', 'default', NULL, 'abb53744-3489-4961-8629-000000000032', 'office.say', '{}', '\x7b2274657874223a2265787069726564227d', NULL, NULL, NULL, NULL);
INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (37, '826', 1735689600, NULL, NULL, NULL, 0, 0, 0, 0, 0, false, 'ready', 'office.posted hear', 'hear', 'default', NULL, 'abb53744-3489-4961-8629-000000000033', 'office.posted', '{}', '\x7b2274657874223a22696e20746865206f7574626f78227d', NULL, NULL, NULL, NULL);
INSERT INTO ferrite.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (38, '826', 1735689600, NULL, NULL, NULL, 0, 0, 0, 0, 0, false, 'ready', 'queue://post', 'queue://post', 'queue://post', NULL, 'abb53744-3489-4961-8629-000000000033', 'office.posted', '{}', '\x7b2274657874223a22696e20746865206f7574626f78227d', NULL, NULL, NULL, NULL);

INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'quick', 1, 'command', '\x5b2273746172746564222c226f66666963652e6a6f62222c313733353638393630302e302c7b2270617263656c223a5b22717569636b222c226f66666963652e6a6f62222c227b5c2272756e5c223a747275657d222c22222c6e756c6c2c305d2c22746172676574223a5b226f66666963652e6a6f62222c226a6f62222c2264656661756c74225d7d5d0a7b226b696e64223a22717569636b227d', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'sleeper', 1, 'command', '\x5b2273746172746564222c226f66666963652e6a6f62222c313733353638393630302e302c7b2270617263656c223a5b22736c6565706572222c226f66666963652e6a6f62222c227b5c2272756e5c223a747275657d222c22222c6e756c6c2c305d2c22746172676574223a5b226f66666963652e6a6f62222c226a6f62222c2264656661756c74225d7d5d0a7b226b696e64223a22736c6565706572227d', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'quick', 2, 'h0000000002.000000', '\x5b2273746570222c226669727374222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e646f223a747275657d5d0a22717569636b20626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'doomed', 1, 'command', '\x5b2273746172746564222c226f66666963652e6a6f62222c313733353638393630302e302c7b2270617263656c223a5b22646f6f6d6564222c226f66666963652e6a6f62222c227b5c2272756e5c223a747275657d222c22222c6e756c6c2c305d2c22746172676574223a5b226f66666963652e6a6f62222c226a6f62222c2264656661756c74225d7d5d0a7b226b696e64223a22646f6f6d6564227d', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'sleeper', 2, 'h0000000002.000000', '\x5b2273746570222c226669727374222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e646f223a747275657d5d0a22736c656570657220626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'quick', 3, 'h0000000003.000000', '\x5b2273746570222c2266697273742370726f6772657373222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a2270726f6772657373227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'quick', 4, 'p000000000000', '\x5b226672616d65222c22222c313733353638393630302e302c7b7d5d0a22717569636b20626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'signalled', 1, 'command', '\x5b2273746172746564222c226f66666963652e6a6f62222c313733353638393630302e302c7b2270617263656c223a5b227369676e616c6c6564222c226f66666963652e6a6f62222c227b5c2272756e5c223a747275657d222c22222c6e756c6c2c305d2c22746172676574223a5b226f66666963652e6a6f62222c226a6f62222c2264656661756c74225d7d5d0a7b226b696e64223a227369676e616c6c6564227d', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'sleeper', 3, 'h0000000003.000000', '\x5b2273746570222c2266697273742370726f6772657373222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a2270726f6772657373227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'sleeper', 4, 'p000000000000', '\x5b226672616d65222c22222c313733353638393630302e302c7b7d5d0a22736c656570657220626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'doomed', 2, 'h0000000002.000000', '\x5b2273746570222c226669727374222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e646f223a747275657d5d0a22646f6f6d656420626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'quick', 5, 'h0000000004.000000', '\x5b2273746570222c226669727374237370656e64222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a227370656e64227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'listener', 1, 'command', '\x5b2273746172746564222c226f66666963652e6a6f62222c313733353638393630302e302c7b2270617263656c223a5b226c697374656e6572222c226f66666963652e6a6f62222c227b5c2272756e5c223a747275657d222c22222c6e756c6c2c305d2c22746172676574223a5b226f66666963652e6a6f62222c226a6f62222c2264656661756c74225d7d5d0a7b226b696e64223a226c697374656e6572227d', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'sleeper', 5, 'h0000000004.000000', '\x5b2273746570222c226669727374237370656e64222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a227370656e64227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'doomed', 3, 'h0000000003.000000', '\x5b2273746570222c2266697273742370726f6772657373222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a2270726f6772657373227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'doomed', 4, 'p000000000000', '\x5b226672616d65222c22222c313733353638393630302e302c7b7d5d0a22646f6f6d656420626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'signalled', 2, 'h0000000002.000000', '\x5b2273746570222c226669727374222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e646f223a747275657d5d0a227369676e616c6c656420626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'latecomer', 1, 'command', '\x5b2273746172746564222c226f66666963652e6a6f62222c313733353638393630302e302c7b2270617263656c223a5b226c617465636f6d6572222c226f66666963652e6a6f62222c227b5c2272756e5c223a747275657d222c22222c6e756c6c2c305d2c22746172676574223a5b226f66666963652e6a6f62222c226a6f62222c2264656661756c74225d7d5d0a7b226b696e64223a226c617465636f6d6572227d', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'sleeper', 6, 'h0000000005.000000', '\x5b22736c656570222c226e6170222c313733353638393630302e302c7b22756e74696c223a313733353639333230302e307d5d0a', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'doomed', 5, 'h0000000004.000000', '\x5b2273746570222c226669727374237370656e64222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a227370656e64227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'listener', 2, 'h0000000002.000000', '\x5b2273746570222c226669727374222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e646f223a747275657d5d0a226c697374656e657220626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'signalled', 3, 'h0000000003.000000', '\x5b2273746570222c2266697273742370726f6772657373222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a2270726f6772657373227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'signalled', 4, 'p000000000000', '\x5b226672616d65222c22222c313733353638393630302e302c7b7d5d0a227369676e616c6c656420626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'parent', 1, 'command', '\x5b2273746172746564222c226f66666963652e6a6f62222c313733353638393630302e302c7b2270617263656c223a5b22706172656e74222c226f66666963652e6a6f62222c227b5c2272756e5c223a747275657d222c22222c6e756c6c2c305d2c22746172676574223a5b226f66666963652e6a6f62222c226a6f62222c2264656661756c74225d7d5d0a7b226b696e64223a22706172656e74227d', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'doomed', 6, 'h0000000005.000000', '\x5b22736c656570222c226e6170222c313733353638393630302e302c7b22756e74696c223a313733353639333230302e307d5d0a', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'listener', 3, 'h0000000003.000000', '\x5b2273746570222c2266697273742370726f6772657373222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a2270726f6772657373227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'listener', 4, 'p000000000000', '\x5b226672616d65222c22222c313733353638393630302e302c7b7d5d0a226c697374656e657220626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'signalled', 5, 'h0000000004.000000', '\x5b2273746570222c226669727374237370656e64222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a227370656e64227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'latecomer', 2, 'h0000000002.000000', '\x5b2273746570222c226669727374222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e646f223a747275657d5d0a226c617465636f6d657220626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'approved', 1, 'command', '\x5b2273746172746564222c226f66666963652e6a6f62222c313733353638393630302e302c7b2270617263656c223a5b22617070726f766564222c226f66666963652e6a6f62222c227b5c2272756e5c223a747275657d222c22222c6e756c6c2c305d2c22746172676574223a5b226f66666963652e6a6f62222c226a6f62222c2264656661756c74225d7d5d0a7b226b696e64223a22617070726f766564227d', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'listener', 5, 'h0000000004.000000', '\x5b2273746570222c226669727374237370656e64222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a227370656e64227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'parent', 2, 'h0000000002.000000', '\x5b2273746570222c226669727374222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e646f223a747275657d5d0a22706172656e7420626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'signalled', 6, 'h0000000005.000000', '\x5b22736c656570222c226e6170222c313733353638393630302e302c7b22756e74696c223a313733353639333230302e307d5d0a', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'latecomer', 3, 'h0000000003.000000', '\x5b2273746570222c2266697273742370726f6772657373222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a2270726f6772657373227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'latecomer', 4, 'p000000000000', '\x5b226672616d65222c22222c313733353638393630302e302c7b7d5d0a226c617465636f6d657220626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'failed', 1, 'command', '\x5b2273746172746564222c226f66666963652e6a6f62222c313733353638393630302e302c7b2270617263656c223a5b226661696c6564222c226f66666963652e6a6f62222c227b5c2272756e5c223a747275657d222c22222c6e756c6c2c305d2c22746172676574223a5b226f66666963652e6a6f62222c226a6f62222c2264656661756c74225d7d5d0a7b226b696e64223a226661696c6564227d', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'listener', 6, 'h0000000005.000000', '\x5b2277616974222c226576656e74222c313733353638393630302e302c7b227369676e616c223a226f66666963652e6e6f74696365642e7632222c22756e74696c223a6e756c6c7d5d0a', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'parent', 3, 'h0000000003.000000', '\x5b2273746570222c2266697273742370726f6772657373222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a2270726f6772657373227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'parent', 4, 'p000000000000', '\x5b226672616d65222c22222c313733353638393630302e302c7b7d5d0a22706172656e7420626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'latecomer', 5, 'h0000000004.000000', '\x5b2273746570222c226669727374237370656e64222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a227370656e64227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'approved', 2, 'h0000000002.000000', '\x5b2273746570222c226669727374222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e646f223a747275657d5d0a22617070726f76656420626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'parent', 5, 'h0000000004.000000', '\x5b2273746570222c226669727374237370656e64222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a227370656e64227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'failed', 2, 'h0000000002.000000', '\x5b2273746570222c226669727374222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e646f223a747275657d5d0a226661696c656420626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'latecomer', 6, 'h0000000005.000000', '\x5b22736c656570222c226e6170222c313733353638393630302e302c7b22756e74696c223a313733353639333230302e307d5d0a', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'approved', 3, 'h0000000003.000000', '\x5b2273746570222c2266697273742370726f6772657373222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a2270726f6772657373227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'approved', 4, 'p000000000000', '\x5b226672616d65222c22222c313733353638393630302e302c7b7d5d0a22617070726f76656420626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'parent', 6, 'h0000000005.000000', '\x5b22717565756564222c226368696c6472656e222c313733353638393630302e302c7b22776f726b666c6f77223a226f66666963652e6a6f62222c226c6162656c73223a5b2230222c2231225d7d5d0a', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'parent', 7, 'q1.000000000', '\x5b2273746172746564222c2230222c313733353638393630302e302c7b2270617263656c223a5b2261626235333734342d333438392d343936312d383632392d303030303030303030303237222c226f66666963652e6a6f62222c227b5c2272756e5c223a747275652c5c22636f7272656c6174696f6e5f69645c223a5c22706172656e745c222c5c22636175736174696f6e5f69645c223a5c22706172656e745c227d222c22222c6e756c6c2c305d2c22746172676574223a5b226f66666963652e6a6f62222c226a6f62222c2264656661756c74225d7d5d0a7b226b696e64223a22717569636b227d', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'parent', 8, 'q1.000000001', '\x5b2273746172746564222c2231222c313733353638393630302e302c7b2270617263656c223a5b2261626235333734342d333438392d343936312d383632392d303030303030303030303238222c226f66666963652e6a6f62222c227b5c2272756e5c223a747275652c5c22636f7272656c6174696f6e5f69645c223a5c22706172656e745c222c5c22636175736174696f6e5f69645c223a5c22706172656e745c227d222c22222c6e756c6c2c305d2c22746172676574223a5b226f66666963652e6a6f62222c226a6f62222c2264656661756c74225d7d5d0a7b226b696e64223a226368696c64227d', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'parent/children/0~6f7f94743f0b4f81', 1, 'command', '\x5b2273746172746564222c226f66666963652e6a6f62222c313733353638393630302e302c7b2270617263656c223a5b22706172656e742f6368696c6472656e2f307e36663766393437343366306234663831222c226f66666963652e6a6f62222c227b5c2272756e5c223a747275652c5c22636f7272656c6174696f6e5f69645c223a5c22706172656e745c222c5c22636175736174696f6e5f69645c223a5c22706172656e745c227d222c22222c6e756c6c2c305d2c22746172676574223a5b226f66666963652e6a6f62222c226a6f62222c2264656661756c74225d7d5d0a7b226b696e64223a22717569636b227d', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'parent/children/1~0b7a040c48827f89', 1, 'command', '\x5b2273746172746564222c226f66666963652e6a6f62222c313733353638393630302e302c7b2270617263656c223a5b22706172656e742f6368696c6472656e2f317e30623761303430633438383237663839222c226f66666963652e6a6f62222c227b5c2272756e5c223a747275652c5c22636f7272656c6174696f6e5f69645c223a5c22706172656e745c222c5c22636175736174696f6e5f69645c223a5c22706172656e745c227d222c22222c6e756c6c2c305d2c22746172676574223a5b226f66666963652e6a6f62222c226a6f62222c2264656661756c74225d7d5d0a7b226b696e64223a226368696c64227d', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'approved', 5, 'h0000000004.000000', '\x5b2273746570222c226669727374237370656e64222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a227370656e64227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'failed', 3, 'h0000000003.000000', '\x5b2273746570222c2266697273742370726f6772657373222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a2270726f6772657373227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'failed', 4, 'p000000000000', '\x5b226672616d65222c22222c313733353638393630302e302c7b7d5d0a226661696c656420626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'parent/children/0~6f7f94743f0b4f81', 2, 'h0000000002.000000', '\x5b2273746570222c226669727374222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e646f223a747275657d5d0a22717569636b20626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'parent/children/1~0b7a040c48827f89', 2, 'h0000000002.000000', '\x5b2273746570222c226669727374222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e646f223a747275657d5d0a226368696c6420626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'approved', 6, 'h0000000005.000000', '\x5b22617070726f76616c222c22766f7465222c313733353638393630302e302c7b226e756d626572223a312c22617070726f76657273223a5b2261222c2262225d2c226e656564223a322c22756e74696c223a313733353732323030302e307d5d0a', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'failed', 5, 'h0000000004.000000', '\x5b2273746570222c226669727374237370656e64222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a227370656e64227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'parent/children/0~6f7f94743f0b4f81', 3, 'h0000000003.000000', '\x5b2273746570222c2266697273742370726f6772657373222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a2270726f6772657373227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'parent/children/0~6f7f94743f0b4f81', 4, 'p000000000000', '\x5b226672616d65222c22222c313733353638393630302e302c7b7d5d0a22717569636b20626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'parent/children/1~0b7a040c48827f89', 3, 'h0000000003.000000', '\x5b2273746570222c2266697273742370726f6772657373222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a2270726f6772657373227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'parent/children/1~0b7a040c48827f89', 4, 'p000000000000', '\x5b226672616d65222c22222c313733353638393630302e302c7b7d5d0a226368696c6420626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'approved', 7, 'h0000000006.000000', '\x5b2273746570222c22766f74652370726f6772657373222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a2270726f6772657373227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'approved', 8, 'p000000000001', '\x5b226672616d65222c22222c313733353638393630302e302c7b7d5d0a7b2261223a2257794a686348427962335a6c5a434973496a5a684e324a6b4d6a646a5a444d795a6d4d79596d49694c4445734d46302e5573633359644e4c58704f34555377497a4d4830446a734562747a4973304e316d4676644c307057677173222c2262223a2257794a686348427962335a6c5a434973496a5a684e324a6b4d6a646a5a444d795a6d4d79596d49694c4445734d56302e336c7558666f6948424a494c4c6c373033416245352d4a47377665626263524a4863515a734b786c6a5759227d', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'failed', 6, 'h0000000005.000000', '\x5b226661696c6564222c227365636f6e64222c313733353638393630302e302c7b2266696e616c223a66616c73652c226572726f72223a2256616c75654572726f723a20646561642073746570227d5d0a7b226661696c757265223a7b226572726f725f74797065223a2256616c75654572726f72222c226572726f72223a22646561642073746570222c2274726163656261636b223a2254726163656261636b20286d6f737420726563656e742063616c6c206c617374293a5c6e202046696c65205c22666572726974652f66656174757265732f776f726b666c6f77732f73746570732e70795c222c206c696e65203135352c20696e205f726573756c745c6e2020202061776169742028657865637574696f6e2e7365655f7468726f7567682873656c662e6e616d652c2073656c662e5f747279292069662073656c662e756e646f20656c73652073656c662e5f7472792829295c6e202046696c65205c22666572726974652f66656174757265732f776f726b666c6f77732f73746570732e70795c222c206c696e65203137342c20696e205f7472795c6e2020202061776169742053746570417474656d70742873656c66292e72756e28295c6e202046696c65205c22666572726974652f66656174757265732f776f726b666c6f77732f73746570732e70795c222c206c696e652037352c20696e2072756e5c6e20202020726573756c74203d20617761697420737465702e776f726b2873656c66295c6e202020202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c22666572726974652f66656174757265732f776f726b666c6f77732f666c6f772e70795c222c206c696e65203130342c20696e20776f726b5c6e2020202072657475726e20617761697420696e766f6b6528666e2c2073686170652e69735f6173796e632c202a61726773295c6e20202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c22666572726974652f66656174757265732f776f726b666c6f77732f73746570732e70795c222c206c696e65203139392c20696e20696e766f6b655c6e2020202072657475726e20617761697420666e282a61726773295c6e20202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c2274657374732f666f726d6174732f6f66666963652e70795c222c206c696e65203130382c20696e20646f5c6e2020202072616973652056616c75654572726f722874657874295c6e56616c75654572726f723a206465616420737465705c6e227d2c22636c6173736573223a5b226275696c74696e732e56616c75654572726f72222c226275696c74696e732e457863657074696f6e225d2c2261726773223a5b22646561642073746570225d2c2261747472696275746573223a7b7d7d', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'parent/children/0~6f7f94743f0b4f81', 5, 'h0000000004.000000', '\x5b2273746570222c226669727374237370656e64222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a227370656e64227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'parent/children/1~0b7a040c48827f89', 5, 'h0000000004.000000', '\x5b2273746570222c226669727374237370656e64222c313733353638393630302e302c7b22626567616e223a313733353638393630302e302c22756e6e616d6564223a227370656e64227d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'failed', 7, 'h0000000006.000000', '\x5b2272656c6561736564222c227365636f6e64222c313733353638393630302e302c7b7d5d0a', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'parent/children/1~0b7a040c48827f89', 6, 'h0000000005.000000', '\x5b22736c656570222c226e6170222c313733353638393630302e302c7b22756e74696c223a313733353639333230302e307d5d0a', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'failed', 8, 'h0000000007.000000', '\x5b22756e646f696e67222c22222c313733353638393630302e302c7b22726561736f6e223a2256616c75654572726f723a20646561642073746570227d5d0a', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'parent', 9, 'h0000000008.000000', '\x5b226368696c64222c226368696c6472656e222c313733353638393630302e302c7b226c6162656c223a2230222c2272756e223a22706172656e742f6368696c6472656e2f307e36663766393437343366306234663831227d5d0a22717569636b20626567616e22', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'failed', 9, 'h0000000008.000000', '\x5b2273746570222c22666972737423756e646f222c313733353638393630302e302c7b22626567616e223a313733353638393630302e307d5d0a6e756c6c', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'failed', 10, 'h0000000008.000001', '\x5b22756e646f6e65222c226669727374222c313733353638393630302e302c7b7d5d0a', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'failed', 11, 'h0000000009.000000', '\x5b226661696c6564222c22222c313733353638393630302e302c7b22726561736f6e223a2256616c75654572726f723a20646561642073746570227d5d0a', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'signalled', 7, 'h0000000007.000000', '\x5b227369676e616c222c226f66666963652e706f73746564222c313733353638393630302e302c7b226e756d626572223a317d5d0a7b2274657874223a22616e206561726c79207369676e616c227d', 1735689600);
INSERT INTO ferrite.entries (kind, id, "position", name, body, created_at) VALUES ('run', 'approved', 9, 'h0000000008.000000', '\x5b22766f7465222c22766f7465222c313733353638393630302e302c7b22617070726f766572223a2261222c22617070726f766564223a747275652c22636f6d6d656e74223a22227d5d0a', 1735689600);

INSERT INTO ferrite.freed_keys (queue, key) VALUES ('default', 'discarded');

INSERT INTO ferrite.inbox (receipt, received_at) VALUES ('\xdf4e53685dceaa823a00eb36646d07a2b8239140', 1735689600);
INSERT INTO ferrite.inbox (receipt, received_at) VALUES ('\x10a9b2d37fd7c2d06dd0076900a15d7f68ab9194', 1735689600);
INSERT INTO ferrite.inbox (receipt, received_at) VALUES ('\x2f824e4133828e257620ac722ee4fdd866d6605f', 1735689600);
INSERT INTO ferrite.inbox (receipt, received_at) VALUES ('\x196f7308550dcdb11076cd86c1ad36981710d1e2', 1735689600);
INSERT INTO ferrite.inbox (receipt, received_at) VALUES ('\x64c7c1da173e2a6e1531c55b9d9050fabaac397c', 1735689600);
INSERT INTO ferrite.inbox (receipt, received_at) VALUES ('\xf217137965d0c1414430f5005fd659ed0c076b35', 1735689600);
INSERT INTO ferrite.inbox (receipt, received_at) VALUES ('\x9553ab98fc792f502e5ed1f06734ed4be8db9e76', 1735689600);
INSERT INTO ferrite.inbox (receipt, received_at) VALUES ('\x70ce83735387c9371fc379d0c318ed04f533fe58', 1735689600);

INSERT INTO ferrite.leases (name, token, lease_until) VALUES ('lead', 2, 1);

INSERT INTO ferrite.lines (line, version, state, check_at, address) VALUES ('000 678ea50d351ed2101c0a7e5b39c1a673', 1290878598720649647, '[[],[[1735689600.0,1735689600.0,1]],false]', 1735693200, 'office.metered');

INSERT INTO ferrite.migrations (version, applied_at) VALUES (1, '2027-01-04 12:21:57.898402+00');

INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('schedule', 'bell', 1, 'active', '\x7b2272756c65223a2230202a202a202a202a20696e20555443222c226c617374223a313733353638393630303030303030307d', 1735689600, NULL);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('ferrite.replies', 'office.ask abb53744-3489-4961-8629-00000000001c', 1, 'sent', '\x22616e73776572656422', 1735689600, 1735693229.9985266);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('pause', 'held', 1, 'paused', '\x', 1735689600, NULL);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('saga:office.basket', 'open', 1, 'active', '\x7b22636f756e74223a337d', 1735689600, NULL);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('saga:office.basket', 'closed', 1, 'completed', '\x7b22636f756e74223a31307d', 1735689600, 1738281600);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('run', 'signalled', 7, 'waiting', '\x7b22776f726b666c6f77223a226f66666963652e6a6f62222c226e6f6e6365223a2236663639626538643530363466353530222c22637265617465645f6174223a313733353638393630302e302c22736571223a31392c22636f756e746572223a312c226672616d6573223a312c2273757370656e73696f6e73223a312c227761697473223a5b7b226b696e64223a22736c656570222c226e616d65223a226e6170222c22756e74696c223a313733353639333230302e307d5d2c227573616765223a7b22746f6b656e73223a357d7d', 1735689600, NULL);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('run', 'failed', 9, 'failed', '\x7b22776f726b666c6f77223a226f66666963652e6a6f62222c226e6f6e6365223a2231353564636631356532626638653065222c22637265617465645f6174223a313733353638393630302e302c22736571223a32342c226672616d6573223a312c227573616765223a7b22746f6b656e73223a357d2c22656e64696e67223a7b22737461747573223a226661696c6564222c22726561736f6e223a2256616c75654572726f723a20646561642073746570222c226572726f72223a7b226661696c757265223a7b226572726f725f74797065223a2256616c75654572726f72222c226572726f72223a22646561642073746570222c2274726163656261636b223a2254726163656261636b20286d6f737420726563656e742063616c6c206c617374293a5c6e202046696c65205c22666572726974652f64697370617463682f646973706174636865722e70795c222c206c696e652038392c20696e20617474656d70745c6e2020202061776169742073656c662e63616c6c28656e64706f696e742c206f776e295c6e202046696c65205c22666572726974652f64697370617463682f646973706174636865722e70795c222c206c696e65203135332c20696e2063616c6c5c6e2020202072657475726e20617761697420656e64706f696e742e636861696e28656e76656c6f7065295c6e20202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c22666572726974652f66656174757265732f776f726b666c6f77732f72756e6e65722e70795c222c206c696e652036312c20696e206f70656e5f776f726b666c6f775c6e202020207265706c79203d2061776169742063616c6c5f6e65787428656e76656c6f7065295c6e2020202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c22666572726974652f66656174757265732f776f726b666c6f77732f72756e6e65722e70795c222c206c696e652038322c20696e2072756e5f776f726b666c6f775c6e2020202072657475726e20617761697420657865637574696f6e2e656e636c6f736528776f726b295c6e20202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c22666572726974652f66656174757265732f776f726b666c6f77732f657865637574696f6e2e70795c222c206c696e65203332352c20696e20656e636c6f73655c6e20202020726573756c74203d20617761697420776f726b28295c6e202020202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c22666572726974652f64697370617463682f636861696e2e70795c222c206c696e65203131322c20696e2063616c6c5f756e646f61626c795c6e2020202072657475726e2061776169742063616c6c28656e76656c6f7065295c6e20202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c22666572726974652f64697370617463682f636861696e2e70795c222c206c696e65203130352c20696e2063616c6c5c6e20202020726573756c74203d20617761697420666e28656e76656c6f70652e6d6573736167652c202a617267732c202a2a6b7761726773295c6e202020202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c2274657374732f666f726d6174732f6f66666963652e70795c222c206c696e65203137322c20696e206a6f625c6e20202020617761697420666c6f772e73746570285c227365636f6e645c222c206f66666963652e646f2c205c226465616420737465705c22295c6e202046696c65205c22666572726974652f66656174757265732f776f726b666c6f77732f657865637574696f6e2e70795c222c206c696e65203234342c20696e2063616c6c5c6e2020202072657475726e20617761697420776f726b2863616c6c295c6e20202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c22666572726974652f66656174757265732f776f726b666c6f77732f73746570732e70795c222c206c696e65203136332c20696e205f726573756c745c6e20202020657865637574696f6e2e6661696c2873656c662e6e616d652c206572726f722c2066696e616c3d63616c6c2e656e6465642e64657461696c735b5c2266696e616c5c225d295c6e202020207e7e7e7e7e7e7e7e7e7e7e7e7e7e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c22666572726974652f66656174757265732f776f726b666c6f77732f657865637574696f6e2e70795c222c206c696e65203335382c20696e206661696c5c6e202020207261697365206572726f725c6e202046696c65205c22666572726974652f66656174757265732f776f726b666c6f77732f73746570732e70795c222c206c696e65203135352c20696e205f726573756c745c6e2020202061776169742028657865637574696f6e2e7365655f7468726f7567682873656c662e6e616d652c2073656c662e5f747279292069662073656c662e756e646f20656c73652073656c662e5f7472792829295c6e202046696c65205c22666572726974652f66656174757265732f776f726b666c6f77732f73746570732e70795c222c206c696e65203137342c20696e205f7472795c6e2020202061776169742053746570417474656d70742873656c66292e72756e28295c6e202046696c65205c22666572726974652f66656174757265732f776f726b666c6f77732f73746570732e70795c222c206c696e652037352c20696e2072756e5c6e20202020726573756c74203d20617761697420737465702e776f726b2873656c66295c6e202020202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c22666572726974652f66656174757265732f776f726b666c6f77732f666c6f772e70795c222c206c696e65203130342c20696e20776f726b5c6e2020202072657475726e20617761697420696e766f6b6528666e2c2073686170652e69735f6173796e632c202a61726773295c6e20202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c22666572726974652f66656174757265732f776f726b666c6f77732f73746570732e70795c222c206c696e65203139392c20696e20696e766f6b655c6e2020202072657475726e20617761697420666e282a61726773295c6e20202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c2274657374732f666f726d6174732f6f66666963652e70795c222c206c696e65203130382c20696e20646f5c6e2020202072616973652056616c75654572726f722874657874295c6e56616c75654572726f723a206465616420737465705c6e227d2c22636c6173736573223a5b226275696c74696e732e56616c75654572726f72222c226275696c74696e732e457863657074696f6e225d2c2261726773223a5b22646561642073746570225d2c2261747472696275746573223a7b7d7d7d7d', 1735689600, 1738281600);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('run', 'approved', 8, 'waiting', '\x7b22776f726b666c6f77223a226f66666963652e6a6f62222c226e6f6e6365223a2236613762643237636433326663326262222c22637265617465645f6174223a313733353638393630302e302c22736571223a32332c22636f756e746572223a312c226672616d6573223a322c2273757370656e73696f6e73223a312c227761697473223a5b7b226b696e64223a22617070726f76616c222c226e616d65223a22766f7465222c22756e74696c223a313733353732323030302e307d5d2c22706f6c6c73223a7b2231223a7b226e616d65223a22766f7465222c22617070726f76657273223a5b2261222c2262225d2c226e656564223a322c22756e74696c223a313733353732323030302e302c22766f746564223a5b2261225d7d7d2c227573616765223a7b22746f6b656e73223a357d7d', 1735689600, NULL);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('run', 'parent/children/0~6f7f94743f0b4f81', 5, 'completed', '\x7b22776f726b666c6f77223a226f66666963652e6a6f62222c226e6f6e6365223a2238666162303761383438376332613861222c22637265617465645f6174223a313733353638393630302e302c22736571223a32362c22706172656e74223a22706172656e74222c226672616d6573223a312c227573616765223a7b22746f6b656e73223a357d2c22726573756c74223a225c22717569636b20626567616e5c22227d', 1735689600, 1738281600);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('run', 'parent/children/1~0b7a040c48827f89', 6, 'waiting', '\x7b22776f726b666c6f77223a226f66666963652e6a6f62222c226e6f6e6365223a2237316163316531333333333265373032222c22637265617465645f6174223a313733353638393630302e302c22736571223a32372c22706172656e74223a22706172656e74222c226672616d6573223a312c2273757370656e73696f6e73223a312c227761697473223a5b7b226b696e64223a22736c656570222c226e616d65223a226e6170222c22756e74696c223a313733353639333230302e307d5d2c227573616765223a7b22746f6b656e73223a357d7d', 1735689600, NULL);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('run', 'quick', 5, 'completed', '\x7b22776f726b666c6f77223a226f66666963652e6a6f62222c226e6f6e6365223a2266363532633661376632643338303333222c22637265617465645f6174223a313733353638393630302e302c22736571223a31362c226672616d6573223a312c227573616765223a7b22746f6b656e73223a357d2c22726573756c74223a225c22717569636b20626567616e5c22227d', 1735689600, 1738281600);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('run', 'parent', 8, 'waiting', '\x7b22776f726b666c6f77223a226f66666963652e6a6f62222c226e6f6e6365223a2231633939316165376636373732326661222c22637265617465645f6174223a313733353638393630302e302c22736571223a32322c22636f756e746572223a312c226672616d6573223a312c2273757370656e73696f6e73223a312c227761697473223a5b7b226b696e64223a226368696c6472656e222c226e616d65223a226368696c6472656e227d5d2c2267726f757073223a7b2231223a7b226e616d65223a226368696c6472656e222c22636f6e63757272656e6379223a3130302c22717565756564223a322c2273746172746564223a322c22737563636565646564223a312c227365616c6564223a747275652c2272756e6e696e67223a7b22706172656e742f6368696c6472656e2f317e30623761303430633438383237663839223a7b226c6162656c223a2231222c227573616765223a7b22746f6b656e73223a357d7d7d7d7d2c227573616765223a7b22746f6b656e73223a31357d7d', 1735689600, NULL);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('run', 'sleeper', 6, 'waiting', '\x7b22776f726b666c6f77223a226f66666963652e6a6f62222c226e6f6e6365223a2263396131333037653839396538663336222c22637265617465645f6174223a313733353638393630302e302c22736571223a31372c226672616d6573223a312c2273757370656e73696f6e73223a312c227761697473223a5b7b226b696e64223a22736c656570222c226e616d65223a226e6170222c22756e74696c223a313733353639333230302e307d5d2c227573616765223a7b22746f6b656e73223a357d7d', 1735689600, NULL);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('run', 'doomed', 6, 'waiting', '\x7b22776f726b666c6f77223a226f66666963652e6a6f62222c226e6f6e6365223a2265666636356334313035363661326335222c22637265617465645f6174223a313733353638393630302e302c22736571223a31382c226672616d6573223a312c2273757370656e73696f6e73223a312c227761697473223a5b7b226b696e64223a22736c656570222c226e616d65223a226e6170222c22756e74696c223a313733353639333230302e307d5d2c227573616765223a7b22746f6b656e73223a357d7d', 1735689600, NULL);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('run', 'latecomer', 6, 'waiting', '\x7b22776f726b666c6f77223a226f66666963652e6a6f62222c226e6f6e6365223a2239363035336638623365653462323164222c22637265617465645f6174223a313733353638393630302e302c22736571223a32312c226672616d6573223a312c2273757370656e73696f6e73223a312c227761697473223a5b7b226b696e64223a22736c656570222c226e616d65223a226e6170222c22756e74696c223a313733353639333230302e307d5d2c227573616765223a7b22746f6b656e73223a357d7d', 1735689600, NULL);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('run', 'listener', 6, 'waiting', '\x7b22776f726b666c6f77223a226f66666963652e6a6f62222c226e6f6e6365223a2239623234363939653064663235323061222c22637265617465645f6174223a313733353638393630302e302c22736571223a32302c226672616d6573223a312c2273757370656e73696f6e73223a312c227761697473223a5b7b226b696e64223a227369676e616c222c226e616d65223a226576656e74222c227369676e616c73223a5b226f66666963652e6e6f74696365642e7632222c226f66666963652e6e6f7469636564225d7d5d2c22746f70696373223a5b226365336535363366623966656464343265306238643138653263656535326132225d2c227573616765223a7b22746f6b656e73223a357d7d', 1735689600, NULL);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('run.listener', 'ce3e563fb9fedd42e0b8d18e2cee52a2 9b24699e0df2520a', 1, 'listen', '\x5b226c697374656e222c226365336535363366623966656464343265306238643138653263656535326132222c302c7b2273696e6365223a313733353638393630302e302c2272756e223a226c697374656e6572222c226e6f6e6365223a2239623234363939653064663235323061222c2276657273696f6e223a347d5d0a', 1735689600, NULL);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('run.topic', 'ce3e563fb9fedd42e0b8d18e2cee52a2', 1, '', '\x', 1735689600, 1738281600);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('run.event', '86b707801b8168fa7e9e9e9fd6d1d0da 0001735689600.000000 abb53744-3489-4961-8629-00000000002f', 1, '', '\x5b226576656e74222c223836623730373830316238313638666137653965396539666436643164306461222c302c7b227369676e616c223a226f66666963652e6e6f74696365642e7632222c226576656e74223a2261626235333734342d333438392d343936312d383632392d303030303030303030303264227d5d0a7b2274657874223a226561726c79227d', 1735689600, 1738281600);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('run.topic', '86b707801b8168fa7e9e9e9fd6d1d0da', 1, '', '\x', 1735689600, 1738281600);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('ferrite.throughput', '0028928160 2e1f4c9c', 1, '', '\x7b2268616e646c6564223a207b2264656661756c74223a2031392c202271756575653a2f2f706f7374223a20312c2022666572726974652e776f726b666c6f7773223a20357d2c20226661696c6564223a207b2264656661756c74223a20347d7d', 1735689600, 1735693200);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('ferrite.hosts', 'aa5500c8', 1, '', '\x7b226e616d65223a2022686f7374222c2022706964223a2033303638342c2022737461727465645f6174223a20313733353638393630302e302c2022616464726573736573223a205b22666572726974652e7363686564756c652062656c6c222c2022666572726974652e776f726b666c6f7773222c20226f66666963652e616464222c20226f66666963652e61736b222c20226f66666963652e68656c64222c20226f66666963652e696e766f696365222c20226f66666963652e6a6f62222c20226f66666963652e6d657465726564222c20226f66666963652e6e6f746963656420666572726974652e77616b655f72756e73222c20226f66666963652e6e6f74696365642068656172222c20226f66666963652e6e6f74696365642e763220666572726974652e77616b655f72756e73222c20226f66666963652e6e6f74696365642e76322068656172222c20226f66666963652e706f737465642068656172222c20226f66666963652e736179222c202271756575653a2f2f706f7374225d2c2022717565756573223a205b2264656661756c74222c2022666572726974652e7363686564756c6573222c2022666572726974652e776f726b666c6f7773222c202268656c64222c202271756575653a2f2f706f7374225d2c202272756e6e696e67223a207b7d2c202268616e646c6564223a207b7d2c20226661696c6564223a207b7d7d', 1735689600, 1735689620);
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at) VALUES ('ferrite.hosts', 'd7737aa8', 1, '', '\x7b226e616d65223a2022686f7374222c2022706964223a2033303532312c2022737461727465645f6174223a20313733353638393630302e302c2022616464726573736573223a205b5d2c2022717565756573223a205b5d2c202272756e6e696e67223a207b7d2c202268616e646c6564223a207b7d2c20226661696c6564223a207b7d7d', 1735689600, 1735689600);

INSERT INTO ferrite.renewals (seq, fence, lease_until) VALUES (34, 1, 1);

INSERT INTO ferrite.subscriptions (address, type, destination, queue, identity, former, recorded_at, seen_at) VALUES ('office.add', 'office.add', 'add', 'default', 'office.add', false, 1735689600, 1735689600);
INSERT INTO ferrite.subscriptions (address, type, destination, queue, identity, former, recorded_at, seen_at) VALUES ('office.ask', 'office.ask', 'ask', 'default', 'office.ask', false, 1735689600, 1735689600);
INSERT INTO ferrite.subscriptions (address, type, destination, queue, identity, former, recorded_at, seen_at) VALUES ('office.held', 'office.held', 'held', 'held', 'office.held', false, 1735689600, 1735689600);
INSERT INTO ferrite.subscriptions (address, type, destination, queue, identity, former, recorded_at, seen_at) VALUES ('office.invoice', 'office.invoice', 'invoice', 'default', 'office.invoice', false, 1735689600, 1735689600);
INSERT INTO ferrite.subscriptions (address, type, destination, queue, identity, former, recorded_at, seen_at) VALUES ('office.job', 'office.job', 'job', 'default', 'office.job', false, 1735689600, 1735689600);
INSERT INTO ferrite.subscriptions (address, type, destination, queue, identity, former, recorded_at, seen_at) VALUES ('office.metered', 'office.metered', 'metered', 'default', 'office.metered', false, 1735689600, 1735689600);
INSERT INTO ferrite.subscriptions (address, type, destination, queue, identity, former, recorded_at, seen_at) VALUES ('office.noticed ferrite.wake_runs', 'office.noticed', 'ferrite.wake_runs', 'default', 'office.noticed.v2 ferrite.wake_runs', true, 1735689600, 1735689600);
INSERT INTO ferrite.subscriptions (address, type, destination, queue, identity, former, recorded_at, seen_at) VALUES ('office.noticed hear', 'office.noticed', 'hear', 'default', 'office.noticed.v2 hear', true, 1735689600, 1735689600);
INSERT INTO ferrite.subscriptions (address, type, destination, queue, identity, former, recorded_at, seen_at) VALUES ('office.noticed.v2 ferrite.wake_runs', 'office.noticed.v2', 'ferrite.wake_runs', 'default', 'office.noticed.v2 ferrite.wake_runs', false, 1735689600, 1735689600);
INSERT INTO ferrite.subscriptions (address, type, destination, queue, identity, former, recorded_at, seen_at) VALUES ('office.noticed.v2 hear', 'office.noticed.v2', 'hear', 'default', 'office.noticed.v2 hear', false, 1735689600, 1735689600);
INSERT INTO ferrite.subscriptions (address, type, destination, queue, identity, former, recorded_at, seen_at) VALUES ('office.posted hear', 'office.posted', 'hear', 'default', 'office.posted hear', false, 1735689600, 1735689600);
INSERT INTO ferrite.subscriptions (address, type, destination, queue, identity, former, recorded_at, seen_at) VALUES ('office.say', 'office.say', 'say', 'default', 'office.say', false, 1735689600, 1735689600);

INSERT INTO ferrite_queues.counters (name, value) VALUES ('subscriptions', 0);
INSERT INTO ferrite_queues.counters (name, value) VALUES ('advances', 0);
INSERT INTO ferrite_queues.counters (name, value) VALUES ('identity', 3460372850890526);

INSERT INTO ferrite_queues.deliveries (seq, turn, due_at, lease_until, expires_at, failed_at, priority, fence, attempts, failures, lapses, holds_key, state, address, destination, queue, key, message_id, type, meta, body, error_type, error, traceback, line) OVERRIDING SYSTEM VALUE VALUES (1, '752', 1799065318.046789, NULL, NULL, NULL, 0, 0, 0, 0, 0, false, 'ready', 'queue://post', 'queue://post', 'queue://post', NULL, 'abb53744-3489-4961-8629-000000000020', 'office.posted', '{"correlation_id":"abb53744-3489-4961-8629-000000000020","content_type":"application/json","headers":{},"reply_to":null}', '\x7b2274657874223a22717565756564227d', NULL, NULL, NULL, NULL);

INSERT INTO ferrite_queues.migrations (version, applied_at) VALUES (1, '2027-01-04 12:21:57.955219+00');

SELECT pg_catalog.setval('ferrite.deliveries_seq_seq', 38, true);

SELECT pg_catalog.setval('ferrite_queues.deliveries_seq_seq', 1, true);

ALTER TABLE ONLY ferrite.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (name);

ALTER TABLE ONLY ferrite.deliveries
    ADD CONSTRAINT deliveries_pkey PRIMARY KEY (seq);

ALTER TABLE ONLY ferrite.entries
    ADD CONSTRAINT entries_kind_id_name_key UNIQUE (kind, id, name);

ALTER TABLE ONLY ferrite.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (kind, id, "position");

ALTER TABLE ONLY ferrite.inbox
    ADD CONSTRAINT inbox_pkey PRIMARY KEY (receipt);

ALTER TABLE ONLY ferrite.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (name);

ALTER TABLE ONLY ferrite.lines
    ADD CONSTRAINT lines_pkey PRIMARY KEY (line);

ALTER TABLE ONLY ferrite.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);

ALTER TABLE ONLY ferrite.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (kind, id);

ALTER TABLE ONLY ferrite.renewals
    ADD CONSTRAINT renewals_pkey PRIMARY KEY (seq, fence);

ALTER TABLE ONLY ferrite.subscriptions
    ADD CONSTRAINT subscriptions_pkey PRIMARY KEY (address);

ALTER TABLE ONLY ferrite_queues.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (name);

ALTER TABLE ONLY ferrite_queues.deliveries
    ADD CONSTRAINT deliveries_pkey PRIMARY KEY (seq);

ALTER TABLE ONLY ferrite_queues.entries
    ADD CONSTRAINT entries_kind_id_name_key UNIQUE (kind, id, name);

ALTER TABLE ONLY ferrite_queues.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (kind, id, "position");

ALTER TABLE ONLY ferrite_queues.inbox
    ADD CONSTRAINT inbox_pkey PRIMARY KEY (receipt);

ALTER TABLE ONLY ferrite_queues.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (name);

ALTER TABLE ONLY ferrite_queues.lines
    ADD CONSTRAINT lines_pkey PRIMARY KEY (line);

ALTER TABLE ONLY ferrite_queues.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);

ALTER TABLE ONLY ferrite_queues.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (kind, id);

ALTER TABLE ONLY ferrite_queues.renewals
    ADD CONSTRAINT renewals_pkey PRIMARY KEY (seq, fence);

ALTER TABLE ONLY ferrite_queues.subscriptions
    ADD CONSTRAINT subscriptions_pkey PRIMARY KEY (address);

CREATE INDEX behind ON ferrite.deliveries USING btree (queue, key, due_at, seq) WHERE (state = 'behind'::text);

CREATE INDEX causes ON ferrite.deliveries USING btree (error_type, type, destination, queue, seq) WHERE (state = 'dead'::text);

CREATE INDEX dead ON ferrite.deliveries USING btree (seq) WHERE (state = 'dead'::text);

CREATE INDEX inbox_age ON ferrite.inbox USING btree (received_at);

CREATE UNIQUE INDEX key_holders ON ferrite.deliveries USING btree (queue, key) WHERE holds_key;

CREATE INDEX limited ON ferrite.deliveries USING btree (line, priority DESC, seq) WHERE (state = 'limited'::text);

CREATE INDEX lines_due ON ferrite.lines USING btree (check_at);

CREATE INDEX ready ON ferrite.deliveries USING btree (address, ((- priority)), turn, seq) WHERE (state = 'ready'::text);

CREATE INDEX records_expiry ON ferrite.records USING btree (expires_at) WHERE (expires_at IS NOT NULL);

CREATE INDEX retrying ON ferrite.deliveries USING btree (due_at) WHERE (state = 'retrying'::text);

CREATE INDEX scheduled ON ferrite.deliveries USING btree (message_id) WHERE (state = 'scheduled'::text);

CREATE INDEX timers ON ferrite.deliveries USING btree (due_at, seq) WHERE (state = ANY (ARRAY['scheduled'::text, 'retrying'::text, 'parked'::text]));

CREATE INDEX behind ON ferrite_queues.deliveries USING btree (queue, key, due_at, seq) WHERE (state = 'behind'::text);

CREATE INDEX causes ON ferrite_queues.deliveries USING btree (error_type, type, destination, queue, seq) WHERE (state = 'dead'::text);

CREATE INDEX dead ON ferrite_queues.deliveries USING btree (seq) WHERE (state = 'dead'::text);

CREATE INDEX inbox_age ON ferrite_queues.inbox USING btree (received_at);

CREATE UNIQUE INDEX key_holders ON ferrite_queues.deliveries USING btree (queue, key) WHERE holds_key;

CREATE INDEX limited ON ferrite_queues.deliveries USING btree (line, priority DESC, seq) WHERE (state = 'limited'::text);

CREATE INDEX lines_due ON ferrite_queues.lines USING btree (check_at);

CREATE INDEX ready ON ferrite_queues.deliveries USING btree (address, ((- priority)), turn, seq) WHERE (state = 'ready'::text);

CREATE INDEX records_expiry ON ferrite_queues.records USING btree (expires_at) WHERE (expires_at IS NOT NULL);

CREATE INDEX retrying ON ferrite_queues.deliveries USING btree (due_at) WHERE (state = 'retrying'::text);

CREATE INDEX scheduled ON ferrite_queues.deliveries USING btree (message_id) WHERE (state = 'scheduled'::text);

CREATE INDEX timers ON ferrite_queues.deliveries USING btree (due_at, seq) WHERE (state = ANY (ARRAY['scheduled'::text, 'retrying'::text, 'parked'::text]));

CREATE TRIGGER changed AFTER INSERT OR DELETE OR UPDATE ON ferrite.subscriptions FOR EACH ROW EXECUTE FUNCTION ferrite.count_subscriptions();

CREATE TRIGGER changing BEFORE INSERT OR DELETE OR UPDATE ON ferrite.subscriptions FOR EACH STATEMENT EXECUTE FUNCTION ferrite.lock_subscriptions();

CREATE TRIGGER deleted AFTER DELETE ON ferrite.records FOR EACH ROW EXECUTE FUNCTION ferrite.drop_entries();

CREATE TRIGGER holder_deleted AFTER DELETE ON ferrite.deliveries FOR EACH ROW WHEN (old.holds_key) EXECUTE FUNCTION ferrite.free_key();

CREATE TRIGGER holder_let_go AFTER UPDATE OF holds_key ON ferrite.deliveries FOR EACH ROW WHEN ((old.holds_key AND (NOT new.holds_key))) EXECUTE FUNCTION ferrite.free_key();

CREATE TRIGGER made_ready BEFORE UPDATE OF state ON ferrite.deliveries FOR EACH ROW WHEN (((new.state = 'ready'::text) AND (old.state <> 'ready'::text))) EXECUTE FUNCTION ferrite.take_turn();

CREATE TRIGGER changed AFTER INSERT OR DELETE OR UPDATE ON ferrite_queues.subscriptions FOR EACH ROW EXECUTE FUNCTION ferrite_queues.count_subscriptions();

CREATE TRIGGER changing BEFORE INSERT OR DELETE OR UPDATE ON ferrite_queues.subscriptions FOR EACH STATEMENT EXECUTE FUNCTION ferrite_queues.lock_subscriptions();

CREATE TRIGGER deleted AFTER DELETE ON ferrite_queues.records FOR EACH ROW EXECUTE FUNCTION ferrite_queues.drop_entries();

CREATE TRIGGER holder_deleted AFTER DELETE ON ferrite_queues.deliveries FOR EACH ROW WHEN (old.holds_key) EXECUTE FUNCTION ferrite_queues.free_key();

CREATE TRIGGER holder_let_go AFTER UPDATE OF holds_key ON ferrite_queues.deliveries FOR EACH ROW WHEN ((old.holds_key AND (NOT new.holds_key))) EXECUTE FUNCTION ferrite_queues.free_key();

CREATE TRIGGER made_ready BEFORE UPDATE OF state ON ferrite_queues.deliveries FOR EACH ROW WHEN (((new.state = 'ready'::text) AND (old.state <> 'ready'::text))) EXECUTE FUNCTION ferrite_queues.take_turn();
