-- Traces with no unwind rules, coroutines, errors that unwind the C stack, and calls into libc.
local ffi = require("ffi")
ffi.cdef("void *malloc(size_t); void free(void *);")

local total = 0
for round = 1, 300 do
  local numbers = coroutine.wrap(function()
    for n = 1, 100 do coroutine.yield(n * round) end
  end)
  for n in numbers do
    ffi.C.free(ffi.C.malloc(n))
    for k = 1, 200 do total = (total + n * k) % 1000003 end
  end
  total = total + #select(2, pcall(string.rep))
end
print(total)
