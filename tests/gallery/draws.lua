-- Fixed sequences in place of random draws, one for each distribution that an actor uses. `run.py` has the same.
local states = {}

local function unit(key)
  key = math.floor(key * 10 + 0.5)
  states[key] = (states[key] or 1234567 * (key + 1) + 7654321 * index) * 48271 % 2147483647
  return states[key] / 2147483647
end

function rand.exponential(mean) return 2 * mean * unit(mean) end
function rand.uniform(low, high) return low + (high - low) * unit(1000 + low) end
function rand.integer(low, high) return low + math.floor((high - low + 1) * unit(2000 + low)) end
