-- Elects the leader of each feed, stores what it vouches for, and tells a node how far each of its
-- followed spaces is vouched for. feeds.h describes the arguments and the reply.
local state, lease, followed = KEYS[1], tonumber(ARGV[1]), ARGV[2]
local FIRST_FEED, MOST_FEEDS, FORGOTTEN_AFTER, ANY_FEED = 3, 64, 3600 * 1000000, string.rep('0', 16)

-- A write that changes nothing: a replica refuses it, and after it a full Redis allows the others.
redis.call('PEXPIRE', state, '31536000000', 'XX')
local era, listing = unpack(redis.call('HMGET', state, '.era', '.feeds'))
if not era then return {} end
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]

-- A feed's place in the listing names its other two fields. Places are used again, never deleted.
local feeds, by_source = {}, {}
for source, lease_end, watermark, leader in (listing or ''):gmatch('(%x+) (%d+) (%d+) ([^\n]*)\n') do
  local feed = { place = #feeds + 1, source = source, leader = leader,
    lease_end = tonumber(lease_end), watermark = tonumber(watermark) }
  -- Times in the future were taken before the clock went back.
  if feed.watermark > now then feed.watermark = 0 end
  if feed.lease_end > now + 2 * lease then feed.lease_end = now end
  feeds[feed.place], by_source[source] = feed, feed
end

local function add_feed(source)
  local oldest = feeds[1]
  for _, feed in ipairs(feeds) do
    if feed.lease_end < oldest.lease_end then oldest = feed end
  end
  local feed = { place = #feeds + 1, source = source, leader = '', lease_end = 0, watermark = 0 }
  if oldest and (#feeds == MOST_FEEDS or oldest.lease_end < now - FORGOTTEN_AFTER) then
    feed.place, by_source[oldest.source] = oldest.place, nil
  end
  feeds[feed.place], by_source[source] = feed, feed
  redis.call('HSET', state, '.spaces' .. feed.place, '', '.position' .. feed.place, '')
  return feed
end

local standings = {}
for i = FIRST_FEED, #ARGV, 6 do
  local source, node, wish, watermark, position, spaces = unpack(ARGV, i, i + 5)
  local feed = by_source[source] or (wish ~= 'watch' and add_feed(source))
  if not feed then
    standings[#standings + 1] = { source, '', '' }
  else
    if wish == 'watch' then
      if feed.leader == node then feed.lease_end = math.min(feed.lease_end, now) end
    elseif wish == 'hold' or feed.leader == node or feed.lease_end <= now then
      feed.leader, feed.lease_end = node, now + lease
      if tonumber(watermark) > feed.watermark then
        feed.watermark = math.min(tonumber(watermark), now)
        redis.call('HSET', state, '.spaces' .. feed.place, spaces)
      end
      if position ~= '' then redis.call('HSET', state, '.position' .. feed.place, position) end
    end
    standings[#standings + 1] = { source, feed.lease_end > now and feed.leader or '',
      redis.call('HMGET', state, '.position' .. feed.place)[1] or '' }
  end
end

local lines = {}
for place, feed in ipairs(feeds) do
  lines[place] = string.format('%s %.0f %.0f ', feed.source, feed.lease_end, feed.watermark) .. feed.leader .. '\n'
end
lines = table.concat(lines)
if lines ~= (listing or '') then redis.call('HSET', state, '.feeds', lines) end

local function watermark_for(feed, space)
  if not feed then return 0 end
  if not feed.spaces then
    feed.spaces = {}
    for name in (redis.call('HMGET', state, '.spaces' .. feed.place)[1] or ''):gmatch('%x+') do
      feed.spaces[name] = true
    end
  end
  return feed.spaces[space] and feed.watermark or 0
end

local watermarks = {}
for source, space in followed:gmatch('(%x+):(%x+)') do
  local best = watermark_for(by_source[source], space)
  if source == ANY_FEED then
    for _, feed in ipairs(feeds) do
      if feed.watermark > best then best = math.max(best, watermark_for(feed, space)) end
    end
  end
  watermarks[#watermarks + 1] = best
end
return { era, standings, watermarks }
