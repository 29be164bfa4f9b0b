CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'the table % is insert-only', TG_TABLE_NAME;
END $$;

DO $$
DECLARE
    guarded text;
BEGIN
    FOREACH guarded IN ARRAY ARRAY['trails', 'forks', 'entries', 'not_ok', 'erased', 'carried', 'bodies'] LOOP
        EXECUTE format('CREATE TRIGGER insert_only BEFORE UPDATE OR TRUNCATE %s ON %I EXECUTE FUNCTION refuse_change()',
                       CASE WHEN guarded <> 'bodies' THEN 'OR DELETE' END, guarded);
    END LOOP;
END $$;

-- A row follows the one before it. Numbers may jump only where a segment names the very entry that stands before it.
CREATE FUNCTION check_chain() RETURNS trigger LANGUAGE plpgsql
SET search_path = public, pg_temp SET enable_seqscan = off AS $$
DECLARE
    stray bigint;
BEGIN
    WITH before AS (
        SELECT tip.* FROM (SELECT trail_id, min(seq) AS seq FROM added GROUP BY trail_id) AS first,
        LATERAL (SELECT trail_id, seq, entry_hash FROM entries
                 WHERE trail_id = first.trail_id AND seq < first.seq ORDER BY seq DESC LIMIT 1) AS tip
    ), linked AS (
        SELECT *, lag(seq) OVER chain AS last_seq, lag(entry_hash) OVER chain AS last_hash
        FROM (SELECT trail_id, seq, entry_hash, encode(prev_hash, 'hex') AS prev_hash, follows,
                     entry_hash = encode(sha256(convert_to(entry, 'UTF8')), 'hex')
                     AND strpos(entry, '"prev_hash":"' || encode(prev_hash, 'hex') || '"') > 0 AS is_sound
              FROM added
              UNION ALL SELECT *, NULL, NULL, NULL FROM before) AS together
        WINDOW chain AS (PARTITION BY trail_id ORDER BY seq)
    )
    SELECT min(seq) INTO stray FROM linked
    WHERE prev_hash IS NOT NULL AND NOT (is_sound AND CASE
        WHEN last_seq IS NULL THEN follows IS NOT NULL OR (seq = 1 AND prev_hash = repeat('0', 64))
        WHEN follows IS NULL THEN seq = last_seq + 1 AND prev_hash = last_hash
        ELSE follows = last_seq || ':' || last_hash AND (seq > last_seq + 1 OR prev_hash = last_hash) END);
    IF stray IS NULL THEN -- nothing may go before the tip, as into a recorded gap
        SELECT min(first) INTO stray
        FROM (SELECT trail_id, min(seq) AS first, count(*) AS count FROM added GROUP BY trail_id) AS batch
        WHERE count <> (SELECT count(*) FROM entries WHERE trail_id = batch.trail_id AND seq >= batch.first);
    END IF;
    IF stray IS NOT NULL THEN
        RAISE check_violation USING MESSAGE = format('entry %s does not extend the chain that the replica holds', stray);
    END IF;

    INSERT INTO not_ok
    SELECT added.status, asked.timestamp, added.trail_id, asked.seq, asked.principal_id, asked.tool FROM added,
    LATERAL (SELECT seq, "timestamp", principal_id, tool FROM entries
             WHERE trail_id = added.trail_id AND seq = coalesce(added.request, added.seq) LIMIT 1) AS asked
    WHERE added.status <> 'ok' AND added.kind <> 'late'
    ON CONFLICT DO NOTHING;

    IF EXISTS (SELECT FROM added WHERE subject = 'erasure') THEN
        -- The same entry may stand in an earlier generation of the trail too.
        INSERT INTO erased
        SELECT copy.trail_id, copy.seq
        FROM added
        CROSS JOIN jsonb_array_elements_text(added.entry::jsonb #> '{detail,erased}') AS named (seq)
        JOIN entries AS own ON (own.trail_id, own.seq) = (added.trail_id, named.seq::bigint)
        JOIN trails AS this ON this.id = added.trail_id
        JOIN trails AS generation ON generation.key = this.key
        JOIN entries AS copy ON (copy.trail_id, copy.seq, copy.entry_hash) = (generation.id, own.seq, own.entry_hash)
        WHERE added.subject = 'erasure'
        ON CONFLICT DO NOTHING;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER extends_the_chain AFTER INSERT ON entries REFERENCING NEW TABLE AS added EXECUTE FUNCTION check_chain();

CREATE FUNCTION follow_erasure() RETURNS trigger LANGUAGE plpgsql SET search_path = public, pg_temp AS $$
BEGIN
    DELETE FROM bodies WHERE (trail_id, seq) = (NEW.trail_id, NEW.seq);
    RETURN NULL;
END $$;

CREATE TRIGGER removes_the_body AFTER INSERT ON erased FOR EACH ROW EXECUTE FUNCTION follow_erasure();

CREATE FUNCTION check_erased() RETURNS trigger LANGUAGE plpgsql SET search_path = public, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM erased WHERE (trail_id, seq) = (OLD.trail_id, OLD.seq)) THEN
        RAISE 'a body goes only after an erasure entry names it';
    END IF;
    RETURN OLD;
END $$;

CREATE TRIGGER goes_only_by_erasure BEFORE DELETE ON bodies FOR EACH ROW EXECUTE FUNCTION check_erased();

-- A PC copies bodies straight into the table, so this is what keeps it to its own trail.
CREATE FUNCTION check_bodies() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = public, pg_temp SET enable_seqscan = off AS $$
DECLARE
    stray bigint;
BEGIN
    PERFORM claim_trail(trail_id) FROM (SELECT DISTINCT trail_id FROM added) AS named;
    SELECT min(seq) INTO stray FROM added
    WHERE sha256(salt || content) IS DISTINCT FROM
          (SELECT body_sha256 FROM entries WHERE (trail_id, seq) = (added.trail_id, added.seq));
    IF stray IS NOT NULL THEN
        RAISE check_violation USING MESSAGE = format('the body of entry %s is not the one that it commits to', stray);
    END IF;
    DELETE FROM bodies WHERE (trail_id, seq) IN (SELECT trail_id, seq FROM added JOIN erased USING (trail_id, seq));
    RETURN NULL;
END $$;

CREATE TRIGGER matches_its_entry AFTER INSERT ON bodies REFERENCING NEW TABLE AS added EXECUTE FUNCTION check_bodies();
