-- Trims Lua's libraries to what gives one result everywhere.

setmetatable(traversals, { __mode = "k" })
traversals = nil

-- Lua makes the metatable of its string buffers of over 1 KiB on first use. Made now, it counts as shared,
-- so its __gc is honoured and it takes no actor's serial number.
string.rep(string.rep(" ", 64), 64)

collectgarbage, dofile, load, loadfile, print, warn, _G = nil
math.random, math.randomseed, string.dump = nil

local next, getmetatable, type, rawget = next, getmetatable, type, rawget

function pairs(subject)
  local metatable = getmetatable(subject)
  local custom = type(metatable) == "table" and rawget(metatable, "__pairs")
  if custom then
    return custom(subject)
  end
  return next, subject, nil
end

-- The functions that a script can get hold of and that are in no library.
return (ipairs{}), (utf8.codes("")), (utf8.codes("", true))
