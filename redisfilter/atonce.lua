-- Makes several calls of add.lua, which the client puts before this as the
-- function add, and keeps their writes only if no value was refused. It returns
-- their replies, or none if it changed nothing for that reason.
--
-- KEYS: the shard of each call.
-- ARGV: for each call, the number of its arguments and then those.
local writes, info = {}, redis.pcall('info', 'replication')

-- The calls see this in place of Redis. They read and write a line or a trailer
-- only as a whole, so its offset names it.
local trial = {pcall = function() return info end}
function trial.call(command, shard, offset, rest)
  writes[shard] = writes[shard] or {}
  if command == 'setrange' then
    writes[shard][offset] = rest
    return
  end
  return writes[shard][offset] or redis.call(command, shard, offset, rest)
end

local replies, at = {}, 1
for i, shard in ipairs(KEYS) do
  local args = {}
  for n = 1, tonumber(ARGV[at]) do args[n] = ARGV[at + n] end
  at = at + #args + 1
  replies[i] = add({shard}, args, trial)
  if not string.find(string.sub(replies[i], 1, -19), '^[PA]+$') then return {} end -- the outcomes, without the two trailers
end
for shard, parts in pairs(writes) do
  for offset, bytes in pairs(parts) do redis.call('setrange', shard, offset, bytes) end
end
return replies
