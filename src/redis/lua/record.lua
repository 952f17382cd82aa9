-- Changes records; record.h has their layout. Each key takes four arguments:
-- an operation, a check, the bytes of a record and a lifetime in milliseconds.
-- Each result is 1 if done, 0 if the check failed, and otherwise -1 or Redis's reason.
-- Offsets are strings, since Redis formats a number as a float.
local count, now, deadline_to_come = #ARGV / 4, nil, nil
local side_key = KEYS[count + 1]

local function header_of(key)
  local header = call('GETRANGE', key, '0', '55')
  return header.err and '' or header
end

local function has_higher_version(header, record)
  if #header < 56 or header:sub(1, 2) ~= record:sub(1, 2) or header:sub(33, 48) ~= record:sub(33, 48) then
    return false
  end
  for i = 56, 49, -1 do
    if header:byte(i) ~= record:byte(i) then return header:byte(i) > record:byte(i) end
  end
  return false
end

local function is_late(deadline)
  if not now then
    local time = redis.call('TIME')
    now = time[1] * 1000 + time[2] / 1000
  end
  if now >= tonumber(deadline) then return true end
  deadline_to_come = deadline -- most of a batch have the same
end

-- "refresh" leaves the value under the lease. `seen` is how the record began when it was read.
local function lease(key, operation, seen, record, lifetime)
  if operation == 'lease' and seen == '' then -- the usual cold key takes one command
    local stored = call('SET', key, record, 'PX', lifetime, 'NX')
    if stored then return stored.err and -1 or 1 end
  end
  if header_of(key):sub(1, 28) ~= seen then return 0 end
  if operation == 'lease' then return store(key, record, lifetime) and -1 or 1 end
  if type(call('SETRANGE', key, '4', record:sub(5, 24))) ~= 'number' then return -1 end
  redis.call('PEXPIRE', key, lifetime, 'GT')
  return 1
end

for i = 1, count do
  local key, operation, check, record, lifetime = KEYS[i], ARGV[4 * i - 3], ARGV[4 * i - 2], ARGV[4 * i - 1], ARGV[4 * i]
  if operation == 'replace' or operation == 'set' then -- only the second gives way to a higher version
    if check ~= deadline_to_come and is_late(check) then
      results[i] = -1
    elseif operation == 'set' and has_higher_version(header_of(key), record) then
      results[i] = 0
    else
      local refusal = store(key, record, lifetime, side_key)
      if refusal then results[i] = refusal call('DEL', key) end
    end
  elseif operation == 'hand' then
    results[i] = store(key, record, lifetime, side_key) and -1
  else
    results[i] = lease(key, operation, check, record, lifetime)
  end
end
return reply(count, side_key)
