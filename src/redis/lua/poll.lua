-- Appends a node's invalidations to the log, if it has any, and returns what it
-- has not seen. poll.h describes the arguments and the reply.
-- Every write waits for this script. So numbers stay text where they can, since converting one costs
-- as much as a command, and what is rarely needed is defined only inside its `if`.
local call, ARGV, log, state, owed, tags = redis.call, ARGV, unpack(KEYS)
local known_era, cursor, last_seen_entry, last_seen_nonce = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local nonce, known_ring, offered_ring, count, data, flags, server = ARGV[6], unpack(ARGV, 8, 13)
local writer, FIRST_DEBT, UNSTABLE = ARGV[17], 22, 'unstable'
local first_slot = FIRST_DEBT + 3 * ARGV[19]
local first_mark = ARGV[20] == '0' and first_slot or first_slot + ARGV[20]

-- A write that changes nothing: a replica refuses it, and after it a full Redis allows the others.
call('PEXPIRE', state, '31536000000', 'XX')
local time = call('TIME')
local now = time[1] .. (#time[2] == 6 and time[2] or ('00000' .. time[2]):sub(-6))
local era, head, head_nonce, ring, pending_ring, trusted, doubt, leap, debts, trail = unpack(call('HMGET',
  state, '.era', '.head', '.nonce', '.ring', '.pending', '.server', '.doubt', '.leap', '.debts', '.trail'))
-- A Cluster that is moving this slot refuses a script unless all its keys exist.
if not debts then
  call('HSET', owed, '.', '')
  call('DEL', tags)
  call('HSET', tags, '.', '')
  call('HSET', state, '.debts', '')
end
if head ~= cursor and not (head and head:find('^%d+$')) then head = '0' end
ring, doubt, debts = ring or '', doubt or '', debts or ''

-- Some releases of Redis would write a round number as 1e+8.
local function digits(number)
  return string.format('%.0f', number)
end

-- The log's bytes are counted in stretches. The trail has the bytes of the last one so far, and the
-- position at which each began. The oldest stretch goes when there are too many. Otherwise the log is
-- trimmed once in each thousandth of its length.
local function append(length, entry_nonce, entry_data)
  local ENTRY_BYTES, STRETCHES, log_length, log_bytes = 128, 16, tonumber(ARGV[7]), tonumber(ARGV[21])
  local bytes, starts = (trail or '0 0'):match('^(%d+)(.*)')
  local after, oldest = head + length, '0'
  local id, trims = digits(after), after % (log_length / 1000) < length
  bytes = bytes + #entry_data + ENTRY_BYTES
  if log_bytes > 0 and bytes > log_bytes / STRETCHES then
    local stretches = math.min(math.floor(bytes / (log_bytes / STRETCHES) + 0.5), STRETCHES)
    bytes, starts, trims = 0, starts .. string.rep(' ' .. id, stretches), true
    while select(2, starts:gsub(' ', ' ')) > STRETCHES - 1 do starts = starts:match('^ %d+(.*)') end
  end
  if trims then
    local first_owed = tonumber(debts:match('^%d+ %d+ (%d+)$')) or math.huge
    oldest = math.max(math.min(after - log_length, first_owed), after - 10 * log_length)
    if oldest < (tonumber(leap) or 0) then oldest = 0 end
    oldest = digits(math.max(oldest, starts:match('%d+')))
  end
  call('XADD', log, 'MINID', '~', oldest, id, 'n', entry_nonce, 'p', head, 't', now, 'd', entry_data, 'w', writer)
  head, head_nonce, trail = id, entry_nonce, string.format('%d', bytes) .. starts
  call('HSET', state, '.head', id, '.nonce', head_nonce, '.trail', trail)
end

local has_log = era and call('EXISTS', log) == 1
local has_seen_head = last_seen_entry == head and last_seen_nonce == head_nonce
local is_in_question = trusted ~= UNSTABLE and (doubt ~= '' or (server ~= trusted and server ~= ''))
if not has_log or not has_seen_head or is_in_question or flags:find('of', 1, true) then
  local vouched_server, vouched_until, patience = ARGV[14], ARGV[15], ARGV[16]

  local function position(entry)
    return tonumber(entry[1]:match('%d+'))
  end

  local function last_entry()
    return call('XREVRANGE', log, '+', '-', 'COUNT', '1')[1]
  end

  local function last_seen_entry_is_lost()
    if has_seen_head or last_seen_entry == '0' then return false end
    local entry = call('XRANGE', log, last_seen_entry, last_seen_entry)[1]
    if entry then return entry[2][2] ~= last_seen_nonce end
    local first = call('XRANGE', log, '-', '+', 'COUNT', '1')[1]
    local seen = tonumber(last_seen_entry)
    local trimmed = seen <= tonumber(head) and (not first or seen < position(first))
    return not (trimmed and ARGV[5] == '1')
  end

  local function start_era()
    local last = last_entry()
    if last then head = digits(math.max(head, position(last))) else trail = nil call('DEL', log) end
    era, trusted, doubt, leap = nonce, server, '', nil
    call('DEL', state, tags) -- the marks of an old era void nothing
    call('HSET', tags, '.', '')
    call('HSET', state, '.era', era, '.ring', ring, '.pending', pending_ring or '', '.server', server,
      '.debts', debts)
    append(1, 'era ' .. era, '')
  end

  -- Past any position that was lost, which a record on another server may still carry.
  local function leap_ahead()
    leap = digits(math.max(now, head + 1)) -- first, or the append would trim all before it
    append(leap - head, 'leap ' .. nonce, '')
    call('HSET', state, '.leap', leap)
  end

  local function trust(identity)
    trusted, doubt = identity, ''
    call('HSET', state, '.server', trusted, '.doubt', '')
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
      since, last_write = since or now, last_write or (last and last[2][6]) or '0'
      doubt = server .. ' ' .. since .. ' ' .. last_write
      call('HSET', state, '.doubt', doubt)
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

  if not has_log or last_seen_entry_is_lost() then
    start_era()
  elseif is_in_question then
    judge_server()
  end
  -- A server that does not name its run may have restarted before any new connection.
  if flags:find('of') and (server:match('^%d+') or '0') == '0' and era ~= nonce then leap_ahead() end
end

-- A ring's first line is its version and a checksum. It is pending until all its members have it.
if offered_ring ~= '' and (tonumber(offered_ring:match('^%d+')) or 0) > (tonumber(ring:match('^%d+')) or 0) then
  ring, pending_ring = offered_ring, offered_ring:match('^%d+')
  call('HSET', state, '.ring', ring, '.pending', pending_ring)
end
local same_ring = ring == known_ring or ring:match('^[^\n]*') == known_ring
local ring_is_pending = pending_ring and pending_ring ~= '' and pending_ring == ring:match('^%d+')
if ring_is_pending and same_ring and flags:find('c') then
  ring_is_pending = false
  call('HSET', state, '.pending', '')
end

local gap, news = era ~= known_era, nil
if not gap and cursor ~= head then
  local entries = call('XRANGE', log, digits(cursor + 1), '+', 'COUNT', '128')
  gap, news = #entries == 0, {}
  for i, entry in ipairs(entries) do
    gap = gap or entry[2][4] ~= cursor
    cursor = entry[1]:match('%d+')
    news[3 * i - 2], news[3 * i - 1], news[3 * i] = cursor, entry[2][6], entry[2][8]
  end
end
if gap then
  cursor, news = head, call('HGETALL', state)
end

local before, appends = head, count ~= '0' and same_ring
if appends then
  -- By the end of the last nonce, a node that takes entries from XREAD knows that it has missed none.
  append(tonumber(count), (head_nonce or ''):sub(-15) .. nonce, data)
  if cursor == before then cursor = head end
end

-- The writer settles debts, or notes that it owes second deletes for the new entry. No debt is due,
-- overdue or in the log before the three numbers in the state.
for i = FIRST_DEBT, first_slot - 1, 3 do
  if ARGV[i + 1] == '' then
    call('HSET', owed, ARGV[i], '')
  elseif appends then
    local due = now + ARGV[i + 1]
    local late_at, from = due + ARGV[18], (call('HMGET', owed, ARGV[i])[1] or ''):match('^%d+ %d+ (%d+)')
    if not from then
      local first_due, first_late_at, first_owed = debts:match('^(%d+) (%d+) (%d+)$')
      from, debts = before, string.format('%.0f %.0f %.0f', math.min(first_due or due, due),
        math.min(first_late_at or late_at, late_at), math.min(first_owed or before, before))
      call('HSET', state, '.debts', debts)
    end
    call('HSET', owed, ARGV[i],
      string.format('%.0f %.0f ', due, late_at) .. from .. ' ' .. head .. ' ' .. writer .. ' ' .. ARGV[i + 2])
  end
end

local slot_marks
if first_slot <= #ARGV then
  local MOST_EXACT_MARKS = 16

  -- A slot's list begins with the slot's two marks in the state, as they were when it was written. If
  -- those differ now, some marks are not in the list, and it becomes one that has folded them all.
  local function exact_marks(slots)
    local fields = {}
    for i, slot in ipairs(slots) do fields[2 * i - 1], fields[2 * i] = 't' .. slot .. ':', 'T' .. slot .. ':' end
    local marks, lists = call('HMGET', state, unpack(fields)), call('HMGET', tags, unpack(slots))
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
      call('HSET', tags, unpack(changed))
    end
    call('HSET', state, unpack(fields))
  end

  if appends and first_mark <= #ARGV then note_marks(head) end
  if first_slot < first_mark then slot_marks = exact_marks({ unpack(ARGV, first_slot, first_mark - 1) }) end
end

-- The log's readers in this second so far, and in the last one that had any.
local readers = '0'
if flags:find('r', 1, true) then
  local second, so_far, earlier = (call('HMGET', state, '.readers')[1] or ''):match('^(%d+) (%d+) (%d+)$')
  if second ~= time[1] then so_far, earlier = 0, so_far or 0 end
  call('HSET', state, '.readers', time[1] .. ' ' .. so_far + 1 .. ' ' .. earlier)
  readers = digits(math.max(so_far + 1, earlier))
end

local summary = now .. ',' .. era .. ',' .. cursor .. ',' .. head .. ',' .. (head_nonce or '') .. ',' .. readers .. ','
  .. debts .. (appends and ',a' or ',') .. (same_ring and '' or 'r') .. (gap and 'g' or '')
  .. (ring_is_pending and 'p' or '') .. (doubt == '' and '' or 'd')
return (news or slot_marks or not same_ring) and { summary, news or {}, slot_marks or {}, ring } or summary
