-- hookbox runs these statements in one transaction, once for each payment.

-- 1.00 buys 10 credits, which is 1,000 centicredits. Every parameter is text until it is cast.
INSERT INTO ledger (event_id, partner, external_id, email, amount, centicredits, received_at)
SELECT :id, :caller, external_id, lower(trim(email, E' \t\r\n')), amount, amount * 1000, :received_at::timestamptz
FROM json_to_record(:body::json) AS payment (external_id text, email text, amount numeric);

UPDATE wallets SET centicredits = wallets.centicredits + line.centicredits
FROM ledger AS line
WHERE line.event_id = :id AND wallets.email = line.email;

-- The body of the callback.
SELECT 'wallet.credited' AS type, external_id, email, amount::text, centicredits
FROM ledger
WHERE event_id = :id;
