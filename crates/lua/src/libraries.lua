-- Trims Lua's libraries to what gives one result everywhere.

-- Lua makes the metatable of its string buffers of over 1 KiB on first use. Made now, it counts as shared,
-- so its __gc is honoured and it takes no actor's serial number.
string.rep(string.rep(" ", 64), 64)

collectgarbage, dofile, load, loadfile, print, warn, _G = nil
math.random, math.randomseed, string.dump = nil

-- The functions that a script can get hold of and that are in no library.
return (ipairs{}), (utf8.codes("")), (utf8.codes("", true))
