-- Builds all that a script can reach. It runs once in each interpreter, in Lua's own globals, which no script sees.
--
-- Lua 5.1 has no read-only tables. So a script is given empty stand-ins, which read from the real tables and refuse
-- writes, and each function that bypasses metatables is wrapped to know about them.

local native = ...
local check, afford, where = native.check, native.afford, native.where

local function fail(message)
  local _, prefix = where()
  error((prefix or '') .. message, 0)
end

---- Read-only tables

local real = {}

local function refuse_write()
  fail('Attempt to modify a readonly table')
end

local function read_only(contents)
  local stand_in = setmetatable({}, { __index = contents, __newindex = refuse_write, __metatable = false })
  real[stand_in] = contents
  return stand_in
end

local globals = native.globals
globals.tonumber = native.tonumber

function globals.rawset(t, key, value)
  if real[t] then refuse_write() end
  return rawset(t, key, value)
end

function globals.rawget(t, key)
  return rawget(real[t] or t, key)
end

function globals.next(t, key)
  return next(real[t] or t, key)
end

function globals.pairs(t)
  if real[t] then return globals.next, t, nil end
  return pairs(t)
end

---- Catching errors, which must not outlast a stop

-- Gives the error as a script is to see it, or raises it again if the script has been stopped.
local function caught(err)
  if err == 'not enough memory' then native.out_of_memory() end
  if type(err) == 'userdata' then err = native.describe(err) end
  check()
  return err
end

local function after_catch(ok, ...)
  if ok then return true, ... end
  return false, caught((...))
end

local function after_pcall(ok, ...)
  if ok then return true, ... end
  local err = caught((...))
  local text = type(err) == 'table' and rawget(err, 'err')
  return false, type(text) == 'string' and text or err
end

function globals.pcall(...)
  return after_pcall(pcall(...))
end

-- A handler that is called from within the hook runs without the hook, so after a stop none may start.
function globals.xpcall(body, handler)
  return after_catch(xpcall(body, function(err)
    if not native.is_stopped() then return handler(caught(err)) end
  end))
end

local lua_resume = coroutine.resume

-- Each coroutine counts its instructions afresh, so a tree of short ones would never reach the hook.
local function resume(...)
  check()
  return lua_resume(...)
end

function coroutine.resume(...)
  return after_catch(resume(...))
end

local function after_wrapped(ok, ...)
  if ok then return ... end
  local err = caught((...))
  if type(err) == 'string' then fail(err) end
  error(err, 0)
end

function coroutine.wrap(body)
  local thread = coroutine.create(body)
  return function(...) return after_wrapped(resume(thread, ...)) end
end

-- Gives the text of the reply, and the place to append to it.
local function error_handler(err)
  if native.is_stopped() then return end
  err = caught(err)
  local place = where()
  place = place and ', on ' .. place .. '.'
  if type(err) ~= 'table' then return { 'ERR ' .. tostring(err), place } end
  local text = rawget(err, 'err')
  return { type(text) == 'string' and text or 'ERR unknown error', place }
end

---- Compiling

local PIECE_LEN = 256

-- The parser has no hook, so it is fed in pieces. The leading space keeps the text from passing for bytecode. The
-- collector is stopped because the parser does not anchor all that it holds.
local function compile(text, name)
  local at = 1
  text, name = ' ' .. text, name .. ''
  collectgarbage('stop')
  local chunk, message = load(function()
    check()
    at = at + PIECE_LEN
    return text:sub(at - PIECE_LEN, at - 1)
  end, name)
  collectgarbage('restart')
  if not chunk then return nil, caught(message) end
  return setfenv(chunk, globals._G)
end

function globals.loadstring(text, name)
  return compile(text, name or text)
end

function globals.load(reader, name)
  local pieces = {}
  for piece in reader do
    if piece == '' then break end
    pieces[#pieces + 1] = piece
  end
  return compile(table.concat(pieces), name or '=(load)')
end

-- Settings of the collector would outlast the script.
function globals.collectgarbage(action)
  if action == 'count' then return collectgarbage(action) end
  if action ~= nil and action ~= 'collect' and action ~= 'step' then return 0 end
  check()
  return collectgarbage(action)
end

---- Functions in C whose loops are not bounded by the script's memory

local rep, insert, remove, sort, foreach, foreachi =
  string.rep, table.insert, table.remove, table.sort, table.foreach, table.foreachi
local FEW = 1000
local INT_MAX = 2 ^ 31 - 1

-- C would wrap a larger number round, past the checks that follow.
local function index(value)
  value = value + 0
  if value >= -INT_MAX and value < INT_MAX then return value end
  fail('index out of range')
end

function string.rep(text, count)
  if text == '' then return text end
  check()
  return rep(text, count)
end

function table.insert(t, ...)
  if real[t] then refuse_write() end
  if select('#', ...) == 2 then
    local moves = #t - index((...))
    if moves > FEW then afford(moves) end
  end
  return insert(t, ...)
end

function table.remove(t, position)
  local moves = position and #t - index(position) or 0
  if moves > FEW then afford(moves) end
  return remove(t, position)
end

local function less(a, b) return a < b end

-- A callback that is in Lua lets the hook fire.
local function in_lua(callback)
  return function(a, b) return callback(a, b) end
end

function table.sort(t, is_less) return sort(t, is_less and in_lua(is_less) or less) end
function table.foreach(t, visit) return foreach(real[t] or t, in_lua(visit)) end
function table.foreachi(t, visit) return foreachi(t, in_lua(visit)) end

-- Lua's own count of the results can overflow.
function globals.unpack(t, first, last)
  if (first or last) and index(last or #t) - index(first or 1) >= INT_MAX / 2 then
    fail('too many results to unpack')
  end
  return unpack(t, first, last)
end

---- Patterns, on the matcher in Rust. Its offsets count from 0, and a match ends before its second one.

local next_match = native.next_match

function string.gmatch(subject, pattern)
  local at = 0
  local function advance(first, last, ...)
    if not first then return end
    at = last == first and last + 1 or last
    return ...
  end
  return function() return advance(next_match(subject, pattern, at, false)) end
end
string.gfind = string.gmatch

function string.gsub(subject, pattern, replacement, most)
  subject, pattern, most = subject .. '', pattern .. '', most and most + 0 or math.huge
  if pattern:sub(1, 1) == '^' and most > 1 then most = 1 end
  local kind, template = type(replacement), nil
  if kind == 'string' or kind == 'number' then
    template = replacement
  elseif kind ~= 'function' and kind ~= 'table' then
    fail("bad argument #3 to 'gsub' (string/function/table expected)")
  end

  local pieces, count, copied, at = {}, 0, 0, 0
  local function replace(first, last, ...)
    if not first then return false end
    local value = ...
    if kind == 'function' then value = replacement(...) elseif kind == 'table' then value = replacement[value] end
    if value then
      if type(value) ~= 'string' and type(value) ~= 'number' then
        fail('invalid replacement value (a ' .. type(value) .. ')')
      end
      pieces[#pieces + 1] = subject:sub(copied + 1, first) .. value
      copied = last
    end
    count, at = count + 1, last == first and last + 1 or last
    return true
  end
  while count + 1 <= most and replace(next_match(subject, pattern, at, true, template)) do end
  return table.concat(pieces) .. subject:sub(copied + 1), count
end

---- The rest of `redis`

local function reject(message)
  error({ err = 'ERR ' .. message })
end

local function is_one_string(...)
  return select('#', ...) == 1 and type((...)) == 'string'
end

local BAD_ARGUMENTS = 'ERR wrong number or type of arguments'

function redis.status_reply(...)
  return is_one_string(...) and { ok = ... } or { err = BAD_ARGUMENTS }
end

function redis.error_reply(...)
  if not is_one_string(...) then return { err = BAD_ARGUMENTS } end
  local text = (...):match('^%-?(.-)[\r\n]*$')
  return { err = text:find(' ', 1, true) and text or 'ERR ' .. text }
end

function redis.sha1hex(...)
  if select('#', ...) ~= 1 then reject('wrong number of arguments') end
  return native.sha1hex(... or '')
end

function redis.setresp(...)
  if select('#', ...) ~= 1 then reject('redis.setresp() requires one argument.') end
  local version = tonumber((...))
  if version ~= 2 and version ~= 3 then reject('RESP version must be 2 or 3.') end
  native.use_resp3(version == 3)
end

function redis.log(level, ...)
  if select('#', ...) == 0 then reject('redis.log() requires two arguments or more.') end
  level = tonumber(level) or reject('First argument must be a number (log level).')
  if not (level >= 0 and level <= 3) then reject('Invalid log level.') end
  local words = {}
  for _, word in pairs({ ... }) do
    if type(word) == 'string' or type(word) == 'number' then words[#words + 1] = word end
  end
  native.log(level, table.concat(words, ' '))
end

-- There is one user, no debugger, and no choice in what a script's writes reach.
function redis.acl_check_cmd() return true end
function redis.breakpoint() return false end
function redis.debug() end
function redis.replicate_commands() return true end
function redis.set_repl() end

redis.LOG_DEBUG, redis.LOG_VERBOSE, redis.LOG_NOTICE, redis.LOG_WARNING = 0, 1, 2, 3
redis.REPL_NONE, redis.REPL_AOF, redis.REPL_SLAVE, redis.REPL_REPLICA, redis.REPL_ALL = 0, 1, 2, 2, 3
redis.REDIS_VERSION, redis.REDIS_VERSION_NUM = '8.8.0', 0x080800

---- What a script sees

for _, name in ipairs({
  '_VERSION', 'assert', 'error', 'gcinfo', 'getmetatable', 'ipairs', 'rawequal', 'select', 'setmetatable', 'tostring',
  'type',
}) do
  globals[name] = _G[name]
end
for _, name in ipairs({ 'bit', 'cjson', 'cmsgpack', 'coroutine', 'math', 'redis', 'string', 'struct', 'table' }) do
  globals[name] = read_only(_G[name])
end
globals.os = read_only({ clock = os.clock })
globals._G = read_only(globals)
getmetatable('').__metatable = read_only({ __index = globals.string })

setmetatable(globals, {
  __index = function(_, name)
    fail("Script attempted to access nonexistent global variable '" .. tostring(name) .. "'")
  end,
})

return compile, error_handler, globals
