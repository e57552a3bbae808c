"""Ways to take one protection out, to show that the checks would notice."""

import aiormq

#: Run on each throwaway schema, once it has been migrated.
SQL = {
    "fencing": """
        CREATE OR REPLACE FUNCTION {schema}.complete_one(done bigint, held int) RETURNS boolean
        LANGUAGE sql AS 'DELETE FROM {schema}.deliveries WHERE seq = done; SELECT true';
        CREATE OR REPLACE FUNCTION {schema}.complete(seqs bigint[], fences int[]) RETURNS boolean
        LANGUAGE sql AS 'DELETE FROM {schema}.deliveries WHERE seq = ANY(seqs); SELECT true';
    """,
    "inbox": """
        CREATE FUNCTION {schema}.forget() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN NEW.receipt := uuid_send(gen_random_uuid()); RETURN NEW; END';
        CREATE TRIGGER forget BEFORE INSERT ON {schema}.inbox
        FOR EACH ROW EXECUTE FUNCTION {schema}.forget();
    """,
    "keys": """
        CREATE FUNCTION {schema}.drop_key() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN NEW.key := NULL; RETURN NEW; END';
        CREATE TRIGGER drop_key BEFORE INSERT ON {schema}.deliveries
        FOR EACH ROW EXECUTE FUNCTION {schema}.drop_key();
    """,
    "leases": """
        CREATE FUNCTION {schema}.lapse() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN NEW.lease_until := 0; RETURN NEW; END';
        CREATE TRIGGER lapse BEFORE INSERT OR UPDATE ON {schema}.leases
        FOR EACH ROW EXECUTE FUNCTION {schema}.lapse();
    """,
}
NAMES = [*SQL, "confirms"]


def patch(name):
    """Call it in a worker's own process."""
    if name == "confirms":
        channel = aiormq.Connection.channel

        def unconfirmed(self, *arguments, **options):
            options |= {"publisher_confirms": False, "on_return_raises": False}
            return channel(self, *arguments, **options)

        aiormq.Connection.channel = unconfirmed
