---@meta
-- What a tryst script can call, for editors that use the Lua language server. No run reads it.

---@alias Time number|string A number, or seconds with a unit, such as "2.5ms"
---@alias Terms { priority: number?, timeout: Time?, deadline: Time?, slots: integer? }

---The actor's parameters and, behind them, the model's.
---@type table<string, any>
params = {}

---The actor's full name.
---@type string
name = ""

---Its place in a `count`, from 0.
---@type integer
index = 0

---Gives a copy to each of the port's channels.
---@param port string
---@param value? any
function send(port, value) end

---Takes from one of the port's channels.
---@param port string
---@return any value, integer channel
function recv(port) end

---Sends on all of the port's channels in one step.
---@param port string
---@param value? any
function send_all(port, value) end

---Receives on all of the port's channels in one step.
---@param port string
---@return any[]
function recv_all(port) end

---Takes one branch: `recv`, `send`, `event`, `wait`, `acquire`, `put` or `get`. Gives nil on a timeout.
---@param branches table
---@return integer? branch, any value, any channel
function choose(branches) end

---Waits for a Metro II event.
---@param event string|table
---@return any event, any value, any partner, table? terms
function propose(event) end

---How many values have arrived on the port's links.
---@param port string
---@return integer
function available(port) end

---The number of the port's channels.
---@param port string
---@return integer
function width(port) end

---Waits for model time to pass.
---@param duration Time
function delay(duration) end

---The model time.
---@return number
function now() end

---On a Ptides platform the inputs' time, and elsewhere the model time.
---@return number
function timestamp() end

---What was left of the last timeout or interrupted delay.
---@return number
function remaining() end

---Waits until nothing else can happen at this time.
function wait_for_deadlock() end

---Marks the next wait as a proper place for the run to end.
function idle() end

---Ends the run. The actor needs `stops = true`.
function stop() end

---Writes a line of output.
---@param name string
---@param value? any
function record(name, value) end

---Adds a sample to a statistic.
---@param name string
---@param sample number
function observe(name, sample) end

---In `finish`: adds a wait or a response that has not ended, with its age.
---@param name string
---@param age number
function observe_open(name, age) end

---Sets a quantity that is weighted by time.
---@param name string
---@param value number
function level(name, value) end

---Adds at once to a level's sum.
---@param name string
---@param amount number
function spend(name, amount) end

---One of its arguments. A run draws it, and `tryst explore` tries each.
---@generic T
---@param ... T
---@return T
function either(...) end

---Whether a fault with this chance happens. `tryst explore` tries both.
---@param chance number
---@return boolean
function maybe(chance) end

---A duration in this range. A run draws it, and `tryst explore` varies it.
---@param shortest Time
---@param longest Time
---@return number
function between(shortest, longest) end

---Shows a value to the model's `[properties]`.
---@param name string
---@param value? any
function publish(name, value) end

---Marks useful work. `tryst explore` looks for loops that have none.
function progress() end

---Makes the actor a modal model, of `initial`, `states` and `transitions`.
---@param machine table
function modal(machine) end

---Queues a new actor. It needs `rewires = true`.
---@param name string
---@param params? table
function create(name, params) end

---Queues an actor's removal.
---@param name string
function remove(name) end

---Queues a new channel, with a `capacity` or a `latency`.
---@param from string
---@param to string
---@param options? table
function connect(from, to, options) end

---Queues a channel's removal.
---@param from string
---@param to string
function disconnect(from, to) end

---@class Task
---@field done boolean
local Task = {}

---Waits for its end, and gives its results.
---@return any ...
function Task:join() end

---Ends its wait, or else its next, with an interrupt.
---@param cause? any
function Task:interrupt(cause) end

---@class Signal
---@field done boolean
local Signal = {}

---Wakes all that wait for it.
---@param ... any
function Signal:set(...) end

---Waits until it is set.
---@return any ...
function Signal:wait() end

---Starts a task.
---@param body function
---@param ... any
---@return Task
function spawn(body, ...) end

---Makes something that happens once.
---@return Signal
function signal() end

---Waits for each.
---@param tasks (Task|Signal|function)[]
---@return any[]
function join_all(tasks) end

---Waits for one.
---@param tasks table
---@return integer? position, any ...
function join_any(tasks) end

---Calls a function, and catches an interrupt.
---@param body function
---@param ... any
---@return boolean ended, any ...
function try(body, ...) end

---Waits for a duration in all, and calls the handler at each interrupt.
---@param duration Time
---@param handler function
function delay_through(duration, handler) end

---@class Resource
local Resource = {}

---Waits for a slot, or for as many as `slots` says.
---@param terms? Terms
---@return table|false
function Resource:acquire(terms) end

---Gives back what the last `acquire` took.
function Resource:release() end

---Holds a slot for a duration in all.
---@param duration Time
---@param terms? Terms
---@return boolean
function Resource:occupy(duration, terms) end

---Waits for room for an item or an amount.
---@param value any
---@param terms? Terms
---@return boolean
function Resource:put(value, terms) end

---Waits for an amount, or for an item that passes `where`.
---@param amount? number|table
---@param terms? Terms
---@return any
function Resource:get(amount, terms) end

---The slots in use, the amount, or the number of items.
---@return number
function Resource:count() end

---How many wait for it.
---@return integer
function Resource:queued() end

---The present capacity.
---@return number
function Resource:capacity() end

---Changes the capacity. Those that hold more keep it.
---@param capacity number
function Resource:set_capacity(capacity) end

---Makes slots, with a `capacity`, perhaps `preemptive`.
---@param name string
---@param options? table
---@return Resource
function resource(name, options) end

---Makes an amount, with a `capacity` and an `initial` level.
---@param name string
---@param options? table
---@return Resource
function container(name, options) end

---Makes a store of items, with a `capacity`.
---@param name string
---@param options? table
---@return Resource
function store(name, options) end

---One of those that the actor names in `uses`.
---@param name string
---@return Resource
function shared(name) end

---@class Stream
---@field uniform fun(low: number?, high: number?): number
---@field integer fun(low: integer, high: integer): integer
---@field exponential fun(mean: number): number
---@field normal fun(mean: number?, sd: number?): number
---@field erlang fun(stages: integer, mean: number): number
---@field gamma fun(shape: number, scale: number): number
---@field lognormal fun(mu: number, sigma: number): number
---@field weibull fun(shape: number, scale: number): number
---@field triangular fun(low: number, mode: number, high: number): number
---@field bounded fun(low: number, mean: number, high: number): number
---@field poisson fun(mean: number): integer
---@field pareto fun(shape: number, scale: number): number
---@field weighted fun(weights: table): any
---@field empirical fun(values: any[]): any
---@field stream fun(name: string): Stream
rand = {}
