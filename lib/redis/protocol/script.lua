-- All that a tier does to Redis, each operation in one atomic step. docs/redis-format.md describes
-- the keys. Processes of different releases run their own copies of this against the same keys.
local state, value, lease, outcome = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local operation, fresh_epoch, channels = ARGV[1], ARGV[2], ARGV[3]

local REMEMBERED_TAGS = 65536
local HEADER_SIZE, CHECKSUM_SIZE = 48, 8
local VALUE, OUTCOME, GRANTED, TAKEN = 1, 2, 3, 4
local UNKNOWN_SERVER = string.rep('\0', 8)

-- The fields of a hash. A key of another type has none.
local function fields(key, ...)
  local found = redis.pcall('HMGET', key, ...)
  return found.err and {} or found
end

-- The server's time in milliseconds, or nil without the right to it.
local function time()
  local now = redis.pcall('TIME')
  return not now.err and now[1] * 1000 + math.floor(now[2] / 1000) or nil
end

-- Whatever is from another epoch is void, so losing `state` errs on the safe side. So does finding
-- it on another server: a snapshot or a replica may lack the latest invalidations.
local function current()
  local found = fields(state, 'epoch', 'clock', 'floor')
  local epoch, clock, floor = found[1], tonumber(found[2]), tonumber(found[3])
  local server = fresh_epoch:sub(1, 8)
  if epoch and #epoch == 16 and clock and floor
      and (server == UNKNOWN_SERVER or server == epoch:sub(1, 8)) then
    return {epoch = epoch, clock = clock, floor = floor}
  end
  redis.call('UNLINK', state)
  redis.call('HSET', state, 'epoch', fresh_epoch, 'clock', 0, 'floor', 0, 'began', time() or '')
  return {epoch = fresh_epoch, clock = 0, floor = 0}
end

-- Whether a load that began at `stamp` has escaped every clear, and every invalidation of `tags`.
local function valid(now, epoch, stamp, tags)
  if epoch ~= now.epoch or not stamp then return false end
  if stamp == now.clock or tags == '' then return true end
  if stamp < now.floor then return false end
  for i = 1, #tags, 8 do
    local at = tonumber(redis.call('HGET', state, 't' .. tags:sub(i, i + 7)))
    if at and at > stamp then return false end
  end
  return true
end

-- A record's TTL if it is valid for its own tags and the asker's. If not, nil and whether it is
-- foreign. The checksum is left to the asker.
local function inspect(now, record, tags)
  if type(record) ~= 'string' or #record < HEADER_SIZE + CHECKSUM_SIZE
      or not record:sub(1, 5):find('1FLT[\1\2]') then
    return nil, true
  end
  local epoch, stamp, ttl, _, count = struct.unpack('>c16I8I8i4I4', record, 9)
  if HEADER_SIZE + 8 * count + CHECKSUM_SIZE > #record then return nil, true end
  local own = record:sub(HEADER_SIZE + 1, HEADER_SIZE + 8 * count)
  return valid(now, epoch, stamp, own .. tags) and ttl or nil, false
end

-- Ends a lease, wakes its waiters and returns their number. A full Redis lets a script that has
-- deleted something go on to write, which is why the operations that must not fail start here.
local function revoke(key)
  local names, woken = redis.pcall('HKEYS', key), 0
  redis.call('DEL', key)
  for _, name in ipairs(names) do
    if name:sub(1, 1) == 'w' then
      redis.call('PUBLISH', channels .. name:sub(2, 33), name:sub(34))
      woken = woken + 1
    end
  end
  return woken
end

local function holds(token)
  return fields(lease, 'token')[1] == token
end

local function lease_valid(now, tags)
  local found = fields(lease, 'epoch', 'stamp', 'tags')
  return valid(now, found[1], tonumber(found[2]), (found[3] or '') .. tags)
end

-- Whether the holder has lost its connection, and with it the means to publish or release. The
-- count is believed only if it shows the asker, for a proxy may keep subscriptions to itself.
local function gone(holder_inbox, inbox)
  local counts = redis.pcall('PUBSUB', 'NUMSUB', channels .. holder_inbox, channels .. inbox)
  return counts[2] == 0 and counts[4] ~= 0
end

local function grant(now, token, inbox, lease_ms, tags)
  redis.call('HSET', lease, 'token', token, 'inbox', inbox,
    'epoch', now.epoch, 'stamp', now.clock, 'tags', tags)
  redis.call('PEXPIRE', lease, lease_ms)
end

-- How many subscribers have this number of partitions, and how many another. Nothing without the
-- right to count.
local function census(partitions)
  local counts = redis.pcall('PUBSUB', 'NUMSUB',
    channels .. 'all', channels .. 'partitioned', channels .. 'partitions=' .. partitions)
  if counts.err then return end
  local same = partitions == '1' and counts[2] - counts[4] or counts[6]
  return same, counts[2] - same
end

local operations = {}

-- Fails on a server that this client cannot work with: a replica, the wrong node, too few rights.
-- Returns the epoch's age in ms, or less than 0 if that is unknown, and the census.
function operations.hello(partitions)
  redis.call('DEL', outcome)
  redis.call('PUBLISH', channels .. 'hello', '')
  current()
  local began, now = tonumber(fields(state, 'began')[1]), time()
  local same, others = census(partitions)
  return {began and now and now - began or -1, same or 0, others or 0}
end

-- `awaited` is the lease that the asker last found taken, and `outcome` is named after it. A value
-- in the last `share` millionths of its life does not satisfy the asker. `damaged` is the checksum
-- of a record that the asker has rejected.
function operations.ask(token, inbox, lease_ms, tags, awaited, share, damaged)
  local now = current()
  if awaited ~= '' then
    local record = fields(outcome, 'record')[1]
    if record then
      if redis.call('HINCRBY', outcome, 'readers', -1) <= 0 then redis.call('DEL', outcome) end
      if inspect(now, record, tags) and redis.pcall('GET', value) ~= record then
        return {OUTCOME, record, 0, 0}
      end
    end
  end

  local record, foreign = redis.pcall('GET', value), 0
  if record then
    local ttl, unreadable = inspect(now, record, tags)
    if ttl and record:sub(-CHECKSUM_SIZE) ~= damaged then
      local left = redis.call('PTTL', value)
      if left < 0 or left > ttl * share / 1e6 or (awaited ~= '' and not holds(awaited)) then
        return {VALUE, record, left, 0}
      end
    else
      redis.call('UNLINK', value)
      foreign = unreadable and 1 or 0
    end
  end

  local left = redis.call('PTTL', lease)
  if left ~= -2 then
    local holder, holder_inbox = unpack(fields(lease, 'token', 'inbox'))
    if holder and #holder == #token and left >= 0 and lease_valid(now, tags)
        and not (holder_inbox and gone(holder_inbox, inbox)) then
      redis.call('HSET', lease, 'w' .. inbox .. token, '')
      return {TAKEN, holder, left, foreign}
    end
    revoke(lease)
  end
  grant(now, token, inbox, lease_ms, tags)
  return {GRANTED, now.epoch, now.clock, foreign}
end

-- Invalidates the key and takes its lease, for a write. The first HSET is there to fail on a full
-- server, which the deletions would get past.
function operations.seize(token, inbox, lease_ms, tags, key)
  local now = current()
  redis.call('HSET', state, 'clock', now.clock)
  redis.call('UNLINK', value)
  redis.call('PUBLISH', channels .. 'all', 'k' .. inbox .. key)
  revoke(lease)
  grant(now, token, inbox, lease_ms, tags)
  return {GRANTED, now.epoch, now.clock, 0}
end

function operations.renew(token, lease_ms)
  if not holds(token) then return 0 end
  if lease_valid(current(), '') then return redis.call('PEXPIRE', lease, lease_ms) end
  revoke(lease)
  return 0
end

function operations.release(token)
  return holds(token) and revoke(lease) or 0
end

-- `keep` is the record's lifetime in ms, 'forever', 'drop' (it is not kept, and nor is the value
-- that it was to refresh) or 'leave' (that value stays). What the waiters might not find under
-- `value` is held for them alone, until all have read it or `linger` has passed. `tags` are those
-- that the loader added.
function operations.publish(token, record, keep, linger, tags)
  if not holds(token) then return 0 end
  local accepted = lease_valid(current(), tags)
  local woken = revoke(lease)
  if not accepted then return 0 end

  local lifetime = keep == 'forever' and math.huge or tonumber(keep) or 0
  if keep == 'forever' then
    redis.call('SET', value, record)
  elseif lifetime > 0 then
    redis.call('SET', value, record, 'PX', keep)
  elseif keep == 'drop' then
    redis.call('UNLINK', value)
  end
  if woken > 0 and lifetime < tonumber(linger) then
    redis.call('HSET', outcome, 'record', record, 'readers', woken)
    redis.call('PEXPIRE', outcome, linger)
  end
  return 1
end

-- The function that sends an invalidation's message. `audience` is 'all', 'none', or a number of
-- partitions if the message is only for processes with another number.
local function announcer(kind, sender, audience)
  local wanted = audience == 'all' or audience ~= 'none' and select(2, census(audience)) ~= 0
  return function(name)
    if wanted then redis.call('PUBLISH', channels .. 'all', kind .. sender .. name) end
  end
end

-- KEYS has a value and a lease for each key. A message goes ahead of the wake-ups, so that a waiter
-- knows of it when it takes the lease.
function operations.keys(sender, audience)
  local announce = announcer('k', sender, audience)
  local start = #state - #'state' + #'v:' + 1
  for i = 2, #KEYS, 2 do
    redis.call('UNLINK', KEYS[i])
    announce(KEYS[i]:sub(start))
    revoke(KEYS[i + 1])
  end
  return 1
end

-- 't<tag>' holds the time of a tag's last invalidation and 'n<time>' leads back to it, so that the
-- oldest can be forgotten. `floor` then voids all that it might have applied to.
function operations.tag(sender, audience, name, tag)
  redis.pcall('HDEL', state, '') -- deletes nothing; see revoke
  local at = current().clock + 1
  local previous = redis.call('HGET', state, 't' .. tag)
  if previous then redis.call('HDEL', state, 'n' .. previous) end
  redis.call('HSET', state, 'clock', at, 't' .. tag, at, string.format('n%d', at), tag)

  local slot = string.format('n%d', at - REMEMBERED_TAGS)
  local oldest = redis.call('HGET', state, slot)
  if oldest then
    redis.call('HDEL', state, slot, 't' .. oldest)
    redis.call('HSET', state, 'floor', at - REMEMBERED_TAGS)
  end
  announcer('t', sender, audience)(name)
  return 1
end

function operations.clear(sender, audience)
  redis.call('UNLINK', state)
  announcer('c', sender, audience)('')
  return 1
end

return operations[operation](unpack(ARGV, 4))
