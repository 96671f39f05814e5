-- Directory::exchange. Keys, under the namespace:
--   leases     sorted set: lease -> when it ends
--   status     hash: lease -> GatewayStatus
--   u:USER     string: one line for each route, "lease <tab> connection <tab> since <tab> device"
--   g:LEASE    set: the users with a route under that lease
--   leaving    sorted set: user -> when their last route went
--   news       stream: reports and presence, kept for a few seconds
-- Ids hold neither tabs nor line breaks.
local ns, lease, lease_ms, cursor, grace_ms, max_devices, report, status =
  ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4], tonumber(ARGV[5]), tonumber(ARGV[6]), ARGV[7], ARGV[8]
local leaves, joins = ARGV[9], ARGV[10]
local BATCH, NEWS_MS = 1000, 10000

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local live = {}
for _, id in ipairs(redis.call('ZRANGE', ns .. 'leases', '(' .. now, '+inf', 'BYSCORE')) do live[id] = true end
if cursor == '' then
  local last = redis.call('XREVRANGE', ns .. 'news', '+', '-', 'COUNT', 1)[1]
  cursor = last and last[1] or '0-0'
elseif not live[lease] then
  return false
end
live[lease] = true
redis.call('ZADD', ns .. 'leases', now + lease_ms, lease)
if status ~= '' then redis.call('HSET', ns .. 'status', lease, status) end

-- A user's live routes, and whether they had any route at all.
local function load(user)
  local routes, text = {}, redis.call('GET', ns .. 'u:' .. user)
  for id, connection, since, device in string.gmatch(text or '', '([^\t]+)\t([^\t]+)\t([^\t]+)\t([^\n]*)\n') do
    if live[id] then routes[#routes + 1] = { id, connection, since, device } end
  end
  return routes, text
end

local function save(user, routes, left_at)
  local lines, ours = {}, false
  for index, route in ipairs(routes) do
    lines[index] = table.concat(route, '\t') .. '\n'
    ours = ours or route[1] == lease
  end
  redis.call(ours and 'SADD' or 'SREM', ns .. 'g:' .. lease, user)
  if #routes > 0 then
    redis.call('SET', ns .. 'u:' .. user, table.concat(lines))
  else
    redis.call('DEL', ns .. 'u:' .. user)
    redis.call('ZADD', ns .. 'leaving', 'GT', left_at, user)
  end
end

local function find(routes, field, value)
  for index, route in ipairs(routes) do
    if route[field] == value then return index end
  end
end

for user, connection in string.gmatch(leaves, '([^\t]+)\t([^\n]+)\n') do
  local routes = load(user)
  local index = find(routes, 2, connection)
  if index then table.remove(routes, index) end
  save(user, routes, now)
end

local verdicts, presence = {}, {}
for user, connection, since, device, again in string.gmatch(joins, '([^\t]+)\t([^\t]+)\t([^\t]+)\t([^\t]*)\t(%d)\n') do
  local routes, was_online = load(user)
  local index, verdict = find(routes, 4, device), 'joined'
  if index and routes[index][2] ~= connection then
    verdict = again == '1' and tonumber(routes[index][3]) > tonumber(since) and 'superseded' or routes[index][2]
  elseif not index and again == '0' and #routes >= max_devices then
    verdict = 'full'
  end
  if verdict ~= 'superseded' and verdict ~= 'full' then
    routes[index or #routes + 1] = { lease, connection, since, device }
    save(user, routes)
    if not was_online and redis.call('ZREM', ns .. 'leaving', user) == 0 then presence[#presence + 1] = user .. '\t\n' end
  end
  verdicts[#verdicts + 1] = verdict
end

local ended = redis.call('ZRANGE', ns .. 'leases', '-inf', now, 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')
if ended[1] and not live[ended[1]] then
  local users = redis.call('SPOP', ns .. 'g:' .. ended[1], BATCH)
  for _, user in ipairs(users) do
    local routes, had_routes = load(user)
    -- They were last heard of when that lease was last renewed.
    if had_routes then save(user, routes, ended[2] - lease_ms) end
  end
  if #users < BATCH then
    redis.call('ZREM', ns .. 'leases', ended[1])
    redis.call('HDEL', ns .. 'status', ended[1])
  end
end

local departed = {}
local due = redis.call('ZRANGE', ns .. 'leaving', '-inf', now - grace_ms, 'BYSCORE', 'LIMIT', 0, BATCH, 'WITHSCORES')
for index = 1, #due, 2 do
  local line = due[index] .. '\t' .. due[index + 1] .. '\n'
  departed[#departed + 1], presence[#presence + 1] = line, line
end
if #due > 0 then redis.call('ZREMRANGEBYRANK', ns .. 'leaving', 0, #departed - 1) end

if report ~= '' or #presence > 0 then
  redis.call('XADD', ns .. 'news', 'MINID', now - NEWS_MS, '*', 'from', lease, 'report', report, 'presence', table.concat(presence))
end
local news = {}
for index, entry in ipairs(redis.call('XRANGE', ns .. 'news', '(' .. cursor, '+')) do
  cursor, news[index] = entry[1], { entry[2][2], entry[2][4], entry[2][6] }
end
return { cursor, verdicts, table.concat(departed), news }
