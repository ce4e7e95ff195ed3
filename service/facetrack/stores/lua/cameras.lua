-- `cameras` has the fields "stamp:NAME", "config:NAME" and "state:NAME". `workers` has "until:ID"
-- and "live:ID". A camera's totals are a sorted set of "PART JSON", scored by their start.

function operations.cameras()
  if request.name == cjson.null then return redis.call('HGETALL', cameras) end
  local found = {}
  for _, part in ipairs({ 'stamp:', 'config:', 'state:' }) do
    local value = redis.call('HGET', cameras, part .. request.name)
    if not value then return {} end
    table.insert(found, part .. request.name)
    table.insert(found, value)
  end
  return found
end

-- The arguments are the config, the state and the events.
function operations.swap()
  local stamp, config, state = 'stamp:' .. request.name, 'config:' .. request.name,
    'state:' .. request.name
  local old = redis.call('HMGET', cameras, stamp, config)
  if (old[1] or '0') ~= request.replaces then return 0 end
  -- The old address may hold a password, which must leave the disk too.
  if old[2] and old[2] ~= ARGV[2] then redis.call('HSET', about, 'erased', 1) end
  if request.stamp == '0' then
    redis.call('HDEL', cameras, stamp, config, state)
  else
    redis.call('HSET', cameras, stamp, request.stamp, config, ARGV[2], state, ARGV[3])
  end
  redis.call('HINCRBY', about, 'cameras', 1)
  append()
  return 1
end

local function leases_left()
  local leases = {}
  for _, field in ipairs(redis.call('HKEYS', workers)) do
    if field:sub(1, 6) == 'until:' then
      leases[field:sub(7)] = redis.call('HGET', workers, field) - now
    end
  end
  return leases
end

function operations.roll_call()
  for _, worker in ipairs(request.gone) do
    redis.call('HDEL', workers, 'until:' .. worker, 'live:' .. worker)
  end
  redis.call('HSET', workers, 'until:' .. request.worker, now + request.lease_s,
    'live:' .. request.worker, ARGV[2])
  return { redis.call('HGET', about, 'cameras') or 0, cjson.encode(leases_left()) }
end

function operations.live()
  local noted = {}
  for worker, left in pairs(leases_left()) do
    if left > 0 then table.insert(noted, { worker, redis.call('HGET', workers, 'live:' .. worker) }) end
  end
  return noted
end

-- Each row is a start, a part and a body.
local function write_totals()
  for _, row in ipairs(request.totals) do
    local prefix = row[2] .. ' '
    for _, member in ipairs(redis.call('ZRANGEBYSCORE', totals, row[1], row[1])) do
      if member:sub(1, #prefix) == prefix then redis.call('ZREM', totals, member) end
    end
    redis.call('ZADD', totals, row[1], prefix .. row[3])
  end
end

function operations.totals()
  return redis.call('ZRANGEBYSCORE', totals, request.since, '(' .. request['until'], 'WITHSCORES')
end

function operations.erase_totals()
  if request.before == cjson.null then return redis.call('UNLINK', totals) end
  return redis.call('ZREMRANGEBYSCORE', totals, '-inf', '(' .. request.before)
end
