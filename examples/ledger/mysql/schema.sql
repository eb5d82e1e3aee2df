-- Credits are counted in hundredths, so that every cent converts to a whole number.
-- The binary collation keeps `é` and `e` apart.
CREATE TABLE wallets (
    email        varchar(255) PRIMARY KEY CHECK (email = lower(trim(email))),
    centicredits bigint NOT NULL DEFAULT 0
) ENGINE = InnoDB COLLATE utf8mb4_bin;

-- One line for each payment. A wallet's balance is always the sum of its lines.
-- A constraint's name is what `hookbox show` gives as the cause of a dead letter.
CREATE TABLE ledger (
    event_id     varchar(64) PRIMARY KEY, -- hookbox's id, for `hookbox show`
    partner      varchar(64) NOT NULL,
    external_id  varchar(255) NOT NULL,   -- the partner's number for the payment
    email        varchar(255) NOT NULL,
    amount       varchar(32) NOT NULL,    -- digit for digit as it was sent; a decimal column would round it
    centicredits bigint NOT NULL,
    received_at  char(24) NOT NULL,
    UNIQUE `this payment is already in the ledger` (partner, external_id),
    FOREIGN KEY (email) REFERENCES wallets (email),
    CONSTRAINT `the amount must be 0.01 to 1000000000, with up to two decimals` CHECK (
        amount REGEXP '^[0-9]+([.][0-9]{1,2})?$' AND centicredits BETWEEN 10 AND 1000000000000
    )
) ENGINE = InnoDB COLLATE utf8mb4_bin;

CREATE TRIGGER ledger_refuses_updates BEFORE UPDATE ON ledger FOR EACH ROW
SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'a ledger line cannot be changed';

CREATE TRIGGER ledger_refuses_deletes BEFORE DELETE ON ledger FOR EACH ROW
SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'a ledger line cannot be deleted';
