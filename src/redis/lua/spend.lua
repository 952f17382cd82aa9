-- Acts on leases; record.h has the layout. Each key takes three arguments: the lease's token, some
-- bytes, and either the lifetime in milliseconds of the record in those bytes, or an operation:
--   release, drop   end the lease; the second also deletes the value under it
--   renew           the bytes are its new end, and then the time until that in decimal
--   await           another node waits for it, which the lowest bit of its length says
-- The result is 0 if the lease is gone, or if it ends here and is awaited. Otherwise it is 1.
-- Offsets are strings, since Redis formats a number as a float.
local count, sub, byte = #ARGV / 3, string.sub, string.byte
local side_key = KEYS[count + 1]
for i = 1, count do
  local key, bytes, lifetime = KEYS[i], ARGV[3 * i - 1], ARGV[3 * i]
  local lease = call('GETRANGE', key, '4', '15')
  local holds = #lease == 12 and (sub(lease, 5) == ARGV[3 * i - 2])
  local awaited = holds and byte(lease) % 2 == 1
  if awaited or not holds then results[i] = 0 end
  if not holds then -- revoked, or run out
  elseif lifetime == 'await' then
    results[i] = (awaited or type(call('SETRANGE', key, '4', string.char(byte(lease) + 1))) == 'number') and 1 or 0
  elseif lifetime == 'renew' then
    call('SETRANGE', key, '16', bytes:sub(1, 8))
    call('PEXPIRE', key, bytes:sub(9), 'GT')
    results[i] = 1
  elseif lifetime == 'release' and call('GETRANGE', key, '3', '3') ~= 'L' then
    call('SETRANGE', key, '4', string.rep('\0', 20))
  elseif lifetime == 'release' or lifetime == 'drop'
    -- A full Redis must not be left with a lease that nobody will fill.
    or store(key, bytes, lifetime, side_key) then
    call('DEL', key)
  end
end
return reply(count, side_key)
