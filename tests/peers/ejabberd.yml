# ejabberd with every message archived in PostgreSQL, and no shaper. The comparison fills in the ports.
hosts:
  - localhost
loglevel: error
acme:
  auto: false
s2s_access: none

default_db: sql
auth_method: sql
sql_type: pgsql
sql_server: 127.0.0.1
sql_port: POSTGRES_PORT
sql_database: postgres
sql_username: postgres

listen:
  - ip: 127.0.0.1
    port: LISTEN_PORT
    backlog: 4096
    module: ejabberd_http
    request_handlers:
      /ws: ejabberd_http_ws

modules:
  mod_mam:
    default: always
  mod_muc:
    max_users: 2000
    max_users_presence: 1
    default_room_options:
      mam: true
      max_users: 2000
      presence_broadcast: []
