-- The log is a stream whose entry ids are positions. `event_index` lists them by session and by
-- camera, as members "s:SESSION:POSITION" and "c:CAMERA:POSITION", which sort as text.

local function index_members(position, session_id, camera)
  local members = { 's:' .. session_id .. ':' .. position }
  if camera ~= '' then members[2] = 'c:' .. camera .. ':' .. position end
  return members
end

-- The request's events are each a session and a camera, and their bodies the last arguments.
local function append()
  local count = #request.events
  if count == 0 then return end
  local position = math.max(tonumber(redis.call('HGET', about, 'last')), math.floor(now * 1e6))
  for number, names in ipairs(request.events) do
    position = position + 1
    redis.call('XADD', events, whole(position) .. '-0',
      'session', names[1], 'camera', names[2], 'event', ARGV[#ARGV - count + number])
    for _, member in ipairs(index_members(whole(position), names[1], names[2])) do
      redis.call('ZADD', event_index, 0, member)
    end
  end
  redis.call('HSET', about, 'last', whole(position))
end

local function indexed_members()
  local position = request.last or request.after
  local member = request.prefix .. string.rep('0', 16 - #position) .. position
  if request.last then
    return redis.call('ZREVRANGEBYLEX', event_index, '[' .. member, '(' .. request.prefix,
      'LIMIT', 0, request.limit)
  end
  return redis.call('ZRANGEBYLEX', event_index, '(' .. member, '(' .. request.prefix .. '~',
    'LIMIT', 0, request.limit)
end

-- Forwards from `after`, or back from `last`.
function operations.events()
  local entries = {}
  if request.prefix == '' and request.last then
    entries = redis.call('XREVRANGE', events, request.last, '-', 'COUNT', request.limit)
  elseif request.prefix == '' then
    entries = redis.call('XRANGE', events, request.after .. '-1', '+', 'COUNT', request.limit)
  else
    for _, member in ipairs(indexed_members()) do
      local position = member:sub(#request.prefix + 1)
      entries[#entries + 1] = redis.call('XRANGE', events, position, position)[1]
    end
  end
  local rows = {}
  for number, entry in ipairs(entries) do rows[number] = { entry[1]:sub(1, -3), entry[2][6] } end
  return { redis.call('HMGET', about, 'trimmed', 'last'), rows }
end

function operations.lead()
  local prefix = 'delivery:' .. request.name
  local owner, expiry, position = unpack(
    redis.call('HMGET', about, prefix .. ':owner', prefix .. ':until', prefix .. ':position'))
  if owner and owner ~= request.owner and tonumber(expiry) > now then return false end
  position = whole(math.max(tonumber(position or 0), tonumber(request.position)))
  redis.call('HSET', about, prefix .. ':owner', request.owner,
    prefix .. ':until', now + request.lease_s, prefix .. ':position', position)
  return position
end

-- Returns whether there may be more to trim.
function operations.trim()
  local surplus = math.min(redis.call('XLEN', events) - request.max_events, request.batch)
  local newest = whole(math.max(now - request.age_s, 0) * 1e6)
  local entries = redis.call('XRANGE', events, '-', newest, 'COUNT', request.batch)
  if #entries < surplus then entries = redis.call('XRANGE', events, '-', '+', 'COUNT', surplus) end
  for _, entry in ipairs(entries) do
    local members = index_members(entry[1]:sub(1, -3), entry[2][2], entry[2][4])
    redis.call('ZREM', event_index, unpack(members))
    redis.call('XDEL', events, entry[1])
  end
  if #entries > 0 then redis.call('HSET', about, 'trimmed', entries[#entries][1]:sub(1, -3)) end
  return #entries == request.batch and 1 or 0
end
