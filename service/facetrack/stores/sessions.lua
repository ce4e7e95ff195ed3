-- Every operation on one session, so that each is atomic. See contract.py for their meaning.
-- The session's hash holds its envelope and counters, and its tracker's blobs under "state:".
local session, tombstone, index = KEYS[1], KEYS[2], KEYS[3]
local request = cjson.decode(ARGV[1])
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

local function get(field) return redis.call('HGET', session, field) end

local function writer()
  return (get('nonce') or '') ~= '' and tonumber(get('lease_until')) > now and get('kind')
end

local function renew()
  redis.call('HSET', session, 'lease_until', now + request.lease_s)
  redis.call('EXPIRE', session, request.ttl_s)
  redis.call('ZADD', index, now + request.ttl_s, request.id)
  if redis.call('TTL', index) < request.ttl_s then redis.call('EXPIRE', index, request.ttl_s) end
end

local function blob_fields()
  local fields = {}
  for _, field in ipairs(redis.call('HKEYS', session)) do
    if field:sub(1, 6) == 'state:' then fields[#fields + 1] = field end
  end
  return fields
end

local function blobs()
  local named = {}
  for _, field in ipairs(blob_fields()) do named[#named + 1] = { field:sub(7), get(field) } end
  return named
end

-- Changes when Redis restarts. A server that forbids INFO gives the empty string.
local function run_id()
  local info = redis.pcall('INFO', 'server')
  return type(info) == 'string' and info:match('run_id:(%x+)') or ''
end

local operations = {}

function operations.create()
  if redis.call('ZCOUNT', index, now, '+inf') >= request.max_sessions then return 0 end
  -- Redis checks its memory limit only at a script's first write, so that must be one that grows.
  redis.call('HSET', session, 'envelope', request.envelope, 'frames', 0, 'next_id', 1,
    'epoch', 0, 'revision', 'new', 'run_id', run_id())
  redis.call('ZREMRANGEBYSCORE', index, '-inf', now)
  renew()
  return 1
end

function operations.read()
  if not get('envelope') then return {} end
  return { get('envelope'), get('frames'), writer() or '', redis.call('TTL', session),
    request.with_state and blobs() or {} }
end

function operations.list()
  return redis.call('ZRANGEBYSCORE', index, now, '+inf')
end

function operations.claim()
  if not get('envelope') then return {} end
  if writer() and not request.force then return { writer() } end
  local next_id, run = tonumber(get('next_id')), run_id()
  -- A restart may have gone back to a snapshot from before some ids were handed out.
  if get('run_id') ~= run then next_id = next_id + request.id_block end
  redis.call('HSET', session, 'nonce', request.nonce, 'kind', request.kind, 'run_id', run,
    'next_id', string.format('%d', next_id + request.id_block))
  renew()
  local stale = get('revision') ~= request.known_revision
  return { redis.call('HINCRBY', session, 'epoch', 1), get('revision'), get('frames'), next_id,
    stale and blobs() or 0 }
end

function operations.write()
  if redis.call('EXISTS', tombstone) == 1 then return 'deleted' end
  -- A lower epoch, or none, means that Redis lost data: the live writer puts it back.
  local mine = get('nonce') == request.nonce
  if not mine and (tonumber(get('epoch')) or 0) >= request.epoch then return 'taken' end
  local whole = request.base == cjson.null
  if not whole and not (mine and get('revision') == request.base) then return 'behind' end
  redis.call('HSET', session, 'frames', request.frames, 'next_id', request.next_id,
    'revision', request.revision, 'nonce', request.release and '' or request.nonce)
  if whole then
    redis.call('HSET', session, 'envelope', request.envelope, 'epoch', request.epoch,
      'kind', request.kind, 'run_id', run_id())
  end
  if request.names ~= cjson.null then
    local kept = {}
    for position, name in ipairs(request.names) do
      kept['state:' .. name] = true
      if ARGV[position + 1] ~= '' then
        redis.call('HSET', session, 'state:' .. name, ARGV[position + 1])
      end
    end
    for _, field in ipairs(blob_fields()) do
      if not kept[field] then redis.call('HDEL', session, field) end
    end
  end
  renew()
  return 'saved'
end

function operations.delete()
  local deleted = redis.call('DEL', session)
  redis.call('ZREM', index, request.id)
  if deleted == 1 then redis.call('SET', tombstone, 1, 'EX', request.ttl_s) end
  return deleted
end

function operations.check()
  return redis.call('SET', tombstone, 1, 'EX', 1)
end

return operations[request.operation]()
