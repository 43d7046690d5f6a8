-- The application says how much work it needs. What that costs in time is up to the architecture.
for item = 1, params.items do
  propose{ "FIRE_BEGIN", value = 2 }
  propose("FIRE_END")
  send("out", item)
end
