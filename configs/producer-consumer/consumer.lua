while true do
  idle()
  local item = recv("in")
  propose{ "FIRE_BEGIN", value = 3 }
  propose("FIRE_END")
  record("consumed", item)
end
