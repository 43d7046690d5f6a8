-- Errors, coroutines and variables that are closed.
local function closer(act) return setmetatable({}, { __close = act }) end

print(pcall(error, "plain"))
print(pcall(function() error("placed") end))
print(pcall(function() local function inner() error("caller", 2) end inner() end))
print(select(2, pcall(error, { code = 7 })).code, pcall(error))
print(pcall(assert, false))
print(pcall(assert, nil, "why", "more"))
print(assert(1, 2, 3))
print(xpcall(function(a, b) return a + b end, print, 1, 2))
print(xpcall(function() local t = nil return t.x end, function(why) return "handled " .. why end))
print(pcall(function() return #5 end))
print(pcall(function() return {} < {} end))
print(pcall(function() return undefined() end))
print(pcall(pcall, error, "twice"))
print((pcall(pcall)), (pcall(xpcall, print)))
local function endless() return 1 + endless() end
print(pcall(endless))
print(xpcall(endless, function() return "handled" end))

local counter = coroutine.create(function(a, b)
  local c = coroutine.yield(a + b)
  print(coroutine.isyieldable(), select(2, coroutine.running()), pcall(coroutine.yield, c))
  return "done", nil
end)
print(coroutine.status(counter), coroutine.resume(counter, 1, 2))
print(coroutine.resume(counter, "c"))
print(coroutine.resume(counter, "d", "e"))
print(coroutine.status(counter), coroutine.resume(counter))
print(coroutine.isyieldable(), select(2, coroutine.running()), coroutine.status((coroutine.running())))
print((pcall(coroutine.yield)))
print(coroutine.resume(coroutine.running()))
print(coroutine.wrap(function()
  local outer = coroutine.running()
  return coroutine.wrap(function() return coroutine.status(outer), coroutine.resume(outer) end)()
end)())
print((pcall(coroutine.create, 1)), (pcall(coroutine.wrap)), (pcall(coroutine.resume, 1)), (pcall(coroutine.status)))

local spent = coroutine.wrap(function() end)
spent()
print(pcall(spent))
print(pcall(function() spent() end))
print(pcall(function() coroutine.wrap(function() error("inside") end)() end))
print(select(2, pcall(coroutine.wrap(function() error { code = 8 } end))).code)
print(pcall(coroutine.wrap(function()
  local _ <close> = closer(function(_, why) error("closing after " .. why, 0) end)
  error("first", 0)
end)))

local failed = coroutine.create(function()
  local _ <close> = closer(function(_, why) print("closed with", why) end)
  error("broken", 0)
end)
print(coroutine.resume(failed))
print(coroutine.close(failed))
print(coroutine.close(failed), coroutine.close(coroutine.create(print)))

do
  local _ <close> = closer(function() print("outer") end)
  local _ <close> = closer(function() print("inner") end)
  local _ <close> = nil
end
print(pcall(function() local _ <close> = {} end))
for i in next, { 1, 2 }, nil, closer(function() print("loop closed") end) do
  if i == 1 then goto onward end
  print(i)
  ::onward::
end
print(select("#", ...))
