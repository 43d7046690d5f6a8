-- Tasks, signals and resources in scripts. `api/tasks.rs` and `api/resources.rs` are the same for Rust.

local calls, own = ...
local choose, delay, now, remaining, ask, fail = calls.choose, calls.delay, calls.now, calls.remaining, own.ask, own.fail
local error, next, pcall, rawget, setmetatable, type = error, next, pcall, rawget, setmetatable, type
local shield, restore_shield = own.shield, own.restore_shield
local pack, unpack, min = table.pack, table.unpack, math.min

-- Positions in `Verb::ALL`.
local ACQUIRE, PUT, GET, OCCUPY, LOOK, TAKE, COUNT, QUEUED, CAPACITY, SET_CAPACITY = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9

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

local function restoring(outer, ...)
  if outer then
    restore_shield(outer)
  end
  return ...
end

-- It asks for interrupts, so it lets them in even inside the handler of a `delay_through`.
function calls.try(body, ...)
  return caught(restoring(shield(false), pcall(body, ...)))
end

local Shield = class({}, function(shielded)
  restore_shield(shielded.outer)
end)

-- An interrupt that comes while the handler runs is handled after it.
local function handle(handler, cause)
  local _ <close> = setmetatable({ outer = shield(true) }, Shield)
  handler(cause)
end

function calls.delay_through(duration, handler)
  while true do
    local outer = shield(false)
    local ended, problem = pcall(delay, duration)
    if outer then
      restore_shield(outer)
    end
    if ended then
      return
    end
    local _, cause = caught(ended, problem)
    duration = remaining()
    handle(handler, cause)
  end
end

local Slot = class({}, function(slot)
  own.release(slot.resource, slot.ticket)
end)

local methods = {}

function methods.acquire(resource, slots, options)
  if type(slots) == "table" then
    slots, options = nil, slots
  end
  local granted, ticket = ask(resource, ACQUIRE, slots, options)
  return granted and setmetatable({ resource = resource, ticket = ticket }, Slot)
end

function methods.release(resource, slots)
  if slots ~= nil then
    fail("`release` takes no argument; it gives back all that this task's last `acquire` took")
  end
  own.release(resource)
end

function methods.occupy(resource, duration, options)
  local granted, ticket = ask(resource, OCCUPY, nil, options)
  while granted do
    local ended, problem = pcall(delay, duration)
    if ended or not (is_interrupt(problem) and problem.ticket == ticket) then
      own.release(resource, ticket)
      return ended or error(problem, 0)
    end
    duration = remaining()
    granted, ticket = ask(resource, OCCUPY, options and options.slots, nil, ticket)
  end
  return false
end

function methods.put(place, value, options)
  return (ask(place, PUT, value, options))
end

local function get_where(store, given)
  local test, options = given.where, {}
  if type(test) ~= "function" then
    fail("`where` must be a function that tests an item")
  end
  for key, option in next, given do
    options[key] = option
  end
  options.where = nil
  if type(options.timeout) == "number" and options.timeout >= 0 then
    options.deadline, options.timeout = min(now() + options.timeout, options.deadline or 1 / 0), nil
  end
  -- The store waits for the verdict on each item, so it must hear if this ends in another way.
  local shown <close> = setmetatable({ resource = store, ticket = 0 }, Slot)
  local granted, seen = ask(store, LOOK, nil, options)
  while granted do
    shown.ticket = seen[1]
    if test(seen[2]) then
      local _, item = ask(store, TAKE, nil, nil, shown.ticket)
      return item
    end
    granted, seen = ask(store, LOOK, nil, options, shown.ticket)
  end
  return nil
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

for name, verb in next, { count = COUNT, queued = QUEUED, capacity = CAPACITY } do
  methods[name] = function(place)
    return own.peek(place, verb) or pack(ask(place, verb))[2]
  end
end

function methods.set_capacity(place, capacity)
  ask(place, SET_CAPACITY, capacity)
end

local Resource = class(methods)

function Resource.__newindex(_, field)
  if field == "capacity" then
    fail("a capacity cannot be assigned; call `set_capacity`, as in staff:set_capacity(3)")
  end
  fail("a resource has no field to assign; change it with `set_capacity`, `put` or `get`, and keep your own data in a table beside it")
end

-- In the order of `Sort::ALL`.
for position, sort in next, { "resource", "container", "store" } do
  calls[sort] = function(name, options)
    return setmetatable({ ["(supply)"] = own.new_resource(position - 1, name, options) }, Resource)
  end
end

function calls.shared(name)
  return setmetatable({ ["(supply)"] = own.shared(name) }, Resource)
end
