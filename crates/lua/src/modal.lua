-- Modal models in scripts. `api/modal.rs` is the same for Rust.

local own, propose = ...
local ipairs, next, rawset, type, tostring, error = ipairs, next, rawset, type, tostring, error

local function check_keys(what, given, known)
  if type(given) ~= "table" then
    error(what .. " must be a table", 0)
  end
  for key in next, given do
    if known[key] == nil then
      error(what .. " has the unknown key `" .. tostring(key) .. "`; " .. own.hint(tostring(key), known), 0)
    end
  end
end

return function(machine)
  check_keys("a modal model", machine, { initial = true, states = true, transitions = true })
  local state, states, leaving = machine.initial, {}, {}
  for key, refinement in next, machine.states or {} do
    -- A state without a refinement is just listed.
    states[type(key) == "number" and refinement or key] = type(key) ~= "number" and refinement
  end
  local function check_state(name)
    if states[name] == nil then
      error("there is no state `" .. tostring(name) .. "`; " .. own.hint(tostring(name), states), 0)
    end
    leaving[name] = leaving[name] or {}
    return leaving[name]
  end
  check_state(state)
  for _, transition in ipairs(machine.transitions or {}) do
    check_keys("a transition", transition, { from = true, to = true, guard = true, action = true, event = true })
    if type(transition.guard) == "boolean" then
      error("a transition's `guard` must be a function, as in guard = function() return ready end", 0)
    end
    check_state(transition.to)
    local others = check_state(transition.from)
    others[#others + 1] = transition
  end

  own.make_resumable()
  local function fire()
    propose(state)
    if states[state] then
      states[state]()
    end
    for _, transition in ipairs(leaving[state]) do
      if not transition.guard or transition.guard() then
        propose(transition.event or state .. "_to_" .. transition.to)
        if transition.action then
          transition.action()
        end
        state = transition.to
        return
      end
    end
  end
  rawset(own.globals(), "fire", fire)
end
