-- hookbox runs these statements in one transaction, once for each payment.

-- 1.00 buys 10 credits, so a cent buys 10 centicredits. `->` gives a number's own digits, for the schema to check.
INSERT INTO ledger (event_id, partner, external_id, email, amount, centicredits, received_at)
SELECT :id, :caller, :body ->> 'external_id', email, amount, CAST(round(amount * 100) AS INTEGER) * 10, :received_at
FROM (
    SELECT lower(trim(:body ->> 'email', char(9, 10, 13, 32))) AS email,
           trim(:body -> 'amount', '"') AS amount
);

UPDATE wallets SET centicredits = wallets.centicredits + line.centicredits
FROM ledger AS line
WHERE line.event_id = :id AND wallets.email = line.email;

-- The body of the callback.
SELECT 'wallet.credited' AS type, external_id, email, amount, centicredits
FROM ledger
WHERE event_id = :id;
