-- Adds values to one shard, in order. It returns an outcome (see script.go) for
-- each and then the trailer before and after, or nothing if the shard is gone.
--
-- KEYS: the shard; optionally a receipt, which keeps the reply for a resent call.
-- ARGV: 1 the trailer's offset, 2 the limit, 3 the version of the settings,
--       4 the lines of a value, 5 whether room is counted in keys, 6 the call's number,
--       7 for each line, the bit to set in each of its eight words,
--       then for each line, the offsets of its first and last byte.
local shard, receipt, bits = KEYS[1], KEYS[2], ARGV[7]
local call, unpack, pack, byte = redis.call, struct.unpack, struct.pack, string.byte

-- A resent call changes nothing, so only a call that changes nothing needs this.
local function earlierReply()
  local kept = receipt and call('get', receipt)
  return kept and string.match(kept, '^' .. ARGV[6] .. ' (.*)')
end

local trailer = call('getrange', shard, ARGV[1], '-1')
if #trailer ~= 9 then return earlierReply() or '' end
local before, fence, lastRun = unpack('<I4I4B', trailer)
local used, limit, lines = before, tonumber(ARGV[2]), tonumber(ARGV[4])
local fenced, byKeys = tonumber(ARGV[3]) < fence, ARGV[5] == '1'

-- The replication ID changes with each restart and promotion (see trailer.go).
-- For a user who may not run INFO, the run stays as it is.
local info = redis.pcall('info', 'replication')
local id = type(info) == 'string' and string.find(info, 'master_replid:', 1, true)
local run = id and tonumber(string.sub(info, id + 14, id + 19), 16) % 255 + 1 or lastRun
local restarted = lastRun ~= 0 and run ~= lastRun

-- Lua's numbers cannot hold a word, so each is two halves, a and b. The words
-- are spelt out to keep them in registers, and tested by arithmetic to save calls.
local halves = '<IIIIIIIIIIIIIIII'
local outcomes, line = {}, 0
for value = 1, #bits / 8 / lines do
  local refusal = used >= limit and 'F' or fenced and 'W' or restarted and 'R'
  local new = 0
  for _ = 1, lines do
    local first, set, m = ARGV[8 + 2 * line], 0, 0
    local a0, b0, a1, b1, a2, b2, a3, b3, a4, b4, a5, b5, a6, b6, a7, b7 =
      unpack(halves, call('getrange', shard, first, ARGV[9 + 2 * line]))
    local p0, p1, p2, p3, p4, p5, p6, p7 = byte(bits, 8 * line + 1, 8 * line + 8)
    if p0 < 32 then m = 2 ^ p0; if a0 % (m + m) < m then a0 = a0 + m; set = set + 1 end
    else m = 2 ^ (p0 - 32); if b0 % (m + m) < m then b0 = b0 + m; set = set + 1 end end
    if p1 < 32 then m = 2 ^ p1; if a1 % (m + m) < m then a1 = a1 + m; set = set + 1 end
    else m = 2 ^ (p1 - 32); if b1 % (m + m) < m then b1 = b1 + m; set = set + 1 end end
    if p2 < 32 then m = 2 ^ p2; if a2 % (m + m) < m then a2 = a2 + m; set = set + 1 end
    else m = 2 ^ (p2 - 32); if b2 % (m + m) < m then b2 = b2 + m; set = set + 1 end end
    if p3 < 32 then m = 2 ^ p3; if a3 % (m + m) < m then a3 = a3 + m; set = set + 1 end
    else m = 2 ^ (p3 - 32); if b3 % (m + m) < m then b3 = b3 + m; set = set + 1 end end
    if p4 < 32 then m = 2 ^ p4; if a4 % (m + m) < m then a4 = a4 + m; set = set + 1 end
    else m = 2 ^ (p4 - 32); if b4 % (m + m) < m then b4 = b4 + m; set = set + 1 end end
    if p5 < 32 then m = 2 ^ p5; if a5 % (m + m) < m then a5 = a5 + m; set = set + 1 end
    else m = 2 ^ (p5 - 32); if b5 % (m + m) < m then b5 = b5 + m; set = set + 1 end end
    if p6 < 32 then m = 2 ^ p6; if a6 % (m + m) < m then a6 = a6 + m; set = set + 1 end
    else m = 2 ^ (p6 - 32); if b6 % (m + m) < m then b6 = b6 + m; set = set + 1 end end
    if p7 < 32 then m = 2 ^ p7; if a7 % (m + m) < m then a7 = a7 + m; set = set + 1 end
    else m = 2 ^ (p7 - 32); if b7 % (m + m) < m then b7 = b7 + m; set = set + 1 end end
    if set > 0 and not refusal then
      call('setrange', shard, first, pack(halves, a0, b0, a1, b1, a2, b2, a3, b3, a4, b4, a5, b5, a6, b6, a7, b7))
    end
    new, line = new + set, line + 1
  end
  if new > 0 and not refusal then used = used + (byKeys and 1 or new) end
  outcomes[value] = new == 0 and 'P' or refusal or 'A'
end

local reply = table.concat(outcomes) .. trailer
if used == before then return earlierReply() or reply .. trailer end
trailer = pack('<I4I4B', used, fence, run)
reply = reply .. trailer
call('setrange', shard, ARGV[1], trailer)
if receipt then call('set', receipt, ARGV[6] .. ' ' .. reply, 'ex', '120') end
return reply
