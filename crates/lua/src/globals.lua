-- Makes each actor's globals. They fill on first use, so an actor costs only what it touches.

local calls, own = ...
local shared = _ENV
local next, rawset, select, setmetatable, tostring, type = next, rawset, select, setmetatable, tostring, type
local concat, record = table.concat, calls.record

for name, call in next, calls do
  shared[name] = call
end
math.random, math.randomseed, coroutine.resume, coroutine.yield = own.random, own.randomseed, own.resume, own.yield
coroutine.running, coroutine.isyieldable = own.running, own.is_yieldable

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

-- For each library, every actor's copy of it, by that actor's globals.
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

-- Each actor runs a module for itself, with its own globals.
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
      own.fail("scripts have no `" .. name .. "`, so that they give one result everywhere")
    elseif not module then
      own.fail("there is no module `" .. tostring(name) .. "`; put its file beside the model, and if its name is computed, list it under `modules` in [model]")
    elseif loading[name] then
      own.fail("module `" .. name .. "` is required while it is loading, or after it failed; break the circle")
    end
    loading[name] = true
    local exported = module.chunk(name, module.file)
    loaded[name] = exported == nil or exported
    return loaded[name]
  end
end

-- Each built-in global has a number, by which an actor remembers that it has had its first use.
local numbers, count = { _G = 0, params = 1, index = 2, name = 3, require = 4 }, 5
for name in next, shared do
  numbers[name], count = count, count + 1
end
assert(count <= 128)

local function first_use(globals, name)
  if not (numbers[name] and own.claim_global(numbers[name])) then
    return nil
  end
  local value = shared[name]
  if copies[name] then
    value = library(globals, name)
  elseif name == "require" then
    value = make_require(globals)
  elseif name == "_G" then
    -- A script that holds the table itself could tell what is missing, so it becomes a plain one.
    for other in next, numbers do
      first_use(globals, other)
    end
    value = setmetatable(globals, nil)
  elseif value == nil then
    value = own.identity(name)
  end
  rawset(globals, name, value)
  return value
end

local function first_assignment(globals, name, value)
  if name == "_G" then
    first_use(globals, name)
  elseif numbers[name] then
    own.claim_global(numbers[name])
  end
  rawset(globals, name, value)
end

-- Every script and module begins by calling this. It says whether it names `_ENV`, which is as good as `_G`.
local function environment(is_named)
  local globals = own.globals()
  if is_named then
    first_use(globals, "_G")
  end
  return globals
end

-- All strings have one metatable. It falls back on the methods that the running actor has added.
local strings = getmetatable("")
strings.__metatable = false
strings.__index = setmetatable(copy(string), {
  __index = function(_, name)
    return library(own.globals(), "string")[name]
  end,
})

return environment, { __index = first_use, __newindex = first_assignment }, add_module
