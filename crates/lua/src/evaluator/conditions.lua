-- The functions that the conditions of properties can call. Each takes a table of what actors have published.

local shared = ...

-- Whether a value counts: it equals `wanted`, passes it if that is a function, or is true if nothing is wanted.
local function counts(value, wanted)
  if type(wanted) == "function" then
    return wanted(value)
  elseif wanted == nil then
    return value
  end
  return value == wanted
end

local function count(values, wanted)
  local total = 0
  for _, value in pairs(values) do
    if counts(value, wanted) then
      total = total + 1
    end
  end
  return total
end

shared.count = count

function shared.any(values, wanted)
  return count(values, wanted) > 0
end

function shared.all(values, wanted)
  return count(values, function(value) return not counts(value, wanted) end) == 0
end

function shared.sum(values)
  local total = 0
  for _, value in pairs(values) do
    total = total + value
  end
  return total
end

function shared.distinct(values)
  local seen = {}
  for _, value in pairs(values) do
    if seen[value] then
      return false
    end
    seen[value] = true
  end
  return true
end
