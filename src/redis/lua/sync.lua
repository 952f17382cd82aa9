-- Appends a node's invalidations to the log, if it has any, and returns what it
-- has not seen. sync.h describes the arguments and the reply.
local log, state, nothing = KEYS[1], KEYS[2], KEYS[3]
local known_era, cursor, witness, witness_nonce = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]
local same_history, nonce, log_length = ARGV[5] == '1', ARGV[6], tonumber(ARGV[7])
local known_ring, offered_ring, count, data = ARGV[8], ARGV[9], tonumber(ARGV[10]), ARGV[11]
local FIRST_MARK, PAGE = 12, 128

-- A write: a replica refuses it, and after it a full Redis allows the others.
redis.call('DEL', nothing)
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local era, head, head_nonce, ring =
  unpack(redis.call('HMGET', state, '.era', '.head', '.nonce', '.ring'))
head, ring = tonumber(head) or 0, ring or ''

local function position(entry)
  return tonumber(entry[1]:match('%d+'))
end

local function append(length, entry_nonce, entry_data)
  redis.call('XADD', log, 'MINID', '~', math.max(head + length - log_length, 0), head + length,
    'n', entry_nonce, 'p', head, 't', now, 'd', entry_data)
  head, head_nonce = head + length, entry_nonce
  redis.call('HSET', state, '.head', head, '.nonce', head_nonce)
end

local function witness_is_lost()
  if witness == 0 or (witness == head and witness_nonce == head_nonce) then return false end
  local entry = redis.call('XRANGE', log, witness, witness)[1]
  if entry then return entry[2][2] ~= witness_nonce end
  local first = redis.call('XRANGE', log, '-', '+', 'COUNT', 1)[1]
  local trimmed = witness <= head and (not first or witness < position(first))
  return not (trimmed and same_history)
end

if not era or redis.call('EXISTS', log) == 0 or witness_is_lost() then
  local last = redis.call('XREVRANGE', log, '+', '-', 'COUNT', 1)[1]
  if last then head = math.max(head, position(last)) else redis.call('DEL', log) end
  era = nonce
  redis.call('DEL', state) -- the marks of an old era void nothing
  redis.call('HSET', state, '.era', era, '.ring', ring)
  append(1, 'era ' .. era, '')
end

-- A ring's first line is its version and a checksum.
local function version(text)
  return tonumber(text:match('^%d+')) or 0
end
if version(offered_ring) > version(ring) then
  ring = offered_ring
  redis.call('HSET', state, '.ring', ring)
end
local same_ring = ring:match('^[^\n]*') == known_ring

local gap, news = era ~= known_era, {}
if not gap and cursor ~= head then
  local entries = redis.call('XRANGE', log, cursor + 1, '+', 'COUNT', PAGE)
  gap = #entries == 0
  for i, entry in ipairs(entries) do
    gap = gap or tonumber(entry[2][4]) ~= cursor
    cursor = position(entry)
    news[3 * i - 2], news[3 * i - 1], news[3 * i] = cursor, entry[2][6], entry[2][8]
  end
end
if gap then
  cursor, news = head, redis.call('HGETALL', state)
end

local appended = 0
if count > 0 and same_ring then
  if cursor == head then cursor = head + count end
  append(count, nonce, data)
  appended = head
  for i = FIRST_MARK, #ARGV do redis.call('HSET', state, ARGV[i], head) end
end

return { now, era, cursor, head, head_nonce, appended, same_ring and 1 or ring, gap and 1 or 0, news }
