-- Changes records; record.h has their layout. Each key takes four arguments:
-- an operation, a check, the bytes of a record and a lifetime in milliseconds.
-- Each result is 1 if done, 0 if the check failed, and otherwise -1 or Redis's reason.
-- Offsets are strings, since Redis formats a number as a float.
local NO_LEASE = string.rep('\0', 20)

local function outcome(reply)
  return type(reply) == 'table' and reply.err and -1 or 1
end

local function has_higher_version(header, record)
  if #header < 56 or header:sub(1, 2) ~= record:sub(1, 2)
    or header:sub(33, 48) ~= record:sub(33, 48) or record:sub(49, 56) == NO_LEASE:sub(1, 8) then
    return false
  end
  for i = 56, 49, -1 do
    if header:byte(i) ~= record:byte(i) then return header:byte(i) > record:byte(i) end
  end
  return false
end

local function change(key, operation, check, record, lifetime)
  if operation == 'lease' and check == '' then -- the usual cold key takes one command
    local reply = redis.pcall('SET', key, record, 'PX', lifetime, 'NX')
    if reply then return outcome(reply) end
  end
  if operation == 'hand' then return outcome(redis.pcall('SET', key, record, 'PX', lifetime)) end
  local header = redis.pcall('GETRANGE', key, '0', '55')
  if type(header) ~= 'string' then header = '' end

  if operation == 'lease' or operation == 'refresh' then -- check: the record as it was seen
    if header:sub(1, 28) ~= check then return 0 end
    if operation == 'refresh' then
      if outcome(redis.pcall('SETRANGE', key, '4', record:sub(5, 24))) < 0 then return -1 end
      redis.call('PEXPIRE', key, lifetime, 'GT')
      return 1
    end
  elseif operation == 'set' or operation == 'replace' then -- check: the deadline
    local time = redis.call('TIME')
    if time[1] * 1000 + time[2] / 1000 >= tonumber(check) then return -1 end
    if operation == 'set' and has_higher_version(header, record) then return 0 end
    local refusal = redis.pcall('SET', key, record, 'PX', lifetime).err
    if refusal then redis.pcall('DEL', key) end
    return refusal or 1
  else -- 'again', the second delete
    if header:sub(4, 4) == 'W' then
      if header:sub(5, 24) == NO_LEASE then return 1 end
      if outcome(redis.pcall('SETRANGE', key, '4', NO_LEASE)) > 0 then return 1 end
    end
    return outcome(redis.pcall('DEL', key))
  end
  return outcome(redis.pcall('SET', key, record, 'PX', lifetime))
end

local results = {}
for i, key in ipairs(KEYS) do
  results[i] = change(key, unpack(ARGV, 4 * i - 3, 4 * i))
end
return results
