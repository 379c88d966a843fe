# Fibers on stacks of their own, threads, a full stack and a fork.
require "json"

def descend = [0].each { descend }

def work(seed)
  fibers = Array.new(100) { |n| Fiber.new { loop { Fiber.yield JSON.generate([n, seed, "x" * n]) } } }
  (1..150).sum { fibers.sum { |fiber| JSON.parse(fiber.resume).last.size } }
end

p (1..3).map { |seed| Thread.new { work(seed) } }.map(&:value)
begin
  descend
rescue SystemStackError => error
  p error.class
end
p Process.wait2(fork { exit!(work(0) % 100) }).last.exitstatus
