-- The objects that scripts see for resources, containers and stores. resources.rs has the functions that they call.

local calls, internal = ...
local ask, fail, look, occupy, verb = internal.ask, internal.fail, internal.look, internal.occupy, internal.verb
local next, setmetatable, type, pack = next, setmetatable, type, table.pack

local ACQUIRE, PUT, GET, SET_CAPACITY = verb("acquire"), verb("put"), verb("get"), verb("set_capacity")
local CAPACITY = verb("capacity")

-- All actors share these metatables, so `__metatable` keeps scripts from reaching them.
local methods = {}
local Resource = { __index = methods, __metatable = false }

-- What `acquire` returns. As a `<close>` variable it releases what was acquired.
local Hold = {
  __close = function(hold)
    internal.release(hold.resource, hold.ticket)
  end,
  __metatable = false,
}

local Search = { __close = internal.end_search, __metatable = false }

function methods.acquire(resource, slots, options)
  if type(slots) == "table" then
    slots, options = nil, slots
  end
  local granted, ticket = ask(resource, ACQUIRE, slots, options)
  return granted and setmetatable({ resource = resource, ticket = ticket }, Hold)
end

function methods.release(resource, slots)
  if slots ~= nil then
    fail("`release` takes no argument; it gives back all that this task's last `acquire` took")
  end
  internal.release(resource)
end

-- The Rust function needs exactly three arguments, since it keeps its own state in the fourth slot.
function methods.occupy(resource, duration, options)
  return occupy(resource, duration, options)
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
  -- The store waits for the verdict on each item, so the search must be closed even if `test` fails.
  local search <close> = setmetatable({}, Search)
  local is_over, item = look(search, store, options)
  while not is_over do
    is_over, item = look(search, store, options, (test(item)))
  end
  return item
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

-- The actor's own resources answer at once. Only a shared one must be asked, and waited for.
for _, name in next, { "capacity", "count", "queued" } do
  local question = verb(name)
  methods[name] = function(place)
    return internal.peek(place, question) or pack(ask(place, question))[2]
  end
end

function methods.set_capacity(place, capacity)
  ask(place, SET_CAPACITY, capacity)
end

function Resource.__newindex(_, field)
  if field == "capacity" then
    fail("a capacity cannot be assigned; call `set_capacity`, as in staff:set_capacity(3)")
  end
  fail("a resource has no field to assign; change it with `set_capacity`, `put` or `get`, and keep your own data in a table beside it")
end

-- Any question makes a resource begin the shift that is due.
local function change_shifts(resource)
  for wait in internal.until_next_shift, resource do
    calls.delay(wait)
    ask(resource, CAPACITY)
  end
end

for _, sort in next, { "resource", "container", "store" } do
  calls[sort] = function(name, options)
    local made = setmetatable({ ["(supply)"] = internal.new_resource(sort, name, options) }, Resource)
    if internal.until_next_shift(made) then
      calls.spawn(change_shifts, made)
    end
    return made
  end
end

function calls.shared(name)
  return setmetatable({ ["(supply)"] = internal.shared(name) }, Resource)
end
