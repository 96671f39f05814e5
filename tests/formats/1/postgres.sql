--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SELECT pg_catalog.set_config('search_path', '', false);



--
-- Name: bans; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.bans (
    network text NOT NULL COLLATE pg_catalog."C",
    record bytea NOT NULL
);


--
-- Name: conversations; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.conversations (
    id uuid NOT NULL,
    "position" bigint NOT NULL,
    last_seq bigint NOT NULL,
    active_at bigint NOT NULL,
    oldest_at bigint NOT NULL,
    class bigint NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    record bytea NOT NULL
)
WITH (fillfactor='60');


--
-- Name: devices; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.devices (
    id text NOT NULL COLLATE pg_catalog."C",
    next_expiry bigint NOT NULL,
    record bytea NOT NULL
);


--
-- Name: events; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.events (
    conversation uuid NOT NULL,
    seq bigint NOT NULL,
    id uuid NOT NULL,
    messages_before bigint NOT NULL,
    live bigint NOT NULL,
    sender text NOT NULL COLLATE pg_catalog."C",
    body bytea NOT NULL
);
ALTER TABLE ONLY public.events ALTER COLUMN body SET COMPRESSION lz4;


--
-- Name: export_backlog; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.export_backlog (
    name text NOT NULL COLLATE pg_catalog."C",
    conversation uuid NOT NULL,
    first_seq bigint NOT NULL,
    last_seq bigint NOT NULL
);


--
-- Name: export_cursors; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.export_cursors (
    name text NOT NULL COLLATE pg_catalog."C",
    partition bigint NOT NULL,
    "position" bigint NOT NULL
);


--
-- Name: exports; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.exports (
    name text NOT NULL COLLATE pg_catalog."C",
    holder bigint NOT NULL,
    held_until bigint NOT NULL
);


--
-- Name: file_parts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.file_parts (
    file uuid NOT NULL,
    stop bigint NOT NULL,
    start bigint NOT NULL,
    attempt bigint NOT NULL
);


--
-- Name: files; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.files (
    id uuid NOT NULL,
    expires_at bigint NOT NULL,
    owner text NOT NULL COLLATE pg_catalog."C",
    record bytea NOT NULL
);


--
-- Name: heads; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.heads (
    partition bigint NOT NULL,
    "position" bigint NOT NULL
)
WITH (fillfactor='10');


--
-- Name: journal; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.journal (
    partition bigint NOT NULL,
    "position" bigint NOT NULL,
    entry bytea NOT NULL
)
WITH (toast_tuple_target='8160');
ALTER TABLE ONLY public.journal ALTER COLUMN entry SET STORAGE EXTERNAL;


--
-- Name: members; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.members (
    conversation uuid NOT NULL,
    "position" bigint NOT NULL,
    standing bigint NOT NULL,
    delivered bigint NOT NULL,
    read bigint NOT NULL,
    pinned bigint NOT NULL,
    left_at bigint NOT NULL,
    user_id text NOT NULL COLLATE pg_catalog."C",
    record bytea NOT NULL
)
WITH (fillfactor='60');


--
-- Name: mentions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.mentions (
    conversation uuid NOT NULL,
    seq bigint NOT NULL,
    user_id text NOT NULL COLLATE pg_catalog."C",
    sender text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: meta; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.meta (
    database_id text NOT NULL
);


--
-- Name: reactions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.reactions (
    conversation uuid NOT NULL,
    seq bigint NOT NULL,
    user_id text NOT NULL COLLATE pg_catalog."C",
    emoji text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: recalls; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.recalls (
    conversation uuid NOT NULL,
    width bigint NOT NULL,
    first_seq bigint NOT NULL,
    recalled bigint NOT NULL
);


--
-- Name: refinery_schema_history; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.refinery_schema_history (
    version integer NOT NULL,
    name character varying(255),
    applied_on character varying(255),
    checksum character varying(255)
);


--
-- Name: users; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.users (
    id text NOT NULL COLLATE pg_catalog."C",
    record bytea NOT NULL
)
WITH (fillfactor='80');


--
-- Data for Name: bans; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.bans (network, record) FROM stdin;
192.0.2.0/24	\\x0a0c3139322e302e322e302f323412047370616d
\.


--
-- Data for Name: conversations; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.conversations (id, "position", last_seq, active_at, oldest_at, class, kind, record) FROM stdin;
633b607f-9b50-eb62-f93c-234f6217f02a	11	8	1800000000012	1800000000001	2		\\x0808108ca0f1c2b134180320012803300138014205616c6963654203626f62480158037881a0f1c2b13482010408021003820100
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	6	6	1800000000023	1800000000015	1		\\x08061097a0f1c2b13418022805620d1a05616c696365202458016006788fa0f1c2b134
b437d7a1-489a-5216-ef1f-90fdc1b179cc	3	2	1800000000000	1800000000000	0		\\x08021080a0f1c2b13468017880a0f1c2b134
\.


--
-- Data for Name: devices; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.devices (id, next_expiry, record) FROM stdin;
pump	1800000000009	\\x0a036b65791880a0f1c2b1343a2b0802122062343337643735386462343062323530616632386539633761393931343237391889a0f1c2b134
\.


--
-- Data for Name: events; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.events (conversation, seq, id, messages_before, live, sender, body) FROM stdin;
633b607f-9b50-eb62-f93c-234f6217f02a	1	633b609b-6295-752d-f1ed-03d84adffbae	0	1	alice	\\x2205616c6963652a0566697273743081a0f1c2b1343a340a322203626f623a2b0a2036333135313636613935636664356161663566313438316133626532386131641205612e7478742003
633b607f-9b50-eb62-f93c-234f6217f02a	4	633b600c-f68c-5882-8a46-6984f63b4c3a	3	0	alice	\\x2205616c6963652a1174346265636139646138656635646662663085a0f1c2b1343a11120f0802120b65646974656420f09f9880
633b607f-9b50-eb62-f93c-234f6217f02a	2	633b6003-804d-1535-2556-a1cf5a28138d	1	1	alice	\\x2205616c6963652a1174336337663031316666333434386336333082a0f1c2b1343a020a004004
633b607f-9b50-eb62-f93c-234f6217f02a	5	633b60cd-8649-2cbf-45ea-e52dadd52531	3	0	alice	\\x2205616c6963652a1174343439383831306333643736306131393087a0f1c2b1343a041a020803
633b607f-9b50-eb62-f93c-234f6217f02a	3	633b603a-99d4-d828-f0d9-d839e17fbfcb	2	0	alice	\\x2205616c6963652a1174393935396666303161343935313761663083a0f1c2b1343a020a004801
633b607f-9b50-eb62-f93c-234f6217f02a	6	633b6019-be9a-e42e-7829-623036bdc8f0	3	0	alice	\\x2205616c6963652a117436636430653237316565616164616561308aa0f1c2b1343a0a220808021204f09f918d
633b607f-9b50-eb62-f93c-234f6217f02a	7	633b60c2-719b-8cb6-1898-55ec5e360457	3	0	alice	\\x2205616c6963652a117463303463396530623037623662313535308ba0f1c2b1343a042a020801
633b607f-9b50-eb62-f93c-234f6217f02a	8	633b60d5-f136-efeb-0498-9ad542caa7c8	3	0	bob	\\x2203626f622a117433663138313966613436376165366435308ca0f1c2b1343a042a020802
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	e5858fab-a260-6e5b-bfea-c56c445fd13c	0	0	alice	\\x2205616c6963652a117433346364653138623065336235633430308fa0f1c2b1343a8b013288011a01301a01311a0231301a0231311a0231321a0231331a0231341a0231351a0231361a0231371a0231381a0231391a01321a0232301a0232311a0232321a0232331a0232341a0232351a0232361a0232371a0232381a0232391a01331a0233301a0233311a0233321a01341a01351a01361a01371a01381a01391a05616c6963652205616c696365
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	2	e5858f5f-3546-3aad-e3c0-fc0d80fb7e28	0	0	alice	\\x2205616c6963652a1174353534636532316337373230613061323091a0f1c2b1343a0f4a0d0a03626f620a06e5bca0e4b889
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	3	e5858fbd-b28c-0f7b-3705-bee08d48f934	0	1	alice	\\x2205616c6963652a1174326136303762636336353932323439613092a0f1c2b1343a080a060a047365656e
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	4	e5858f27-f150-c860-f209-8e83a6e43b9f	1	0	alice	\\x2205616c6963652a1174393338363563323262393962613736363094a0f1c2b1343a0752050a03626f62
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	5	e5858ff0-b0a8-eb6a-1fb6-df5b0040747a	1	1	alice	\\x2205616c6963652a1174626261643432636535623238333661373095a0f1c2b1343a0c0a0a0a087769746868656c64
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	6	e5858f3f-8044-ae2e-fd9f-2a4fe90be3bd	2	0	alice	\\x2205616c6963652a1174643036363830623035313930333039643097a0f1c2b1343a074a050a03626f62
b437d7a1-489a-5216-ef1f-90fdc1b179cc	1	b437d716-55c6-6c3f-569a-48205479dee3	0	0		\\x3080a0f1c2b1343a2182011e0a0470756d7010011a147b2264617461223a7b2272617465223a36307d7d
b437d7a1-489a-5216-ef1f-90fdc1b179cc	2	b437d758-db40-b250-af28-e9c7a9914279	0	0		\\x3080a0f1c2b1343a138a01100a0470756d701201311889a0f1c2b134
\.


--
-- Data for Name: export_backlog; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.export_backlog (name, conversation, first_seq, last_seq) FROM stdin;
hook	e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	3
\.


--
-- Data for Name: export_cursors; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.export_cursors (name, partition, "position") FROM stdin;
hook	3	6
hook	0	3
hook	1	11
hook	2	3
\.


--
-- Data for Name: exports; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.exports (name, holder, held_until) FROM stdin;
hook	0	0
\.


--
-- Data for Name: file_parts; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.file_parts (file, stop, start, attempt) FROM stdin;
6315166a-95cf-d5aa-f5f1-481a3be28a1d	3	0	1
\.


--
-- Data for Name: files; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.files (id, expires_at, owner, record) FROM stdin;
6315166a-95cf-d5aa-f5f1-481a3be28a1d	0	alice	\\x0a10633b607f9b50eb62f93c234f6217f02a1205616c6963651a05612e747874280330033801510700000000000000
\.


--
-- Data for Name: heads; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.heads (partition, "position") FROM stdin;
3	6
0	3
1	11
2	3
\.


--
-- Data for Name: journal; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.journal (partition, "position", entry) FROM stdin;
1	1	\\x08011001
1	2	\\x08011002
1	3	\\x080110031a221210633b607f9b50eb62f93c234f6217f02a180120012a05616c6963652a03626f62
1	4	\\x080110041a221210633b607f9b50eb62f93c234f6217f02a180220022a05616c6963652a03626f62
1	5	\\x080110051a221210633b607f9b50eb62f93c234f6217f02a180320032a05616c6963652a03626f62
1	6	\\x080110061a221210633b607f9b50eb62f93c234f6217f02a180420042a05616c6963652a03626f62
1	7	\\x080110071a221210633b607f9b50eb62f93c234f6217f02a180520052a05616c6963652a03626f62
1	8	\\x080110081a221210633b607f9b50eb62f93c234f6217f02a180620062a05616c6963652a03626f62
1	9	\\x080110091a221210633b607f9b50eb62f93c234f6217f02a180720072a05616c6963652a03626f62
1	10	\\x0801100a1a221210633b607f9b50eb62f93c234f6217f02a180820082a05616c6963652a03626f62
1	11	\\x0801100b1a052a03626f621a0908012a05616c696365
3	1	\\x080310011a9a011210e5858ff6b7ca1e24fb556aa9de92194d1801200132810112013012013112023130120231311202313212023133120231341202313512023136120231371202313812023139120132120232301202323112023232120232331202323412023235120232361202323712023238120232391201331202333012023331120233321201341201351201361201371201381201391205616c696365
3	2	\\x080310021a271210e5858ff6b7ca1e24fb556aa9de92194d18022002320f08011203626f621206e5bca0e4b889
3	3	\\x080310031a1a1210e5858ff6b7ca1e24fb556aa9de92194d1803200332020802
3	4	\\x080310041a1f1210e5858ff6b7ca1e24fb556aa9de92194d18042004320708021a03626f62
3	5	\\x080310051a1a1210e5858ff6b7ca1e24fb556aa9de92194d1805200532020804
3	6	\\x080310061a1f1210e5858ff6b7ca1e24fb556aa9de92194d18062006320708041203626f62
0	1	\\x10011a072a05616c696365
0	2	\\x10021a1342110a06e5bca0e4b88918662080a0f1c2b134
0	3	\\x10031a025001
2	1	\\x08021001
2	2	\\x080210021a161210b437d7a1489a5216ef1f90fdc1b179cc18012001
2	3	\\x080210031a161210b437d7a1489a5216ef1f90fdc1b179cc180220021a0908012a050170756d70
\.


--
-- Data for Name: members; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.members (conversation, "position", standing, delivered, read, pinned, left_at, user_id, record) FROM stdin;
633b607f-9b50-eb62-f93c-234f6217f02a	3	1	0	0	0	0	alice	\\x080112020801
633b607f-9b50-eb62-f93c-234f6217f02a	11	1	1	1	1	0	bob	\\x08011202080130013801480158017801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	0	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	1	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	11	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	13	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	27	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	21	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	2	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	15	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	6	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	9	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	28	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	24	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	29	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	31	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	17	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	18	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	14	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	5	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	26	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	7	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	4	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	22	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	23	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	19	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	12	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	3	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	8	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	10	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	16	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	30	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	32	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	20	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	1	2	0	0	0	0	25	\\x08021202080118012801
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	2	2	0	0	0	0	张三	\\x08021202080218012802
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	5	2	0	0	0	0	alice	\\x08021202080118032801620408021005
e5858ff6-b7ca-1e24-fb55-6aa9de92194d	6	2	0	0	0	0	bob	\\x08021204080210041202080618012806
\.


--
-- Data for Name: mentions; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.mentions (conversation, seq, user_id, sender) FROM stdin;
633b607f-9b50-eb62-f93c-234f6217f02a	1	bob	alice
\.


--
-- Data for Name: meta; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.meta (database_id) FROM stdin;
75d22e413e133270
\.


--
-- Data for Name: reactions; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.reactions (conversation, seq, user_id, emoji) FROM stdin;
633b607f-9b50-eb62-f93c-234f6217f02a	2	alice	👍
\.


--
-- Data for Name: recalls; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.recalls (conversation, width, first_seq, recalled) FROM stdin;
633b607f-9b50-eb62-f93c-234f6217f02a	1	3	1
633b607f-9b50-eb62-f93c-234f6217f02a	64	0	1
633b607f-9b50-eb62-f93c-234f6217f02a	4096	0	1
\.


--
-- Data for Name: refinery_schema_history; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.refinery_schema_history (version, name, applied_on, checksum) FROM stdin;
1	chat	2027-01-06T07:02:00.56269502Z	286819787015579959
\.


--
-- Data for Name: users; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.users (id, record) FROM stdin;
alice	\\x0a070a05416c6963651001
张三	\\x2080a0f1c2b134
\.


--
-- Name: bans bans_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.bans
    ADD CONSTRAINT bans_pkey PRIMARY KEY (network);


--
-- Name: conversations conversations_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.conversations
    ADD CONSTRAINT conversations_pkey PRIMARY KEY (id);


--
-- Name: devices devices_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.devices
    ADD CONSTRAINT devices_pkey PRIMARY KEY (id);


--
-- Name: events events_id_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_id_key UNIQUE (id);


--
-- Name: events events_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (conversation, seq);


--
-- Name: export_backlog export_backlog_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.export_backlog
    ADD CONSTRAINT export_backlog_pkey PRIMARY KEY (name, conversation);


--
-- Name: export_cursors export_cursors_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.export_cursors
    ADD CONSTRAINT export_cursors_pkey PRIMARY KEY (name, partition);


--
-- Name: exports exports_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.exports
    ADD CONSTRAINT exports_pkey PRIMARY KEY (name);


--
-- Name: file_parts file_parts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.file_parts
    ADD CONSTRAINT file_parts_pkey PRIMARY KEY (file, stop);


--
-- Name: files files_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.files
    ADD CONSTRAINT files_pkey PRIMARY KEY (id);


--
-- Name: heads heads_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.heads
    ADD CONSTRAINT heads_pkey PRIMARY KEY (partition);


--
-- Name: journal journal_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (partition, "position");


--
-- Name: members members_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.members
    ADD CONSTRAINT members_pkey PRIMARY KEY (user_id, conversation);


--
-- Name: mentions mentions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.mentions
    ADD CONSTRAINT mentions_pkey PRIMARY KEY (conversation, user_id, seq);


--
-- Name: reactions reactions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.reactions
    ADD CONSTRAINT reactions_pkey PRIMARY KEY (conversation, seq, user_id, emoji);


--
-- Name: recalls recalls_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.recalls
    ADD CONSTRAINT recalls_pkey PRIMARY KEY (conversation, width, first_seq);


--
-- Name: refinery_schema_history refinery_schema_history_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.refinery_schema_history
    ADD CONSTRAINT refinery_schema_history_pkey PRIMARY KEY (version);


--
-- Name: users users_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.users
    ADD CONSTRAINT users_pkey PRIMARY KEY (id);


--
-- Name: commands_to_expire; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX commands_to_expire ON public.devices USING btree (next_expiry) WHERE (next_expiry > 0);


--
-- Name: files_to_remove; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX files_to_remove ON public.files USING btree (expires_at) WHERE (expires_at > 0);


--
-- Name: groups_of_user; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX groups_of_user ON public.members USING btree (user_id, conversation) WHERE ((standing + 0) = 2);


--
-- Name: mentions_by_message; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX mentions_by_message ON public.mentions USING btree (conversation, seq);


--
-- Name: rosters; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX rosters ON public.members USING btree (conversation, standing, user_id) WHERE (standing >= 2);


--
-- Name: unsent_files; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX unsent_files ON public.files USING btree (owner) WHERE (expires_at > 1);


--
-- PostgreSQL database dump complete
--


