-- All that a tier does to Redis, each operation in one atomic step. docs/redis-format.md describes
-- the keys. Processes of different releases run their own copies of this against the same keys.
local operation, fresh_epoch, channels = ARGV[1], ARGV[2], ARGV[3]
local prefix, interim = KEYS[1]:sub(1, -6), #KEYS == 1

-- A node that is importing the slot accepts only calls that declare a single key. That key names
-- the others, anew for each migration, for a key that is on both nodes would stop the migration.
if interim then
  redis.pcall('HDEL', KEYS[1], '')
  local name = redis.call('HGET', KEYS[1], 'name') or redis.sha1hex(fresh_epoch):sub(1, 8)
  redis.call('HSET', KEYS[1], 'name', name)
  redis.call('PEXPIRE', KEYS[1], 2500)
  prefix = prefix .. name .. ':'
end
local state, log_key, extra = prefix .. 'state', prefix .. 'log', prefix .. ARGV[5]
local value, lease = prefix .. 'v:' .. ARGV[4], prefix .. 'l:' .. ARGV[4]

local REMEMBERED_TAGS, LOG_BYTES, HEADER_SIZE, CHECKSUM_SIZE = 65536, 2 ^ 19, 48, 8
local VALUE, OUTCOME, GRANTED, TAKEN, BARRED = 1, 2, 3, 4, 5
local ETERNITY, INTERIM_MS, MIXED_MS, CONTEST_MS = 2 ^ 43, 60000, 10000, 1000
local BEHIND = {err = 'BEHIND the server lacks invalidations that this process has heard'}

-- The fields of a hash. A key of another type has none.
local function fields(key, ...)
  local found = redis.pcall('HMGET', key, ...)
  return found.err and {} or found
end

---- Records ----

-- Whatever is from another epoch is void, so losing `state` errs on the safe side. `position` is
-- the header of the log's last entry, which saves most misses a look at the log.
local function current()
  local found = fields(state, 'epoch', 'clock', 'floor', 'position')
  local epoch, clock, floor = found[1], tonumber(found[2]), tonumber(found[3])
  if epoch and #epoch == 16 and clock and floor then
    return {epoch = epoch, clock = clock, floor = floor, position = found[4]}
  end
  redis.call('UNLINK', state)
  redis.call('HSET', state, 'epoch', fresh_epoch, 'clock', 0, 'floor', 0)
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

-- The key's record without its envelope, and for how many ms Redis keeps it after its expiry.
local function stored()
  local record = redis.pcall('GET', value)
  if type(record) ~= 'string' or #record < 13 or record:sub(1, 5) ~= '1FLT\3' then
    return record, 0
  end
  return record:sub(14), (struct.unpack('>I8', record, 6))
end

-- Returns a record's TTL if it is valid for its own tags and the asker's, and then its own tags,
-- or nil for foreign data. The asker verifies the checksum.
local function inspect(now, record, tags)
  if type(record) ~= 'string' or #record < HEADER_SIZE + CHECKSUM_SIZE
      or not record:sub(1, 5):find('1FLT[\1\2]') then
    return
  end
  local extension, epoch, stamp, ttl, _, words = struct.unpack('>I2c16I8I8i4I4', record, 7)
  if HEADER_SIZE + 8 * words + CHECKSUM_SIZE > #record then return end
  local own = record:sub(HEADER_SIZE + 1, HEADER_SIZE + 8 * math.max(0, words - extension))
  return valid(now, epoch, stamp, own .. tags) and ttl, own
end

---- Leases ----
-- An overtaken lease lasts until its loader is done. The next load moves it to `prior` and runs
-- beside it, and further loads wait, so a key never has more than two queries at once.

-- Wakes the waiters, except those that wait for the lease `spared`, and returns their number.
local function wake(key, spared)
  local woken = 0
  for _, name in ipairs(redis.pcall('HKEYS', key)) do
    if name:sub(1, 1) == 'w' and not (spared and fields(key, name)[1] == spared) then
      redis.call('HDEL', key, name)
      redis.call('PUBLISH', channels .. name:sub(2, 33), name:sub(34))
      woken = woken + 1
    end
  end
  return woken
end

local function overtake(key)
  local holder, prior = unpack(fields(key, 'token', 'prior'))
  if holder then redis.call('HDEL', key, 'epoch') end
  if holder and not prior then wake(key) end
end

-- Ends one of the key's two leases, and returns how many waiters it has woken.
local function finish(token, holder, prior)
  local other = token == holder and prior or token == prior and holder
  local woken = wake(lease, other)
  if other then
    redis.call('HDEL', lease, token == holder and 'token' or 'prior')
  else
    redis.call('DEL', lease)
  end
  return woken
end

local function lease_valid(now, tags)
  local found = fields(lease, 'epoch', 'stamp', 'tags')
  return valid(now, found[1], tonumber(found[2]), (found[3] or '') .. tags)
end

-- The token, unless its holder has lost its connection and so can neither publish nor release. The
-- count is believed only if it shows the asker, for a proxy may keep subscriptions to itself.
local function living(token, holder_inbox, inbox)
  if not token or #token ~= 32 or not holder_inbox then return false end
  local counts = redis.pcall('PUBSUB', 'NUMSUB', channels .. holder_inbox, channels .. inbox)
  return (counts[2] ~= 0 or counts[4] == 0) and token
end

local function grant(now, token, inbox, lease_ms, tags, prior, prior_inbox)
  redis.call('HSET', lease, 'token', token, 'inbox', inbox, 'epoch', now.epoch, 'stamp',
    string.format('%d', now.clock), 'tags', tags, unpack(prior and {'prior', prior, 'prior_inbox', prior_inbox} or {}))
  redis.call('PEXPIRE', lease, lease_ms)
end

-- Whether the log has the entry with this header, or has left it behind.
local function has(position)
  local ends, entry = unpack(fields(log_key, 'ends', position:sub(25, 29)))
  if entry then return entry:sub(1, 33) == position end
  return ends and struct.unpack('>I5', position, 25) < struct.unpack('>I5', ends)
end

local operations = {}

-- `first` is the lease that the asker first found taken, and `awaited` the one whose outcome, in
-- `extra`, it waits for. A lease that is later than `first` began after the asker's get, so its
-- outcome will do even if it has been overtaken. A value in the last `share` millionths of its life
-- does not satisfy the asker. `damaged` is the checksum of a record that the asker has rejected.
function operations.ask(token, inbox, lease_ms, tags, position, first, awaited, share, damaged,
                        wants_stale)
  local now, firm = current(), awaited ~= '' and awaited ~= first
  if now.position ~= position and not has(position) then return BEHIND end
  local record, kept_ms = stored()
  local outcome, overtaken = unpack(awaited ~= '' and fields(extra, 'record', 'overtaken') or {})
  if outcome then
    if redis.call('HINCRBY', extra, 'readers', -1) <= 0 then redis.call('DEL', extra) end
    local sound = inspect(now, outcome, tags)
    if sound and outcome ~= record or firm and not sound then
      return {OUTCOME, outcome, sound and not overtaken and 1 or 0, 0}
    end
  end

  local foreign, stale, life = 0, nil, nil
  if record then
    local ttl, own = inspect(now, record, tags)
    if ttl and record:sub(-CHECKSUM_SIZE) ~= damaged then
      life = redis.call('PTTL', value)
      life = life < 0 and 2 * ETERNITY or life - kept_ms
      if life > ttl * share / 1e6
          or life >= 0 and awaited ~= '' and fields(lease, 'token')[1] ~= awaited then
        return {VALUE, record, life, 0}
      end
      if outcome == record then return {OUTCOME, outcome, 1, 0} end
      stale = life <= 0 and wants_stale == '1' and record or nil
    else
      redis.call('UNLINK', value)
      foreign = own and 0 or 1
    end
  end

  local left, prior, prior_inbox = redis.call('PTTL', lease), nil, nil
  if left ~= -2 then
    local found = left < 0 and {} or fields(lease, 'token', 'inbox', 'prior', 'prior_inbox')
    local holder = living(found[1], found[2], inbox)
    prior, prior_inbox = living(found[3], found[4], inbox), found[4]
    local open = holder and lease_valid(now, tags)
    if open or holder and prior then
      local chosen = firm and awaited == prior and prior
        or (open or awaited == holder or first ~= '' and first ~= holder) and holder
      redis.call('HSET', lease, 'w' .. inbox .. token, chosen or '')
      return {chosen and TAKEN or BARRED, chosen or holder, left, foreign, stale, life}
    end
    if holder then prior, prior_inbox = holder, found[2] end
    wake(lease)
    redis.call('DEL', lease)
  end
  grant(now, token, inbox, lease_ms, tags, prior, prior_inbox)
  return {GRANTED, now.epoch, now.clock, foreign, stale, life}
end

function operations.renew(token, lease_ms)
  if fields(lease, 'token')[1] ~= token then return 0 end
  if not lease_valid(current(), '') then overtake(lease) end
  return redis.call('PEXPIRE', lease, lease_ms)
end

function operations.release(token)
  local holder, prior = unpack(fields(lease, 'token', 'prior'))
  return (token == holder or token == prior) and finish(token, holder, prior) or 0
end

-- `life` is how many ms the record is fresh: -1 if it is not kept, and 0 if nor is the value that
-- it was to refresh. With `kept_ms` it goes into an envelope, unless release 0.2 has to read it.
-- What the waiters might not find under `value` is held for them alone, until all have read it or
-- `linger` has passed. Returns 1 if the lease held, 0 if it was overtaken, and 2 if it is gone.
function operations.publish(token, record, life, kept_ms, linger, added_tags)
  local holder, prior = unpack(fields(lease, 'token', 'prior'))
  if token ~= holder and token ~= prior then
    return (holder or redis.call('PTTL', value) ~= -2) and 0 or 2
  end
  local accepted = token == holder and lease_valid(current(), added_tags)
  local woken, wrapped = finish(token, holder, prior), record
  life = accepted and tonumber(life) or -1
  if interim then life, kept_ms = math.min(life, INTERIM_MS), kept_ms ~= '' and 0 or '' end
  local expiry = life
  if life > 0 and kept_ms ~= '' and fields(log_key, 'mixed')[1] ~= '1' then
    wrapped, expiry = '1FLT\3' .. struct.pack('>I8', kept_ms) .. record, life + kept_ms
  elseif life > 0 and record:byte(6) ~= 0 then
    life = 0 -- release 0.2 would take a missing row for damage
  end

  if life == 0 then
    redis.call('UNLINK', value)
  elseif life >= ETERNITY then
    redis.call('SET', value, wrapped)
  elseif life > 0 then
    redis.call('SET', value, wrapped, 'PX', string.format('%d', expiry))
  end
  if woken > 0 and life < tonumber(linger) then
    redis.call('HSET', extra, 'record', record, 'readers', woken,
      unpack(accepted and {} or {'overtaken', 1}))
    redis.call('PEXPIRE', extra, linger)
  end
  return accepted and 1 or 0
end

local function run()
  local answer = operations[operation](unpack(ARGV, 6))
  if interim then
    redis.call('PEXPIRE', state, INTERIM_MS)
    redis.call('PEXPIRE', log_key, INTERIM_MS)
  end
  return answer
end

-- Redis makes every function anew for each call, so the calls of a miss stop short of the rest.
if operations[operation] then return run() end

---- The log of invalidations ----
-- An entry is the message that was published for it; notice.h has the layout.

local log

local function number_of(entry) return (struct.unpack('>I5', entry, 25)) end
local function entry_at(number) return fields(log_key, struct.pack('>I5', number))[1] end

local function open_log()
  local ends = fields(log_key, 'ends')[1]
  if not ends or #ends ~= 18 then
    redis.call('UNLINK', log_key)
    ends = struct.pack('>I5I5I4I4', 1, 0, 0, 0)
  end
  log = {}
  log.first, log.head, log.mark, log.bytes = struct.unpack('>I5I5I4I4', ends)
end

local function store(entry)
  log.head, log.mark = struct.unpack('>I5I4', entry, 25)
  log.bytes, log.position = log.bytes + #entry, entry:sub(1, 33)
  redis.call('HSET', log_key, entry:sub(25, 29), entry,
    'ends', struct.pack('>I5I5I4I4', log.first, log.head, log.mark, log.bytes))
  return entry
end

local function append(entry)
  local mark = (log.mark * 1000003 + struct.unpack('>I4', entry, 21)) % 2 ^ 32
  return store(entry:sub(1, 24) .. struct.pack('>I5I4', log.head + 1, mark) .. entry:sub(34))
end

-- The marks of the entries that have left the log lie in a ring of pages. A page begins with the
-- number of its first mark.
local PAGE_MARKS, PAGES = 256, 512
local function page_of(number) return 'm' .. math.floor(number / PAGE_MARKS) % PAGES end

-- Whether the log had this entry, and so all that came before it, until it was trimmed.
local function trimmed(entry)
  local page = fields(log_key, page_of(number_of(entry)))[1]
  local at = page and 4 * (number_of(entry) - struct.unpack('>I5', page)) or -1
  return at >= 0 and page:sub(at + 6, at + 9) == entry:sub(30, 33)
end

local function close_log()
  if log.position then redis.pcall('HSET', state, 'position', log.position) end
  if log.bytes <= LOG_BYTES then return end
  local pages = {}
  while log.bytes > LOG_BYTES do
    local entry, name = entry_at(log.first), page_of(log.first)
    local page = log.first % PAGE_MARKS > 0 and (pages[name] or fields(log_key, name)[1])
    pages[name] = (page or entry:sub(25, 29)) .. entry:sub(30, 33)
    redis.call('HDEL', log_key, entry:sub(25, 29))
    log.first, log.bytes = log.first + 1, log.bytes - #entry
  end
  for name, page in pairs(pages) do redis.call('HSET', log_key, name, page) end
  redis.call('HSET', log_key,
    'ends', struct.pack('>I5I5I4I4', log.first, log.head, log.mark, log.bytes))
end

-- 't<tag>' holds the time of a tag's last invalidation and 'n<time>' leads back to it, so that the
-- oldest can be forgotten. `floor` then voids all that it might have applied to.
local function invalidate_tag(tag)
  redis.pcall('HDEL', state, '')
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
end

-- A full Redis lets a script go on writing once it has deleted, if only nothing, so each kind starts
-- with that. The message goes ahead of the wake-ups, so that a waiter knows of it when it asks.
local function invalidate(entry, digest)
  local scope = entry:sub(1, 1)
  if scope == 't' then
    invalidate_tag(digest)
  else
    redis.call('UNLINK', scope == 'k' and prefix .. 'v:' .. entry:sub(34) or state)
  end
  redis.call('PUBLISH', channels .. 'all', append(entry))
  if scope == 'k' then overtake(prefix .. 'l:' .. entry:sub(34)) end
end

-- Release 0.2 does not number its invalidations, but its heartbeat deletes the key `extra`. That
-- key's TTL therefore tells for how many ms the log has been complete.
local function complete_for(untouched)
  if interim then return redis.call('DEL', extra) + ETERNITY end
  redis.pcall('HDEL', log_key, '') -- see invalidate
  redis.call('SET', extra, '', 'NX', 'PX', string.format('%d', ETERNITY / (untouched and 2 or 1)))
  return ETERNITY - redis.call('PTTL', extra)
end

-- Sends a probe back to its process, with the log's entries from the number `from` on.
local function echo(inbox, serial, from, doubt, age)
  local mixed = age < MIXED_MS and 1 or 0
  if tonumber(fields(log_key, 'mixed')[1]) ~= mixed then
    redis.call('HSET', log_key, 'mixed', mixed)
  end
  local parts = {struct.pack('>I4BB', serial, doubt and 1 or 0, mixed)}
  for number = from, log.head do
    local entry = entry_at(number)
    parts[#parts + 1] = struct.pack('>I4', #entry) .. entry
  end
  redis.call('PUBLISH', channels .. inbox, table.concat(parts))
end

-- Whether a process with another number of partitions is subscribed to partition 0. Release 0.2
-- leaves its number nowhere else.
local function strangers(partitions)
  local counts = redis.pcall('PUBSUB', 'NUMSUB',
    channels .. 'all', channels .. 'partitioned', channels .. 'partitions=' .. partitions)
  if counts.err then return false end
  return partitions == '1' and counts[4] > 0 or partitions ~= '1' and counts[2] > counts[6]
end

-- The arguments are pairs of an entry and, for a tag, its digest.
function operations.invalidate(...)
  local given = {...}
  open_log()
  for i = 1, #given, 2 do invalidate(given[i], given[i + 1]) end
  close_log()
  return 1
end

function operations.probe(inbox, serial, position)
  if not has(position) then return BEHIND end
  open_log()
  echo(inbox, serial, log.head, false, complete_for())
  return 0
end

-- A `tail` is the end of a process's journal, in pairs as for `invalidate`. This finds the last of
-- its entries that the server knows, and returns its index, and its number if the log has it. The
-- server also knows the entries that a doubt has absorbed.
local function find_common(tail, absorbed)
  for i = #tail - 1, 1, -2 do
    if entry_at(number_of(tail[i])) == tail[i] then return i, number_of(tail[i]) end
    if absorbed:find(tail[i]:sub(17, 33), 1, true) then return i end
  end
end

-- Applies the entries after `common` that no other process has restored yet. Returns how many those
-- were, and whether the records have been voided since the two histories parted.
local function restore(tail, common, from)
  local known, restored, voided = {}, 0, not from
  if common + 2 > #tail then return restored, voided end
  for number = from and from + 1 or log.first, log.head do
    local entry = entry_at(number)
    known[entry:sub(17, 24)], voided = true, voided or entry:sub(1, 1) == '?'
  end
  for i = common + 2, #tail, 2 do
    if not known[tail[i]:sub(17, 24)] then
      invalidate(tail[i], tail[i + 1])
      restored = restored + 1
    end
  end
  return restored, voided
end

-- Brings a process and the log into step; probe.h explains the cases. `facts` has 'a' if the tail
-- is all of the journal, 'w' for a witness, and 'f' in the first partition. Returns how many
-- entries the log lacked, or -1 to ask for more of the journal.
function operations.catch_up(inbox, serial, partitions, doubt, facts, away_ms, ...)
  open_log()
  local server, agreed, absorbed = unpack(fields(log_key, 'server', 'partitions', 'absorbed'))
  local epoch, by_old_release = unpack(fields(state, 'epoch', 'began'))
  local age = complete_for(log.head == 0 and not by_old_release)
  if agreed and agreed ~= partitions
      or not agreed and facts:find('f') and strangers(partitions) then
    return {err = 'PARTITIONS the rest of the fleet does not have partitions = ' .. partitions}
  end
  local tail, here = {...}, fresh_epoch:sub(1, 8)
  local last, identified = tail[#tail - 1], here ~= string.rep('\0', 8)
  local moved = identified and (server or epoch or here):sub(1, 8) ~= here
  local unnumbered = last and age < away_ms + MIXED_MS
  local witness = facts:find('w') and not unnumbered
  local restored, voided, common, from = 0, false, find_common(tail, absorbed or '')

  if not last then
    if moved then invalidate(doubt) elseif log.head == 0 then append(doubt) end
    from = log.head
  elseif common then
    restored, voided = restore(tail, common, from)
    if from and entry_at(number_of(last)) == last then from = number_of(last) end
    if not witness and (moved or restored > 0 and not voided) then invalidate(doubt) end
  elseif trimmed(last) then
    if moved and not witness then invalidate(doubt) end
  elseif not facts:find('a') then
    return -1
  elseif witness and log.head == 0 then
    redis.call('UNLINK', state)
    log.first = number_of(tail[1])
    for i = 1, #tail, 2 do store(tail[i]) end
    from = log.head
  else
    -- The next processes with this history then need not void the records again.
    local ids = {(absorbed or ''):sub(-8192)}
    for i = math.max(1, #tail - 511), #tail, 2 do ids[#ids + 1] = tail[i]:sub(17, 33) end
    redis.call('HSET', log_key, 'absorbed', table.concat(ids))
    invalidate(doubt)
  end

  redis.call('HSET', log_key, 'partitions', partitions)
  if identified then redis.call('HSET', log_key, 'server', here) end
  current()
  log.position = entry_at(log.head):sub(1, 33)
  close_log()
  from = from or 0
  echo(inbox, serial, math.max(from, log.first), unnumbered or from < log.first, age)
  return restored
end

-- Whether another writer has set the key within CONTEST_MS. `extra` has the latest writer, and how
-- long that of the one before still counted when it wrote.
local function contested(writer)
  local latest, left = unpack(fields(extra, 'writer', 'left'))
  local ttl = redis.call('PTTL', extra)
  left = not latest and 0 or latest ~= writer and ttl or (tonumber(left) or 0) + ttl - CONTEST_MS
  redis.call('DEL', extra)
  redis.call('HSET', extra, 'writer', writer, 'left', left)
  redis.call('PEXPIRE', extra, CONTEST_MS)
  return left > 0
end

-- Invalidates the key and takes its lease, for a write, and tells the tags of the old value. The
-- first HSET is there to fail on a full server, which the deletions would get past. A write that
-- has no value to store asks for a lease of 0, and only counts as a writer.
function operations.seize(token, inbox, lease_ms, tags, writer, entry)
  local now = current()
  redis.call('HSET', state, 'clock', now.clock)
  local ttl, old_tags = inspect(now, (stored()), '')
  operations.invalidate(entry, '')
  if writer ~= '' and contested(writer) or lease_ms == '0' then return 1 end
  local holder, holder_inbox = unpack(fields(lease, 'token', 'inbox'))
  if not holder then holder, holder_inbox = unpack(fields(lease, 'prior', 'prior_inbox')) end
  wake(lease)
  redis.call('DEL', lease)
  tags = tags == '' and ttl and old_tags or tags
  grant(now, token, inbox, lease_ms, tags, holder_inbox and holder, holder_inbox)
  return {GRANTED, now.epoch, now.clock, 0, tags, 0}
end

return run()
