-- Globals, environments and modules.
print(pcall(require, "math"), require "math" == math, require "string" == string, require "_G" == _G)
local helper = require "helper"
print(helper.name, helper.sees(), require "helper" == helper)

local kept = { select = select, math = math, tostring = tostring }
select, math = nil, nil
print(select, math, rawget(_G, "select"), _G.math)
print(require "math" == kept.math)
select, math = kept.select, kept.math
unpack = 1
unpack = nil
print(unpack, _G._G == _G, _ENV == _G, getmetatable(_G), _VERSION)

local listed = {}
for name, value in pairs(_G) do listed[name] = value end
print(listed.pairs == pairs, listed.string == string, listed.listed)

do
  local _ENV = setmetatable({ own = 1 }, { __index = _G })
  made = own + 1
  print(made, _G.made)
end

-- The usual strict mode.
setmetatable(_G, {
  __index = function(_, name) error("no global " .. name, 2) end,
  __newindex = function(_, name) error("new global " .. name, 2) end,
})
print(pcall(function() return missing end))
print(pcall(function() fresh = 1 end))
print(math.floor(2.5), ("x"):rep(2), type(table.concat), utf8.char(228))
setmetatable(_G, nil)

function string.shout(text) return text:upper() .. "!" end
print(("a"):shout(), string.shout("b"))
