-- The word in braces becomes the quoted name of the schema, so it must not be used in a comment.

CREATE TABLE {schema}.semel_version (version integer NOT NULL);
INSERT INTO {schema}.semel_version VALUES (1);

CREATE TABLE {schema}.semel_offsets (
    group_id     text,
    topic        text,
    partition    integer,
    next_offset  bigint NOT NULL CHECK (next_offset >= 0),
    leader_epoch integer NOT NULL DEFAULT -1,
    topic_id     text NOT NULL DEFAULT '',
    PRIMARY KEY (group_id, topic, partition)
);

CREATE TABLE {schema}.semel_outbox (
    id            bigint PRIMARY KEY,
    topic         text NOT NULL CHECK (topic ~ '^[a-zA-Z0-9._-]+$' AND length(topic) <= 249),
    key           bytea,
    value         bytea,
    header_keys   text[] NOT NULL DEFAULT '{}' CHECK (array_position(header_keys, NULL) IS NULL),
    header_values bytea[] NOT NULL DEFAULT '{}' CHECK (cardinality(header_values) = cardinality(header_keys)),
    partition     integer CHECK (partition >= 0),
    time          timestamptz NOT NULL DEFAULT clock_timestamp() CHECK (time >= 'epoch' AND isfinite(time))
);
CREATE SEQUENCE {schema}.semel_outbox_id OWNED BY {schema}.semel_outbox.id;

-- A row gets its ID only once its transaction holds the lock of its key. Within a key, ID
-- order is then commit order. These are row locks, as advisory locks can run out.
CREATE UNLOGGED TABLE {schema}.semel_outbox_keys (hash bytea PRIMARY KEY);

CREATE FUNCTION {schema}.semel_outbox_number() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, {schema}, pg_temp AS $$
BEGIN
    IF NEW.key IS NOT NULL THEN
        INSERT INTO semel_outbox_keys VALUES (sha256(convert_to(NEW.topic || ' ', 'UTF8') || NEW.key))
        ON CONFLICT (hash) DO UPDATE SET hash = excluded.hash WHERE false; -- locks, and writes nothing
    END IF;
    NEW.id := nextval('semel_outbox_id');
    RETURN NEW;
END $$;
REVOKE ALL ON FUNCTION {schema}.semel_outbox_number() FROM PUBLIC;

CREATE TRIGGER number BEFORE INSERT ON {schema}.semel_outbox
FOR EACH ROW EXECUTE FUNCTION {schema}.semel_outbox_number();

CREATE TABLE {schema}.semel_relay (
    only_row    boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    outbox      uuid NOT NULL DEFAULT gen_random_uuid(), -- tells this outbox's marker from another's
    relay_id    text,                                    -- set by the first relay
    term        bigint NOT NULL DEFAULT 0,               -- rises at each takeover
    lease_until timestamptz NOT NULL DEFAULT '-infinity',
    published   bigint NOT NULL DEFAULT 0,               -- batches that Kafka is known to have
    pending     bigint[]                                 -- the rows of the next, which it may have
);
INSERT INTO {schema}.semel_relay DEFAULT VALUES;
