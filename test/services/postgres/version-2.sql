-- What version 2 stored for one scripted, paused run and a stop, from pg_dump. Never edit it: every later release must open it.
CREATE SCHEMA version_2;
CREATE TABLE version_2.entries (
    key bytea NOT NULL,
    seq integer NOT NULL,
    body text NOT NULL
);
CREATE TABLE version_2.sessions (
    key bytea NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    length integer DEFAULT 0 NOT NULL,
    updated_at bigint,
    title text,
    tags text[] DEFAULT '{}'::text[] NOT NULL,
    writer uuid,
    lease_until timestamp with time zone,
    stop_writer uuid
)
WITH (fillfactor='70');
CREATE TABLE version_2.versions (
    version integer NOT NULL
);
INSERT INTO version_2.entries VALUES ('\xd98350d11f65b52744714a51d1dc51bd7bd537bf0c46ef14816c83420b5a398b', 0, '{"v":1,"seq":0,"at":1798880092654,"agent":"main","type":"run_started","model":"claude-sonnet-5-6"}');
INSERT INTO version_2.entries VALUES ('\xd98350d11f65b52744714a51d1dc51bd7bd537bf0c46ef14816c83420b5a398b', 1, '{"v":1,"seq":1,"at":1798880092654,"agent":"main","type":"message_added","source":"prompt","content":[{"type":"text","text":"Pay."}]}');
INSERT INTO version_2.entries VALUES ('\xd98350d11f65b52744714a51d1dc51bd7bd537bf0c46ef14816c83420b5a398b', 2, '{"v":1,"seq":2,"at":1798880092657,"agent":"main","type":"setup_changed","system":[],"tools":[{"name":"pay","description":"The pay tool.","input_schema":{"type":"object","properties":{},"additionalProperties":{}}},{"name":"recall","description":"Reads earlier tool results that were clipped or compacted away. Give `id` to read one, `query` to search one or all of them, or neither to list them.","input_schema":{"type":"object","properties":{"id":{"type":"string","description":"The id of the tool call."},"query":{"type":"string","description":"Plain text to find, in any letter case."},"offset":{"type":"integer","description":"Where to go on, as given by the previous page."}}}}]}');
INSERT INTO version_2.entries VALUES ('\xd98350d11f65b52744714a51d1dc51bd7bd537bf0c46ef14816c83420b5a398b', 3, '{"v":1,"seq":3,"at":1798880092681,"agent":"main","type":"reply_received","model":"claude-sonnet-5-6","content":[{"type":"tool_use","id":"toolu_pay","name":"pay","input":{"to":"a\u0000\\b","eur":5}}],"stopReason":"tool_use","usage":{"inputTokens":148,"outputTokens":8,"cacheReadTokens":0,"cacheWriteTokens":0},"cost":{"billed":0.000376,"raw":0.000376},"contextTokens":156}');
INSERT INTO version_2.entries VALUES ('\xd98350d11f65b52744714a51d1dc51bd7bd537bf0c46ef14816c83420b5a398b', 4, '{"v":1,"seq":4,"at":1798880092691,"agent":"main","type":"approval_requested","callId":"toolu_pay","name":"pay","input":{"to":"a\u0000\\b","eur":5}}');
INSERT INTO version_2.entries VALUES ('\xd98350d11f65b52744714a51d1dc51bd7bd537bf0c46ef14816c83420b5a398b', 5, '{"v":1,"seq":5,"at":1798880092697,"agent":"main","type":"run_ended","status":"paused","pending":[{"callId":"toolu_pay","name":"pay","input":{"to":"a\u0000\\b","eur":5},"agent":"main"}],"text":"","turns":1,"compactions":0,"durationMs":103,"usage":{"inputTokens":148,"outputTokens":8,"cacheReadTokens":0,"cacheWriteTokens":0},"cost":{"billed":0.000376,"raw":0.000376}}');
INSERT INTO version_2.sessions VALUES ('\xd98350d11f65b52744714a51d1dc51bd7bd537bf0c46ef14816c83420b5a398b', 'acme/\0000\005c\d800é\d83d\de00', 6, 1798880092697, 'Pay\0000', '{"a\\005cb"}', NULL, '2027-01-02 08:55:22.714106+00', 'd8b8c2ff-ff75-4ed9-89bb-163617c482d0');
INSERT INTO version_2.versions VALUES (1);
INSERT INTO version_2.versions VALUES (2);
ALTER TABLE ONLY version_2.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (key, seq);
ALTER TABLE ONLY version_2.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (key);
ALTER TABLE ONLY version_2.versions
    ADD CONSTRAINT versions_pkey PRIMARY KEY (version);
CREATE INDEX sessions_left_idx ON version_2.sessions USING btree ("left"(id, 200));
ALTER TABLE ONLY version_2.entries
    ADD CONSTRAINT entries_key_fkey FOREIGN KEY (key) REFERENCES version_2.sessions(key) ON DELETE CASCADE;
