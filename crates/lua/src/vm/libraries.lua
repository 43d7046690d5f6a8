-- Removes from Lua's libraries whatever could reach the machine, or differ from run to run.

-- Lua makes the metatable of its string buffers when a buffer first passes 1 KiB. If it is made now, it
-- counts as shared: its __gc is honoured, and it uses up no actor's serial number.
string.rep(string.rep(" ", 64), 64)

collectgarbage, dofile, load, loadfile, print, warn, _G = nil
math.random, math.randomseed, string.dump = nil

-- A script can get hold of these iterators, though no library lists them. So they need serial numbers too.
return (ipairs{}), (utf8.codes("")), (utf8.codes("", true))
