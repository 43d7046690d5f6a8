local released = 0
while true do
  propose{ "RELEASE", value = { left = params.cost, priority = params.priority } }
  propose("DONE")
  observe(name .. ".response", now() - released)
  released = released + params.period
  delay(math.max(0, released - now()))
end
