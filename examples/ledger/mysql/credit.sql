-- hookbox runs these statements in one transaction, once for each payment.

-- 1.00 buys 10 credits, which is 1,000 centicredits. The wallet comes first: the ledger's foreign key takes a shared
-- lock on it, and two payments that both held one would deadlock.
UPDATE wallets
SET centicredits = centicredits + CAST(json_value(:body, '$.amount') AS decimal(12, 2)) * 1000
WHERE email = lower(trim(json_value(:body, '$.email')));

INSERT INTO ledger (event_id, partner, external_id, email, amount, centicredits, received_at)
VALUES (:id, :caller, json_value(:body, '$.external_id'), lower(trim(json_value(:body, '$.email'))),
        json_value(:body, '$.amount'), CAST(amount AS decimal(12, 2)) * 1000, :received_at);

-- The body of the callback.
SELECT 'wallet.credited' AS type, external_id, email, CAST(CAST(amount AS decimal(12, 2)) AS char) AS amount, centicredits
FROM ledger
WHERE event_id = :id;
