-- Tables, metatables and traversal, wherever Lua fixes the outcome.
local function keys(subject)
  local all = {}
  for key in pairs(subject) do all[#all + 1] = tostring(key) end
  table.sort(all)
  return table.concat(all, " ")
end

local hidden = setmetatable({}, { __metatable = "locked", __pairs = function() return next, { a = 1, b = 2 }, nil end })
print(getmetatable(hidden), keys(hidden), pcall(setmetatable, hidden, {}))
print(select("#", pairs({})), pairs({}) == next, (pcall(pairs)), (pcall(next, 1)))
print(coroutine.wrap(function()
  for key in pairs(setmetatable({}, { __pairs = function() return next, { [coroutine.yield("asked")] = 1 } end })) do end
end)())

for _, size in ipairs { 3, 8, 9, 40, 1000 } do
  local mixed, seen, sum = {}, 0, 0
  for i = 1, size do mixed[i], mixed["k" .. i], mixed[i + 0.5], mixed[{}], mixed[-i] = i, i, i, i, i end
  for key, value in pairs(mixed) do
    seen, sum = seen + 1, sum + value
    mixed[key] = value % 2 == 0 and value * 2 or nil
  end
  local left = 0
  while next(mixed) ~= nil do
    mixed[next(mixed)] = nil
    left = left + 1
  end
  rawset(mixed, "again", 1)
  table.insert(mixed, "first")
  table.move({ 1, 2 }, 1, 2, 7, mixed)
  mixed[3.0] = true
  print(size, seen, sum, left, keys(mixed))
end

local list = { 5, 3, 8, 1 }
table.insert(list, 2, 9)
print(table.remove(list), table.remove(list, 1), #list, table.concat(list, ","), table.unpack(list))
table.sort(list, function(a, b) return a > b end)
print(table.concat(list, ","), table.pack(nil, nil).n, select(-1, 1, 2, 3))
print(pcall(function() table.insert(list, 9, 1) end))
print(pcall(table.concat, { {} }))
print(pcall(function() local t = {} t[nil] = 1 end))
print(pcall(function() local t = {} t[0 / 0] = 1 end))

local proxy = setmetatable({}, { __index = function(_, i) return i <= 3 and i * i or nil end, __len = function() return 3 end })
for i, square in ipairs(proxy) do print(i, square) end
print(table.concat(proxy, "+"), table.unpack(proxy))
print(rawlen(proxy), rawget(proxy, 1), rawequal(proxy, proxy), rawlen("abc"), rawset({}, 1, 2)[1])
print(pcall(function() rawget(1, 1) end))
print(pcall(function() rawlen(1) end))
print(pcall(function() setmetatable({}, 1) end))
print(getmetatable(1), getmetatable(nil), getmetatable(print))

local Vector = { __name = "Vector" }
Vector.__index = Vector
local function vector(x) return setmetatable({ x = x }, Vector) end
for name, act in pairs {
  __add = function(a, b) return vector(a.x + b.x) end,
  __unm = function(a) return vector(-a.x) end,
  __concat = function() return "joined" end,
  __eq = function(a, b) return a.x == b.x end,
  __lt = function(a, b) return a.x < b.x end,
  __le = function(a, b) return a.x <= b.x end,
  __call = function(a, b) return a.x * b end,
  __idiv = function() return "idiv" end,
  __band = function() return "band" end,
  __tostring = function(a) return "(" .. a.x .. ")" end,
} do Vector[name] = act end
local one, two = vector(1), vector(2)
print(one + two, -one, one .. "x", one == vector(1), one < two, two <= one, two(4), one // 1, 1 & one, ("%s"):format(two))
print(pcall(function() return one * two end))
