-- A session's hash holds its envelope, its head, and its tracker's blobs under "state:". Redis
-- expires it even if no server runs. The ledger stays until a server has ended its faces.

local function is_deleted() return redis.call('ZSCORE', tombstones, request.id) and 1 or 0 end

local function is_as_last_seen()
  -- Release 0.1.0 wrote no stamp.
  local stamp, revision = unpack(redis.call('HMGET', session, 'stamp', 'revision'))
  return (stamp or revision or '') == request.replaces and request.run_id == run_id
    and is_deleted() == 0
end

local function write_head()
  redis.call('HSETNX', session, 'envelope', ARGV[2])
  redis.call('HSET', session, unpack(request.head))
  redis.call('EXPIRE', session, request.ttl_s)
  redis.call('ZADD', index, now + request.ttl_s, request.id)
  redis.call('PERSIST', index) -- release 0.1.0 let it expire
end

function operations.create()
  if redis.call('ZCOUNT', index, now, '+inf') >= request.max_sessions then return 0 end
  write_head()
  redis.call('HSET', session, 'run_id', run_id, 'claimed_in', run_id)
  return 1
end

function operations.read()
  local fields = {}
  for _, name in ipairs(redis.call('HKEYS', session)) do
    if request.with_state or name:sub(1, 6) ~= 'state:' then
      fields[#fields + 1] = { name, redis.call('HGET', session, name) }
    end
  end
  return { fields, redis.call('TTL', session), redis.call('GET', ledger) or '', is_deleted() }
end

function operations.list()
  return redis.call('ZRANGEBYSCORE', index, now, '+inf')
end

-- The arguments are the envelope, the ledger, the changed blobs and the events.
function operations.commit()
  if not is_as_last_seen() then return 0 end
  write_head()
  redis.call('SET', ledger, ARGV[3])
  if request.names ~= cjson.null then
    local kept = {}
    for _, name in ipairs(request.names) do kept['state:' .. name] = true end
    for _, field in ipairs(redis.call('HKEYS', session)) do
      if field:sub(1, 6) == 'state:' and not kept[field] then
        redis.call('HDEL', session, field)
        redis.call('HSET', about, 'erased', 1)
      end
    end
    for number, name in ipairs(request.changed) do
      redis.call('HSET', session, 'state:' .. name, ARGV[3 + number])
    end
  end
  write_totals()
  append()
  return 1
end

function operations.erase()
  if not is_as_last_seen() then return 0 end
  redis.call('DEL', session, ledger)
  redis.call('ZREM', index, request.id)
  redis.call('ZADD', tombstones, now, request.id)
  redis.call('HSET', about, 'erased', 1)
  append()
  return 1
end

function operations.pulse()
  return {
    full and 0 or 1,
    redis.call('HGET', about, 'last'),
    redis.call('ZREVRANGEBYSCORE', tombstones, '+inf', request.since, 'LIMIT', 0, request.batch),
    redis.call('ZRANGEBYSCORE', index, '-inf', now, 'LIMIT', 0, request.batch),
  }
end

-- Returns whether the append-only file holds erased faces, and is due to be written anew.
function operations.tidy()
  redis.call('ZREMRANGEBYSCORE', tombstones, '-inf', now - request.tombstone_s)
  local erased, scrubbed_at = unpack(redis.call('HMGET', about, 'erased', 'scrubbed_at'))
  if not erased or now < tonumber(scrubbed_at or 0) + request.scrub_s then return 0 end
  local disk = redis.pcall('INFO', 'persistence')
  if type(disk) ~= 'string' or disk:find('aof_rewrite_in_progress:1') then return 0 end
  redis.call('HDEL', about, 'erased')
  redis.call('HSET', about, 'scrubbed_at', now)
  return disk:find('aof_enabled:1') and 1 or 0
end
