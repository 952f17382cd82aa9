-- Changes that depend on a record. Only a node can tell what a record is worth, so this script just
-- compares bytes. Each key takes four arguments: an operation, a check, some bytes and a lifetime.
--   swap      stores the bytes, or deletes if there are none, if the record still begins as checked
--   take      deletes the record and gives it
--   drop      the same, but gives only its head
--   head      gives the record up to the end of its tags, or a little further
--   reserve   gives the record, after writing the bytes as its lease if it has none
-- The check of the first three begins with a deadline and a blank. A swap that is done gives 1, and
-- one that is not gives the record. -1 says that it came too late, -2 that Redis is full, and -3 that
-- Redis refused it. Offsets are strings, since Redis formats a number as a float.
local call, results, now = redis.pcall, {}, nil

local function range(key, last)
  local bytes = call('GETRANGE', key, '0', last)
  return type(bytes) == 'string' and bytes or ''
end

local function head(key)
  local bytes = range(key, '127')
  if #bytes < 128 or bytes:byte(81) + 256 * bytes:byte(82) <= 128 - 90 then return bytes end
  return range(key, string.format('%d', 89 + bytes:byte(81) + 256 * bytes:byte(82)))
end

local function refusal(reply)
  return type(reply) == 'table' and reply.err and (reply.err:find('OOM') and -2 or -3)
end

local function change(key, operation, check, bytes, lifetime)
  if operation == 'head' then return head(key) end
  if operation == 'reserve' then
    local start = range(key, '23')
    if start:sub(1, 2) == 'Tc' and start:sub(5) == string.rep('\0', 20) then call('SETRANGE', key, '4', bytes) end
    return range(key, '-1')
  end
  if not now then
    local time = redis.call('TIME')
    now = time[1] * 1000 + time[2] / 1000
  end
  local blank = check:find(' ', 1, true)
  if now >= tonumber(check:sub(1, blank - 1)) then return -1 end
  if operation == 'swap' then
    if range(key, '127') ~= check:sub(blank + 1) then return range(key, '-1') end
    return refusal(bytes == '' and call('DEL', key) or call('SET', key, bytes, 'PX', lifetime)) or 1
  end
  local record = operation == 'take' and range(key, '-1') or head(key)
  return refusal(call('DEL', key)) or record
end

for i, key in ipairs(KEYS) do
  results[i] = change(key, unpack(ARGV, 4 * i - 3, 4 * i))
end
return results
