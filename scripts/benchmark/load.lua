-- Sends the signed requests in a file in turn, and counts the answers that are not a 200.
-- The word INVOCATION in a request becomes an id that no other call has.
local requests, turn, threads, run = {}, 0, {}, nil
wrong = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  local file = assert(io.open(args[1], "rb"))
  for length in file:lines() do
    local text = file:read(tonumber(length))
    local first, last = text:find("INVOCATION", 1, true)
    table.insert(requests, first and { text:sub(1, first - 1), text:sub(last + 1) } or { text })
  end
  run = args[2]
end

function request()
  turn = turn + 1
  local before, after = unpack(requests[turn % #requests + 1])
  return after and string.format("%s%s%012d%s", before, run, turn, after) or before
end

function response(status)
  if status ~= 200 then wrong = wrong + 1 end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do failed = failed + thread:get("wrong") end
  print(string.format('{"calls":%d,"microseconds":%d,"failed":%d,"median":%d,"p99":%d}',
    summary.requests, summary.duration, failed, latency:percentile(50), latency:percentile(99)))
end
