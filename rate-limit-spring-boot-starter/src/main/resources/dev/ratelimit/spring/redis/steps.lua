-- Runs a batch of store steps, atomically and on the server's clock.
--
-- The algorithms mirror Bucket, WarmUp and Window in rate-limit-core, which explain them. docs/redis.md has the stored
-- format. Numbers travel and are stored as packed doubles, since tostring keeps only 14 digits. A double holds whole
-- numbers exactly only up to 2^53, so ticks here count from the present: they are small whatever the date.

local pack, unpack, call = struct.pack, struct.unpack, redis.call
local ceil, floor, max, min = math.ceil, math.floor, math.max, math.min

local RESERVE, PEEK, SETTLE, PAUSE, PAUSE_ALL, RESET = 0, 1, 2, 3, 4, 5
local ALLOWED, EXHAUSTED, TOO_LARGE = 0, 1, 2
local TOKEN_BUCKET, SMOOTH_BURSTY, SMOOTH_WARMING_UP, SLIDING_WINDOW = 0, 1, 2, 3
local NEVER_MICROS = 9223372036854775

local time = call('TIME')
local serverMicros = time[1] * 1000000 + time[2]
local request = ARGV[1]
local deadlineMicros, newId, position = unpack('<dd', request)
if serverMicros > deadlineMicros then
  -- The callers have been answered some other way, so nothing may be charged.
  return pack('<d', serverMicros)
end

local function ttlMillis(micros)
  return ceil(min(micros, NEVER_MICROS) / 1000) + 1
end

-- Each key has a clock of its own: the server's, plus whatever the server's has ever stepped back.
local function readClock(state, shift, stamp)
  if serverMicros + shift < stamp then
    shift, state.dirty = stamp - serverMicros, true
  end
  state.shift, state.now = shift, serverMicros + shift
end

-- Token bucket, smooth bursty and warming up --------------------------------------------------------------------------
-- busy: when a bucket is full again, or a warming limiter is free.
-- cold, coldBefore: a warming limiter's cold now, and before its last grant.
-- cut, cutPerMicro: used permits that a lower burst cut off, which drain at their old rate. They count again if a higher
-- burst comes back, so that two limits alive in a rolling deploy hand out no fresh allowance.

local SMOOTH = '<dddddddddddd'

local function coldAt(state, at)
  return min(state.capacity, state.cold + max(0, at - state.busy))
end

local function triangle(state, cold)
  local twiceHeight = 2 * cold - state.capacity
  return twiceHeight <= 0 and 0 or floor(twiceHeight * twiceHeight * (0.5 / state.capacity) + 0.5)
end

local function spendCold(state, start, cold, cost)
  state.cold = max(0, cold - cost)
  state.busy = start + cost + triangle(state, cold) - triangle(state, state.cold)
end

local function pass(state, micros)
  state.busy = state.busy - micros * state.perMicro
  state.cut = max(0, state.cut - micros * state.cutPerMicro)
end

local smooth = {}

function smooth.load(key, algorithm, permit, perMicro, capacity)
  local stored = call('GET', key)
  local state = {
    kind = smooth, algorithm = algorithm, exists = stored, id = newId, pausedUntil = 0, shift = 0, now = serverMicros,
    idle = 0, permit = permit, perMicro = perMicro, capacity = capacity,
    busy = 0, cold = capacity, coldBefore = -1, cut = 0, cutPerMicro = 0,
  }
  if stored then
    local shift, stamp
    state.id, shift, stamp, state.pausedUntil, state.permit, state.perMicro, state.capacity,
      state.busy, state.cold, state.coldBefore, state.cut, state.cutPerMicro = unpack(SMOOTH, stored)
    readClock(state, shift, stamp)
    state.idle = state.now - stamp
  end
  return state
end

local function carry(state, permit, perMicro, capacity, resumeMicros)
  -- Callers may be booked for the end of a pause. The time until then is no debt, so it must not be rescaled.
  local at, nextAt = 0, 0
  if smooth.rested(state) > resumeMicros * state.perMicro then
    at, nextAt = resumeMicros * state.perMicro, resumeMicros * perMicro
  end
  local used = max(0, state.busy - at)
  if permit == 0 or state.permit == 0 then
    state.busy, state.cold, state.cut = 0, capacity, 0
  elseif state.algorithm == SMOOTH_WARMING_UP then
    state.cold = state.capacity == 0 and capacity or ceil(coldAt(state, at) * capacity / state.capacity)
    state.busy = nextAt + ceil(used * permit / state.permit)
  else
    local held = min(used, state.capacity)
    local nextHeld = ceil(held * capacity / state.capacity)
    if state.algorithm == TOKEN_BUCKET then
      local whole = ceil(held * permit / state.permit + state.cut * permit)
      nextHeld = min(capacity, whole)
      if state.cut == 0 then
        state.cutPerMicro = state.perMicro / state.permit
      end
      state.cut = (whole - nextHeld) / permit
    end
    state.busy = nextAt + nextHeld + ceil((used - held) * permit / state.permit)
  end
  state.permit, state.perMicro, state.capacity = permit, perMicro, capacity
  state.id, state.coldBefore, state.dirty = newId, -1, true
  newId = newId + 1
end

-- Brings the state to the present, under the caller's limit since the moment that limit took effect.
function smooth.update(state, permit, perMicro, capacity, limitAgeMicros, pauseMicros)
  local idle = state.idle
  if permit ~= state.permit or perMicro ~= state.perMicro or capacity ~= state.capacity then
    local underNext = min(idle, limitAgeMicros)
    pass(state, idle - underNext)
    carry(state, permit, perMicro, capacity, pauseMicros > 0 and pauseMicros + underNext or 0)
    idle = underNext
  end
  pass(state, idle)
  state.idle = 0
end

function smooth.start(state, from, cost)
  if state.algorithm == SMOOTH_WARMING_UP then
    return max(from, state.busy)
  end
  return max(from, state.busy + (state.algorithm == TOKEN_BUCKET and cost or 0) - state.capacity)
end

function smooth.spare(state, at)
  if state.algorithm == SMOOTH_WARMING_UP then
    return state.busy <= at and state.permit or 0
  end
  return state.capacity - max(0, state.busy - at) + (state.algorithm == SMOOTH_BURSTY and state.permit or 0)
end

function smooth.rested(state)
  return state.busy + (state.algorithm == SMOOTH_WARMING_UP and state.capacity - state.cold or 0)
end

function smooth.charge(state, start, cost)
  if state.algorithm == SMOOTH_WARMING_UP then
    state.coldBefore = coldAt(state, start)
    spendCold(state, max(start, state.busy), state.coldBefore, cost)
  else
    state.busy = max(state.busy, start) + cost
  end
end

function smooth.surcharge(state, grantStart, extra)
  smooth.charge(state, 0, extra)
end

function smooth.refund(state, from, grantStart, grantRested, cost, refund)
  local isLast = smooth.rested(state) == grantRested
  if state.algorithm == SMOOTH_WARMING_UP then
    if isLast and state.coldBefore >= 0 then
      spendCold(state, grantStart, state.coldBefore, cost - refund)
      state.coldBefore = -1
    end
  elseif isLast or state.busy - from <= state.capacity then
    state.busy = state.busy - max(0, min(refund, cost - (from - grantStart)))
  end
end

function smooth.save(key, state)
  local cutMicros = state.cut > 0 and state.cut / state.cutPerMicro or 0
  local micros = max(smooth.rested(state) / state.perMicro, state.pausedUntil - state.now, cutMicros)
  if micros > 0 then
    call('SET', key, pack(SMOOTH, state.id, state.shift, state.now, state.pausedUntil, state.permit, state.perMicro,
      state.capacity, state.busy, state.cold, state.coldBefore, state.cut, state.cutPerMicro), 'PX', ttlMillis(micros))
  elseif state.exists then
    call('DEL', key)
  end
end

-- Sliding window ------------------------------------------------------------------------------------------------------
-- A header, then entries of a time and a running total. Those from head up to tail are live. They are read only as a
-- search reaches them, so a call costs little however long the log is.
-- keep, keepUntil: a longer window that was lately in use, whose grants are kept for the instances that still have it.

local HEADER, HEADER_BYTES, ENTRY_BYTES = '<dddddddddd', 80, 16
local PAGE_ENTRIES = 32
local TOTALS_WRAP = 2 ^ 52

local function entry(state, index)
  if not state.times[index] then
    local page = floor(index / PAGE_ENTRIES)
    local bytes = state.pages[page]
    if not bytes then
      local offset = HEADER_BYTES + page * PAGE_ENTRIES * ENTRY_BYTES
      bytes = call('GETRANGE', state.key, offset, offset + PAGE_ENTRIES * ENTRY_BYTES - 1)
      state.pages[page] = bytes
    end
    state.times[index], state.totals[index] = unpack('<dd', bytes, index % PAGE_ENTRIES * ENTRY_BYTES + 1)
  end
  return state.times[index], state.totals[index]
end

local function totalBefore(state, index)
  if index == state.head then
    return state.dropped
  end
  local _, total = entry(state, index - 1)
  return total
end

local function permitsBetween(state, first, last)
  return (totalBefore(state, last) - totalBefore(state, first)) % TOTALS_WRAP
end

local function timeOf(state, index)
  return (entry(state, index)) - state.now
end

local function permitsThrough(state, index)
  return permitsBetween(state, state.head, index + 1)
end

-- The first entry whose measure is above the bound. Gallops from the oldest, and then bisects.
local function firstAbove(state, measure, bound)
  local low, high, stride = state.head, state.head, 1
  while high < state.tail and measure(state, high) <= bound do
    low, high, stride = high + 1, high + stride, 2 * stride
  end
  high = min(high, state.tail)
  while low < high do
    local middle = floor((low + high) / 2)
    if measure(state, middle) <= bound then
      low = middle + 1
    else
      high = middle
    end
  end
  return low
end

local function latest(state)
  return state.tail > state.head and timeOf(state, state.tail - 1) or -math.huge
end

local function retention(state)
  return state.now < state.keepUntil and max(state.keep, state.window) or state.window
end

local function dropUpTo(state, at)
  local head = firstAbove(state, timeOf, at)
  state.dropped, state.head = totalBefore(state, head), head
end

local function put(state, index, micros, total)
  state.times[index], state.totals[index] = micros, total % TOTALS_WRAP
  state.changedFrom = min(state.changedFrom, index)
end

local function resize(state, index, permits)
  local removed = permitsBetween(state, index, index + 1) + permits == 0 and 1 or 0
  for later = index + removed, state.tail - 1 do
    local micros, total = entry(state, later)
    put(state, later - removed, micros, total + permits)
  end
  state.tail = state.tail - removed
end

local function indexOf(state, at)
  local index = firstAbove(state, timeOf, at) - 1
  return index >= state.head and timeOf(state, index) == at and index
end

local window = {}

function window.load(key, algorithm, permit, windowMicros)
  local stored = call('GETRANGE', key, 0, HEADER_BYTES + PAGE_ENTRIES * ENTRY_BYTES - 1)
  local state = {
    kind = window, key = key, exists = stored ~= '', id = newId, pausedUntil = 0, shift = 0, now = serverMicros, idle = 0,
    permit = 1, perMicro = 1, capacity = 0, window = windowMicros, keep = 0, keepUntil = 0,
    head = 0, tail = 0, dropped = 0, changedFrom = math.huge, times = {}, totals = {}, pages = {},
  }
  if state.exists then
    local shift, stamp
    state.id, shift, stamp, state.pausedUntil, state.window, state.keep, state.keepUntil,
      state.head, state.tail, state.dropped = unpack(HEADER, stored)
    readClock(state, shift, stamp)
    state.idle = state.now - stamp
    state.pages[0] = string.sub(stored, HEADER_BYTES + 1)
  end
  return state
end

function window.update(state, permit, windowMicros, capacity, limitAgeMicros)
  state.capacity = capacity
  if windowMicros ~= state.window then
    -- Expired grants stay expired.
    dropUpTo(state, -min(state.idle, limitAgeMicros) - retention(state))
    if windowMicros < state.window then
      state.keep = retention(state)
      state.keepUntil = state.now + state.keep
    end
    state.window, state.dirty = windowMicros, true
  end
  state.idle = 0
end

function window.start(state, from, permits)
  local held = permitsBetween(state, state.head, state.tail)
  if held + permits >= TOTALS_WRAP then
    return window.rested(state) <= from and from or math.huge
  end
  local excess = held + permits - state.capacity
  local room = excess > 0 and timeOf(state, firstAbove(state, permitsThrough, excess - 1)) + state.window or 0
  return max(from, latest(state), room)
end

function window.spare(state, at)
  if latest(state) > at then
    return 0
  end
  return state.capacity - permitsBetween(state, firstAbove(state, timeOf, at - state.window), state.tail)
end

function window.rested(state)
  return max(0, latest(state) + state.window)
end

function window.charge(state, start, permits)
  dropUpTo(state, -retention(state))
  local total = totalBefore(state, state.tail) + permits
  if latest(state) ~= start then
    state.tail = state.tail + 1
  end
  put(state, state.tail - 1, state.now + start, total)
end

function window.surcharge(state, grantStart, extra)
  local permits = min(extra, TOTALS_WRAP - 1 - permitsBetween(state, state.head, state.tail))
  local index = grantStart and grantStart > -state.window and indexOf(state, grantStart)
  if index then
    resize(state, index, permits)
  else
    window.charge(state, max(0, latest(state)), permits)
  end
end

function window.refund(state, from, grantStart, grantRested, cost, refund)
  local index = indexOf(state, grantStart)
  if index then
    resize(state, index, -refund)
  end
end

function window.save(key, state)
  local keptMicros = min(latest(state) + state.keep, state.keepUntil - state.now)
  local micros = max(window.rested(state), state.pausedUntil - state.now, keptMicros)
  if micros <= 0 then
    call('DEL', key)
    return
  end
  local changedFrom = max(state.head, min(state.changedFrom, state.tail))
  local changed = {}
  for index = changedFrom, state.tail - 1 do
    changed[#changed + 1] = pack('<dd', entry(state, index))
  end
  -- Rewritten once half of it is dead, so each entry is copied about once.
  local rewrites = not state.exists or state.head >= state.tail - state.head
  local base = rewrites and state.head or 0
  local header = pack(HEADER, state.id, state.shift, state.now, state.pausedUntil, state.window, state.keep,
    state.keepUntil, state.head - base, state.tail - base, state.dropped)
  if rewrites then
    local kept = changedFrom == state.head and ''
      or call('GETRANGE', key, HEADER_BYTES + state.head * ENTRY_BYTES, HEADER_BYTES + changedFrom * ENTRY_BYTES - 1)
    call('SET', key, header .. kept .. table.concat(changed), 'PX', ttlMillis(micros))
  else
    call('SETRANGE', key, HEADER_BYTES + changedFrom * ENTRY_BYTES, table.concat(changed))
    call('SETRANGE', key, 0, header)
    call('PEXPIRE', key, ttlMillis(micros))
  end
end

-- Steps ---------------------------------------------------------------------------------------------------------------

local ANSWER = '<Bddddddd'
local NO_ANSWER = pack(ANSWER, ALLOWED, 0, 0, 0, 0, 0, 0, 0)

local function reserve(state, from, permits, maxWaitMicros, books)
  local kind, cost = state.kind, permits * state.permit
  local fits = cost <= state.capacity or (kind == smooth and state.algorithm ~= TOKEN_BUCKET)
  local start = fits and permits > 0 and kind.start(state, from, cost) or 0
  local waitMicros = ceil(start / state.perMicro)
  local allowed = fits and waitMicros <= maxWaitMicros and waitMicros < NEVER_MICROS
  local spare
  if allowed and books and permits > 0 then
    spare = kind.spare(state, start) - cost
    kind.charge(state, start, cost)
    state.dirty = true
  else
    spare = from > 0 and -1 or kind.spare(state, 0)
  end
  local remaining = spare < 0 and 0 or state.permit == 0 and math.huge or floor(spare / state.permit)
  local rested = kind.rested(state)
  return pack(ANSWER, allowed and ALLOWED or fits and EXHAUSTED or TOO_LARGE, remaining, waitMicros,
    ceil(max(from, rested) / state.perMicro), state.id, state.now, start, rested)
end

local function settle(state, from, permits, actualPermits)
  local id, stamp, start, rested
  id, stamp, start, rested, position = unpack('<dddd', request, position)
  local since = (state.now - stamp) * state.perMicro
  local change = (actualPermits - permits) * state.permit
  if change > 0 then
    state.kind.surcharge(state, id == state.id and permits > 0 and start - since, change)
    state.dirty = true
  elseif id == state.id then
    state.kind.refund(state, from, start - since, rested - since, permits * state.permit, -change)
    state.dirty = true
  end
end

local states, allPausedUntil = {}, {}
local answers = { pack('<d', serverMicros) }

while position <= #request do
  local step, algorithm, keyIndex, pauseIndex, permit, speed, capacity, limitAgeMicros, permits, amount
  step, algorithm, keyIndex, pauseIndex, permit, speed, capacity, limitAgeMicros, permits, amount, position =
    unpack('<BBHHdddddd', request, position)
  if not allPausedUntil[pauseIndex] then
    local stored = call('GET', KEYS[pauseIndex])
    allPausedUntil[pauseIndex] = stored and unpack('<d', stored) or 0
  end

  local answer = NO_ANSWER
  if step == PAUSE_ALL then
    if amount > 0 and serverMicros + amount > allPausedUntil[pauseIndex] then
      allPausedUntil[pauseIndex] = serverMicros + amount
      call('SET', KEYS[pauseIndex], pack('<d', serverMicros + amount), 'PX', ttlMillis(amount))
    end
  elseif step == RESET then
    call('DEL', KEYS[keyIndex])
    states[keyIndex] = nil
  else
    local state = states[keyIndex]
    if not state then
      state = (algorithm == SLIDING_WINDOW and window or smooth).load(KEYS[keyIndex], algorithm, permit, speed, capacity)
      states[keyIndex], newId = state, newId + 1
    end
    local pauseMicros = max(0, state.pausedUntil - state.now, allPausedUntil[pauseIndex] - serverMicros)
    state.kind.update(state, permit, speed, capacity, limitAgeMicros, pauseMicros)
    local from = pauseMicros * state.perMicro
    if step == PAUSE then
      state.pausedUntil, state.dirty = max(state.pausedUntil, state.now + amount), true
    elseif step == SETTLE then
      settle(state, from, permits, amount)
    else
      answer = reserve(state, from, permits, amount, step == RESERVE)
    end
  end
  answers[#answers + 1] = answer
end

for keyIndex, state in pairs(states) do
  if state.dirty then
    state.kind.save(KEYS[keyIndex], state)
  end
end
return table.concat(answers)
