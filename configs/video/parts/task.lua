function fire()
  local frame = recv("frame")
  frame.size = params.size
  send("out", frame)
end
