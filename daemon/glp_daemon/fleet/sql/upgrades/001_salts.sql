CREATE TABLE fleet_upgrades (
    number     integer PRIMARY KEY,
    applied_at timestamptz NOT NULL DEFAULT now(),
    applied_by name NOT NULL DEFAULT session_user
);

CREATE TRIGGER insert_only BEFORE UPDATE OR TRUNCATE OR DELETE ON fleet_upgrades EXECUTE FUNCTION refuse_change();
GRANT SELECT ON fleet_upgrades TO glp_pc, glp_reader;

-- An entry commits to the hash of salt and content together, so a longer salt could take in the start of the payload.
CREATE FUNCTION check_salts() RETURNS trigger LANGUAGE plpgsql SET search_path = public, pg_temp AS $$
DECLARE
    stray bigint := (SELECT min(seq) FROM added WHERE length(salt) <> 16);
BEGIN
    IF stray IS NOT NULL THEN
        RAISE check_violation USING MESSAGE = format('the salt of entry %s does not have 16 bytes', stray);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER salt_has_its_length AFTER INSERT ON bodies REFERENCING NEW TABLE AS added EXECUTE FUNCTION check_salts();
