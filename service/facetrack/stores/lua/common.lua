-- The files of this folder are joined into one script, so that a session and the log change in one
-- atomic step. stores/contract.py, events/log.py and cameras/store.py say what each operation means.
local session, ledger, totals, index, tombstones, events, event_index, about, absent, cameras,
  workers = unpack(KEYS)
local request = cjson.decode(ARGV[1])
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local operations = {}

local function whole(number) return string.format('%.0f', number) end

-- A write that changes nothing, but fails as any other would. What a demoted primary holds is not
-- to be believed, so only a full server goes on.
local probe = redis.pcall('SET', absent, '', 'XX')
local full = type(probe) == 'table' and probe.err
if full and not full:find('OOM') then return probe end
-- Redis checks its memory limit only until a script's first write. Erasing and trimming must work
-- when it is full, so the operations that grow it check `full` themselves.
if full then redis.call('DEL', absent) end

-- Changes when Redis restarts or another takes its place. Empty on a server that forbids INFO.
local info = redis.pcall('INFO', 'server')
local run_id = type(info) == 'string' and info:match('run_id:(%x+)') or ''

local born = redis.call('HGET', about, 'born')
if not born then
  born = whole(now * 1e6)
  redis.call('HSET', about, 'born', born, 'trimmed', born, 'last', born)
end
