-- Stands before each script that stores values. Lua hashes every byte that it is given, so a large
-- record is first set under a side key. It then comes alone, with that key after its own, and its
-- bytes are only its head. After UNSTAGED nothing has changed, and it is sent the ordinary way.
local call, KEYS, ARGV, results, unstaged = redis.pcall, KEYS, ARGV, {}, nil

-- Gives Redis's reason if it refuses.
local function store(key, bytes, lifetime, side_key)
  if not side_key then return call('SET', key, bytes, 'PX', lifetime).err end
  if call('PEXPIRE', side_key, lifetime) ~= 1 then
    unstaged = { err = 'UNSTAGED the side key is missing' }
  elseif call('RENAME', side_key, key).err then
    unstaged = { err = 'UNSTAGED RENAME is refused' }
  end
end

-- Only results other than 1 are noted. If there are none, a single 1 stands for all.
local function reply(count, side_key)
  if side_key then call('DEL', side_key) end
  if unstaged or not next(results) then return unstaged or 1 end
  for i = 1, count do results[i] = results[i] or 1 end
  return results
end

