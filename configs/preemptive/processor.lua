-- Runs the most urgent job until it is done or another arrives.
local jobs = {}
while true do
  local running = jobs[1]
  level("cpu.busy", running and 1 or 0)
  if not running then idle() end
  local accepted, job, task = propose{ "ACCEPT", mapped = true, timeout = running and running.left }

  if running then
    running.left = remaining()
    if running.left == 0 then
      table.remove(jobs, 1)
      propose{ "COMPLETE", with = running.task }
    end
  end
  if accepted then
    job.task = task
    table.insert(jobs, job)
    table.sort(jobs, function(a, b) return a.priority > b.priority end)
  end
end
