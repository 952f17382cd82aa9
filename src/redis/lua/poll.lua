-- Appends a node's invalidations to the log, if it has any, and returns what it
-- has not seen. poll.h describes the arguments and the reply.
local log, state, owed, tags = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local known_era, cursor, last_seen_entry, last_seen_nonce = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]
local same_history, nonce, log_length = ARGV[5] == '1', ARGV[6], tonumber(ARGV[7])
local known_ring, offered_ring, count, data = ARGV[8], ARGV[9], tonumber(ARGV[10]), ARGV[11]
local flags, server, vouched_server, vouched_until, patience = unpack(ARGV, 12, 16)
local writer, grace = ARGV[17], ARGV[18]
local FIRST_DEBT, PAGE, UNSTABLE, LONGEST_LOG = 22, '128', 'unstable', 10 * log_length
local ENTRY_BYTES, STRETCHES, MOST_EXACT_MARKS = 128, 16, 16
local first_slot = FIRST_DEBT + 3 * ARGV[19]
local first_mark, log_bytes = first_slot + ARGV[20], tonumber(ARGV[21])

-- A write that changes nothing: a replica refuses it, and after it a full Redis allows the others.
redis.call('PEXPIRE', state, '31536000000', 'XX')
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local era, head, head_nonce, ring, pending_ring, trusted, doubt, leap, debts, trail = unpack(redis.call('HMGET',
  state, '.era', '.head', '.nonce', '.ring', '.pending', '.server', '.doubt', '.leap', '.debts', '.trail'))
-- A Cluster that is moving this slot refuses a script unless all its keys exist.
if not debts then
  redis.call('HSET', owed, '.', '')
  redis.call('DEL', tags)
  redis.call('HSET', tags, '.', '')
  redis.call('HSET', state, '.debts', '')
end
head, ring, doubt, debts = tonumber(head) or 0, ring or '', doubt or '', debts or ''

-- No debt is due, overdue or in the log before these.
local first_due, first_late_at, first_owed = debts:match('^(%d+) (%d+) (%d+)$')
first_due, first_late_at, first_owed =
  tonumber(first_due) or math.huge, tonumber(first_late_at) or math.huge, tonumber(first_owed) or math.huge

-- Some releases of Redis would write a round number as 1e+8.
local function digits(number)
  return string.format('%.0f', number)
end

local function position(entry)
  return tonumber(entry[1]:match('%d+'))
end

local function last_entry()
  return redis.call('XREVRANGE', log, '+', '-', 'COUNT', '1')[1]
end

-- The log's bytes are counted in stretches. The trail has the bytes of the last one so far, and the
-- position at which each began. The oldest stretch goes when there are too many.
local function append(length, entry_nonce, entry_data)
  local bytes, starts = (trail or '0 0'):match('^(%d+)(.*)')
  bytes = bytes + #entry_data + ENTRY_BYTES
  if log_bytes > 0 and bytes > log_bytes / STRETCHES then
    local stretches = math.min(math.floor(bytes / (log_bytes / STRETCHES) + 0.5), STRETCHES)
    bytes, starts = 0, starts .. string.rep(' ' .. digits(head + length), stretches)
    while select(2, starts:gsub(' ', ' ')) > STRETCHES - 1 do starts = starts:match('^ %d+(.*)') end
  end
  local oldest = math.max(math.min(head + length - log_length, first_owed), head + length - LONGEST_LOG)
  if oldest < (tonumber(leap) or 0) then oldest = 0 end
  local id = digits(head + length)
  redis.call('XADD', log, 'MINID', '~', digits(math.max(oldest, tonumber(starts:match('%d+')))), id,
    'n', entry_nonce, 'p', digits(head), 't', digits(now), 'd', entry_data, 'w', writer)
  head, head_nonce, trail = head + length, entry_nonce, string.format('%d', bytes) .. starts
  redis.call('HSET', state, '.head', id, '.nonce', head_nonce, '.trail', trail)
end

local function last_seen_entry_is_lost()
  if last_seen_entry == 0 or (last_seen_entry == head and last_seen_nonce == head_nonce) then return false end
  local entry = redis.call('XRANGE', log, ARGV[3], ARGV[3])[1]
  if entry then return entry[2][2] ~= last_seen_nonce end
  local first = redis.call('XRANGE', log, '-', '+', 'COUNT', '1')[1]
  local trimmed = last_seen_entry <= head and (not first or last_seen_entry < position(first))
  return not (trimmed and same_history)
end

local function start_era()
  local last = last_entry()
  if last then head = math.max(head, position(last)) else trail = nil redis.call('DEL', log) end
  era, trusted, doubt, leap = nonce, server, '', nil
  redis.call('DEL', state, tags) -- the marks of an old era void nothing
  redis.call('HSET', tags, '.', '')
  redis.call('HSET', state, '.era', era, '.ring', ring, '.pending', pending_ring or '', '.server', server,
    '.debts', debts)
  append(1, 'era ' .. era, '')
end

-- Past any position that was lost, which a record on another server may still carry.
local function leap_ahead()
  append(math.max(now - head, 1), 'leap ' .. nonce, '')
  leap = digits(head)
  redis.call('HSET', state, '.leap', leap)
end

local function trust(identity)
  trusted, doubt = identity, ''
  redis.call('HSET', state, '.server', trusted, '.doubt', '')
end

-- An identity is a run and an epoch, and either is 0 if unknown.
local function is_other_run(identity)
  local ours, theirs = server:match('^%d+') or '0', identity:match('^%d+') or '0'
  return ours ~= theirs and ours ~= '0' and theirs ~= '0'
end

local function epoch(identity)
  return tonumber(identity:match(' (%d+)')) or 0
end

-- The state names the server that holds all its writes. After a restart or a failover the records
-- are in doubt, until a node that followed that server to its end has found nothing missing.
-- The doubt is the new identity, its own start, and the time of the last entry that survived.
local function judge_server()
  local doubter, since, last_write = doubt:match('^(%d+ %d+) (%d+) (%d+)$')
  if not trusted or trusted == '' then return trust(server) end
  -- No server restarts under an open connection, so this one gives each client another run.
  if flags:find('t') and (is_other_run(trusted) or is_other_run(doubter or '')) then
    return trust(UNSTABLE)
  end
  if server ~= '' and server ~= doubter and (is_other_run(trusted) or epoch(server) > epoch(trusted)) then
    local last = last_entry()
    since, last_write = since or digits(now), last_write or (last and last[2][6]) or '0'
    doubt = server .. ' ' .. since .. ' ' .. last_write
    redis.call('HSET', state, '.doubt', doubt)
    if flags:find('o') then leap_ahead() end
  elseif not doubter then
    return doubt == '' or trust(trusted)
  end
  if server ~= '' and vouched_server == trusted and tonumber(last_write) <= tonumber(vouched_until) then
    trust(doubt:match('^%d+ %d+'))
  elseif math.abs(now - since) >= tonumber(patience) then
    start_era()
  end
end

if not era or redis.call('EXISTS', log) == 0 or last_seen_entry_is_lost() then
  start_era()
elseif trusted ~= UNSTABLE and (doubt ~= '' or (server ~= trusted and server ~= '')) then
  judge_server()
end
-- A server that does not name its run may have restarted before any new connection.
if flags:find('of') and (server:match('^%d+') or '0') == '0' and era ~= nonce then leap_ahead() end

-- A ring's first line is its version and a checksum. It is pending until all its members have it.
local function version(text)
  return tonumber(text:match('^%d+')) or 0
end
if offered_ring ~= '' and version(offered_ring) > version(ring) then
  ring, pending_ring = offered_ring, offered_ring:match('^%d+')
  redis.call('HSET', state, '.ring', ring, '.pending', pending_ring)
end
local same_ring = ring:match('^[^\n]*') == known_ring
local ring_is_pending = pending_ring == ring:match('^%d+')
if ring_is_pending and same_ring and flags:find('c') then
  ring_is_pending = false
  redis.call('HSET', state, '.pending', '')
end

local gap, news = era ~= known_era, {}
if not gap and cursor ~= head then
  local entries = redis.call('XRANGE', log, digits(cursor + 1), '+', 'COUNT', PAGE)
  gap = #entries == 0
  for i, entry in ipairs(entries) do
    gap = gap or tonumber(entry[2][4]) ~= cursor
    cursor = position(entry)
    news[3 * i - 2], news[3 * i - 1], news[3 * i] = cursor, entry[2][6], entry[2][8]
  end
end
if gap then
  cursor, news = head, redis.call('HGETALL', state)
end

-- Notes that the writer owes second deletes for the entry that was just appended.
local function note_debt(name, due, scope)
  local from = (redis.call('HMGET', owed, name)[1] or ''):match('^%d+ %d+ (%d+)')
  if not from then
    from = digits(head - count)
    first_due, first_late_at = math.min(first_due, due), math.min(first_late_at, due + grace)
    first_owed = math.min(first_owed, head - count)
    redis.call('HSET', state, '.debts', string.format('%.0f %.0f %.0f', first_due, first_late_at, first_owed))
  end
  redis.call('HSET', owed, name,
    string.format('%.0f %.0f %s %.0f %s ', due, due + grace, from, head, writer) .. scope)
end

-- A slot's list begins with the slot's two marks in the state, as they were when it was written. If
-- those differ now, some marks are not in the list, and it becomes one that has folded them all.
local function exact_marks(slots)
  local fields = {}
  for i, slot in ipairs(slots) do fields[2 * i - 1], fields[2 * i] = 't' .. slot .. ':', 'T' .. slot .. ':' end
  local marks, lists = redis.call('HMGET', state, unpack(fields)), redis.call('HMGET', tags, unpack(slots))
  for i = 1, #slots do
    local newest = (marks[2 * i - 1] or '0') .. ' ' .. (marks[2 * i] or '0')
    local noted, list = (lists[i] or ''):match('^([^,]*),(.*)')
    lists[i] = noted == newest and list or '* ' .. newest
  end
  return lists, marks
end

-- The rest of the list is the folded marks, then those of each tag, from the oldest.
local function with_exact_mark(list, check, is_again, at)
  local first, again = '0', '0'
  local from, to = list:find(',' .. check .. ' ', 1, true)
  if from then
    local after
    first, again, after = list:match('^(%d+) (%d+)(.*)', to + 1)
    list = list:sub(1, from - 1) .. after
  elseif select(2, list:gsub(',', ',')) >= MOST_EXACT_MARKS then
    local folded_first, folded_again, oldest_first, oldest_again, after =
      list:match('^%* (%d+) (%d+),%d+ (%d+) (%d+)(.*)')
    list = string.format('* %.0f %.0f', math.max(folded_first, oldest_first),
      math.max(folded_again, oldest_again)) .. after
  end
  if is_again then again = at else first = at end
  return list .. ',' .. check .. ' ' .. first .. ' ' .. again
end

-- However many marks a batch has, they take four commands.
local function note_marks(at)
  local fields, slots, place_of = {}, {}, {}
  for i = first_mark, #ARGV, 2 do
    fields[i - first_mark + 1], fields[i - first_mark + 2] = ARGV[i], at
    local slot = ARGV[i + 1] ~= '' and ARGV[i]:sub(2, -2)
    if slot and not place_of[slot] then
      slots[#slots + 1] = slot
      place_of[slot] = #slots
    end
  end
  if #slots > 0 then
    local lists, marks = exact_marks(slots)
    for i = first_mark, #ARGV, 2 do
      if ARGV[i + 1] ~= '' then
        local place, is_again = place_of[ARGV[i]:sub(2, -2)], ARGV[i]:sub(1, 1) == 'T'
        lists[place] = with_exact_mark(lists[place], ARGV[i + 1], is_again, at)
        marks[is_again and 2 * place or 2 * place - 1] = at
      end
    end
    local changed = {}
    for i, slot in ipairs(slots) do
      changed[2 * i - 1], changed[2 * i] = slot, (marks[2 * i - 1] or '0') .. ' ' .. (marks[2 * i] or '0') .. ',' .. lists[i]
    end
    redis.call('HSET', tags, unpack(changed))
  end
  redis.call('HSET', state, unpack(fields))
end

local appended = 0
if count > 0 and same_ring then
  if cursor == head then cursor = head + count end
  -- By the end of the last nonce, a node that takes entries from XREAD knows that it missed none.
  append(count, (head_nonce or ''):sub(-15) .. nonce, data)
  appended = head
  if first_mark <= #ARGV then note_marks(digits(head)) end
end
for i = FIRST_DEBT, first_slot - 1, 3 do
  if ARGV[i + 1] == '' then
    redis.call('HSET', owed, ARGV[i], '')
  elseif appended > 0 then
    note_debt(ARGV[i], now + ARGV[i + 1], ARGV[i + 2])
  end
end

-- The readers of this second so far, and of the last one that had any.
local readers = 0
if flags:find('r') then
  local second, so_far, before = (redis.call('HMGET', state, '.readers')[1] or '0 0 0'):match('^(%d+) (%d+) (%d+)$')
  if second ~= time[1] then so_far, before = 0, so_far or 0 end
  redis.call('HSET', state, '.readers', time[1] .. ' ' .. so_far + 1 .. ' ' .. before)
  readers = math.max(so_far + 1, before)
end

return { now, era, cursor, head, head_nonce, appended, same_ring and 1 or ring, gap and 1 or 0, news,
  ring_is_pending and 0 or 1, doubt == '' and 0 or 1, math.max(now - first_due, 0), first_late_at <= now and 1 or 0,
  first_mark > first_slot and exact_marks({ unpack(ARGV, first_slot, first_mark - 1) }) or {}, readers }
