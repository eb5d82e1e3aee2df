-- Readers of the balances then never wait for hookbox, nor hookbox for them.
PRAGMA journal_mode = WAL;

-- Credits are counted in hundredths, so that every cent converts to a whole number.
CREATE TABLE wallets (
    email        TEXT PRIMARY KEY NOT NULL CHECK (email = lower(trim(email))),
    centicredits INTEGER NOT NULL DEFAULT 0
) STRICT;

-- One line for each payment. A wallet's balance is always the sum of its lines.
CREATE TABLE ledger (
    event_id     TEXT PRIMARY KEY NOT NULL, -- hookbox's id, for `hookbox show`
    partner      TEXT NOT NULL,
    external_id  TEXT NOT NULL,             -- the partner's number for the payment
    email        TEXT NOT NULL,
    amount       TEXT NOT NULL,             -- digit for digit as it was sent
    centicredits INTEGER NOT NULL,
    received_at  TEXT NOT NULL,
    UNIQUE (partner, external_id),
    CONSTRAINT "the amount must be from 0.01 to 1000000000, with at most two decimals" CHECK (
        amount NOT GLOB '*[^0-9.]*' AND amount NOT GLOB '*.*.*' AND amount NOT GLOB '*.???*'
        AND amount + 0 BETWEEN 0.01 AND 1000000000
    )
) STRICT, WITHOUT ROWID;

-- These messages are what `hookbox show` gives as the cause of a dead letter.
CREATE TRIGGER ledger_checks_new_lines BEFORE INSERT ON ledger BEGIN
    SELECT RAISE(ABORT, 'no wallet has this e-mail address')
    WHERE NOT EXISTS (SELECT 1 FROM wallets WHERE email = NEW.email);
    -- Also stops REPLACE, which deletes without firing the trigger below.
    SELECT RAISE(ABORT, 'this payment is already in the ledger')
    WHERE EXISTS (SELECT 1 FROM ledger WHERE event_id = NEW.event_id)
       OR EXISTS (SELECT 1 FROM ledger WHERE partner = NEW.partner AND external_id = NEW.external_id);
END;

CREATE TRIGGER ledger_refuses_updates BEFORE UPDATE ON ledger BEGIN
    SELECT RAISE(ABORT, 'a ledger line cannot be changed');
END;

CREATE TRIGGER ledger_refuses_deletes BEFORE DELETE ON ledger BEGIN
    SELECT RAISE(ABORT, 'a ledger line cannot be deleted');
END;
