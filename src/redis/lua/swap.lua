-- Changes that depend on a record. Only a node can tell what a record is worth, so this script just
-- compares bytes. Each key takes four arguments: an operation, a check, some bytes and a lifetime.
--   swap      stores the bytes, or deletes if there are none, if the record still begins as checked
--   take      deletes the record and gives it
--   drop      the same, but gives only its head
--   head      gives the record up to the end of its tags, or a little further
--   reserve   gives the record, after writing the bytes as its lease if it has none
-- The check of the first three begins with a deadline of 16 digits. A swap that is done gives 1, and
-- one that is not gives the record. -1 says that it came too late, -2 that Redis is full, and -3 that
-- Redis refused it. Offsets are strings, since Redis formats a number as a float.
local call, KEYS, ARGV, results, taken = redis.pcall, KEYS, ARGV, {}, {}
local time = redis.call('TIME')
local now = string.format('%016.0f', time[1] * 1000 + math.floor(time[2] / 1000))

local function range(key, last)
  local bytes = call('GETRANGE', key, '0', last)
  return bytes.err and '' or bytes
end

local function head(key)
  local bytes = range(key, '127')
  if #bytes < 128 then return bytes end
  local low, high = bytes:byte(81, 82)
  local last = 89 + low + 256 * high
  return last < 128 and bytes or range(key, string.format('%d', last))
end

local function swap(key, seen, bytes, lifetime)
  if range(key, '127') ~= seen then return range(key, '-1') end
  local reply = bytes == '' and call('DEL', key) or call('SET', key, bytes, 'PX', lifetime)
  return type(reply) == 'table' and reply.err and (reply.err:find('OOM') and -2 or -3) or 1
end

for i = 1, #KEYS do
  local key, operation, check = KEYS[i], ARGV[4 * i - 3], ARGV[4 * i - 2]
  if operation == 'head' then
    results[i] = head(key)
  elseif operation == 'reserve' then
    local start = range(key, '23')
    if start:sub(1, 2) == 'Tc' and start:sub(5) == string.rep('\0', 20) then
      call('SETRANGE', key, '4', ARGV[4 * i - 1])
    end
    results[i] = range(key, '-1')
  elseif now >= (operation == 'swap' and check:sub(1, 16) or check) then
    results[i] = -1
  elseif operation == 'swap' then
    results[i] = swap(key, check:sub(17), ARGV[4 * i - 1], ARGV[4 * i])
  else
    results[i] = operation == 'take' and range(key, '-1') or head(key)
    if results[i] ~= '' then taken[#taken + 1] = key end
  end
end
-- A node asks one thing of a key at a time, so these can go together.
if #taken > 0 then redis.call('DEL', unpack(taken)) end
return results
