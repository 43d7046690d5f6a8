-- `modal`. This file reads a script's tables and calls its functions. Rust says which to call when: see modal.rs.

local calls, internal = ...
local propose, next_step, transition_event = calls.propose, internal.next_modal_step, internal.transition_event
local ipairs, next, rawset, type, tostring, error = ipairs, next, rawset, type, tostring, error

local PROPOSE_STATE = internal.modal_phase("propose state")
local REFINE = internal.modal_phase("refine")
local GUARD = internal.modal_phase("guard")
local PROPOSE_TRANSITION = internal.modal_phase("propose transition")
local ACT = internal.modal_phase("act")
local ENTER = internal.modal_phase("enter")

local function check_keys(what, given, known)
  if type(given) ~= "table" then
    error(what .. " must be a table", 0)
  end
  for key in next, given do
    if known[key] == nil then
      error(what .. " has the unknown key `" .. tostring(key) .. "`; " .. internal.hint(tostring(key), known), 0)
    end
  end
end

function calls.modal(machine)
  check_keys("a modal model", machine, { initial = true, states = true, transitions = true })
  local state = machine.initial
  -- By state: its refinement or else false, and the list of the transitions that leave it.
  local states, leaving = {}, {}
  for key, value in next, machine.states or {} do
    if type(key) ~= "number" then
      states[key] = value
    else
      states[value or key] = false
    end
  end
  local function check_state(name)
    if states[name] == nil then
      error(internal.unknown_state(tostring(name), states), 0)
    end
    leaving[name] = leaving[name] or {}
  end
  check_state(state)
  for _, transition in ipairs(machine.transitions or {}) do
    check_keys("a transition", transition, { from = true, to = true, guard = true, action = true, event = true })
    if type(transition.guard) == "boolean" then
      error("a transition's `guard` must be a function, as in guard = function() return ready end", 0)
    end
    check_state(transition.to)
    check_state(transition.from)
    local others = leaving[transition.from]
    others[#others + 1] = transition
  end

  internal.make_modal()
  local function fire()
    local transition, has_held
    local phase, position = next_step()
    while phase do
      if phase == PROPOSE_STATE then
        propose(state)
      elseif phase == REFINE and states[state] then
        states[state]()
      elseif phase == GUARD then
        transition = leaving[state][position]
        has_held = not transition.guard or transition.guard()
      elseif phase == PROPOSE_TRANSITION then
        propose(transition.event or transition_event(state, transition.to))
      elseif phase == ACT and transition.action then
        transition.action()
      elseif phase == ENTER then
        state = transition.to
      end
      phase, position = next_step(phase, position, #leaving[state], has_held)
    end
  end
  rawset(internal.globals(), "fire", fire)
end
