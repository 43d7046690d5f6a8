-- Serves the tasks that are mapped to it, first come, first served.
while true do
  idle()
  local _, work = propose{ "FIRE_BEGIN", mapped = true }
  level(name .. ".busy", 1)
  delay(work)
  level(name .. ".busy", 0)
  propose("FIRE_END")
end
