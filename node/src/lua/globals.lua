-- Makes each actor's globals. They fill on first use, so an actor costs only what it touches.

local calls, own = ...
local shared = _ENV
local next, rawset, select, setmetatable, tostring, type = next, rawset, select, setmetatable, tostring, type
local concat, record = table.concat, calls.record

for name, call in next, calls do
  shared[name] = call
end
math.random, math.randomseed, coroutine.resume, coroutine.yield = own.random, own.randomseed, own.resume, own.yield

function print(...)
  local parts = { ... }
  for position = 1, select("#", ...) do
    parts[position] = tostring(parts[position])
  end
  record("print", concat(parts, "\t"))
end

local choose = calls.choose

function send_all(port, value)
  choose{ { send = port, value = value, all = true } }
end

function recv_all(port)
  local _, values = choose{ { recv = port, all = true } }
  return values
end

local create, close, status, resume, error = coroutine.create, own.close, coroutine.status, own.resume, error

-- To a script, a coroutine that waits is still active.
function coroutine.status(thread)
  return own.is_waiting(thread) and "normal" or status(thread)
end

function coroutine.close(thread)
  if own.is_waiting(thread) then
    own.fail("cannot close a coroutine that waits in another task; interrupt that task")
  elseif status(thread) == "running" or status(thread) == "normal" then
    own.fail("cannot close a " .. status(thread) .. " coroutine")
  end
  return close(thread)
end

local function unwrap(thread, succeeded, ...)
  if succeeded then
    return ...
  end
  if status(thread) == "dead" then
    close(thread)
  end
  error((...), 0)
end

function coroutine.wrap(body)
  local thread = create(body)
  return function(...)
    return unwrap(thread, resume(thread, ...))
  end
end

local function copy(library)
  local copied = {}
  for name, member in next, library do
    copied[name] = member
  end
  return copied
end

-- Each actor runs a module for itself, with its own globals.
local function make_require(globals)
  local loaded, loading = {}, {}
  return function(module)
    if loaded[module] == nil then
      local chunk = own.modules[module]
      if not chunk then
        own.fail("there is no module `" .. tostring(module) .. "`; put its file beside the model, and if its name is computed, list it under `modules` in [model]")
      elseif loading[module] then
        own.fail("module `" .. module .. "` is required while it is loading, or after it failed; break the circle")
      end
      loading[module] = true
      local exported = chunk(globals)
      loaded[module] = exported == nil or exported
    end
    return loaded[module]
  end
end

local function first_use(globals, name)
  local value = shared[name]
  if type(value) == "table" then
    value = copy(value)
  elseif name == "_G" then
    value = globals
  elseif name == "params" or name == "index" or name == "name" then
    value = own.identity(name)
  elseif name == "require" then
    value = make_require(globals)
  end
  if value ~= nil then
    rawset(globals, name, value)
  end
  return value
end

-- All strings have one metatable. It falls back on the methods that the running actor has added.
local strings = getmetatable("")
strings.__metatable = false
strings.__index = setmetatable(copy(string), {
  __index = function(_, name)
    return own.globals().string[name]
  end,
})

return { __index = first_use, __metatable = false }
