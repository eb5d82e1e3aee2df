-- Credits are counted in hundredths, so that every cent converts to a whole number.
CREATE TABLE wallets (
    email        text PRIMARY KEY CHECK (email = lower(trim(email))),
    centicredits bigint NOT NULL DEFAULT 0
);

-- One line for each payment. A wallet's balance is always the sum of its lines.
-- A constraint's name is what `hookbox show` gives as the cause of a dead letter.
CREATE TABLE ledger (
    event_id     text PRIMARY KEY, -- hookbox's id, for `hookbox show`
    partner      text NOT NULL,
    external_id  text NOT NULL,    -- the partner's number for the payment
    email        text NOT NULL CONSTRAINT "no wallet has this e-mail address" REFERENCES wallets,
    amount       numeric NOT NULL, -- with no scale of its own, so nothing is rounded
    centicredits bigint NOT NULL,
    received_at  timestamptz NOT NULL,
    CONSTRAINT "this payment is already in the ledger" UNIQUE (partner, external_id),
    CONSTRAINT "the amount must be 0.01 to 1000000000, with up to two decimals" CHECK (
        amount BETWEEN 0.01 AND 1000000000 AND scale(amount) <= 2
    )
);

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'a ledger line cannot be changed or deleted';
END $$;

CREATE TRIGGER ledger_refuses_changes BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger EXECUTE FUNCTION refuse_change();
