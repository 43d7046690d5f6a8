local arrivals = {}

-- Starts a task for each arrival, for ever.
function arrivals.poisson(rate, customer)
  while true do
    delay(rand.exponential(1 / rate))
    spawn(customer)
  end
end

return arrivals
