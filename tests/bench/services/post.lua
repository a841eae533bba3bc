-- Has wrk post the JSON in its one argument, and end its output with a line of JSON.
-- There is no `request` or `response` function, so wrk runs no Lua for a request.

function init(arguments)
  wrk.method = "POST"
  wrk.headers["Content-Type"] = "application/json"
  wrk.body = arguments[1]
end

function done(summary)
  local errors = summary.errors
  print(string.format('{"requests": %d, "duration_us": %d, "errors": %d}', summary.requests, summary.duration,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
