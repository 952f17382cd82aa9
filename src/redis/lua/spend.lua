-- Spends leases; record.h has the layout. Each key takes three arguments: the lease's token,
-- the bytes of a record, and its lifetime in milliseconds, or 'release' or 'drop' for none.
-- Offsets are strings, since Redis formats a number as a float.
local call = redis.pcall
for i = 1, #KEYS do
  local key, lifetime = KEYS[i], ARGV[3 * i]
  local holds = call('GETRANGE', key, '8', '15') == ARGV[3 * i - 2]
  if not holds then -- revoked, or run out
  elseif lifetime == 'release' and call('GETRANGE', key, '3', '3') ~= 'L' then
    call('SETRANGE', key, '4', string.rep('\0', 20))
  elseif lifetime == 'release' or lifetime == 'drop'
    -- A full Redis must not be left with a lease that nobody will fill.
    or call('SET', key, ARGV[3 * i - 1], 'PX', lifetime).err then
    call('DEL', key)
  end
end
return 1
