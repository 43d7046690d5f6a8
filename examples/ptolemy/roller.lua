-- Stands in for `driveRoller`, the plant of Ptolemy II's MotorControl demo: a motor that turns a roller.
-- Its speed obeys  speed'' + damping * speed' + stiffness * speed = drive * voltage.
local inertia = params.coreMass * params.coreRadius ^ 2 / 2
local drive = params.K / (params.L * inertia)
local stiffness = (params.b * params.R + params.K ^ 2) / (params.L * inertia)
local decay = (params.b / inertia + params.R / params.L) / 2
local frequency = math.sqrt(stiffness - decay ^ 2)
local speed, acceleration, voltage = 0, 0, 0

-- While the voltage is constant, the speed swings about its final value by a known formula.
local function advance(seconds)
  local offset = speed - drive * voltage / stiffness
  local fade = math.exp(-decay * seconds)
  local sine, cosine = math.sin(frequency * seconds) / frequency, math.cos(frequency * seconds)
  speed = speed - offset + fade * (offset * cosine + (acceleration + decay * offset) * sine)
  acceleration = fade * (acceleration * cosine - (stiffness * offset + decay * acceleration) * sine)
end

local step, last = params.step or 0.01, 0
for sample = 1, math.huge do
  send("paperVelocity", speed * params.coreRadius)
  repeat
    local chosen, value = choose{ { recv = "voltage" }, timeout = math.max(sample * step - now(), 0) }
    advance(now() - last)
    last, voltage = now(), value or voltage
  until not chosen
end
