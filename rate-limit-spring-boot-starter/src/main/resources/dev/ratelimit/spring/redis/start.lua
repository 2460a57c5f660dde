-- Runs a batch of store steps, atomically and on the server's clock. The script is this file, then smooth.lua,
-- window.lua and steps.lua. docs/redis.md has the stored format.
--
-- Numbers travel and are stored as packed doubles, since tostring keeps only 14 digits. A double holds whole numbers
-- exactly only up to 2^53, so ticks here count from the present: they are small whatever the date.
--
-- Redis runs all this afresh for each call, and tables cost more than anything else. So keys are handled one at a time,
-- with the state of the current one in locals, and the functions of an algorithm are made only when a step needs them.

local spread, pack, unpack, call = unpack, struct.pack, struct.unpack, redis.call
local ceil, floor, max, min = math.ceil, math.floor, math.max, math.min

local time = call('TIME')
local serverMicros = time[1] * 1000000 + time[2]
local request = ARGV[1]
local deadlineMicros, newId, shortKeys, position = unpack('<ddH', request)
if serverMicros > deadlineMicros then
  -- The callers have been answered some other way, so nothing may be charged.
  return pack('<d', serverMicros)
end

-- One command reads all but the windows, which come last and may be long. What is written goes here too.
local values = call('MGET', spread(KEYS, 1, shortKeys))

-- id: tells this state from the one before a reset, so that only its own grants are refunded.
-- shift, now: each key has a clock of its own, which is the server's plus whatever that has ever stepped back.
-- idle: the microseconds since the state was written.
-- permit, perMicro, capacity: the limit in force, in ticks.
local key, keyIndex, algorithm, exists, dirty, id, shift, now, idle, pausedUntil, permit, perMicro, capacity

local function readClock(stamp)
  if serverMicros + shift < stamp then
    shift, dirty = stamp - serverMicros, true
  end
  now = serverMicros + shift
  idle = now - stamp
end

-- At most 292 years, and as text because Redis is slow to print a double.
local function ttlMillis(micros)
  return string.format('%d', ceil(min(micros, 9223372036854775) / 1000) + 1)
end
