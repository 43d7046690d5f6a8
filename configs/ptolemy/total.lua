-- Stands in for the Scale of samples.xml, with its ports and parameters, and sends a running total.
local total = 0

function fire()
  total = total + params.factor * recv("input")
  send("output", total)
end
