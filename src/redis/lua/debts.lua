-- Hands a node one page of the second deletes that their writer has not sent in time. That page
-- becomes a debt of the node, so it is handed out again if that node dies too.
-- docs/formats.md describes a debt, and poll.h the arguments and the reply.
local log, state, owed = KEYS[1], KEYS[2], KEYS[3]
local new_name, grace, most_taken = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local PAGE, MOST_PAGES, MOST_SETTLED = '16', 128, 32

redis.call('PEXPIRE', state, '31536000000', 'XX') -- after a write, a full Redis allows the others
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]

local debts, overdue = {}, nil
local fields = redis.call('HGETALL', owed)
for i = 1, #fields, 2 do
  local due, late_at, from, to, writer, scope = fields[i + 1]:match('^(%d+) (%d+) (%d+) (%d+) (%x+) (.*)')
  if due then
    local debt = { name = fields[i], due = tonumber(due), late_at = tonumber(late_at),
      from = tonumber(from), to = tonumber(to), writer = writer, scope = scope }
    debts[#debts + 1] = debt
    if debt.late_at <= now and (not overdue or debt.due < overdue.due) then overdue = debt end
  end
end

-- Returns the writer's batches and the position after them, or nothing if the log has lost some.
local function read_page(debt)
  local batches, taken, at = {}, 0, debt.from
  for _ = 1, MOST_PAGES do
    local entries = redis.call('XRANGE', log, string.format('%.0f', at + 1),
      string.format('%.0f', debt.to), 'COUNT', PAGE)
    if #entries == 0 then return end
    for _, entry in ipairs(entries) do
      local before = at
      if tonumber(entry[2][4]) ~= before then return end
      at = tonumber(entry[1]:match('%d+'))
      if entry[2][10] == debt.writer and entry[2][8] ~= '' then
        batches[#batches + 1], taken = entry[2][8], taken + at - before
      end
      if at == debt.to or taken >= most_taken then return batches, at end
    end
  end
  return batches, at
end

local function save(debt)
  redis.call('HSET', owed, debt.name, debt.from == debt.to and '' or string.format('%.0f %.0f %.0f %.0f ',
    debt.due, debt.late_at, debt.from, debt.to) .. debt.writer .. ' ' .. debt.scope)
end

-- Writing the hash anew drops what is settled, with no need for the right to HDEL. A Cluster that is
-- moving this slot refuses any key that does not exist, so that is tried first.
if #fields / 2 > 2 * #debts + MOST_SETTLED and redis.pcall('EXISTS', owed .. ':none') == 0 then
  redis.call('DEL', owed)
  redis.call('HSET', owed, '.', '')
  for _, debt in ipairs(debts) do save(debt) end
end

local page = {}
if overdue then
  local batches, after = read_page(overdue)
  local taken = { name = new_name, due = overdue.due, late_at = now + grace, from = overdue.from,
    to = after or overdue.to, writer = overdue.writer, scope = overdue.scope }
  page, debts[#debts + 1], overdue.from = { taken.scope, batches or 0 }, taken, taken.to
  save(taken)
  save(overdue)
end

local due, late_at, from = math.huge, math.huge, math.huge
for _, debt in ipairs(debts) do
  if debt.from < debt.to then
    due, late_at, from = math.min(due, debt.due), math.min(late_at, debt.late_at), math.min(from, debt.from)
  end
end
redis.call('HSET', state, '.debts', due < math.huge and string.format('%.0f %.0f %.0f', due, late_at, from) or '')
return { math.max(now - due, 0), late_at <= now and 1 or 0, page }
