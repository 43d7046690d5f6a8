-- Tasks, signals and resources in scripts. `api/tasks.rs` and `api/resources.rs` are the same for Rust.

local calls, own = ...
local choose, delay, now, remaining, ask, fail = calls.choose, calls.delay, calls.now, calls.remaining, own.ask, own.fail
local error, next, pcall, rawget, setmetatable, type = error, next, pcall, rawget, setmetatable, type
local pack, unpack, min = table.pack, table.unpack, math.min

-- Positions in `Verb::ALL`.
local ACQUIRE, PUT, GET, LOOK, TAKE, COUNT, QUEUED = 0, 1, 2, 3, 4, 5, 6

-- No script can reach the methods, so all actors can share them.
local function class(methods, close)
  return { __index = methods, __close = close, __metatable = false }
end

local function wait(signal)
  if not (type(signal) == "table" and signal.done) then
    choose{ { wait = signal } }
  end
  return unpack(signal.results, 1, signal.results.n)
end

local function settle(signal, ...)
  signal.results, signal.done = pack(...), true
end

local Signal = class{
  wait = wait,
  set = function(signal, ...)
    own.set_signal(signal)
    if not signal.done then
      settle(signal, ...)
    end
  end,
}

function calls.signal()
  return setmetatable({ serial = own.new_signal(), done = false }, Signal)
end

local Task = class{ join = wait, interrupt = own.interrupt }

local function run(task, body, ...)
  settle(task, body(...))
end

local function spawn(body, ...)
  if type(body) ~= "function" then
    fail("`spawn` takes a function and then its arguments, as in spawn(customer, 1), not spawn(customer(1))")
  end
  local task = setmetatable({ serial = 0, done = false }, Task)
  task.serial = own.spawn(run, task, body, ...)
  return task
end
calls.spawn = spawn

-- A function among them is spawned.
local function as_tasks(list)
  if type(list) ~= "table" or list.serial then
    fail("give a list of tasks, signals or functions, as in join_all{ first, second }")
  end
  local tasks = {}
  for position = 1, #list do
    tasks[position] = type(list[position]) == "function" and spawn(list[position]) or list[position]
  end
  return tasks
end

function calls.join_all(list)
  local results = as_tasks(list)
  for position = 1, #results do
    results[position] = wait(results[position])
  end
  return results
end

function calls.join_any(list)
  local tasks = as_tasks(list)
  local branches = { timeout = list.timeout, deadline = list.deadline }
  for position = 1, #tasks do
    branches[position] = { wait = tasks[position] }
  end
  local first = choose(branches)
  if first then
    return first, wait(tasks[first])
  end
end

local function is_interrupt(problem)
  return type(problem) == "table" and rawget(problem, "interrupted")
end

local function caught(succeeded, ...)
  local problem = ...
  if succeeded then
    return true, ...
  elseif is_interrupt(problem) then
    return false, problem.cause
  end
  error(problem, 0)
end

function calls.try(body, ...)
  return caught(pcall(body, ...))
end

function calls.delay_through(duration, handler)
  local ended, problem = pcall(delay, duration)
  while not ended do
    local _, cause = caught(ended, problem)
    duration = remaining()
    handler(cause)
    ended, problem = pcall(delay, duration)
  end
end

local Slot = class({}, function(slot)
  own.release(slot.resource, slot.ticket)
end)

local methods = {}

function methods.acquire(resource, options)
  local granted, ticket = ask(resource, ACQUIRE, nil, options)
  return granted and setmetatable({ resource = resource, ticket = ticket }, Slot)
end

function methods.release(resource)
  own.release(resource)
end

function methods.occupy(resource, duration, options)
  local since = now()
  local granted, ticket = ask(resource, ACQUIRE, nil, options)
  while granted do
    local ended, problem = pcall(delay, duration)
    if ended or not (is_interrupt(problem) and problem.ticket == ticket) then
      own.release(resource, ticket)
      return ended or error(problem, 0)
    end
    duration = remaining()
    granted, ticket = ask(resource, ACQUIRE, nil, { priority = options and options.priority }, since)
  end
  return false
end

function methods.put(place, value, options)
  return (ask(place, PUT, value, options))
end

local function get_where(store, given)
  local test, options, since, last = given.where, {}, now(), nil
  if type(test) ~= "function" then
    fail("`where` must be a function that tests an item")
  end
  for key, option in next, given do
    options[key] = option
  end
  options.where = nil
  if type(options.timeout) == "number" and options.timeout >= 0 then
    options.deadline, options.timeout = min(since + options.timeout, options.deadline or 1 / 0), nil
  end
  while true do
    local granted, seen = ask(store, LOOK, last, options, since)
    if not granted then
      return nil
    end
    last = seen[1]
    if test(seen[2]) then
      local _, item = ask(store, TAKE, last, options, since)
      if item ~= nil then
        return item
      end
    end
  end
end

function methods.get(place, amount, options)
  if type(amount) == "table" then
    amount, options = nil, amount
  end
  if type(options) == "table" and options.where ~= nil then
    return get_where(place, options)
  end
  local _, got = ask(place, GET, amount, options)
  return got
end

for name, verb in next, { count = COUNT, queued = QUEUED } do
  methods[name] = function(place)
    return own.peek(place, verb) or pack(ask(place, verb))[2]
  end
end

local Resource = class(methods)

-- In the order of `Sort::ALL`.
for position, sort in next, { "resource", "container", "store" } do
  calls[sort] = function(name, options)
    return setmetatable({ supply = own.new_resource(position - 1, name, options) }, Resource)
  end
end

function calls.shared(name)
  return setmetatable({ supply = own.shared(name) }, Resource)
end
