COMMENT ON SCHEMA public IS '';
CREATE TABLE public.curtain_answers (
    group_name text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    idempotency_key text NOT NULL COLLATE pg_catalog."C",
    digest bigint NOT NULL,
    expires bigint NOT NULL,
    type text NOT NULL COLLATE pg_catalog."C",
    data bytea NOT NULL
);
CREATE TABLE public.curtain_dead_letters (
    id bigint NOT NULL,
    group_name text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    shard integer NOT NULL,
    reminder text NOT NULL COLLATE pg_catalog."C",
    idempotency_key text NOT NULL COLLATE pg_catalog."C",
    trace text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C",
    data bytea NOT NULL,
    failed_at bigint NOT NULL,
    error text NOT NULL COLLATE pg_catalog."C",
    digest bigint NOT NULL
);
ALTER TABLE public.curtain_dead_letters ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.curtain_dead_letters_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.curtain_format (
    version integer NOT NULL
);
CREATE TABLE public.curtain_keys (
    group_name text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    state bytea
)
WITH (fillfactor='50');
ALTER TABLE ONLY public.curtain_keys ALTER COLUMN state SET STORAGE EXTERNAL;
CREATE TABLE public.curtain_messages (
    id bigint NOT NULL,
    group_name text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    shard integer NOT NULL,
    reminder text NOT NULL COLLATE pg_catalog."C",
    due bigint NOT NULL,
    every bigint NOT NULL,
    origin bigint NOT NULL,
    idempotency_key text NOT NULL COLLATE pg_catalog."C",
    trace text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C",
    data bytea NOT NULL
);
ALTER TABLE public.curtain_messages ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.curtain_messages_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
INSERT INTO public.curtain_answers VALUES ('g', 'ann', 'once', -3, 70, 'int', '\x34');
INSERT INTO public.curtain_dead_letters OVERRIDING SYSTEM VALUE VALUES (1, 'g', 'ann', 7, '', '', '', 'Bad', '\x7b7d', 40, 'no', -8);
INSERT INTO public.curtain_format VALUES (1);
INSERT INTO public.curtain_keys VALUES ('g', 'ann', 1, '\x7b2242616c616e6365223a347d');
INSERT INTO public.curtain_messages OVERRIDING SYSTEM VALUE VALUES (1, 'g', 'ann', 7, 'fee', 50, 60, 0, '', 'baggage=a', 'Fee', '\x7b7d');
INSERT INTO public.curtain_messages OVERRIDING SYSTEM VALUE VALUES (2, 'g', 'ann', 7, '', 0, 0, 9, 'twice', '', 'Deposit', '\x00ff');
SELECT pg_catalog.setval('public.curtain_dead_letters_id_seq', 1, true);
SELECT pg_catalog.setval('public.curtain_messages_id_seq', 2, true);
ALTER TABLE ONLY public.curtain_answers
    ADD CONSTRAINT curtain_answers_pkey PRIMARY KEY (group_name, key, idempotency_key);
ALTER TABLE ONLY public.curtain_dead_letters
    ADD CONSTRAINT curtain_dead_letters_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.curtain_keys
    ADD CONSTRAINT curtain_keys_pkey PRIMARY KEY (group_name, key);
ALTER TABLE ONLY public.curtain_messages
    ADD CONSTRAINT curtain_schedule PRIMARY KEY (group_name, shard, due, key, id);
CREATE INDEX curtain_answers_by_expiry ON public.curtain_answers USING btree (group_name, expires);
CREATE INDEX curtain_dead_letters_by_call ON public.curtain_dead_letters USING btree (group_name, key, idempotency_key) WHERE (idempotency_key <> ''::text);
CREATE INDEX curtain_dead_letters_by_group ON public.curtain_dead_letters USING btree (group_name, id);
CREATE INDEX curtain_reminders_by_due ON public.curtain_messages USING btree (group_name, key, due, id) WHERE (reminder <> ''::text);
CREATE UNIQUE INDEX curtain_reminders_by_name ON public.curtain_messages USING btree (group_name, key, reminder) WHERE (reminder <> ''::text);
REVOKE USAGE ON SCHEMA public FROM PUBLIC;
