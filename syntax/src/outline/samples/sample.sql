CREATE SCHEMA shop;

-- Every needle.
CREATE TABLE shop.cards (
    id BIGINT PRIMARY KEY,
    needle TEXT NOT NULL DEFAULT 'needle'
);

CREATE INDEX cards_by_id ON shop.cards (id);

CREATE VIEW recent AS
SELECT needle FROM shop.cards;

CREATE TYPE state AS ENUM ('open', 'paid');

CREATE SEQUENCE card_ids;

/* Adds up. */
CREATE FUNCTION total(a INT) RETURNS INT AS $$
    SELECT a + 1;
$$ LANGUAGE sql;

CREATE TRIGGER audit AFTER INSERT ON shop.cards FOR EACH ROW EXECUTE FUNCTION total();
