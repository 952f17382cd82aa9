-- Second deletes; record.h has the layout. A record that `set` wrote is spared, and only loses its
-- lease. Offsets are strings, since Redis formats a number as a float.
local call, KEYS, NO_LEASE, doomed = redis.pcall, KEYS, string.rep('\0', 20), {}
-- Most keys of a bulk job have not been read since.
if #KEYS > 1 and call('EXISTS', unpack(KEYS)) == 0 then return 0 end
for i = 1, #KEYS do
  local key = KEYS[i]
  local head = call('GETRANGE', key, '3', '23')
  local is_spared = head == '' or not head.err and head:sub(1, 1) == 'W'
    and (head:sub(2) == NO_LEASE or type(call('SETRANGE', key, '4', NO_LEASE)) == 'number')
  if not is_spared then doomed[#doomed + 1] = key end
end
return #doomed > 0 and redis.call('DEL', unpack(doomed)) or 0
