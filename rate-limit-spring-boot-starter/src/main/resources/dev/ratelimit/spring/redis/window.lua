-- The sliding window. It mirrors Window and GrantLog in rate-limit-core, which explain it. A tick of cost is a permit,
-- and one of time a microsecond.
--
-- The value is a header, then entries of a time and a running total. Those from head up to tail are live. They are read a
-- page at a time as a search reaches them, so a call costs little however long the log is.

local function windowFunctions()
  local HEADER, HEADER_BYTES, ENTRY_BYTES, PAGE_ENTRIES = '<dddddddddd', 80, 16, 32
  local TOTALS_WRAP = 2 ^ 52

  -- dropped: the running total before the head.
  -- keep, keepUntil: a longer window that was lately in use, whose grants are kept for the instances that still have it.
  -- changed: the packed entries from changedFrom on, until they are saved.
  local window, keep, keepUntil, head, tail, dropped, pages, changed, changedFrom

  local function offsetOf(index)
    return HEADER_BYTES + index * ENTRY_BYTES
  end

  -- Its time from now, and its total.
  local function entry(index)
    local bytes, at = changed[index - changedFrom + 1], 1
    if not bytes then
      local page = index - index % PAGE_ENTRIES
      bytes, at = pages[page], (index - page) * ENTRY_BYTES + 1
      if not bytes then
        bytes = call('GETRANGE', key, offsetOf(page), offsetOf(page + PAGE_ENTRIES) - 1)
        pages[page] = bytes
      end
    end
    local micros, total = unpack('<dd', bytes, at)
    return micros - now, total
  end

  local function totalBefore(index)
    if index == head then
      return dropped
    end
    local _, total = entry(index - 1)
    return total
  end

  local function permitsBetween(first, last)
    return (totalBefore(last) - totalBefore(first)) % TOTALS_WRAP
  end

  local function permitsThrough(index)
    return permitsBetween(head, index + 1)
  end

  -- The first entry whose measure is above the bound. Gallops from the oldest, and then bisects.
  local function firstAbove(measure, bound)
    local low, high, stride = head, head, 1
    while high < tail and measure(high) <= bound do
      low, high, stride = high + 1, high + stride, 2 * stride
    end
    high = high < tail and high or tail
    while low < high do
      local middle = floor((low + high) / 2)
      if measure(middle) <= bound then
        low = middle + 1
      else
        high = middle
      end
    end
    return low
  end

  local function latest()
    return tail > head and (entry(tail - 1)) or -math.huge
  end

  local function retention()
    return now < keepUntil and max(keep, window) or window
  end

  local function dropUpTo(at)
    local first = firstAbove(entry, at)
    dropped, head = totalBefore(first), first
  end

  -- Adds permits to an entry and so to all later totals, and removes it if nothing is left.
  local function resize(index, permits)
    local from, moved = min(index, changedFrom), {}
    local removes = permitsBetween(index, index + 1) + permits == 0
    for each = from, tail - 1 do
      if each ~= index or not removes then
        local at, total = entry(each)
        moved[#moved + 1] = pack('<dd', now + at, (total + (each >= index and permits or 0)) % TOTALS_WRAP)
      end
    end
    changed, changedFrom, tail = moved, from, from + #moved
  end

  local function load(_, ownWindow)
    local stored = call('GETRANGE', key, '0', '591') -- The header and the first page.
    local stamp = serverMicros
    exists, permit, perMicro, capacity = stored ~= '', 1, 1, 0
    if exists then
      id, shift, stamp, pausedUntil, window, keep, keepUntil, head, tail, dropped = unpack(HEADER, stored)
    else
      window, keep, keepUntil, head, tail, dropped = ownWindow, 0, 0, 0, 0, 0
    end
    pages, changed, changedFrom = { [0] = string.sub(stored, HEADER_BYTES + 1) }, {}, tail
    readClock(stamp)
  end

  local function update(_, nextWindow, nextCapacity, limitAgeMicros)
    capacity = nextCapacity or capacity
    if nextWindow and nextWindow ~= window then
      -- Expired grants stay expired.
      dropUpTo(-min(idle, limitAgeMicros) - retention())
      if nextWindow < window then
        keep = retention()
        keepUntil = now + keep
      end
      window, dirty = nextWindow, true
    end
    idle = 0
  end

  local function fits(permits)
    return permits <= capacity
  end

  local function restedAt()
    return max(0, latest() + window)
  end

  local function startAt(from, permits, ahead)
    if ahead > 0 then
      local earlier = ahead + permits - 1
      return startAt(from, earlier % capacity + 1, 0) + floor(earlier / capacity) * window
    end
    local held = permitsBetween(head, tail)
    if held + permits >= TOTALS_WRAP then
      return restedAt() <= from and from or math.huge
    end
    local excess = held + permits - capacity
    return max(from, excess > 0 and entry(firstAbove(permitsThrough, excess - 1)) + window or 0)
  end

  local function spareAt(at)
    return capacity - permitsBetween(firstAbove(entry, at - window), tail)
  end

  -- Returns the date of the grant.
  local function charge(at, permits)
    dropUpTo(-retention())
    local last = latest()
    if last >= at then
      at = last
      resize(tail - 1, permits)
    else
      changed[tail - changedFrom + 1] = pack('<dd', now + at, (totalBefore(tail) + permits) % TOTALS_WRAP)
      tail = tail + 1
    end
    return at
  end

  -- The grant's start is nil if it is not from this state.
  local function amend(_, grantStart, _, permits, change)
    change = min(change, TOTALS_WRAP - 1 - permitsBetween(head, tail))
    local index = grantStart and permits > 0 and firstAbove(entry, grantStart) - 1
    if index and index >= head and entry(index) == grantStart and (change < 0 or grantStart > -window) then
      resize(index, change)
    elseif change > 0 then
      charge(0, change)
    end
  end

  local function save()
    local micros = max(restedAt(), pausedUntil - now, min(latest() + keep, keepUntil - now))
    if micros <= 0 then
      call('DEL', key)
      return
    end
    -- Written whole while it is short, or once half of it is dead. So each entry is copied about once.
    local rewrites = changedFrom <= PAGE_ENTRIES or head >= tail - head
    local base = rewrites and head or 0
    local header = pack(HEADER, id, shift, now, pausedUntil, window, keep, keepUntil, head - base, tail - base, dropped)
    if rewrites then
      local kept = head >= changedFrom and ''
        or changedFrom <= PAGE_ENTRIES and string.sub(pages[0], head * ENTRY_BYTES + 1, changedFrom * ENTRY_BYTES)
        or call('GETRANGE', key, offsetOf(head), offsetOf(changedFrom) - 1)
      call('SET', key, header .. kept .. table.concat(changed, '', max(1, head - changedFrom + 1)), 'PX', ttlMillis(micros))
    else
      call('SETRANGE', key, offsetOf(changedFrom), table.concat(changed))
      call('SETRANGE', key, '0', header)
      call('PEXPIRE', key, ttlMillis(micros))
    end
  end

  return { load, update, fits, startAt, spareAt, restedAt, charge, amend, save }
end
