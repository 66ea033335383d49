-- Which parser is missing? Valid calls that came back as text on the native channel, by dialect.
SELECT stack, model, dialect, count(*) AS exchanges, max(fix) AS a_fix
FROM v_exchanges
WHERE outcome = 'text_call' AND channel = 'native' AND probe IS NULL
GROUP BY stack, model, dialect
ORDER BY exchanges DESC, stack, model, dialect
