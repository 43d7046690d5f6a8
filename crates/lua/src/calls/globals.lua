-- Makes each actor's globals. Its table begins empty and gets each built-in name at that name's first use, so an
-- actor costs only what it touches. globals.rs has the functions that this file calls.

local calls, internal = ...
-- The originals of the built-in globals. No script can reach this table, or the libraries in it.
local shared = _ENV
local next, rawset, select, setmetatable, tostring, type = next, rawset, select, setmetatable, tostring, type
local concat, record = table.concat, calls.record

for name, call in next, calls do
  shared[name] = call
end
math.random, math.randomseed = internal.random, internal.randomseed
coroutine.resume, coroutine.yield = internal.resume, internal.yield
coroutine.running, coroutine.isyieldable = internal.running, internal.is_yieldable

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

local create, close, status, resume, error = coroutine.create, internal.close, coroutine.status, internal.resume, error

-- A coroutine that waits in the kernel has yielded, but to the script it must look as if it were still active.
function coroutine.status(thread)
  return internal.is_waiting(thread) and "normal" or status(thread)
end

function coroutine.close(thread)
  if internal.is_waiting(thread) then
    internal.fail("cannot close a coroutine that waits in another task; interrupt that task")
  elseif status(thread) == "running" or status(thread) == "normal" then
    internal.fail("cannot close a " .. status(thread) .. " coroutine")
  end
  return close(thread)
end

-- Ends a call of a function from `coroutine.wrap`, as Lua's own does: after an error it closes the coroutine.
local function unwrap(thread, succeeded, ...)
  if succeeded then
    return ...
  end
  local problem = ...
  if status(thread) == "dead" then
    local is_closed, later_problem = close(thread)
    if not is_closed then
      problem = later_problem
    end
  end
  error(problem, 2)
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

-- `copies[name][globals]` is the copy of a library that belongs to the actor with those globals.
local copies = {}
for name, value in next, shared do
  if type(value) == "table" then
    copies[name] = setmetatable({}, { __mode = "k" })
  end
end

local function library(globals, name)
  copies[name][globals] = copies[name][globals] or copy(shared[name])
  return copies[name][globals]
end

local modules = {}

local function add_module(name, chunk, file)
  modules[name] = { chunk = chunk, file = file }
end

local withheld = { debug = true, io = true, os = true, package = true }

-- Makes one actor's `require`. Each actor runs a module for itself, so modules share nothing between actors.
local function make_require(globals)
  local loaded, loading = {}, {}
  return function(name)
    local module = modules[name]
    if loaded[name] ~= nil then
      return loaded[name]
    elseif not module and copies[name] then
      return library(globals, name)
    elseif not module and name == "_G" then
      return globals._G
    elseif not module and withheld[name] then
      internal.fail("scripts have no `" .. name .. "`, so that they give one result everywhere")
    elseif not module then
      internal.fail("there is no module `" .. tostring(name) .. "`; put its file beside the model, and if its name is computed, list it under `modules` in [model]")
    elseif loading[name] then
      internal.fail("module `" .. name .. "` is required while it is loading, or after it failed; break the circle")
    end
    loading[name] = true
    local exported = module.chunk(name, module.file)
    loaded[name] = exported == nil or exported
    return loaded[name]
  end
end

-- Each built-in global has a number. An actor keeps one bit for each, so that a global that the script has set to
-- nil is not filled in again.
local numbers, count = { _G = 0, params = 1, index = 2, name = 3, require = 4 }, 5
for name in next, shared do
  numbers[name], count = count, count + 1
end
assert(count <= 128)

local function first_use(globals, name)
  if not (numbers[name] and internal.mark_used(numbers[name])) then
    return nil
  end
  local value = shared[name]
  if copies[name] then
    value = library(globals, name)
  elseif name == "require" then
    value = make_require(globals)
  elseif name == "_G" then
    -- A script that holds the table itself could see which names are missing. So all are filled in now.
    for other in next, numbers do
      first_use(globals, other)
    end
    value = setmetatable(globals, nil)
  elseif value == nil then
    value = internal.identity(name)
  end
  rawset(globals, name, value)
  return value
end

local function first_assignment(globals, name, value)
  if name == "_G" then
    first_use(globals, name)
  elseif numbers[name] then
    internal.mark_used(numbers[name])
  end
  rawset(globals, name, value)
end

-- Every script and module begins by calling this for its globals. One that mentions `_ENV` can get hold of the
-- table, just as through `_G`.
local function environment(mentions_env)
  local globals = internal.globals()
  if mentions_env then
    first_use(globals, "_G")
  end
  return globals
end

-- All strings of all actors have one metatable. For a method that Lua lacks, it looks in the running actor's `string`.
local strings = getmetatable("")
strings.__metatable = false
strings.__index = setmetatable(copy(string), {
  __index = function(_, name)
    return library(internal.globals(), "string")[name]
  end,
})

local globals_metatable = { __index = first_use, __newindex = first_assignment }

-- A checkpoint holds an actor's copies of libraries too, in this order.
local all_copies = {}
for _, by_globals in next, copies do
  all_copies[#all_copies + 1] = by_globals
end

return environment, globals_metatable, add_module, all_copies
