-- The objects that scripts see for tasks and signals, and the calls that catch interrupts. tasks.rs has the
-- functions that they call.

local calls, internal = ...
local choose, delay, remaining = calls.choose, calls.delay, calls.remaining
local fail, shield, restore_shield = internal.fail, internal.shield, internal.restore_shield
local error, pcall, rawget, setmetatable, type = error, pcall, rawget, setmetatable, type
local pack, unpack = table.pack, table.unpack

-- Makes a metatable. All actors share it, so `__metatable` keeps scripts from reaching it.
local function class(methods, close)
  return { __index = methods, __close = close, __metatable = false }
end

-- A task is also the signal of its own end, so this serves both.
local function wait(signal)
  if not (type(signal) == "table" and signal.done) then
    choose{ { wait = signal } }
  end
  return unpack(signal.results, 1, signal.results.n)
end

local function mark_done(signal, ...)
  signal.results, signal.done = pack(...), true
end

local Signal = class{
  wait = wait,
  set = function(signal, ...)
    internal.set_signal(signal)
    if not signal.done then
      mark_done(signal, ...)
    end
  end,
}

function calls.signal()
  return setmetatable({ serial = internal.new_signal(), done = false }, Signal)
end

local Task = class{ join = wait, interrupt = internal.interrupt }

local function run(task, body, ...)
  mark_done(task, body(...))
end

local function spawn(body, ...)
  if type(body) ~= "function" then
    fail("`spawn` takes a function and then its arguments, as in spawn(customer, 1), not spawn(customer(1))")
  end
  local task = setmetatable({ serial = 0, done = false }, Task)
  task.serial = internal.spawn(run, task, body, ...)
  return task
end
calls.spawn = spawn

-- Copies a list of tasks and signals, and spawns a task for each function in it.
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

-- Takes what `pcall` returned. An interrupt becomes false and its cause, and any other error is raised again.
local function caught(succeeded, ...)
  local problem = ...
  if succeeded then
    return true, ...
  elseif is_interrupt(problem) then
    return false, problem.cause
  end
  error(problem, 0)
end

-- A task's shield puts off its interrupts. This puts back the one that it had, and passes on the other arguments.
local function restoring(outer, ...)
  if outer then
    restore_shield(outer)
  end
  return ...
end

-- A script calls `try` to catch interrupts, so they are let in even inside the handler of a `delay_through`.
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
