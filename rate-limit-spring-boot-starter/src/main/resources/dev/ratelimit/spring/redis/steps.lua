-- The steps, as MemoryStore has them. Those of one key come together, in their order.

local RESERVE, PEEK, SETTLE, PAUSE, PAUSE_ALL, RESET = 0, 1, 2, 3, 4, 5
local ALLOWED, EXHAUSTED, TOO_LARGE = 0, 1, 2
local ANSWER = '<Bddddddd'

local answers, answerCount = { pack('<d', serverMicros) }, 1
local pauseKey, allPausedUntil

while position <= #request do
  local step, ownAlgorithm, keyIndex, pauseIndex, ownPermit, ownSpeed, ownCapacity, limitAgeMicros, permits, amount
  step, ownAlgorithm, keyIndex, pauseIndex, ownPermit, ownSpeed, ownCapacity, limitAgeMicros, permits, amount, position =
    unpack('<BBHHdddddd', request, position)

  if pauseKey ~= KEYS[pauseIndex] then
    pauseKey = KEYS[pauseIndex]
    local stored = call('GET', pauseKey)
    allPausedUntil = stored and unpack('<d', stored) or 0
  end
  if key ~= KEYS[keyIndex] then
    if dirty then
      save()
    end
    key, algorithm, dirty, id, newId, shift, pausedUntil = KEYS[keyIndex], ownAlgorithm, false, newId, newId + 1, 0, 0
    if step ~= PAUSE_ALL then
      load(keyIndex, ownPermit, ownSpeed, ownCapacity)
    end
  end

  local answer
  if step == PAUSE_ALL then
    if amount > 0 and serverMicros + amount > allPausedUntil then
      allPausedUntil = serverMicros + amount
      call('SET', pauseKey, pack('<d', allPausedUntil), 'PX', ttlMillis(amount))
    end
  elseif step == RESET then
    call('DEL', key)
    key, dirty = nil, false
  else
    -- A settlement brings the limit that its call began with, which may be out of date.
    if step == SETTLE then
      update()
    else
      update(ownPermit, ownSpeed, ownCapacity, limitAgeMicros)
    end
    local pauseMicros = max(0, pausedUntil - now, allPausedUntil - serverMicros)
    local from, cost = pauseMicros * perMicro, permits * permit

    if step == PAUSE then
      pausedUntil, dirty = max(pausedUntil, now + amount), true
    elseif step == SETTLE then
      local grantId, stamp, start, rested
      grantId, stamp, start, rested, position = unpack('<dddd', request, position)
      local since, isOwn = (now - stamp) * perMicro, grantId == id or nil
      amend(from, isOwn and start - since, isOwn and rested - since, cost, (amount - permits) * permit)
      dirty = true
    else
      local canFit = fits(cost)
      local start = canFit and permits > 0 and startAt(from, cost) or 0
      local waitMicros = start > 0 and ceil(start / perMicro) or 0
      local allowed = canFit and waitMicros <= amount
      local spare
      if allowed and step == RESERVE and permits > 0 then
        spare = spareAt(start) - cost
        charge(start, cost, pauseMicros)
        dirty = true
      else
        spare = from > 0 and -1 or spareAt(0)
      end
      -- The caller rounds the two quotients.
      local rested = restedAt()
      answer = pack(ANSWER, allowed and ALLOWED or canFit and EXHAUSTED or TOO_LARGE,
        spare < 0 and 0 or permit == 0 and math.huge or spare / permit, waitMicros,
        (rested > from and rested or from) / perMicro, id, now, start, rested)
    end
  end
  answerCount = answerCount + 1
  answers[answerCount] = answer or pack(ANSWER, ALLOWED, 0, 0, 0, 0, 0, 0, 0)
end

if dirty then
  save()
end
return table.concat(answers)
